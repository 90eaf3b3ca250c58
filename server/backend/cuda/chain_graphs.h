/* CUDA graphs of short prepared chains. A graph holds all of a chain's launches, so running the
 * chain takes one driver call. The launches contain the address of their scratch memory, so each
 * graph keeps a block of its own between runs.
 *
 * A graph is evicted when a task needs that memory, and is not built if there is no room for it.
 * Until it is restored, its chain runs like any other task. */
#ifndef GR_SERVER_BACKEND_CUDA_CHAIN_GRAPHS_H
#define GR_SERVER_BACKEND_CUDA_CHAIN_GRAPHS_H

#include "server/backend/cuda/chain_layout.h"
#include "server/backend/cuda/scratch_pool.h"

struct gr_chain_graph {
    cudaGraphExec_t exec; /* NULL while the graph is evicted */
    gr_chain_state *state;
    gr_completion *completion;
    gr_device_block *scratch;
    uint64_t scratch_bytes;     /* what the chain needs, whether or not it has it */
    uint64_t evicted_us;        /* when it last lost its memory, or failed to get any */
    uint32_t independent_steps; /* as in gr_task */
    bool commits;               /* running it changes an accumulator */
    bool taken;                 /* this entry of the table belongs to a chain */
};

typedef struct gr_chain_graphs {
    gr_device_pool *pool;
    uint64_t scratch_bytes; /* what all the graphs hold now */
    gr_chain_state *states;
    gr_completion *completions;
    gr_chain_graph all[GR_MAX_CHAIN_GRAPHS];
    gr_chain_layout layout;
} gr_chain_graphs;

/* `graphs` must be all zero. It must be destroyed even if this fails. */
cudaError_t gr_chain_graphs_init(gr_chain_graphs *graphs, gr_device_pool *pool);
void gr_chain_graphs_destroy(gr_chain_graphs *graphs);

/* Evicts every graph that has scratch memory. None of those may be running. */
void gr_chain_graphs_evict(gr_chain_graphs *graphs);

/* Returns NULL if the steps can never have a graph, or if the driver refuses to build one. If there
 * is merely no room at present, the result is an evicted graph. */
gr_chain_graph *gr_chain_graph_new(gr_chain_graphs *graphs, const gr_job *steps, size_t count,
                                   uint32_t independent_steps);
void gr_chain_graph_free(gr_chain_graphs *graphs, gr_chain_graph *graph);

/* Tries to build an evicted graph again. It does nothing for a second after the eviction, so that
 * the graph and a large task do not take the memory from each other on every run. */
void gr_chain_graph_restore(gr_chain_graphs *graphs, gr_chain_graph *graph, const gr_job *steps,
                            size_t count);

#endif
