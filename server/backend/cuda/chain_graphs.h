/* The graphs of prepared chains. Each keeps scratch memory of its own between runs.
 *
 * A capture for which there is no room, or that has given its memory up to a task, has no graph
 * until it is recorded again. Its chain runs as other tasks do meanwhile. */
#ifndef GR_SERVER_BACKEND_CUDA_CHAIN_GRAPHS_H
#define GR_SERVER_BACKEND_CUDA_CHAIN_GRAPHS_H

#include "server/backend/cuda/scratch_pool.h"
#include "server/backend/cuda/slicer.h"

struct gr_capture {
    cudaGraphExec_t exec; /* or NULL */
    gr_chain_state *state;
    gr_completion *completion;
    gr_pool_block *scratch;
    uint64_t scratch_bytes; /* that its graph needs */
    uint64_t erased_us;
    bool commits, taken;
};

typedef struct gr_capture_set {
    gr_pool *pool;
    uint64_t scratch_bytes; /* held now */
    gr_chain_state *states;
    gr_completion *completions;
    gr_capture all[GR_MOST_CAPTURES];
    gr_slicer slicer;
    gr_slice slice;
} gr_capture_set;

/* The set is all zero at first, and needs gr_capture_set_destroy() even on failure. */
cudaError_t gr_capture_set_init(gr_capture_set *set, gr_pool *pool);
void gr_capture_set_destroy(gr_capture_set *set);

/* Frees the scratch memory of every capture. None that has any may be running. */
void gr_capture_set_evict(gr_capture_set *set);

/* NULL if the steps can never have a graph, or if the driver refuses one. */
gr_capture *gr_capture_new(gr_capture_set *set, const gr_step *steps, size_t count,
                           uint64_t scratch_bytes);
void gr_capture_free(gr_capture_set *set, gr_capture *capture);

/* Tries to record a capture that has no graph, once it has waited for a while, so that it does not
 * trade its memory with a large task on every run. */
void gr_capture_restore(gr_capture_set *set, gr_capture *capture, const gr_step *steps,
                        size_t count);

#endif
