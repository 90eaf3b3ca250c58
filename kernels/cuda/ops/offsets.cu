// `offsets`. It is always one launch of one block, so that the block can zero every output if it
// finds a bad split.
#include "kernels/cuda/ops/offsets.cuh"

#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/ops/ops.cuh"

namespace gr {
namespace {

constexpr unsigned kMaxThreads = 1024;

__global__ void __launch_bounds__(kMaxThreads)
    offsets_kernel(LaunchContext context, const __grid_constant__ OffsetsArgs args)
{
    __shared__ uint64_t warp_sums[kMaxThreads / kWarp];
    if (begin_kernel(context, args))
        make_offsets(context, args, warp_sums);
}

// The kernel for up to 32 splits, whose time is set by its longest chain of dependent instructions.
// Each output has its own warp, which computes its addresses while the previous kernel still runs.
template <class Split>
__global__ void __launch_bounds__(kWarp *GPUREDUCE_MAX_OUTPUTS)
    short_offsets_kernel(LaunchContext context, const __grid_constant__ OffsetsArgs args)
{
    OffsetsArgs::Destination output = args.outputs[threadIdx.x / kWarp];
    unsigned i = lane_number();
    const Split *source = static_cast<const Split *>(args.splits.data) + i;
    bool present = i < args.count;
    // Passing this to begin_kernel() makes the compiler compute its parts before the wait.
    uint64_t early = reinterpret_cast<uintptr_t>(output.data) |
                     reinterpret_cast<uintptr_t>(source) | output.stride | output.wide |
                     output.leading_zero | args.align | args.limit | args.count;
    if (!begin_kernel(context, early))
        return;

    int64_t split = present ? *source : 0;
    uint64_t total =
        warp_inclusive_scan(uint64_t(split), [](uint64_t a, uint64_t b) { return a + b; });
    bool bad = is_bad_split(args, split, total);
    if (__any_sync(kAllLanes, bad)) // Every warp reads the same splits, so all agree.
        return fail_offsets(context, args, bad, i, split, total);
    if (present)
        output.put(i + output.leading_zero, total * output.stride);
    if (i == 0 && output.leading_zero)
        output.put(0, 0);
}

} // namespace

OffsetsArgs offsets_args(const Job &job)
{
    OffsetsArgs args{job.values(GR_X), job.x.rows, max<uint64_t>(1, job.align), INT64_MAX};
    for (const gpureduce_offsets_output &output : job.outputs) {
        if (!output.array.dtype)
            break;
        OffsetsArgs::Destination &ours = args.outputs[args.output_count++];
        ours = {output.array.data, max<uint64_t>(1, output.stride),
                output.array.dtype == GPUREDUCE_I64, output.leading_zero != 0};
        args.limit = min(args.limit, ours.limit());
    }
    return args;
}

void compile_offsets(Builder &builder, Job &job)
{
    // Several warps may read the same splits, and must see the same values.
    if (job.is_client_writable(GR_X) && gr_array_bytes(&job.x) <= kMaxStagedBytes)
        stage(builder, job, GR_X);
    OffsetsArgs args = offsets_args(job);
    if (args.count <= kWarp)
        builder.launch(job.x.dtype == GPUREDUCE_I32 ? short_offsets_kernel<int32_t>
                                                    : short_offsets_kernel<int64_t>,
                       {1, kWarp * args.output_count, 0}, args);
    else
        builder.launch(offsets_kernel,
                       {1, unsigned(min<uint64_t>(divide_up(args.count, kWarp), kWarp) * kWarp),
                        args.count * tuning::kSplitCost},
                       args);
}

} // namespace gr
