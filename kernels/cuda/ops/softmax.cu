// `softmax`. Short rows, columns and groups are normalised in shared memory (softmax_tiles.cu), and
// other rows and contiguous groups of one column in registers (softmax_flat.cu). For the rest, a
// fold finds each group's maximum and its sum of exponentials, and the kernel here normalises each
// element by those.
#include "kernels/cuda/core/staging.cuh"
#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/group/partition.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/reduce_lines.cuh"
#include "kernels/cuda/ops/softmax_flat.cuh"
#include "kernels/cuda/ops/softmax_math.cuh"
#include "kernels/cuda/ops/softmax_tiles.cuh"
#include "kernels/cuda/scatter/buckets.cuh"
#include "kernels/cuda/scatter/choose.cuh"
#include "kernels/cuda/segment/segment.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kRows = 4; // The rows that a thread has in flight.

struct SoftmaxArgs {
    Values x, out;
    // If present, this gives each entry's group, so that x and out are taken in their own order.
    Values index;
    Groups groups; // With neither an index nor offsets, all rows are one group.
    const void *sums;
    uint64_t cols;
    double fill;
    SoftmaxForm form;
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
    } else if (groups.offsets) {
        uint64_t low = group_at(groups, span.begin);
        uint64_t high = min(group_at(groups, span.end - 1), groups.count - 1);
#pragma unroll
        for (int u = 0; u < kRows; u++)
            group[u] = int64_t(group_between(groups, entry[u], low, high));
    }
}

// A fold keeps a maximum that is not finite, and its sum then means nothing.
template <class A>
__device__ inline ExpSum<A> total_of(typename LogSumExp<A>::Acc acc)
{
    bool is_finite = isfinite(acc.maximum);
    return {is_finite ? acc.maximum : 0, is_finite ? acc.sum : acc.maximum < 0 ? 0 : A(NAN)};
}

// A thread takes V neighbouring columns, which must be an aligned pack.
template <class A, int V>
__global__ void __launch_bounds__(kThreads)
    normalise_kernel(LaunchContext context, const __grid_constant__ SoftmaxArgs args)
{
    using Acc = typename LogSumExp<A>::Acc;
    const Groups &groups = args.groups;
    unsigned lanes = kThreads / args.band;
    unsigned lane = threadIdx.x / args.band;
    uint64_t first = uint64_t{block_number(context) / args.bands} * lanes * kRows;
    uint64_t column =
        (uint64_t{block_number(context) % args.bands} * args.band + threadIdx.x % args.band) * V;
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
    A v[kRows][V];
    load(args.x, true, at, in_group, v);
    Pack<Acc, V> sums[kRows] = {};
#pragma unroll
    for (int u = 0; u < kRows; u++) {
        if (!in_group(u))
            continue;
        uint64_t row = group[u];
        if (args.by_place)
            row = min<uint64_t>(load_one<int64_t>(groups.offsets, row), groups.entries - 1);
        sums[u] = static_cast<const Pack<Acc, V> *>(args.sums)[(row * args.cols + column) / V];
    }
#pragma unroll
    for (int u = 0; u < kRows; u++)
#pragma unroll
        for (int j = 0; j < V; j++) {
            A result = Normaliser<A>(total_of<A>(sums[u].at[j]), args.form)(v[u][j]);
            v[u][j] = in_group(u) ? result : A(args.fill);
        }
    store(args.out, true, at, has, v);
}

// Takes scratch memory for the maximum and the sum of each column of each group.
Output scratch_totals(Builder &builder, const Job &job, uint64_t groups)
{
    unsigned size = job.out.dtype == GPUREDUCE_F64 ? sizeof(ExpSum<double>) : sizeof(ExpSum<float>);
    Output totals{{GPUREDUCE_LOGSUMEXP}};
    totals.indirect = true;
    totals.by_place = groups > job.x.rows;
    totals.accumulators = builder.scratch<char>(min(groups, job.x.rows) * job.x.cols * size);
    return totals;
}

void normalise(Builder &builder, const Job &job, const Groups &groups, const Output &totals)
{
    constexpr unsigned kPack = 4, kMaxBand = 2 * kWarp;
    bool has_plan = job.index.dtype == GPUREDUCE_PLAN;
    SoftmaxArgs args{
        job.values(GR_X), job.values(GR_OUT),  has_plan ? Values{} : job.values(GR_INDEX),
        groups,           totals.accumulators, job.x.cols,
        job.fill,         softmax_form(job)};
    args.by_place = totals.by_place;
    bool is_double = job.out.dtype == GPUREDUCE_F64;
    bool packed = !is_double && args.cols % kPack == 0 && args.x.allows_packs(kPack) &&
                  args.out.allows_packs(kPack);
    auto kernel = packed      ? normalise_kernel<float, kPack>
                  : is_double ? normalise_kernel<double, 1>
                              : normalise_kernel<float, 1>;
    uint64_t packs = args.cols / (packed ? kPack : 1);
    uint64_t bands = divide_up(packs, kMaxBand);
    args.bands = uint32_t(bands);
    args.band = unsigned(min<uint64_t>(packs, kMaxBand));
    Grid grid{divide_up(groups.entries, kThreads / args.band * kRows) * bands, kThreads,
              args.x.lookup_cost(groups.entries, args.cols) +
                  args.out.lookup_cost(groups.entries, args.cols)};
    if (has_plan) {
        args.filling = true;
        builder.launch(kernel, grid, args);
        args.filling = false;
    }
    builder.launch(kernel, grid, args);
}

