// The kernel that signals the end of a step, a slice or a chain. See completion.h.
#include "server/backend/cuda/completion.h"

#include "kernels/cuda/core/builder.cuh"

namespace gr {
namespace {

struct SignalArgs {
    gr_chain_state *state;
    gr_completion *completion;
    gr_step_range steps;
    unsigned ends;
};

__device__ void move_first_fault(const SignalArgs &args)
{
    gpureduce_fault *faults = args.state->faults;
    // No load waits for another, so many steps take no longer than one.
    uint32_t failed = 0;
#pragma unroll
    for (uint32_t i = 0; i < GPUREDUCE_MAX_CHAIN; i++)
        failed |= uint32_t{i < args.steps.count && faults[i].code != 0} << i;
    if (!failed)
        return;
    uint32_t first = __ffs(int(failed)) - 1;
    args.completion->fault = faults[first];
    args.completion->failed_step = args.steps.first + first;
    for (uint32_t i = first; i < args.steps.count; i++)
        faults[i] = {};
    args.state->abort_flag = 1;
    __threadfence_system();
}

__global__ void signal_kernel(LaunchContext /*unused*/, SignalArgs args)
{
    pdl_wait();
    if (args.ends & GR_END_OF_STEP)
        move_first_fault(args);
    if (args.ends & GR_END_OF_CHAIN)
        args.state->abort_flag = 0;
    if (args.ends & GR_END_OF_SLICE) {
        __threadfence_system(); // Results in host memory must arrive before the flag does.
        *const_cast<volatile uint32_t *>(&args.completion->done) = 1;
    }
}

} // namespace
} // namespace gr

gr_cuda_launch gr_signal_completion(gr_chain_state *state, gr_completion *completion,
                                    gr_step_range steps, unsigned ends)
{
    return gr::standalone_launch(gr::signal_kernel, 1, 1, {}, {state, completion, steps, ends});
}
