// `dot`. A block first resolves a tile of entries into their two row numbers, with a thread for
// each entry. A team of lanes then multiplies one part of a pair of rows, with several entries in
// flight. A part is a head, or a piece of a head that is too wide for one team.
//
// The entries are independent, so they may be taken in any order. If y is too large for the cache,
// they are taken in the order of its sorted index, which reads each of its rows only once.
#include "kernels/cuda/core/floats.cuh"
#include "kernels/cuda/group/plan.cuh"
#include "kernels/cuda/ops/ops.cuh"
#include "kernels/cuda/ops/reduce_lines.cuh"
#include "kernels/cuda/segment/fold.cuh"
#include "kernels/cuda/segment/output.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int U = 4;                    // The entries that a team has in flight.
constexpr uint64_t kMaxPartCols = 4096; // This bounds a block's time and its rounding error.
constexpr uint64_t kFilledByBlock = 1 << 15;
constexpr uint64_t kNoRow = UINT64_MAX;

struct DotArgs {
    Rows left, right; // `right` is y, and its `gather` is the job's index.
    Groups order;     // If it is sorted, that has checked the index.
    Values out;       // It has an element for each entry and part.
    double fill;
    uint64_t head_cols, pieces, parts;
    uint32_t tiles;  // The number of blocks across a row.
    unsigned height; // The number of entries in a tile.
    unsigned log_lanes;
    unsigned across; // The number of a block's teams that take parts of the same rows.
    bool is_aligned; // Both matrices allow vector loads.
};

// The rows of one entry, as offsets in elements. `left` is kNoRow if either is bad.
struct Pair {
    uint64_t entry, left, right;
};

// Resolves the entry at a place. It is kDropped if there is none.
__device__ __forceinline__ Pair pair_at(const LaunchContext &context, const DotArgs &args,
                                        uint64_t place)
{
    uint64_t entry[1];
    unsigned live = find_entries(args.order, place, place < args.order.entries, 1, entry);
    if (!live)
        return {kDropped, kNoRow};
    int64_t left[1];
    int64_t right[1];
    FirstBadIndex bad_left;
    FirstBadIndex bad_right;
    unsigned has_right = 1;
    if (args.order.sorted) {
        right[0] = int64_t(args.order.sorted[place] >> args.order.shift);
        has_right = uint64_t(right[0]) < args.right.x_rows;
    } else {
        find_rows(args.right, entry, has_right, bad_right, right);
    }
    find_rows(args.left, entry, live, bad_left, left);
    bad_right.report_as(context, args.right.gather_fault, args.right.x_rows);
    bad_left.report_as(context, args.left.gather_fault, args.left.x_rows);
    uint64_t cols = args.left.cols;
    return {entry[0], live & has_right ? left[0] * cols : kNoRow, right[0] * cols};
}

// The dot product of two packs, or of any V elements.
template <class A, int V, class T>
__device__ __forceinline__ A product_of(const T *left, const T *right)
{
    A sum = 0;
#pragma unroll
    for (int j = 0; j < V; j++)
        sum = fma(convert<A>(left[j]), convert<A>(right[j]), sum);
    return sum;
}

// Adds one pack of each of U pairs of rows to their sums. A pair counts if its bit in `live` is
// set.
template <class T, int V, class A>
__device__ __forceinline__ void add_products(const DotArgs &args, const Pair *pairs, unsigned step,
                                             uint64_t column, unsigned live, A (&sum)[U])
{
    const T *x = static_cast<const T *>(args.left.x.data) + column;
    const T *y = static_cast<const T *>(args.right.x.data) + column;
    if (V > 1 && !args.is_aligned) {
#pragma unroll
        for (int u = 0; u < U; u++)
            if (live >> u & 1)
                sum[u] += product_of<A, V>(x + pairs[u * step].left, y + pairs[u * step].right);
        return;
    }
    Pack<T, V> left[U];
    Pack<T, V> right[U];
#pragma unroll
    for (int u = 0; u < U; u++) {
        bool is_live = live >> u & 1;
        const Pair &pair = pairs[is_live ? u * step : 0];
        left[u] = load_if<T, V>(is_live, x + pair.left);
        right[u] = load_if<T, V>(is_live, y + pair.right);
    }
#pragma unroll
    for (int u = 0; u < U; u++)
        sum[u] += product_of<A, V>(left[u].at, right[u].at);
}

template <class T, int V>
__global__ void __launch_bounds__(kThreads, 4)
    dot_kernel(LaunchContext context, const __grid_constant__ DotArgs args)
{
    using A = ArithmeticOf<T>;
    __shared__ Pair pairs[kThreads];
    unsigned lanes = 1U << args.log_lanes;
    unsigned lane = threadIdx.x & (lanes - 1);
    unsigned team = threadIdx.x >> args.log_lanes;
    unsigned step = (kThreads >> args.log_lanes) / args.across;
    unsigned row = team / args.across;
    uint64_t part = uint64_t{block_number(context) % args.tiles} * args.across + team % args.across;
    bool is_active = row < step && part < args.parts;
    uint64_t skipped_cols = part % args.pieces * kMaxPartCols;
    uint64_t begin = part / args.pieces * args.head_cols + skipped_cols;
    auto width = unsigned(min(args.head_cols - skipped_cols, kMaxPartCols));
    if (!begin_kernel(context, args))
        return;

    uint64_t place = uint64_t{block_number(context) / args.tiles} * args.height + threadIdx.x;
    pairs[threadIdx.x] = pair_at(context, args, threadIdx.x < args.height ? place : UINT64_MAX);
    __syncthreads();

#pragma unroll 1
    for (unsigned first = 0; first < args.height; first += U * step) {
        const Pair *own = pairs + first + row;
        auto has = [&](int u) { return is_active && first + row + u * step < args.height; };
        unsigned live = 0;
#pragma unroll
        for (int u = 0; u < U; u++)
            live |= unsigned{has(u) && own[u * step].left != kNoRow} << u;
        A sum[U] = {};
#pragma unroll 1
        for (unsigned column = lane * V; live && column < width; column += lanes * V)
            add_products<T, V>(args, own, step, begin + column, live, sum);
#pragma unroll 1
        for (unsigned distance = lanes / 2; distance; distance /= 2)
#pragma unroll
            for (A &each : sum)
                each += shuffle_down(each, distance);
#pragma unroll
        for (int u = 0; u < U; u++)
            if (lane == 0 && has(u) && own[u * step].entry != kDropped)
                store_one(args.out, own[u * step].entry * args.parts + part,
                          live >> u & 1  ? sum[u]
                          : skipped_cols ? A(0)
                                         : A(args.fill));
    }
}

