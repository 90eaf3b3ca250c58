/* Prepared chains, and the bounded cache of their captures.
 *
 * A prepared chain holds no buffer, so a removed table's memory goes at once. Before each run its
 * handles are checked, and if one leads somewhere new, a successor is bound from the jobs as they
 * were sent. Runs that wait already keep the old chain, and hold its buffers themselves. */
#ifndef GR_SERVER_SCHEDULE_PREPARED_H
#define GR_SERVER_SCHEDULE_PREPARED_H

#include "server/schedule/bind.h"

typedef struct gr_graph_cache {
    gr_backend *backend;
    gr_list chains; /* that have a capture, least recently run first */
    size_t count, limit;
} gr_graph_cache;

typedef struct gr_prepared {
    gr_chain chain;
    size_t refs; /* the handle's, and one for each run */
    gr_reply_slots *reply_slots;
    gr_graph_cache *graphs;
    gr_list link;
    uint64_t run_at;
    bool wants_graph; /* it has none, and might gain from one */
    gpureduce_job jobs[];
} gr_prepared;

void gr_graph_cache_init(gr_graph_cache *graphs, gr_backend *backend, size_t limit);

/* NULL on failure, when `*step` is the job at fault. */
gr_prepared *gr_prepared_new(gr_graph_cache *graphs, const gr_bind_context *context,
                             const gpureduce_job *jobs, size_t count, uint32_t *step,
                             gr_error *error);

/* Readies `*prepared` for a run, replacing it if it is out of date, or fails as stale. */
gpureduce_status gr_prepared_refresh(gr_prepared **prepared, const gr_bind_context *context,
                                     uint32_t *step, gr_error *error);

/* Notes a use at `now` nanoseconds, and captures the chain if it lacks that and there is room. */
void gr_prepared_touch(gr_prepared *prepared, uint64_t now);

/* Takes NULL. */
void gr_prepared_unref(gr_prepared *prepared);

#endif
