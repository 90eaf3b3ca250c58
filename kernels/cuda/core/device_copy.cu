// The kernel that copies an array, in the widest unit that both addresses are aligned to.
#include "kernels/cuda/core/device_copy.cuh"

namespace gr {
namespace {

struct CopyArgs {
    char *to;
    const char *from;
    uint64_t bytes;
};

template <class Unit>
__global__ void __launch_bounds__(kCopyThreads) copy_kernel(LaunchContext context, CopyArgs args)
{
    if (begin_kernel(context, args))
        copy_share<Unit>(context, args.to, args.from, args.bytes);
}

} // namespace

void copy(Builder &builder, const Values &to, const Values &from, uint64_t count)
{
    uint64_t bytes = count * gr_dtype_size(from.dtype);
    with_unit(address_bits(to, from), [&](auto unit) {
        builder.launch(copy_kernel<decltype(unit)>,
                       copy_grid<decltype(unit)>(bytes, to.cost(count) + from.cost(count)),
                       {static_cast<char *>(to.data), static_cast<const char *>(from.data), bytes});
    });
}

} // namespace gr
