// Atomics are limited by the memory sectors that they touch, and are quick only within the L2
// cache. Here they add to rows in scratch memory that are padded to touch few sectors. Each pass
// takes as many groups as the cache holds, and then drains their rows into `out`, so the rows never
// travel to memory.
//
// A mean keeps its count in the padding, where it costs next to nothing. The count also vouches for
// the error bound: a sum of a few hundred values meets it in any order. Large groups get several
// copies of their row to keep within that. If a count is too high nonetheless, the job is declined.
// Samples of the index make that rare, by declining an uneven one at the start. In the same way, a
// count vouches that a sum of small i32 values fits cells of 32 bits.
#include "kernels/cuda/scatter/padded.cuh"

#include "kernels/cuda/core/run_fold.cuh"
#include "kernels/cuda/scatter/evenness.cuh"
#include "kernels/cuda/scatter/pass_lists.cuh"

#include <numeric>

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr int kItems = 8; // The index values, and the elements, that a thread has in flight.
constexpr unsigned kBatchEntries = kItems * kWarp; // What a warp takes at a time.

// A mean adds up to kMaxChain values in a row, and then up to kMaxCopies rows. Together they must
// not exceed the 512 of the error bound. A copy gets at most kUsualChain values on average.
constexpr unsigned kMaxChain = 448, kMaxCopies = 64, kUsualChain = 128;

// Atomics on f32 flush subnormals to zero. No sum is subnormal unless a value is smaller than this.
constexpr float kLeastSafeFloat = 0x1p-103F;

// A chain of i32 values of up to this magnitude cannot overflow a cell of 32 bits.
constexpr int32_t kMostSafeInteger = INT32_MAX / kMaxChain;

// The first sample finds an index that atomics would be slow on. A job with counts takes a second,
// of one entry in kEntriesPerSample, to find the groups that would exceed kMaxChain.
constexpr uint64_t kFirstSamples = 1 << 14, kEntriesPerSample = 32;

struct PaddedArgs {
    Values x, index, out;
    OpParams params;
    PassLists list; // If this has entries, it is the pass's own, and the index is not read.
    void *rows;     // Indexed by [copy][group - low][pitch].
    uint32_t *declines;
    uint32_t entries, groups;
    uint32_t low, span; // The groups of this pass.
    uint32_t copies, copy_cells;
    uint32_t warps; // Those that add. They take batches of entries in turn.
    unsigned cols, cells, pitch;
    unsigned row_factor; // 2^16 / cells, rounded up, for dividing by multiplication.
    bool checks_index;   // A bad index value declines the job, and is not just skipped.
    bool is_last;

    __device__ bool counts() const { return cells > cols; }
};

// A warp has a lane for each cell of a few rows.
struct Lane {
    unsigned row, cell, rows;

    __device__ explicit Lane(const PaddedArgs &args)
        : row(lane_number() * args.row_factor >> 16), cell(lane_number() - row * args.cells),
          rows(kWarp * args.row_factor >> 16)
    {
    }
    __device__ bool is_idle() const { return row == rows; }
};

// Puts in `batch` those of the index's entries from `first` on that belong to this pass, and
// returns their number.
template <class Index>
__device__ __forceinline__ unsigned pick_entries(const PaddedArgs &args, uint32_t first,
                                                 ListedEntry *batch, bool &declines)
{
    auto entry = [&](int u) { return first + u * kWarp + lane_number(); };
    std::make_unsigned_t<Index> named[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++)
        named[u] = load_if<Index, 1, true>(entry(u) < args.entries,
                                           static_cast<const Index *>(args.index.data) + first +
                                               lane_number() + u * kWarp)
                       .at[0];
    unsigned count = 0;
#pragma unroll
    for (int u = 0; u < kItems; u++) {
        declines |= named[u] >= args.groups && args.checks_index;
        bool belongs = entry(u) < args.entries && named[u] - args.low < args.span;
        unsigned others = __ballot_sync(kAllLanes, belongs);
        if (belongs)
            batch[count + __popc(others & ((1U << lane_number()) - 1))] = {uint32_t(named[u]),
                                                                           entry(u)};
        count += __popc(others);
    }
    return count;
}

