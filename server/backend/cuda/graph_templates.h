/* A short lane's graphs: one of each length, captured at start-up. A slice is written into the
 * nodes of the one that fits, whatever its shapes. */
#ifndef GR_SERVER_BACKEND_CUDA_GRAPH_TEMPLATES_H
#define GR_SERVER_BACKEND_CUDA_GRAPH_TEMPLATES_H

#include "server/backend/cuda/device.h"
#include "server/backend/cuda/slicer.h"

enum { GR_MAX_TEMPLATE_NODES = 16 };

typedef struct gr_graph_template {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t nodes[GR_MAX_TEMPLATE_NODES];

    /* All that the nodes were compiled from, if they hold a lone step. Otherwise `state` is NULL.
     */
    const gr_chain_state *state;
    const void *scratch;
    gr_step step;
} gr_graph_template;

typedef struct gr_graph_templates {
    gr_graph_template all[GR_MAX_TEMPLATE_NODES]; /* by length - 1 */
} gr_graph_templates;

/* `stencils` is zero. They are to be destroyed even if this fails. */
cudaError_t gr_graph_templates_init(gr_graph_templates *templates, gr_device *device,
                                    cudaStream_t stream);
void gr_graph_templates_destroy(gr_graph_templates *templates);

/* Launches the slice that `slicer` has just cut, of at most GR_MAX_TEMPLATE_NODES launches. */
cudaError_t gr_graph_templates_launch(gr_graph_templates *templates, const gr_slicer *slicer,
                                      const gr_slice *slice, cudaStream_t stream);

#endif
