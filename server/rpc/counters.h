/* What the daemon counts about connections and requests. The stats method reports it. */
#ifndef GR_SERVER_RPC_COUNTERS_H
#define GR_SERVER_RPC_COUNTERS_H

#include "proto/job/operations.h"
#include "proto/job/words.h"
#include "server/base/distribution.h"

/* Operations are counted by their number, and runs of prepared chains under GR_CHAIN. */
enum { GR_CHAIN = GR_NO_OPERATION };

typedef struct gr_operation_counters {
    uint64_t errors;
    gr_distribution nanoseconds; /* from reading the request to writing the reply */
} gr_operation_counters;

typedef struct gr_counters {
    uint64_t started_at;
    uint64_t accepted;                /* connections */
    uint64_t dropped;                 /* connections that the daemon ended for a logged reason */
    uint64_t errors[GR_STATUS_COUNT]; /* error replies, by status */
    gr_distribution batch_sizes;      /* tasks launched in one turn */
    gr_operation_counters operations[GR_OPERATION_LIMIT];
} gr_counters;

#endif
