/* Lets any short task run as one graph launch, without building a graph for it.
 *
 * Each short stream has a graph of 1 kernel node, one of 2 nodes, and so on, all built at start-up.
 * A slice's launches are written into the nodes of the graph that has as many. A node can be given
 * any kernel, grid and arguments, so no new shape, type or buffer needs a new graph. */
#ifndef GR_SERVER_BACKEND_CUDA_GRAPH_TEMPLATES_H
#define GR_SERVER_BACKEND_CUDA_GRAPH_TEMPLATES_H

#include "server/backend/cuda/device.h"
#include "server/backend/cuda/slicer.h"

enum { GR_MAX_TEMPLATE_NODES = 16 };

typedef struct gr_graph_template {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t nodes[GR_MAX_TEMPLATE_NODES];

    /* If the nodes hold the whole of a one-step task without tables, these are all that its
     * launches were compiled from. Otherwise `state` is NULL. */
    const gr_chain_state *state;
    const void *scratch;
    gr_job step;
} gr_graph_template;

typedef struct gr_graph_templates {
    gr_graph_template all[GR_MAX_TEMPLATE_NODES]; /* all[n - 1] has n nodes */
} gr_graph_templates;

/* `templates` must be all zero. They must be destroyed even if this fails. */
cudaError_t gr_graph_templates_init(gr_graph_templates *templates, gr_device *device,
                                    cudaStream_t stream);
void gr_graph_templates_destroy(gr_graph_templates *templates);

/* Launches the slice that `slicer` has just cut. It has at most GR_MAX_TEMPLATE_NODES launches. */
cudaError_t gr_graph_templates_launch(gr_graph_templates *templates, const gr_slicer *slicer,
                                      const gr_slice *slice, cudaStream_t stream);

#endif
