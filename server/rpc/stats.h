/* What the daemon counts, and its report as named samples in Prometheus's style. */
#ifndef GR_SERVER_RPC_STATS_H
#define GR_SERVER_RPC_STATS_H

#include "proto/wire/message.h"
#include "server/store/quota.h"

/* Eight buckets for each power of two, so a quantile is within an eighth of the truth. */
enum { GR_BUCKET_BITS = 3, GR_BUCKETS = 64 << GR_BUCKET_BITS };

typedef struct gr_histogram {
    uint64_t count, sum;
    uint64_t buckets[GR_BUCKETS];
} gr_histogram;

static inline void gr_histogram_add(gr_histogram *histogram, uint64_t value)
{
    int shift = 63 - GR_BUCKET_BITS - __builtin_clzll(value | 1U << GR_BUCKET_BITS);
    histogram->buckets[((uint64_t)shift << GR_BUCKET_BITS) + (value >> shift)]++;
    histogram->count++;
    histogram->sum += value;
}

/* The top of the bucket that holds that share of the values; 0 if there are none. */
uint64_t gr_histogram_quantile(const gr_histogram *histogram, double share);

/* Operations are counted by their number, and runs of prepared chains under this one. */
enum { GR_CHAIN = GR_NO_OPERATION };

typedef struct gr_operation_counters {
    uint64_t errors;
    gr_histogram nanoseconds; /* from reading the request to writing the reply */
} gr_operation_counters;

typedef struct gr_counters {
    uint64_t started_at;
    uint64_t accepted, dropped;
    uint64_t errors[GR_STATUS_COUNT];
    gr_histogram batch_sizes;
    gr_operation_counters operations[GR_OPERATION_LIMIT];
} gr_counters;

enum { GR_SAMPLE_NAME_MAX = 64, GR_DIGITS_MAX = 24 };

typedef struct gr_stats_page {
    gr_stat stats[GR_PAGE_MAX];
    size_t count;
    uint64_t next; /* the cursor of the page after this, or 0 */

    uint64_t from, key;
    char names[GR_PAGE_MAX][GR_SAMPLE_NAME_MAX];
    char numbers[GR_PAGE_MAX][GR_LABELS_MAX][GR_DIGITS_MAX];
} gr_stats_page;

struct gr_server;

/* The samples from `cursor` on. Other uids' clients show only to root and the daemon's own uid. */
void gr_stats_fill(gr_stats_page *page, const struct gr_server *server, const gr_account *caller,
                   uint64_t cursor);

#endif