// Replaces the job's plan with the index that it was made from, if that makes normalise() faster.
void unsort_if_narrow(Builder &builder, Job &job)
{
    if (job.index.dtype != GPUREDUCE_PLAN || job.minimise_scratch || job.x.rows > UINT32_MAX ||
        gr_array_elements(&job.x) < tuning::kTiledMinElements ||
        job.x.cols * gr_dtype_size(job.x.dtype) >= tuning::kSoftmaxPlannedMinRowBytes)
        return;
    Job unsort = job;
    unsort.out.data = builder.scratch<int64_t>(job.x.rows);
    compile_unsort(builder, unsort);
    job.index.data = unsort.out.data;
    job.index.dtype = GPUREDUCE_I64;
    job.index.cols = 1;
}

void softmax_of_groups(Builder &builder, Job &job, const Groups &groups)
{
    if (gr_array_elements(&job.x) == 0)
        return;
    Output totals = scratch_totals(builder, job, groups.count);
    fold_groups(builder, rows_of(job), groups, totals);
    unsort_if_narrow(builder, job);
    normalise(builder, job, groups, totals);
}

// Whether buckets are to find the totals, given the scatter that would do so.
bool suits_buckets(const Builder &builder, const Job &fold)
{
    bool sorts_faster =
        fold.x.cols * gr_dtype_size(fold.x.dtype) > tuning::kSoftmaxBucketsMaxRowBytes &&
        fold.out.rows <= kMaxPartitionedGroups;
    return !sorts_faster && fold.out.rows <= fold.x.rows &&
           choose_scatter_strategy(fold, builder.card()) == ScatterStrategy::kBuckets;
}

void softmax_by_index(Builder &builder, Job &job)
{
    // The index is read again for the results. If a client could rewrite it in between, they could
    // come from the sums of an empty group, which hold whatever the scratch memory held.
    if (job.index.dtype != GPUREDUCE_PLAN && job.is_client_writable(GR_INDEX))
        stage(builder, job, GR_INDEX);
    uint32_t index_fault = job.fault_unless_skipped(GPUREDUCE_FAULT_INDEX);
    Job fold = job;
    fold.op = GPUREDUCE_LOGSUMEXP;
    fold.out.rows = gr_job_groups(&job);
    if (!suits_buckets(builder, fold))
        return softmax_of_groups(builder, job, sorted_groups(builder, job, index_fault));
    Output totals = scratch_totals(builder, job, fold.out.rows);
    fold_by_buckets(builder, fold, index_fault, totals);
    normalise(builder, job, {{}, nullptr, fold.out.rows, job.x.rows}, totals);
}

void softmax_of_segments(Builder &builder, Job &job)
{
    Groups groups = groups_of(builder, job);
    if (job.x.cols == 1 && groups.count && groups.entries)
        return softmax_flat(builder, job, groups, softmax_short_groups(builder, job, groups));
    check_groups(builder, groups);
    if (groups.count)
        softmax_of_groups(builder, job, groups);
}

void softmax_of_lines(Builder &builder, const Job &job)
{
    if (gr_array_elements(&job.x) == 0)
        return;
    // A single column is contiguous, and so is taken as a row.
    bool is_one_column = job.per == GPUREDUCE_PER_COLUMN && job.x.cols == 1;
    bool per_row = job.per == GPUREDUCE_PER_ROW || is_one_column;
    Matrix x = is_one_column ? matrix_of(job.values(GR_X), 1, job.x.rows)
                             : matrix_of(job.values(GR_X), job.x.rows, job.x.cols);
    if (softmax_short_lines(builder, job, x, per_row))
        return;
    if (per_row)
        return softmax_flat(builder, job, {{}, nullptr, x.rows, x.rows * x.cols});
    Output totals = scratch_totals(builder, job, 1);
    fold_lines(builder, x, false, totals);
    normalise(builder, job, {{}, nullptr, 1, x.rows}, totals);
}

} // namespace

void compile_softmax(Builder &builder, Job &job)
{
    stage_if_on_host(builder, job, GR_X); // It may be read twice.
    if (job.index.dtype)
        softmax_by_index(builder, job);
    else if (job.per == GPUREDUCE_WHOLE)
        softmax_of_segments(builder, job);
    else
        softmax_of_lines(builder, job);
}

} // namespace gr
