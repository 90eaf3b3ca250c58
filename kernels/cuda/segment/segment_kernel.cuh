// The segment kernel, which folds contiguous groups and balances the work for any mix of lengths.
//
// A group's length decides which threads fold it:
//   short   A team of threads does, whose size suits the average group.
//   medium  The team's whole block does, once its teams have finished their short groups.
//   long    The first blocks of the grid fold one piece each, and join_kernel combines the pieces.
//
// Pieces begin at multiples of `Layout::piece`, so no earlier pass has to list the long groups, and
// the order of operations depends on the lengths alone.
#pragma once

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/layout.cuh"
#include "kernels/cuda/segment/wide_rows.cuh"

namespace gr::segment {

constexpr uint64_t kNoGroup = UINT64_MAX;

// The most batches that a thread adds one after another, which bounds the error of a sum.
constexpr unsigned kChainedBatches = 128;

// The number of rows that a thread has in flight.
template <class Op>
constexpr int kBatch = kIsVectorised<Op> ? 8 : 4;

struct SegmentArgs {
    Rows rows;
    Groups groups;
    Output output;
    Layout layout;
    void *partials;   // A Partial for each piece, tile and lane.
    uint64_t *starts; // For each piece, the long group that starts with it, or kNoGroup.
};

// A range of places.
template <class Size>
struct Span {
    Size begin, end;
    __device__ Size length() const { return end - begin; }
};

template <class Size>
__device__ inline Span<Size> span_of(const Groups &groups, Size group)
{
    if (!groups.offsets)
        return {group * Size(groups.length), (group + 1) * Size(groups.length)};
    int64_t ends[2];
    load_each(
        groups.offsets, [=](int u) { return uint64_t{group} + u; }, Always{}, ends);
    Size end = min(Size(ends[1]), Size(groups.entries));
    return {min(Size(ends[0]), end), end};
}

// Returns the group that holds a place, or a number of at least `groups.count` if none does. The
// whole warp must call it, because it searches the offsets 32 ways at a time.
__device__ inline uint64_t group_at(const Groups &groups, uint64_t place)
{
    if (groups.sorted)
        return groups.sorted[place] >> groups.shift;
    if (!groups.offsets)
        return place / groups.length;
    uint64_t low = 0;
    for (uint64_t range = groups.count; range > 1;) {
        range = divide_up(range, kWarp);
        uint64_t probe = low + lane_number() * range;
        bool reached =
            probe < groups.count && load_one<int64_t>(groups.offsets, probe) <= int64_t(place);
        low += (max(__popc(__ballot_sync(kAllLanes, reached)), 1) - 1) * range;
    }
    return low;
}

template <class Op, int V, class Size>
__device__ __forceinline__ void put_group(const SegmentArgs &args, Size group, Span<Size> span,
                                          Size column, const Partial<Op, V> &partial)
{
    if (args.output.by_place && span.length() == 0)
        return;
    Size row = args.output.by_place ? span.begin : group;
    args.output.put<Op>(row * args.rows.cols + column, partial.acc, partial.count);
}

// The group of a thread's team. The warps of one block take groups that are far apart, because
// medium groups tend to be neighbours and would otherwise all fall to the same block.
template <class Size>
__device__ inline Size group_of_thread(const Layout &layout, uint32_t team_block, unsigned thread)
{
    unsigned log_unit = max(layout.log_team, 5U);
    Size unit = Size{thread >> log_unit} * layout.team_blocks + team_block;
    return (unit << (log_unit - layout.log_team)) +
           ((thread & ((1U << log_unit) - 1)) >> layout.log_team);
}

// If `Stored` is void, threads fold with fold_places(). Otherwise they use fold_wide_places(), and
// `Stored` is x's type or AnyStored. A thread loads V columns of U rows at a time, and kBlocks
// blocks must fit on an SM.
template <class Op, class Stored, int V, int U, int kBlocks>
__global__ void __launch_bounds__(kThreads, kBlocks)
    segment_kernel(LaunchContext context, SegmentArgs args)
{
    constexpr bool kWide = !std::is_void_v<Stored>;
    using Size = std::conditional_t<kWide, uint32_t, uint64_t>;
    using P = Partial<Op, V>;
    __shared__ P shared[kThreads];
    __shared__ unsigned medium_teams[kThreads / kWarp];
    const Layout &layout = args.layout;
    const Groups &groups = args.groups;
    unsigned lanes = 1U << layout.log_lanes;
    uint32_t item = block_number(context);
    uint32_t tile = 0;
    if (layout.items) {
        tile = item / layout.items;
        item %= layout.items;
    } else if (layout.tiles > 1) {
        tile = item % layout.tiles;
        item /= layout.tiles;
    }
    Size column = ((Size{tile} << layout.log_lanes) + (threadIdx.x & (lanes - 1))) * V;
    bool is_piece = item < layout.pieces;
    unsigned team = is_piece ? blockDim.x : 1U << layout.log_team;
    Size group = group_of_thread<Size>(layout, item - layout.pieces, threadIdx.x);
    if (!begin_kernel(context, args) || offsets_failed(context))
        return;

    // Find the first thing to fold: a piece of a long group, or each team's own short group.
    Span<Size> span{};
    bool is_medium = false;
    if (is_piece) {
        Size place = item * Size(layout.piece);
        group = Size(min(group_at(groups, place), groups.count));
        if (group < groups.count)
            span = span_of(groups, group);
        bool is_long = span.length() > layout.piece;
        bool is_first = is_long && place - span.begin < layout.piece;
        if (threadIdx.x == 0 && tile == 0)
            args.starts[item] = is_first ? group : kNoGroup;
        if (!is_long)
            return;
        span = {is_first ? span.begin : place, min(span.end, place + Size(layout.piece))};
    } else if (group < Size(groups.count)) {
        span = span_of(groups, group);
        if (span.length() > Size(layout.longest_short)) {
            is_medium = span.length() <= Size(layout.piece);
            group = Size(kNoGroup);
            span = {};
        }
    }
    unsigned leaders = __ballot_sync(kAllLanes, is_medium && (threadIdx.x & (team - 1)) == 0);
    if (lane_number() == 0)
        medium_teams[threadIdx.x / kWarp] = leaders;

    // After the first round, the whole block folds each of its medium groups in turn.
    for (unsigned next = 0;;) {
        unsigned member = threadIdx.x & (team - 1);
        Size first = span.begin + (member >> layout.log_lanes);
        unsigned stride = team >> layout.log_lanes;
        P partial;
        // A long share is folded in chunks, to bound rounding. Their total waits in `shared`.
        for (bool resumed = false;; resumed = true) {
            Size end = min(span.end, first + kChainedBatches * stride * (kWide ? lanes : U));
            if constexpr (kWide) {
                BadGather bad;
                partial = fold_wide_places<Op, Stored, V, U>(
                    args.output.params, args.rows, groups, first, end, stride, lanes, column, bad);
                bad.report(context, args.rows);
            } else {
                FirstBadIndex bad;
                partial = fold_places<Op, V, U>(args.output.params, args.rows, groups, first, end,
                                                stride, column, group * groups.length, bad);
                bad.report_as(context, args.rows.gather_fault, args.rows.x_rows);
            }
            if (resumed)
                partial.add(shared[threadIdx.x]);
            if (!__any_sync(kAllLanes, end < span.end))
                break;
            shared[threadIdx.x] = partial;
            first = end;
        }
        combine_team(partial, lanes, team, shared);
        if (member < lanes && is_piece)
            static_cast<P *>(args.partials)[(item * layout.tiles + tile) * lanes + member] =
                partial;
        else if (member < lanes && group < Size(groups.count) && column < Size(args.rows.cols))
            put_group(args, group, span, column, partial);

        if (next == 0 &&
            (team == blockDim.x ||
             !__syncthreads_or(lane_number() == 0 && medium_teams[threadIdx.x / kWarp])))
            return;
        while (next < blockDim.x && !(medium_teams[next / kWarp] >> next % kWarp & 1))
            next += 1U << layout.log_team;
        if (next >= blockDim.x)
            return;
        team = blockDim.x;
        group = group_of_thread<Size>(layout, item - layout.pieces, next);
        span = span_of(groups, group);
        next += 1U << layout.log_team;
    }
}

// Combines the pieces of each long group. The block of the group's first piece does the work.
template <class Op, int V>
__global__ void __launch_bounds__(kThreads) join_kernel(LaunchContext context, SegmentArgs args)
{
    using P = Partial<Op, V>;
    constexpr unsigned U = sizeof(P) <= 24 ? 8 : 2;
    static_assert(kChainedBatches % U == 0);
    __shared__ P shared[kThreads];
    if (!begin_kernel(context, args) || offsets_failed(context))
        return;
    const Layout &layout = args.layout;
    uint32_t first = block_number(context) / layout.tiles;
    uint32_t tile = block_number(context) % layout.tiles;
    uint64_t group = args.starts[first];
    if (group == kNoGroup)
        return;

    unsigned lanes = 1U << layout.log_lanes;
    unsigned lane = threadIdx.x & (lanes - 1);
    Span<uint64_t> span = span_of(args.groups, group);
    uint32_t end = uint32_t(divide_up(span.end, layout.piece));
    const P *partials = static_cast<const P *>(args.partials) + tile * lanes + lane;
    P partial = P::empty();
    unsigned stride = kThreads / lanes;
    for (uint32_t piece = first + threadIdx.x / lanes; piece < end;) {
        P chunk = P::empty();
        uint32_t stop = min(end, piece + kChainedBatches * stride);
        for (; piece < stop; piece += U * stride) {
            P parts[U]; // All of these are loaded before the first is added.
#pragma unroll
            for (unsigned u = 0; u < U; u++)
                parts[u] = partials[min(piece + u * stride, stop - 1) * layout.tiles * lanes];
#pragma unroll
            for (unsigned u = 0; u < U; u++)
                if (piece + u * stride < stop)
                    chunk.add(parts[u]);
        }
        partial.add(chunk);
    }
    combine_team(partial, lanes, kThreads, shared);

    uint64_t column = (uint64_t{tile} * lanes + lane) * V;
    if (threadIdx.x < lanes && column < args.rows.cols)
        put_group(args, group, span, column, partial);
}

template <class Op, class Stored, int V, int U, int kBlocks>
void launch_fold(Builder &builder, Rows rows, const Groups &groups, Output output)
{
    rows.packed = rows.x.allows_packs(V);
    output.packed = output.out && output.out.allows_packs(V);
    Layout layout = choose_layout(groups, rows, V, U);
    uint64_t piece_blocks = uint64_t{layout.pieces} * layout.tiles;
    SegmentArgs args{rows,
                     groups,
                     output,
                     layout,
                     builder.scratch<Partial<Op, V>>(piece_blocks << layout.log_lanes),
                     builder.scratch<uint64_t>(layout.pieces)};
    uint64_t cost = rows.cost(groups.entries) + (groups.sorted ? 32 * groups.entries : 0) +
                    output.out.cost(groups.count * rows.cols) + 16 * groups.count;
    if (builder.will_slice(cost))
        args.layout.items = 0; // Slices take equal times only if all the pieces come first.
    builder.launch(
        segment_kernel<Op, Stored, V, U, kBlocks>,
        {piece_blocks + uint64_t{layout.team_blocks} * layout.tiles, layout.threads, cost}, args);
    builder.split_for_slicing(piece_blocks);
    builder.launch(join_kernel<Op, V>, {piece_blocks, kThreads, 0}, args);
}

} // namespace gr::segment
