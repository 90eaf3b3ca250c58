#include "server/backend/cuda/graph_templates.h"

#include <string.h>

cudaError_t gr_graph_templates_init(gr_graph_templates *templates, gr_device *device,
                                    cudaStream_t stream)
{
    gr_cuda_launch idle[GR_MAX_TEMPLATE_NODES];
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < GR_MAX_TEMPLATE_NODES && result == cudaSuccess; i++) {
        gr_graph_template *own = &templates->all[i];
        idle[i] = gr_signal_completion(NULL, NULL, 0, 0);
        result = gr_device_graph(device, idle, i + 1, &own->graph, own->nodes, &own->exec);
        if (result == cudaSuccess)
            result = cudaGraphLaunch(own->exec, stream);
    }
    return result;
}

void gr_graph_templates_destroy(gr_graph_templates *templates)
{
    for (size_t i = 0; i < GR_MAX_TEMPLATE_NODES && templates->all[i].graph; i++) {
        if (templates->all[i].exec)
            cudaGraphExecDestroy(templates->all[i].exec);
        cudaGraphDestroy(templates->all[i].graph);
    }
}

/* By bits, which tell the fills 0 and -0 apart, and match a NaN. */
static bool holds(const gr_graph_template *candidate, const gr_slicer *slicer)
{
    const void *held = &candidate->step;
    const void *wanted = slicer->steps;
    return candidate->state == slicer->state && candidate->scratch == slicer->scratch &&
           memcmp(held, wanted, sizeof candidate->step) == 0;
}

/* Writing a node costs most of a microsecond (H100), so a job that repeats is not written again. */
cudaError_t gr_graph_templates_launch(gr_graph_templates *templates, const gr_slicer *slicer,
                                      const gr_slice *slice, cudaStream_t stream)
{
    gr_graph_template *own = &templates->all[slice->count - 1];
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
