// `copy`, which with GPUREDUCE_RESET also sets its source to `fill` once that has been read.
#include "kernels/cuda/core/device_copy.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kBatch = 8;

struct FillArgs {
    Values x;
    uint64_t count;
    double fill;
};

__global__ void __launch_bounds__(kThreads) fill_kernel(LaunchContext context, FillArgs args)
{
    if (!begin_kernel(context, args))
        return;
    uint64_t first = uint64_t{block_number(context)} * kThreads * kBatch + threadIdx.x;
    with_pointer<double, 1>(args.x, [&](auto *x) {
        auto fill = convert<std::remove_pointer_t<decltype(x)>>(args.fill);
#pragma unroll
        for (int u = 0; u < kBatch; u++)
            if (first + u * kThreads < args.count)
                x[first + u * kThreads] = fill;
    });
}

} // namespace

void compile_copy(Builder &builder, Job &job)
{
    Values x = job.values(GR_X);
    uint64_t count = stored_elements(job.x);
    copy(builder, job.values(GR_OUT), x, count);
    if (!job.has(GPUREDUCE_RESET))
        return;
    builder.begin_commit();
    if (gr_fill_is_zero_bits(&job))
        builder.clear(x.data, gr_array_bytes(&job.x), x.on_host);
    else
        builder.launch(fill_kernel, {divide_up(count, kThreads * kBatch), kThreads, x.cost(count)},
                       {x, count, job.fill});
}

} // namespace gr
