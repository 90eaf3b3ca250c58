// `softmax`. Contiguous groups of one column have a kernel of their own (softmax_flat.cu). For any
// others, a fold finds each group's maximum and its sum of exponentials, and the kernel here
// divides each element's exponential by that sum.
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/softmax_flat.cuh"
#include "kernels/cuda/segment/segment.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kRows = 4; // The rows that a thread has in flight.

struct SoftmaxArgs {
    Values x, out;
    // If present, this gives each entry's group, so that x and out are taken in their own order.
    Values index;
    Groups groups;
    const void *sums;
    uint64_t cols;
    double fill;
    unsigned band;  // The number of threads across a row.
    uint32_t bands; // The number of blocks across a row.
    bool by_place;  // `sums` is laid out as Output::by_place describes.
    // This pass only writes `fill` to every row, if any entry was dropped. A plan does not say
    // which those were, so the next pass overwrites all the others.
    bool filling;
};

// Finds the group that holds a place, among those from `low` to `high` inclusive.
__device__ inline uint64_t group_between(const Groups &groups, uint64_t place, uint64_t low,
                                         uint64_t high)
{
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (load_one<int64_t>(groups.offsets, middle) <= int64_t(place))
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

// Replaces each of a thread's places with its entry, and finds that entry's group. The block has
// the places in `span`. The whole warp calls this.
__device__ __forceinline__ void find_groups(const SoftmaxArgs &args, Span<uint64_t> span,
                                            uint64_t (&entry)[kRows], int64_t (&group)[kRows])
{
    const Groups &groups = args.groups;
    auto is_present = [&](int u) { return entry[u] < groups.entries; };
    if (args.index) {
        load_each(
            args.index, [&](int u) { return entry[u]; }, is_present, group);
    } else if (groups.sorted) {
#pragma unroll
        for (int u = 0; u < kRows; u++) {
            uint64_t word = is_present(u) ? groups.sorted[entry[u]] : kDropped;
            group[u] = int64_t(word >> groups.shift);
            entry[u] = word == kDropped ? kDropped : groups.entry_in(word);
        }
    } else {
        uint64_t low = group_at(groups, span.begin);
        uint64_t high = min(group_at(groups, span.end - 1), groups.count - 1);
#pragma unroll
        for (int u = 0; u < kRows; u++)
            group[u] = int64_t(group_between(groups, entry[u], low, high));
    }
}

template <class A>
__global__ void __launch_bounds__(kThreads)
    normalise_kernel(LaunchContext context, const __grid_constant__ SoftmaxArgs args)
{
    using Acc = typename LogSumExp<A>::Acc;
    const Groups &groups = args.groups;
    unsigned lanes = kThreads / args.band;
    unsigned lane = threadIdx.x / args.band;
    uint64_t first = uint64_t{block_number(context) / args.bands} * lanes * kRows;
    uint64_t column =
        uint64_t{block_number(context) % args.bands} * args.band + threadIdx.x % args.band;
    uint64_t entry[kRows];
#pragma unroll
    for (int u = 0; u < kRows; u++)
        entry[u] = lane < lanes && column < args.cols ? first + u * lanes + lane : kDropped;
    auto at = [&](int u, int = 0) { return entry[u] * args.cols + column; };
    auto has = [&](int u, int = 0) { return entry[u] < groups.entries; };
    if (!begin_kernel(context, args) || offsets_failed(context))
        return;

    int64_t group[kRows] = {};
    if (!args.filling)
        find_groups(args, {first, min(first + lanes * kRows, groups.entries)}, entry, group);
    else if (uint64_t(load_one<int64_t>(groups.offsets, groups.count)) == groups.entries)
        return;
    auto in_group = [&](int u, int = 0) {
        return has(u) && !args.filling && uint64_t(group[u]) < groups.count;
    };
    A v[kRows][1];
    load(args.x, true, at, in_group, v);
    Acc sums[kRows] = {};
#pragma unroll
    for (int u = 0; u < kRows; u++) {
        if (!in_group(u))
            continue;
        uint64_t row = group[u];
        if (args.by_place)
            row = min<uint64_t>(load_one<int64_t>(groups.offsets, row), groups.entries - 1);
        sums[u] = static_cast<const Acc *>(args.sums)[row * args.cols + column];
    }
#pragma unroll
    for (int u = 0; u < kRows; u++) {
        auto [maximum, sum] = sums[u];
        v[u][0] = !in_group(u)        ? A(args.fill)
                  : isfinite(maximum) ? quick_exp(v[u][0] - maximum) / sum
                                      : A(NAN);
    }
    store(args.out, true, at, has, v);
}

template <class A>
void softmax(Builder &builder, const Job &job, const Groups &groups)
{
    Output output{{GPUREDUCE_LOGSUMEXP}};
    output.indirect = true;
    output.by_place = groups.count > groups.entries;
    output.accumulators =
        builder.scratch<typename LogSumExp<A>::Acc>(min(groups.count, groups.entries) * job.x.cols);
    fold_groups(builder, rows_of(job), groups, output);

    bool has_plan = job.index.dtype == GPUREDUCE_PLAN;
    SoftmaxArgs args{
        job.values(GR_X), job.values(GR_OUT),  has_plan ? Values{} : job.values(GR_INDEX),
        groups,           output.accumulators, job.x.cols,
        job.fill};
    args.by_place = output.by_place;
    uint64_t bands = divide_up(job.x.cols, 2 * kWarp);
    args.bands = uint32_t(bands);
    args.band = bands == 1 ? unsigned(job.x.cols) : 2 * kWarp;
    Grid grid{divide_up(groups.entries, kThreads / args.band * kRows) * bands, kThreads,
              args.x.lookup_cost(groups.entries, args.cols) +
                  args.out.lookup_cost(groups.entries, args.cols)};
    if (has_plan) {
        args.filling = true;
        builder.launch(normalise_kernel<A>, grid, args);
        args.filling = false;
    }
    builder.launch(normalise_kernel<A>, grid, args);
}

} // namespace

void compile_softmax(Builder &builder, Job &job)
{
    stage_if_on_host(builder, job, GR_X); // It may be read twice.
    // The index is read again for the results. If a client could rewrite it in between, they could
    // come from the sums of an empty group, which hold whatever the scratch memory held.
    if (job.index.dtype && job.index.dtype != GPUREDUCE_PLAN && job.is_client_writable(GR_INDEX))
        stage(builder, job, GR_INDEX);
    Groups groups = job.index.dtype ? sorted_groups(builder, job,
                                                    job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX))
                                    : checked_groups(builder, job);
    if (gr_array_elements(&job.x) == 0 || (groups.count == 0 && !job.index.dtype))
        return;
    if (!job.index.dtype && job.x.cols == 1)
        softmax_flat(builder, job.values(GR_X), job.values(GR_OUT), groups);
    else if (job.out.dtype == GPUREDUCE_F64)
        softmax<double>(builder, job, groups);
    else
        softmax<float>(builder, job, groups);
}

} // namespace gr
