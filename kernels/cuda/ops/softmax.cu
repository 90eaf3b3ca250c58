// `softmax`. The segment kernel finds each group's maximum and its sum of exponentials, and a
// second pass divides each element's exponential by that sum.
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/segment/segment.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256, kTileColumns = 8 * kThreads;

struct SoftmaxArgs {
    Values x, out;
    Groups groups;
    const void *sums;
    uint64_t cols;
    double fill;
    unsigned log_lanes;
    uint32_t tiles; // The number of blocks across a row.
    bool by_place;  // `sums` is laid out as Output::by_place describes.
    // This pass only writes `fill` to every row, if any entry was dropped. The sorted index does
    // not say which those were, so the next pass overwrites all the others.
    bool filling;
};

__device__ inline uint64_t group_holding(const Groups &groups, uint64_t place)
{
    uint64_t low = 0;
    for (uint64_t high = groups.count; high - low > 1;) {
        uint64_t middle = low + (high - low) / 2;
        if (load_one<int64_t>(groups.offsets, middle) <= int64_t(place))
            low = middle;
        else
            high = middle;
    }
    return low;
}

template <class A>
__global__ void __launch_bounds__(kThreads)
    normalise_kernel(LaunchContext context, SoftmaxArgs args)
{
    const Groups &groups = args.groups;
    unsigned lanes = 1U << args.log_lanes;
    uint64_t entry =
        (uint64_t{block_number(context) / args.tiles} * kThreads + threadIdx.x) >> args.log_lanes;
    uint64_t first = uint64_t{block_number(context) % args.tiles} * kTileColumns;
    uint64_t end = min(args.cols, first + kTileColumns);
    first += threadIdx.x % lanes;
    if (!begin_kernel(context, args) || offsets_failed(context) || entry >= groups.entries)
        return;
    if (args.filling) {
        if (uint64_t(load_one<int64_t>(groups.offsets, groups.count)) == groups.entries)
            return;
        for (uint64_t column = first; column < end; column += lanes)
            store_one(args.out, entry * args.cols + column, A(args.fill));
        return;
    }

    uint64_t group = 0;
    if (groups.sorted) {
        uint64_t word = groups.sorted[entry];
        group = word >> groups.shift;
        entry = groups.entry_in(word);
    } else {
        group = group_holding(groups, entry);
    }
    if (group >= groups.count || entry >= groups.entries)
        return;
    if (args.by_place)
        group = min<uint64_t>(load_one<int64_t>(groups.offsets, group), groups.entries - 1);
    const auto *sums = static_cast<const typename LogSumExp<A>::Acc *>(args.sums);
#pragma unroll 2
    for (uint64_t column = first; column < end; column += lanes) {
        auto [maximum, sum] = sums[group * args.cols + column];
        A value = load_one<A>(args.x, entry * args.cols + column);
        store_one(args.out, entry * args.cols + column,
                  isfinite(maximum) ? exp(value - maximum) / sum : A(NAN));
    }
}

template <class A>
void softmax(Builder &builder, const Job &job)
{
    Groups groups = job.index.dtype ? sorted_groups(builder, job,
                                                    job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX))
                                    : checked_groups(builder, job);
    if (gr_array_elements(&job.x) == 0)
        return;
    Output output{{GPUREDUCE_LOGSUMEXP}};
    output.indirect = true;
    output.by_place = groups.count > groups.entries;
    output.accumulators =
        builder.scratch<typename LogSumExp<A>::Acc>(min(groups.count, groups.entries) * job.x.cols);
    fold_groups(builder, rows_of(job), groups, output);

    SoftmaxArgs args{job.values(GR_X),    job.values(GR_OUT), groups,
                     output.accumulators, job.x.cols,         job.fill};
    args.by_place = output.by_place;
    args.log_lanes = log2_up(min<uint64_t>(divide_up(job.x.cols, 2), kThreads));
    args.tiles = uint32_t(divide_up(job.x.cols, kTileColumns));
    Grid grid{divide_up(groups.entries << args.log_lanes, kThreads) * args.tiles, kThreads,
              args.x.lookup_cost(groups.entries, args.cols) +
                  args.out.lookup_cost(groups.entries, args.cols)};
    if (job.index.dtype == GPUREDUCE_PLAN || job.has(GPUREDUCE_SKIP_INVALID)) {
        args.filling = true;
        builder.launch(normalise_kernel<A>, grid, args);
        args.filling = false;
    }
    builder.launch(normalise_kernel<A>, grid, args);
}

} // namespace

void compile_softmax(Builder &builder, Job &job)
{
    stage_if_on_host(builder, job, GR_X); // It is read twice.
    if (job.out.dtype == GPUREDUCE_F64)
        softmax<double>(builder, job);
    else
        softmax<float>(builder, job);
}

} // namespace gr
