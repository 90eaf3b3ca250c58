/* A short lane's graphs: one of each length, captured at start-up. A slice is written into the
 * nodes of the one that fits, whatever its shapes. */
#ifndef GR_SERVER_BACKEND_CUDA_GRAPH_TEMPLATES_H
#define GR_SERVER_BACKEND_CUDA_GRAPH_TEMPLATES_H

#include "server/backend/cuda/device.h"
#include "server/backend/cuda/slicer.h"

enum { GR_LONGEST_STENCIL = 16 };

typedef struct gr_stencil {
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaGraphNode_t nodes[GR_LONGEST_STENCIL];

    /* All that the nodes were compiled from, if they hold a lone step. Otherwise `state` is NULL.
     */
    const gr_chain_state *state;
    const void *scratch;
    gr_step step;
} gr_stencil;

typedef struct gr_stencils {
    gr_stencil all[GR_LONGEST_STENCIL]; /* by length - 1 */
} gr_stencils;

/* `stencils` is zero. They are to be destroyed even if this fails. */
cudaError_t gr_stencils_init(gr_stencils *stencils, gr_device *device, cudaStream_t stream);
void gr_stencils_destroy(gr_stencils *stencils);

/* Launches the slice that `slicer` has just cut, of at most GR_LONGEST_STENCIL launches. */
cudaError_t gr_stencils_launch(gr_stencils *stencils, const gr_slicer *slicer,
                               const gr_slice *slice, cudaStream_t stream);

#endif
