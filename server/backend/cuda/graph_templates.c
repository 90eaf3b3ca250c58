#include "server/backend/cuda/graph_templates.h"

#include <string.h>

cudaError_t gr_stencils_init(gr_stencils *stencils, gr_device *device, cudaStream_t stream)
{
    gr_cuda_launch idle[GR_LONGEST_STENCIL];
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < GR_LONGEST_STENCIL && result == cudaSuccess; i++) {
        gr_stencil *own = &stencils->all[i];
        idle[i] = gr_signal_completion(NULL, NULL, 0, 0);
        result = gr_device_graph(device, idle, i + 1, &own->graph, own->nodes, &own->exec);
        if (result == cudaSuccess)
            result = cudaGraphLaunch(own->exec, stream);
    }
    return result;
}

void gr_stencils_destroy(gr_stencils *stencils)
{
    for (size_t i = 0; i < GR_LONGEST_STENCIL && stencils->all[i].graph; i++) {
        if (stencils->all[i].exec)
            cudaGraphExecDestroy(stencils->all[i].exec);
        cudaGraphDestroy(stencils->all[i].graph);
    }
}

/* By bits, which tell the fills 0 and -0 apart, and match a NaN. */
static bool holds(const gr_stencil *stencil, const gr_slicer *slicer)
{
    const void *held = &stencil->step;
    const void *wanted = slicer->steps;
    return stencil->state == slicer->state && stencil->scratch == slicer->scratch &&
           memcmp(held, wanted, sizeof stencil->step) == 0;
}

/* Writing a node costs most of a microsecond (H100), so a job that repeats is not written again. */
cudaError_t gr_stencils_launch(gr_stencils *stencils, const gr_slicer *slicer,
                               const gr_slice *slice, cudaStream_t stream)
{
    gr_stencil *own = &stencils->all[slice->count - 1];
    bool is_lone = slicer->step_count == 1 && slice->last;
    if (is_lone && holds(own, slicer))
        return cudaGraphLaunch(own->exec, stream);

    own->state = NULL;
    for (size_t i = 0; i < slice->count; i++) {
        cudaError_t result = gr_device_rewrite(own->exec, own->nodes[i], &slice->launches[i]);
        if (result != cudaSuccess)
            return result;
    }
    if (is_lone) {
        own->state = slicer->state;
        own->scratch = slicer->scratch;
        own->step = *slicer->steps;
    }
    return cudaGraphLaunch(own->exec, stream);
}