template <class T>
void launch_dot(Builder &builder, DotArgs args)
{
    constexpr int V = 16 / sizeof(T);
    uint64_t entries = args.order.entries;
    bool is_whole_packs = args.head_cols % V == 0;
    args.is_aligned = args.left.x.allows_packs(V) && args.right.x.allows_packs(V);
    uint64_t packs = args.head_cols / (is_whole_packs ? V : 1);
    args.log_lanes = log2_up(min<uint64_t>(packs, kWarp));
    unsigned teams = kThreads >> args.log_lanes;
    uint64_t tiles = divide_up(args.parts, teams);
    args.tiles = uint32_t(tiles);
    args.across = unsigned(divide_up(args.parts, tiles));
    uint64_t batch = U * (teams / args.across);
    uint64_t lane_packs = max<uint64_t>(1, packs >> args.log_lanes);
    uint64_t batches = min(entries * tiles / (batch * tuning::kDotMinBlocks),
                           tuning::kDotUsualRounds / lane_packs);
    args.height = unsigned(min<uint64_t>(max<uint64_t>(batches, 1) * batch, kThreads));
    builder.require(tiles < INT32_MAX);
    builder.launch(is_whole_packs ? dot_kernel<T, V> : dot_kernel<T, 1>,
                   {divide_up(entries, args.height) * tiles, kThreads,
                    args.left.cost(entries) + args.right.cost(entries) +
                        args.out.lookup_cost(entries, args.parts)},
                   args);
}

void launch_for_type(Builder &builder, const DotArgs &args)
{
    with_element(args.left.x.dtype,
                 [&](auto element) { launch_dot<decltype(element)>(builder, args); });
}

bool suits_sorting(const Job &job)
{
    uint64_t row_bytes = job.y.cols * gr_dtype_size(job.y.dtype);
    return job.index.dtype && !job.minimise_scratch && !job.values(GR_X).on_host &&
           !job.values(GR_OUT).on_host && row_bytes >= tuning::kDotSortMinRowBytes &&
           job.y.cols <= kMaxPartCols &&
           job.y.rows * row_bytes > tuning::cached_bytes(kReferenceCard) &&
           job.index.rows >= tuning::kDotSortMinReuse * job.y.rows;
}

struct FillArgs {
    Groups groups;
    Values out;
    uint64_t count;
    double fill;
};

// A sort does not say which entries it dropped. If there are any, every result starts as `fill`.
__global__ void __launch_bounds__(kThreads) fill_kernel(LaunchContext context, FillArgs args)
{
    const Groups &groups = args.groups;
    if (!begin_kernel(context, args) ||
        uint64_t(load_one<int64_t>(groups.offsets, groups.count)) == groups.entries)
        return;
    uint64_t first = uint64_t{block_number(context)} * kFilledByBlock;
    for (uint64_t at = first + threadIdx.x; at < min(first + kFilledByBlock, args.count);
         at += kThreads)
        store_one(args.out, at, args.fill);
}

Groups sorted_by_index(Builder &builder, Job job)
{
    Values out = job.values(GR_OUT);
    uint64_t count = gr_array_elements(&job.out);
    job.out.rows = job.y.rows;
    job.flags &= ~GPUREDUCE_DETERMINISTIC;
    Groups groups = sorted_groups(builder, job, job.fault_unless_skipped(GPUREDUCE_FAULT_PAIR));
    builder.launch(fill_kernel, {divide_up(count, kFilledByBlock), kThreads, out.cost(count)},
                   {groups, out, count, job.fill});
    return groups;
}

} // namespace

void compile_dot(Builder &builder, Job &job)
{
    uint64_t heads = gr_job_heads(&job);
    DotArgs args{rows_of(job),
                 {job.values(GR_Y),
                  job.values(GR_INDEX),
                  {},
                  job.y.rows,
                  job.y.cols,
                  job.fault_unless_skipped(GPUREDUCE_FAULT_PAIR)},
                 {{}, nullptr, 0, job.out.rows},
                 job.values(GR_OUT),
                 job.fill,
                 job.x.cols / heads};
    args.pieces = max<uint64_t>(1, divide_up(args.head_cols, kMaxPartCols));
    args.parts = heads * args.pieces;
    if (suits_sorting(job))
        args.order = sorted_by_index(builder, job);
    if ((args.left.gather || args.right.gather) && args.left.gather_fault)
        builder.expect_faults();
    if (args.pieces == 1)
        return launch_for_type(builder, args);

    Output output = begin_output(builder, job, Indirect::kAlways);
    args.out = builder.scratch_values(gr_dtype_arithmetic(job.x.dtype), job.out.rows * args.parts);
    launch_for_type(builder, args);
    fold_lines(builder, matrix_of(args.out, job.out.rows * heads, args.pieces), true, output);
    finish_output(builder, job, output);
}

} // namespace gr
