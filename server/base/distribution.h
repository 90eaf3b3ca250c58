/* Records a distribution of whole numbers, such as latencies, in fixed space and constant time.
 *
 * The buckets are log-linear: each power of two is divided into eight. A quantile is therefore at
 * most an eighth above its true value. */
#ifndef GR_SERVER_BASE_DISTRIBUTION_H
#define GR_SERVER_BASE_DISTRIBUTION_H

#include <stdint.h>

enum { GR_BUCKET_BITS = 3, GR_BUCKETS = 64 << GR_BUCKET_BITS };

/* A zeroed struct is an empty distribution. */
typedef struct gr_distribution {
    uint64_t count, sum;
    uint64_t buckets[GR_BUCKETS];
} gr_distribution;

static inline void gr_distribution_add(gr_distribution *distribution, uint64_t value)
{
    int shift = 63 - GR_BUCKET_BITS - __builtin_clzll(value | 1U << GR_BUCKET_BITS);
    distribution->buckets[((uint64_t)shift << GR_BUCKET_BITS) + (value >> shift)]++;
    distribution->count++;
    distribution->sum += value;
}

/* Returns the upper bound of the bucket that contains the quantile `share`, which is from 0 to 1.
 * Returns 0 for an empty distribution. */
uint64_t gr_distribution_quantile(const gr_distribution *distribution, double share);

/* Returns exactly how many values are below 2 to the power of `exponent`, which is from
 * GR_BUCKET_BITS to 63. */
uint64_t gr_distribution_count_below(const gr_distribution *distribution, int exponent);

#endif
