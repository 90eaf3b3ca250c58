// `offsets`. A short job is one launch of one block, which zeroes every output itself if it finds a
// bad split. A long job is a reduce-then-scan over tiles, so that it can be cut into slices, and
// ends with a launch that zeroes every output if any tile has found a bad split.
#include "kernels/cuda/ops/offsets.cuh"

#include "kernels/cuda/core/flat_scan.cuh"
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
                     output.leading_zero | args.align | args.pad_to | args.limit | args.count;
    if (!begin_kernel(context, early))
        return;

    int64_t split = present ? *source : 0;
    uint64_t total = warp_inclusive_scan(padded_split(args, split),
                                         [](uint64_t a, uint64_t b) { return a + b; });
    bool bad = is_bad_split(args, split, total);
    if (__any_sync(kAllLanes, bad)) // Every warp reads the same splits, so all agree.
        return fail_offsets(context, args, bad, i, split, total);
    if (present)
        output.put(i + output.leading_zero, total * output.stride);
    if (i == 0 && output.leading_zero)
        output.put(0, 0);
}

constexpr unsigned kTileThreads = 256, kTileRounds = 8, kTile = kTileThreads * kTileRounds;

struct TileArgs {
    OffsetsArgs job;
    uint64_t *totals;       // For each tile, the sum of its padded splits.
    const uint64_t *starts; // For each tile, the sum of the earlier tiles' totals.
};

__global__ void __launch_bounds__(kTileThreads)
    total_tiles_kernel(LaunchContext context, const __grid_constant__ TileArgs args)
{
    __shared__ uint64_t warp_sums[kTileThreads / kWarp];
    if (!begin_kernel(context, args))
        return;
    uint64_t first = uint64_t{block_number(context)} * kTile + threadIdx.x;
    uint64_t sum = 0;
#pragma unroll
    for (unsigned round = 0; round < kTileRounds; round++)
        if (uint64_t i = first + round * kTileThreads; i < args.job.count)
            sum += padded_split(args.job, load_one<int64_t>(args.job.splits, i));
    uint64_t total = 0;
    block_exclusive_sum(sum, warp_sums, total);
    if (threadIdx.x == 0)
        args.totals[block_number(context)] = total;
}

// This reads the splits again, and checks what it reads. A client that rewrites them meanwhile can
// get wrong totals, but none that overflows an output.
__global__ void __launch_bounds__(kTileThreads)
    write_tiles_kernel(LaunchContext context, const __grid_constant__ TileArgs args)
{
    __shared__ uint64_t warp_sums[kTileThreads / kWarp];
    if (!begin_kernel(context, args))
        return;
    uint64_t begin = uint64_t{block_number(context)} * kTile;
    write_offsets(args.job, begin, min(begin + kTile, args.job.count),
                  args.starts[block_number(context)], warp_sums,
                  [&](bool bad, uint64_t i, int64_t split, uint64_t total) {
                      // One report for each warp keeps the fault's lock from being swamped.
                      if (lane_number() + 1 == unsigned(__ffs(int(__ballot_sync(kAllLanes, bad)))))
                          report_split(context, args.job, i, split, total);
                  });
}

__global__ void __launch_bounds__(kTileThreads)
    zero_tiles_kernel(LaunchContext context, const __grid_constant__ TileArgs args)
{
    uint64_t begin = uint64_t{block_number(context)} * kTile;
    if (begin_kernel(context, args) && *context.failed)
        zero_outputs(args.job, begin, begin + kTile);
}

void offsets_by_tiles(Builder &builder, const Job &job, const OffsetsArgs &whole)
{
    uint64_t tiles = divide_up(whole.count, kTile);
    uint64_t read_cost = whole.splits.cost(whole.count);
    uint64_t write_cost = 0;
    for (unsigned k = 0; k < whole.output_count; k++)
        write_cost += job.values(GR_OUTPUTS, k).cost(job.outputs[k].array.rows);

    builder.watch_faults();
    Values totals = builder.scratch_values(GPUREDUCE_I64, tiles);
    Values starts = builder.scratch_values(GPUREDUCE_I64, tiles + 1);
    TileArgs args{whole, static_cast<uint64_t *>(totals.data),
                  static_cast<const uint64_t *>(starts.data)};
    builder.launch(total_tiles_kernel, {tiles, kTileThreads, read_cost}, args);
    running_total(builder, starts, totals, tiles);
    builder.launch(write_tiles_kernel, {tiles, kTileThreads, read_cost + write_cost}, args);
    // An output with a leading zero has one more row than there are splits.
    builder.launch(zero_tiles_kernel, {divide_up(whole.count + 1, kTile), kTileThreads, write_cost},
                   args);
}

} // namespace

OffsetsArgs offsets_args(const Job &job)
{
    OffsetsArgs args{job.values(GR_X), job.x.rows, max<uint64_t>(1, job.align), gr_job_pad_to(&job),
                     INT64_MAX};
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
    else if (args.count > tuning::kOneBlockMaxSplits)
        offsets_by_tiles(builder, job, args);
    else
        builder.launch(offsets_kernel,
                       {1, unsigned(min<uint64_t>(divide_up(args.count, kWarp), kWarp) * kWarp),
                        args.count * tuning::kSplitCost},
                       args);
}

} // namespace gr
