/* Builds a stream's graph templates, and writes slices into them. See graph_templates.h. */
#include "server/backend/cuda/graph_templates.h"

#include <string.h>

/* Each graph is launched once, with kernels that do nothing, so that no job pays for its upload. */
cudaError_t gr_graph_templates_init(gr_graph_templates *templates, gr_device *device,
                                    cudaStream_t stream)
{
    gr_cuda_launch no_ops[GR_MAX_TEMPLATE_NODES];
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < GR_MAX_TEMPLATE_NODES && result == cudaSuccess; i++) {
        gr_graph_template *chosen = &templates->all[i];
        no_ops[i] = gr_signal_completion(NULL, NULL, (gr_step_range){0}, 0);
        result = gr_device_build_graph(device, no_ops, NULL, i + 1, &chosen->graph, chosen->nodes,
                                       &chosen->exec);
        if (result == cudaSuccess)
            result = cudaGraphLaunch(chosen->exec, stream);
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

/* Returns true if the template already holds the slicer's job. The steps are compared bit for bit,
 * which tells a fill of 0 from one of -0, and lets a NaN match itself. */
static bool holds(const gr_graph_template *candidate, const gr_slicer *slicer)
{
    const void *held = &candidate->step;
    const void *wanted = slicer->steps;
    return candidate->state == slicer->state && candidate->scratch == slicer->scratch &&
           memcmp(held, wanted, sizeof candidate->step) == 0;
}

/* Writing a node costs most of a microsecond (H100), so a job that repeats is not written again.
 * A job with tables always is, because the same list may hold other tables by the next time. */
cudaError_t gr_graph_templates_launch(gr_graph_templates *templates, const gr_slicer *slicer,
                                      const gr_slice *slice, cudaStream_t stream)
{
    gr_graph_template *chosen = &templates->all[slice->count - 1];
    bool may_repeat = slicer->step_count == 1 && slice->last && !slicer->steps->fields.table_count;
    if (may_repeat && holds(chosen, slicer))
        return cudaGraphLaunch(chosen->exec, stream);

    chosen->state = NULL;
    for (size_t i = 0; i < slice->count; i++) {
        cudaError_t result =
            gr_device_update_node(chosen->exec, chosen->nodes[i], &slice->launches[i]);
        if (result != cudaSuccess)
            return result;
    }
    if (may_repeat) {
        chosen->state = slicer->state;
        chosen->scratch = slicer->scratch;
        chosen->step = *slicer->steps;
    }
    return cudaGraphLaunch(chosen->exec, stream);
}
