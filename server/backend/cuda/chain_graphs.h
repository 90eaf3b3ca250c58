/* The graphs of prepared chains. Each keeps scratch memory of its own between runs.
 *
 * A capture for which there is no room, or that has given its memory up to a task, has no graph
 * until it is recorded again. Its chain runs as other tasks do meanwhile. */
#ifndef GR_SERVER_BACKEND_CUDA_CHAIN_GRAPHS_H
#define GR_SERVER_BACKEND_CUDA_CHAIN_GRAPHS_H

#include "server/backend/cuda/scratch_pool.h"
#include "server/backend/cuda/slicer.h"

struct gr_chain_graph {
    cudaGraphExec_t exec; /* or NULL */
    gr_chain_state *state;
    gr_completion *completion;
    gr_device_block *scratch;
    uint64_t scratch_bytes; /* that its graph needs */
    uint64_t evicted_us;
    bool commits, taken;
};

typedef struct gr_chain_graphs {
    gr_device_pool *pool;
    uint64_t scratch_bytes; /* held now */
    gr_chain_state *states;
    gr_completion *completions;
    gr_chain_graph all[GR_MAX_CHAIN_GRAPHS];
    gr_slicer slicer;
    gr_slice slice;
} gr_chain_graphs;

/* The set is all zero at first, and needs gr_chain_graphs_destroy() even on failure. */
cudaError_t gr_chain_graphs_init(gr_chain_graphs *graphs, gr_device_pool *pool);
void gr_chain_graphs_destroy(gr_chain_graphs *graphs);

/* Frees the scratch memory of every capture. None that has any may be running. */
void gr_chain_graphs_evict(gr_chain_graphs *graphs);

/* NULL if the steps can never have a graph, or if the driver refuses one. */
gr_chain_graph *gr_chain_graph_new(gr_chain_graphs *graphs, const gr_step *steps, size_t count,
                                   uint64_t scratch_bytes);
void gr_chain_graph_free(gr_chain_graphs *graphs, gr_chain_graph *graph);

/* Tries to record a capture that has no graph, once it has waited for a while, so that it does not
 * trade its memory with a large task on every run. */
void gr_chain_graph_restore(gr_chain_graphs *graphs, gr_chain_graph *graph, const gr_step *steps,
                            size_t count);

#endif
