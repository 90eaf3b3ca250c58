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

__global__ void signal_kernel(LaunchContext /*unused*/, SignalArgs args)
{
    pdl_wait();
    // Going backwards leaves the earliest step's fault in the completion.
    for (uint32_t place = args.ends & GR_END_OF_STEP ? args.steps.count : 0; place-- > 0;) {
        gpureduce_fault &fault = args.state->faults[place];
        if (!fault.code)
            continue;
        args.completion->fault = fault;
        args.completion->failed_step = args.steps.first + place;
        fault = {};
        args.state->abort_flag = 1;
        __threadfence_system();
    }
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