// The same from the pass's list, which has `size` entries.
__device__ __forceinline__ unsigned copy_entries(const PaddedArgs &args, uint32_t first,
                                                 uint32_t size, ListedEntry *batch)
{
    unsigned count = min(size - first, kBatchEntries);
    const ListedEntry *from = args.list.entries + first + lane_number();
    ListedEntry listed[kItems];
#pragma unroll
    for (int u = 0; u < kItems; u++)
        listed[u] =
            load_if<ListedEntry, 1, true>(u * kWarp + lane_number() < count, from + u * kWarp)
                .at[0];
#pragma unroll
    for (int u = 0; u < kItems; u++)
        batch[u * kWarp + lane_number()] = listed[u];
    return count;
}

// Whether a counted cell adds this value as exactly as the job requires.
template <class Cell>
__device__ inline bool is_safe(Cell value)
{
    if constexpr (std::is_same_v<Cell, float>)
        return (value == 0) | !(fabsf(value) < kLeastSafeFloat);
    else if constexpr (std::is_same_v<Cell, int32_t>)
        return value >= -kMostSafeInteger && value <= kMostSafeInteger;
    else
        return true;
}

// Adds the rows of a batch. `cells` is the lane's cell in the first row of the pass.
template <class Cell, class T>
__device__ __forceinline__ void add_entries(const PaddedArgs &args, const Lane &lane, const T *x,
                                            const ListedEntry *batch, unsigned count, Cell *cells,
                                            bool &declines)
{
    bool is_count = lane.cell == args.cols;
    bool is_unsafe = false;
#pragma unroll 1
    for (unsigned first = lane.is_idle() ? count : lane.row; first < count;
         first += kItems * lane.rows) {
        auto exists = [&](int u) { return first + u * lane.rows < count; };
        uint32_t groups[kItems];
        T raw[kItems];
#pragma unroll
        for (int u = 0; u < kItems; u++) {
            ListedEntry own = batch[min(first + u * lane.rows, count - 1)];
            groups[u] = own.group;
            raw[u] = load_if<T, 1, true>(exists(u) && !is_count,
                                         x + lane.cell + uint64_t{own.entry} * args.cols)
                         .at[0];
        }
#pragma unroll
        for (int u = 0; u < kItems; u++) {
            Cell value = is_count ? 1 : convert<Cell>(raw[u]);
            is_unsafe |= !is_safe(value);
            if (exists(u))
                add_in_global(cells + (groups[u] - args.low) * args.pitch, value);
        }
    }
    declines |= is_unsafe && args.counts();
}

template <class Cell>
__global__ void __launch_bounds__(kThreads, blocks_per_sm(kThreads, sizeof(Cell) == 4 ? 5 : 4))
    add_kernel(LaunchContext context, const __grid_constant__ PaddedArgs args)
{
    using Dtypes = std::conditional_t<std::is_same_v<Cell, int32_t>, DtypeSet<GPUREDUCE_I32>,
                                      DtypesFoldedBy<Sum<Cell>>>;
    __shared__ ListedEntry batches[kThreads / kWarp][kBatchEntries];
    ListedEntry *batch = batches[threadIdx.x / kWarp];
    Lane lane(args);
    auto warp = uint32_t(thread_number(context) / kWarp);
    Cell *cells = static_cast<Cell *>(args.rows) + warp % args.copies * args.copy_cells + lane.cell;
    // Other blocks may decline at any time, so the lanes must agree on what they have seen.
    if (!__all_sync(kAllLanes, begin_kernel(context, args)))
        return;
    bool declines = false;
    uint32_t size = args.list.entries ? *args.list.sizes : args.entries;
#pragma unroll 1
    for (uint32_t first = warp * kBatchEntries; first < size; first += args.warps * kBatchEntries) {
        unsigned count = args.list.entries ? copy_entries(args, first, size, batch)
                         : args.index.dtype == GPUREDUCE_I32
                             ? pick_entries<int32_t>(args, first, batch, declines)
                             : pick_entries<int64_t>(args, first, batch, declines);
        __syncwarp();
        auto add = [&](const auto *x) {
            add_entries(args, lane, x, batch, count, cells, declines);
        };
        Dtypes::with_pointer(args.x, add);
        __syncwarp();
    }
    if (declines)
        *args.declines = true;
}

