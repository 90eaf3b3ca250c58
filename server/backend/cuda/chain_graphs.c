/* Builds, evicts and restores the graphs of prepared chains. See chain_graphs.h. */
#include "server/backend/cuda/chain_graphs.h"

#include <sys/param.h>

enum {
    MAX_SCRATCH_EACH = 16 << 20,
    MAX_SCRATCH_IN_ALL = 128 << 20,
    REBUILD_DELAY_US = 1000000,
};

cudaError_t gr_chain_graphs_init(gr_chain_graphs *graphs, gr_device_pool *pool)
{
    graphs->pool = pool;
    cudaError_t result = gr_device_alloc_zeroed((void **)&graphs->states,
                                                GR_MAX_CHAIN_GRAPHS * sizeof *graphs->states);
    if (result != cudaSuccess)
        return result;
    return gr_device_alloc_mapped((void **)&graphs->completions,
                                  GR_MAX_CHAIN_GRAPHS * sizeof *graphs->completions);
}

void gr_chain_graphs_destroy(gr_chain_graphs *graphs)
{
    cudaFree(graphs->states);
    cudaFreeHost(graphs->completions);
}

/* Graphs keep their scratch memory between runs, so together they get only a share of the limit. */
static uint64_t share_of(const gr_chain_graphs *graphs)
{
    return MIN(graphs->pool->device->backend.scratch_limit / 4, MAX_SCRATCH_IN_ALL);
}

static void evict(gr_chain_graphs *graphs, gr_chain_graph *graph)
{
    if (graph->exec)
        cudaGraphExecDestroy(graph->exec);
    if (graph->scratch)
        graphs->scratch_bytes -= graph->scratch_bytes;
    gr_device_block_free(graphs->pool, graph->scratch);
    graph->exec = NULL;
    graph->scratch = NULL;
    graph->evicted_us = gr_device_now_us();
}

/* Fills in `graphs->layout`. Returns false if that fails, or if it needs more than `room` bytes. */
static bool lay_out(gr_chain_graphs *graphs, const gr_chain_setting *chain, uint64_t room)
{
    return gr_chain_lay_out(chain, &graphs->layout) &&
           graphs->layout.scratch_bytes <= MIN(room, MAX_SCRATCH_EACH);
}

/* Allocates the graph's scratch memory and builds it, or leaves it evicted if there is no room.
 * Returns false if the chain is too large for a graph, or if the driver refuses it. */
static bool build(gr_chain_graphs *graphs, gr_chain_graph *graph, const gr_job *steps, size_t count)
{
    gr_device *device = graphs->pool->device;
    gr_chain_setting chain = {.steps = steps,
                              .step_count = count,
                              .independent_steps = graph->independent_steps,
                              .scratch_limit = device->backend.scratch_limit,
                              .state = graph->state,
                              .completion = graph->completion};
    /* Branches need more memory than steps in a row, which share theirs. They are given only the
     * first half of the share, so that the rest gives many more chains a graph. */
    uint64_t share = share_of(graphs);
    uint64_t room_for_branches = share / 2 - MIN(share / 2, graphs->scratch_bytes);
    if (!chain.independent_steps || !lay_out(graphs, &chain, room_for_branches)) {
        chain.independent_steps = 0;
        if (!lay_out(graphs, &chain, share)) {
            evict(graphs, graph);
            return false;
        }
    }
    const gr_chain_layout *layout = &graphs->layout;
    uint64_t bytes = graph->scratch_bytes = layout->scratch_bytes;
    gr_error ignored; /* the chain can run without a graph */
    if (graphs->scratch_bytes + bytes > share ||
        (bytes && gr_device_block_new(graphs->pool, bytes, &graph->scratch, &ignored))) {
        evict(graphs, graph);
        return true;
    }
    graphs->scratch_bytes += bytes;

    chain.scratch = bytes ? graph->scratch->data : NULL;
    graph->commits = layout->commits;
    if (lay_out(graphs, &chain, bytes) &&
        gr_device_build_graph(device, layout->launches, layout->branches, layout->count, NULL, NULL,
                              &graph->exec) == cudaSuccess)
        return true;
    evict(graphs, graph);
    return false;
}

void gr_chain_graphs_evict(gr_chain_graphs *graphs)
{
    for (gr_chain_graph *graph = graphs->all; graph < graphs->all + GR_MAX_CHAIN_GRAPHS; graph++)
        if (graph->scratch)
            evict(graphs, graph);
}

gr_chain_graph *gr_chain_graph_new(gr_chain_graphs *graphs, const gr_job *steps, size_t count,
                                   uint32_t independent_steps)
{
    size_t number = 0;
    while (number < GR_MAX_CHAIN_GRAPHS && graphs->all[number].taken)
        number++;
    if (number == GR_MAX_CHAIN_GRAPHS)
        return NULL;
    gr_chain_graph *made = &graphs->all[number];
    *made = (gr_chain_graph){.state = &graphs->states[number],
                             .completion = &graphs->completions[number],
                             .independent_steps = independent_steps};
    made->taken = build(graphs, made, steps, count);
    return made->taken ? made : NULL;
}

void gr_chain_graph_free(gr_chain_graphs *graphs, gr_chain_graph *graph)
{
    evict(graphs, graph);
    graph->taken = false;
}

void gr_chain_graph_restore(gr_chain_graphs *graphs, gr_chain_graph *graph, const gr_job *steps,
                            size_t count)
{
    if (gr_device_now_us() - graph->evicted_us > REBUILD_DELAY_US)
        build(graphs, graph, steps, count);
}
