#include "server/base/distribution.h"

uint64_t gr_distribution_quantile(const gr_distribution *distribution, double share)
{
    uint64_t seen = 0;
    for (uint64_t bucket = 0; distribution->count && bucket < GR_BUCKETS; bucket++) {
        seen += distribution->buckets[bucket];
        if ((double)seen < share * (double)distribution->count)
            continue;
        uint64_t shift = bucket < 2 << GR_BUCKET_BITS ? 0 : (bucket >> GR_BUCKET_BITS) - 1;
        return ((bucket - (shift << GR_BUCKET_BITS) + 1) << shift) - 1;
    }
    return 0;
}

uint64_t gr_distribution_count_below(const gr_distribution *distribution, int exponent)
{
    uint64_t count = 0;
    for (int bucket = 0; bucket < (exponent - GR_BUCKET_BITS + 1) << GR_BUCKET_BITS; bucket++)
        count += distribution->buckets[bucket];
    return count;
}