// A division by the usual instructions takes a slow path if either operand is zero.
template <class A>
__device__ inline A mean_of(const OpParams &params, A sum, A count)
{
    A mean = (sum == 0 ? 1 : sum) / max<A>(count, 1);
    return count == 0 ? params.fill_as<A>() : sum == 0 ? 0 : mean;
}

// Puts the results of a pass in `out`, and clears its rows for the next.
template <class Cell>
__global__ void __launch_bounds__(kThreads)
    drain_kernel(LaunchContext context, const __grid_constant__ PaddedArgs args)
{
    using A = std::conditional_t<std::is_integral_v<Cell>, int64_t, Cell>;
    Lane lane(args);
    uint32_t first = uint32_t(thread_number(context) / kWarp) * kItems * lane.rows + lane.row;
    int left = lane.is_idle() ? 0 : int(args.span - first);
    auto exists = [&](int u) { return u * int(lane.rows) < left; };
    if (!__all_sync(kAllLanes, begin_kernel(context, args)))
        return;

    A sums[kItems][1] = {};
    Cell most = 0;
    Cell *cells = static_cast<Cell *>(args.rows) + (first * args.pitch + lane.cell);
    unsigned step = lane.rows * args.pitch;
#pragma unroll 1
    for (uint32_t copy = 0; copy < args.copies; copy++, cells += args.copy_cells) {
        Cell parts[kItems];
#pragma unroll
        for (int u = 0; u < kItems; u++)
            parts[u] = load_if<Cell, 1>(exists(u), cells + u * step).at[0];
#pragma unroll
        for (int u = 0; u < kItems; u++) {
            sums[u][0] = plus<A>(sums[u][0], parts[u]);
            most = max(most, parts[u]);
            if (exists(u) && !args.is_last)
                cells[u * step] = 0;
        }
    }
    if (lane.cell == args.cols && most > Cell(kMaxChain))
        *args.declines = true;
    if constexpr (!std::is_integral_v<A>) {
#pragma unroll
        for (int u = 0; u < kItems && args.counts(); u++)
            sums[u][0] = mean_of(args.params, sums[u][0],
                                 shuffle_from(sums[u][0], lane.row * args.cells + args.cols));
    }
    uint64_t at = uint64_t{args.low + first} * args.cols + lane.cell;
    if (lane.cell < args.cols)
        store(
            args.out, true, [&](int u, int) { return at + u * lane.rows * args.cols; },
            [&](int u, int) { return exists(u); }, sums);
}

struct VerdictArgs {
    const uint32_t *declines;
    uint32_t *is_done;
};

__global__ void verdict_kernel(LaunchContext context, VerdictArgs args)
{
    *args.is_done = !begin_kernel(context, args) || !*args.declines;
}

template <class Cell>
void launch_passes(Builder &builder, const Job &job, PaddedArgs args, const Padding &padding)
{
    uint64_t entries = job.index.rows;
    auto pass_groups = uint32_t(divide_up(args.groups, padding.passes));
    if (padding.passes > tuning::kPaddedMaxUnlistedPasses)
        args.list = deal_to_passes(builder, job, pass_groups, args.checks_index, args.declines);
    args.copy_cells = uint32_t(round_up(pass_groups * args.pitch, kSector / sizeof(Cell)));
    args.rows = builder.zeroed_scratch<Cell>(args.copy_cells * padding.copies);

    uint64_t added = divide_up(entries, padding.passes);
    uint64_t read = args.list.entries ? added + added / 16 : entries;
    uint64_t blocks = divide_up(read, kThreads * kItems);
    args.warps = uint32_t(blocks * kThreads / kWarp);
    uint64_t cost = args.index.cost(read) + args.x.lookup_cost(added, args.cols) +
                    added * 2 * kSector * padding.sectors;
    for (; args.low < args.groups; args.low += pass_groups) {
        args.span = min(pass_groups, args.groups - args.low);
        args.is_last = args.low + args.span == args.groups;
        builder.launch(add_kernel<Cell>, {blocks, kThreads, cost}, args);
        builder.launch(drain_kernel<Cell>,
                       {divide_up(args.span, kThreads / kWarp * kItems * (kWarp / args.cells)),
                        kThreads, 2 * args.out.cost(uint64_t{args.span} * args.cols)},
                       args);
        if (args.list.entries) {
            args.list.entries += args.list.capacity;
            args.list.sizes++;
        }
    }
}

} // namespace

