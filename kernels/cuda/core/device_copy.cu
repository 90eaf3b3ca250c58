// The kernel that copies an array, in the widest unit that both addresses are aligned to.
#include "kernels/cuda/core/device_copy.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 4;

struct CopyArgs {
    char *to;
    const char *from;
    uint64_t bytes;
};

template <class Unit>
__global__ void __launch_bounds__(kThreads) copy_kernel(LaunchContext context, CopyArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint64_t units = args.bytes / sizeof(Unit);
    uint64_t first = uint64_t{block_number(context)} * kThreads * kBatch + threadIdx.x;
    Unit v[kBatch];
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        if (first + u * kThreads < units)
            v[u] = reinterpret_cast<const Unit *>(args.from)[first + u * kThreads];
    if (first < args.bytes % sizeof(Unit))
        args.to[units * sizeof(Unit) + first] = args.from[units * sizeof(Unit) + first];
#pragma unroll
    for (int u = 0; u < kBatch; u++)
        if (first + u * kThreads < units)
            reinterpret_cast<Unit *>(args.to)[first + u * kThreads] = v[u];
}

} // namespace

void copy(Builder &builder, const Values &to, const Values &from, uint64_t count)
{
    uint64_t bytes = count * gr_dtype_size(from.dtype);
    with_unit(address_bits(to, from), [&](auto unit) {
        builder.launch(copy_kernel<decltype(unit)>,
                       {divide_up(bytes, sizeof unit * kThreads * kBatch), kThreads,
                        to.cost(count) + from.cost(count)},
                       {static_cast<char *>(to.data), static_cast<const char *>(from.data), bytes});
    });
}

} // namespace gr
