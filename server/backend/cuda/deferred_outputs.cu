// The kernel that delivers deferred outputs. See deferred_outputs.h.
#include "server/backend/cuda/deferred_outputs.h"

#include "kernels/cuda/core/builder.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256, kBlockBytes = 8192;

struct DeliverArgs {
    const gpureduce_fault *faults;
    const char *scratch;
    gr_deferred_outputs outputs;
};
static_assert(sizeof(DeliverArgs) <= GR_CUDA_MAX_ARGUMENTS);

// Delivers the whole units from byte `begin` up to `end`, or zeros if `from` is null.
template <class Unit>
__device__ __forceinline__ void deliver(char *to, const char *from, unsigned begin, unsigned end)
{
    for (unsigned at = begin + threadIdx.x * sizeof(Unit); at + sizeof(Unit) <= end;
         at += kThreads * sizeof(Unit))
        *reinterpret_cast<Unit *>(to + at) =
            from ? *reinterpret_cast<const Unit *>(from + at) : Unit{};
}

// The blocks take the outputs in turn, and each delivers a piece of one.
__global__ void __launch_bounds__(kThreads)
    deliver_kernel(LaunchContext context, const __grid_constant__ DeliverArgs args)
{
    if (!begin_kernel(context, args))
        return;
    auto count = unsigned(args.outputs.count);
    gr_deferred_output output = args.outputs.at[blockIdx.x % count];
    unsigned begin = min(blockIdx.x / count * kBlockBytes, unsigned{output.bytes});
    unsigned end = min(begin + kBlockBytes, unsigned{output.bytes});
    if (__syncthreads_or(threadIdx.x < output.place && args.faults[threadIdx.x].code))
        return;

    auto *to = static_cast<char *>(output.to);
    const char *from =
        args.faults[output.place].code ? nullptr : args.scratch + output.scratch_offset;
    bool aligned = reinterpret_cast<uintptr_t>(to) % sizeof(uint4) == 0;
    unsigned tail = aligned ? end - (end - begin) % sizeof(uint4) : begin;
    deliver<uint4>(to, from, begin, tail);
    deliver<uint8_t>(to, from, tail, end);
}

} // namespace
} // namespace gr

gr_cuda_launch gr_deliver_outputs(const gr_chain_state *state, const char *scratch,
                                  const gr_deferred_outputs *outputs)
{
    unsigned longest = 1;
    for (size_t i = 0; i < outputs->count; i++)
        longest = gr::max(longest, unsigned{outputs->at[i].bytes});
    auto blocks = uint32_t(outputs->count * gr::divide_up(longest, gr::kBlockBytes));
    return gr::standalone_launch(gr::deliver_kernel, blocks, gr::kThreads,
                                 {nullptr, nullptr, &state->abort_flag},
                                 {state->faults, scratch, *outputs});
}