Padding padding_of(const Job &job)
{
    // Cells of 32 bits save a sum of i32 more than its count costs, from three columns on.
    bool has_short_cells =
        job.op == GPUREDUCE_SUM && job.x.dtype == GPUREDUCE_I32 && job.x.cols >= 3;
    bool counts = job.op == GPUREDUCE_MEAN || has_short_cells;
    Padding padding{has_short_cells ? GPUREDUCE_I32 : gr_dtype_arithmetic(job.out.dtype),
                    unsigned(job.x.cols) + counts};
    unsigned size = gr_dtype_size(padding.dtype);
    unsigned bytes = padding.cells * size;
    padding.sectors = unsigned(divide_up(bytes, kSector));
    // The least pitch at which no row begins so late in a sector that it touches one more.
    padding.pitch = padding.cells;
    while (kSector - std::gcd(padding.pitch * size, kSector) + bytes > padding.sectors * kSector)
        padding.pitch++;
    padding.copies = counts ? divide_up(job.index.rows, kUsualChain * job.out.rows) : 1;
    auto passes_of = [&](unsigned pitch, uint64_t pass_bytes) {
        return divide_up(job.out.rows * padding.copies * pitch * size, pass_bytes);
    };
    uint64_t cached = tuning::cached_bytes(kReferenceCard);
    if (passes_of(padding.pitch, cached) > 1 && passes_of(padding.cells, cached) == 1)
        padding.pitch = padding.cells; // A second pass would cost more than padding saves.
    padding.passes = passes_of(padding.pitch, cached);
    if (padding.passes > tuning::kPaddedMaxUnlistedPasses)
        padding.passes = max(padding.passes,
                             min<uint64_t>(passes_of(padding.pitch, tuning::kPaddedListedPassBytes),
                                           kMaxListedPasses));
    return padding;
}

bool padded_fits(const Job &job)
{
    if (job.x.cols < 1 || job.x.cols >= kWarp || job.out.rows < 1 ||
        job.out.rows > job.index.rows || job.index.rows < kFirstSamples * kEntriesPerSample ||
        job.index.rows >= INT32_MAX / 2)
        return false;
    Padding padding = padding_of(job);
    return padding.copies <= kMaxCopies && padding.passes <= kMaxListedPasses;
}

const uint32_t *attempt_padded(Builder &builder, const Job &job, uint32_t index_fault)
{
    Padding padding = padding_of(job);
    uint32_t *declines = builder.zeroed_scratch<uint32_t>(2), *is_done = declines + 1;
    PaddedArgs args{job.values(GR_X), job.values(GR_INDEX), job.values(GR_OUT), job.op_params()};
    args.declines = declines;
    args.entries = uint32_t(job.index.rows);
    args.groups = uint32_t(job.out.rows);
    args.copies = uint32_t(padding.copies);
    args.cols = unsigned(job.x.cols);
    args.cells = padding.cells;
    args.pitch = padding.pitch;
    args.row_factor = unsigned(divide_up(1 << 16, padding.cells));
    args.checks_index = index_fault != 0;
    builder.with_temporary_scratch([&] {
        test_evenness(builder, job, kFirstSamples, declines);
        builder.unless(declines, [&] {
            if (padding.cells > job.x.cols)
                test_evenness(builder, job, job.index.rows / kEntriesPerSample, declines);
            if (padding.dtype == GPUREDUCE_I32)
                return launch_passes<int32_t>(builder, job, args, padding);
            with_arithmetic(job.out.dtype, [&](auto zero) {
                launch_passes<decltype(zero)>(builder, job, args, padding);
            });
        });
    });
    builder.launch(verdict_kernel, {1, 1, 0}, {declines, is_done});
    return is_done;
}

} // namespace gr
