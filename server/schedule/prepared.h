/* A prepared chain is checked and bound once, and can then be run many times by its handle.
 *
 * It holds no reference to its buffers, so that removing a large named array frees the memory at
 * once. Its handles are therefore checked before each run. If one now leads to another buffer, the
 * jobs are bound again into a new chain. Runs that are already queued keep the old chain, and hold
 * references to its buffers themselves. */
#ifndef GR_SERVER_SCHEDULE_PREPARED_H
#define GR_SERVER_SCHEDULE_PREPARED_H

#include "server/schedule/bind.h"
#include "server/schedule/graph_cache.h"

typedef struct gr_prepared {
    gr_chain chain;
    size_t refs; /* one for the handle, and one for each run */
    gr_reply_slots *reply_slots;
    gr_graph_entry graph_entry;
    /* The jobs as the client sent them. Their tables, and the chain's steps, locks and tables,
     * follow in the same allocation. */
    gpureduce_job jobs[];
} gr_prepared;

/* Returns a chain with one reference, or NULL. If a job is refused, `*step` is its position. */
gr_prepared *gr_prepared_new(gr_graph_cache *graphs, const gr_bind_context *context,
                             const gpureduce_job *jobs, size_t count, uint32_t *step,
                             gr_error *error);

/* Call this before each run. If the chain is out of date, it exchanges the reference in `*prepared`
 * for one to a newly bound chain. If the jobs can no longer be bound, it fails as stale. */
gpureduce_status gr_prepared_refresh(gr_prepared **prepared, const gr_bind_context *context,
                                     uint32_t *step, gr_error *error);

static inline gr_prepared *gr_prepared_ref(gr_prepared *prepared)
{
    prepared->refs++;
    return prepared;
}

/* Accepts NULL. */
void gr_prepared_unref(gr_prepared *prepared);

#endif
