// `offsets`: always one launch of one block, which is what lets a failure zero every output.
#include "kernels/cuda/offsets.cuh"

namespace gr {
namespace {

constexpr unsigned kMostThreads = 1024;

__global__ void __launch_bounds__(kMostThreads)
    offsets_kernel(Frame frame, const __grid_constant__ OffsetsArgs args)
{
    __shared__ uint64_t warp_sums[kMostThreads / kWarp];
    if (enter(frame))
        make_offsets(frame, args, warp_sums);
}

} // namespace

OffsetsArgs offsets_args(const Job &job)
{
    OffsetsArgs args{job.values(GR_X), job.x.rows, most<uint64_t>(1, job.align), INT64_MAX};
    for (const gpureduce_offsets_output &output : job.outputs) {
        if (!output.array.dtype)
            break;
        OffsetsArgs::Output &ours = args.outputs[args.output_count++];
        ours = {output.array.data, most<uint64_t>(1, output.stride),
                output.array.dtype == GPUREDUCE_I64, output.leading_zero != 0};
        args.limit = least(args.limit, ours.limit());
    }
    return args;
}

void compile_offsets(Builder &builder, const Job &job)
{
    // One block moves a split in about the time that the whole card moves 4 KiB.
    constexpr uint64_t kSplitCost = 4096;
    uint64_t warps = least<uint64_t>(divide_up(most<uint64_t>(1, job.x.rows), kWarp), kWarp);
    builder.launch(offsets_kernel, {1, unsigned(warps * kWarp), job.x.rows * kSplitCost},
                   offsets_args(job));
}

} // namespace gr
