/* A chain is a sequence of jobs, called its steps, that are bound to memory and run as one task,
 * with the effect of running one after another. A single job is a chain of one step. */
#ifndef GR_SERVER_SCHEDULE_CHAIN_H
#define GR_SERVER_SCHEDULE_CHAIN_H

#include "server/schedule/range_lock.h"

/* The chain's owner provides the memory of `steps`, `locks` and `tables`, with room for one lock
 * for each operand and each table. It also gives back `reply_slot` when the chain is freed. */
typedef struct gr_chain {
    gr_job *steps;
    size_t step_count;
    uint32_t independent_steps; /* as in gr_task */
    gr_range_lock *locks;
    size_t lock_count;
    gpureduce_array *tables; /* where the next step that has tables keeps its list of them */
    char *reply_slot;        /* where the last step writes its inline result, or NULL */
    size_t inline_bytes;
    uint64_t bytes_moved;  /* an estimate of the memory traffic of one run */
    gr_chain_graph *graph; /* the back end's graph of the steps, or NULL */
    bool writes_lasting;   /* it writes memory that is, or may become, a persistent name's */
    /* A run is using the locks, the reply slot and the graph, so the next run has to wait. */
    bool busy;
} gr_chain;

/* A chain holds no references of its own. Each run takes them with this, and drops them with the
 * next function when it ends. */
static inline void gr_chain_ref_buffers(const gr_chain *chain)
{
    for (size_t i = 0; i < chain->lock_count; i++)
        gr_buffer_ref(chain->locks[i].buffer);
}

static inline void gr_chain_unref_buffers(const gr_chain *chain)
{
    for (size_t i = 0; i < chain->lock_count; i++)
        gr_buffer_unref(chain->locks[i].buffer);
}

#endif
