/* Reports the daemon's counters and quotas as named samples with labels, in the style of
 * Prometheus. The report is too long for one frame, so it is read a page at a time. */
#ifndef GR_SERVER_RPC_STATS_H
#define GR_SERVER_RPC_STATS_H

#include "server/rpc/service.h"

enum { GR_SAMPLE_NAME_MAX = 64, GR_DIGITS_MAX = 24 };

typedef struct gr_stats_page {
    gr_stat stats[GR_PAGE_MAX];
    size_t count;
    uint64_t next; /* the cursor of the next page, or 0 if this is the last */

    /* The rest is private to stats.c. */
    uint64_t from; /* the first key that belongs on this page */
    uint64_t key;  /* the key of the latest sample */
    /* The text that `stats` points to. */
    char names[GR_PAGE_MAX][GR_SAMPLE_NAME_MAX];
    char numbers[GR_PAGE_MAX][GR_LABELS_MAX][GR_DIGITS_MAX];
} gr_stats_page;

/* Fills a page with the samples from `cursor` on. Only an administrator is shown the usage and
 * the clients of other uids. */
void gr_stats_fill(gr_stats_page *page, const gr_service *service, const gr_account *caller,
                   uint64_t cursor);

#endif
