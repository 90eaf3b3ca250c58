// The segment kernel, which folds contiguous groups and balances the work for any mix of lengths.
//
// A group's length decides which threads fold it:
//   short   A team of threads does, whose size suits the average group.
//   medium  The team's whole block does, once its teams have finished their short groups.
//   long    The first blocks of the grid fold one piece each, and the last to finish joins them.
//
// Pieces begin at multiples of `Layout::piece`, so no earlier pass has to list the long groups, and
// the order of operations depends on the lengths alone.
#pragma once

#include "kernels/cuda/group/offsets_check.cuh"
#include "kernels/cuda/segment/bags.cuh"
#include "kernels/cuda/segment/flat_rows.cuh"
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
    void *partials; // A Partial for each piece, tile and lane.
    // For each piece and tile, how many pieces are done of the long group that starts there.
    uint32_t *arrivals;
    // The inputs are ready when the kernel starts, so it reads them while the launch before it
    // ends.
    bool reads_early;
    bool has_clear_running; // That launch is a clear, so offsets_failed() has no answer yet.
};

template <class Size>
__device__ inline Size single_column(uint32_t tile, unsigned log_lanes)
{
    return (Size{tile} << log_lanes) + (threadIdx.x & ((1U << log_lanes) - 1));
}

// Puts the results of the thread's columns. Only with one column to a thread may a column's number
// need more than 32 bits.
template <class Op, class Stored, int V, class Size>
__device__ __forceinline__ void put_group(const SegmentArgs &args, Size group, Span<Size> span,
                                          uint32_t tile, const Partial<Op, V> &partial)
{
    if (args.output.by_place && span.length() == 0)
        return;
    Size row = args.output.by_place ? span.begin : group;
    unsigned log_lanes = args.layout.log_lanes;
    if constexpr (V > 1) {
        constexpr bool kPacked = kHasPacks<Stored>;
        put_columns<Op, V, kPacked, kIsRotated<Stored>>(
            args.output, args.rows, row, Columns::of<V, kPacked>(args.rows, tile, log_lanes),
            partial.acc, partial.count);
    } else if (auto column = single_column<Size>(tile, log_lanes); column < Size(args.rows.cols)) {
        args.output.put<Op>(row * args.rows.cols + column, partial.acc, partial.count);
    }
}

// Folds one tile of the columns of a span, with `team` threads, of which the first in each column
// gets the result. If `Stored` is void, they use fold_places(), and if it is FlatStored,
// fold_flat_places(). Otherwise they use fold_wide_places(), and `Stored` is x's type or AnyStored.
// A thread loads V columns of U rows at a time, or U packs of a flat span. `shared` is as for
// combine_team().
template <class Op, class Stored, int V, int U, class Size>
__device__ __forceinline__ Partial<Op, V>
fold_span(const LaunchContext &context, const SegmentArgs &args, Span<Size> span, uint32_t tile,
          unsigned team, Partial<Op, V> *shared)
{
    constexpr bool kWide = !std::is_void_v<Stored>, kFlat = std::is_same_v<Stored, FlatStored>;
    unsigned log_lanes = args.layout.log_lanes;
    unsigned lanes = 1U << log_lanes;
    unsigned stride = team >> log_lanes;
    Size first = span.begin + ((threadIdx.x & (team - 1)) >> log_lanes);
    Partial<Op, V> partial;
    // A long share is folded in chunks, to bound rounding. Their total waits in `shared`.
    for (bool resumed = false;; resumed = true) {
        Size end = kFlat ? min(span.end, span.begin + kChainedBatches * team * U * 2)
                         : min(span.end, first + kChainedBatches * stride * (kWide ? lanes : U));
        if constexpr (kFlat) {
            partial = fold_flat_places<Op, U>(args.output.params, args.rows, {span.begin, end},
                                              threadIdx.x, team);
            span.begin = end;
            pdl_wait();
        } else if constexpr (kWide) {
            auto columns = Columns::of<V, kHasPacks<Stored>>(args.rows, tile, log_lanes);
            BadGather bad;
            partial = fold_wide_places<Op, Stored, V, U>(args.output.params, args.rows, args.groups,
                                                         first, end, stride, lanes, columns, bad);
            pdl_wait();
            bad.report(context, args.rows);
        } else {
            FirstBadIndex bad;
            partial = fold_places<Op, V, U>(args.output.params, args.rows, args.groups, first, end,
                                            stride, single_column<Size>(tile, log_lanes), bad);
            pdl_wait();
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
    return partial;
}

// Counts a piece of a long group as done. If it is the last, this combines all of the group's
// pieces and puts the result. The whole block calls this.
template <class Op, class Stored, int V, class Size>
__device__ __forceinline__ void join_pieces(const SegmentArgs &args, Size group, uint32_t tile,
                                            Partial<Op, V> *shared)
{
    using P = Partial<Op, V>;
    constexpr unsigned U = sizeof(P) <= 24 ? 4 : 2;
    static_assert(kChainedBatches % U == 0);
    const Layout &layout = args.layout;
    Span<Size> span = span_of(args.groups, group);
    auto first = uint32_t((span.begin + Size(layout.piece) - 1) / Size(layout.piece));
    auto end = uint32_t((span.end + Size(layout.piece) - 1) / Size(layout.piece));
    __threadfence();
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 &&
                          atomicAdd(&args.arrivals[first * layout.tiles + tile], 1) + 1 ==
                              end - first))
        return;
    __threadfence();

    unsigned lanes = 1U << layout.log_lanes;
    const P *partials =
        static_cast<const P *>(args.partials) + tile * lanes + (threadIdx.x & (lanes - 1));
    P partial = P::empty();
    unsigned stride = blockDim.x >> layout.log_lanes;
    for (uint32_t piece = first + (threadIdx.x >> layout.log_lanes); piece < end;) {
        P chunk = P::empty();
        uint32_t stop = min(end, piece + kChainedBatches * stride);
#pragma unroll 1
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
    combine_team(partial, lanes, blockDim.x, shared);
    if (threadIdx.x < lanes)
        put_group<Op, Stored, V>(args, group, span, tile, partial);
}

// The parameters are those of fold_span(), and kBlocks blocks must fit on an SM.
template <class Op, class Stored, int V, int U, int kBlocks>
__global__ void __launch_bounds__(kThreads, kBlocks)
    segment_kernel(LaunchContext context, const __grid_constant__ SegmentArgs args)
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
    bool is_piece = item < layout.pieces;
    unsigned team = is_piece ? blockDim.x : 1U << layout.log_team;
    auto group_of = [&](unsigned thread) {
        return Teams{layout.log_team, layout.log_unit, layout.team_blocks}.group_of<Size>(
            item - layout.pieces, thread);
    };
    Size group = group_of(threadIdx.x);
    if (!begin_kernel(context, args, args.reads_early ? Start::kEarly : Start::kUsual))
        return;

    // Find the first thing to fold: a piece of a long group, or each team's own short group.
    Span<Size> span{};
    bool is_medium = false;
    bool has_bad_offsets = false;
    if (is_piece) {
        Size place = item * Size(layout.piece);
        group = Size(min(group_at(groups, place), groups.count));
        if (group < groups.count)
            span = span_of(groups, group);
        if (span.length() <= layout.piece || place < span.begin || place >= span.end)
            return;
        // Bad offsets could let two groups share a count of arrivals, and one would then read
        // pieces that no block had written.
        Size first_place =
            (span.begin + Size(layout.piece) - 1) / Size(layout.piece) * Size(layout.piece);
        if (groups.is_unchecked && group_at(groups, first_place) != group)
            return;
        // The first piece also takes what comes before it.
        span = {place == first_place ? span.begin : place,
                min(span.end, place + Size(layout.piece))};
    } else {
        // Bad offsets could ask for far more work than the entries do, so none is done once any is
        // known. The warp's own are checked in any case, because the first must be reported.
        bool exists = group < Size(groups.count);
        Span<int64_t> offsets = exists ? offsets_of(groups, group) : Span<int64_t>{};
        has_bad_offsets = groups.is_unchecked && exists && !are_valid(groups, group, offsets);
        bool is_bad = __any_sync(
            kAllLanes, has_bad_offsets | (!args.has_clear_running && offsets_failed(context)));
        span = span_between<Size>(groups, offsets);
        if (is_bad || span.length() > Size(layout.longest_short)) {
            is_medium = !is_bad && span.length() <= Size(layout.piece);
            group = Size(kNoGroup);
            span = {};
        }
    }
    unsigned leaders = __ballot_sync(kAllLanes, is_medium && (threadIdx.x & (team - 1)) == 0);
    if (lane_number() == 0)
        medium_teams[threadIdx.x / kWarp] = leaders;

    // After the first round, the whole block folds each of its medium groups in turn.
    for (unsigned next = 0;;) {
        if (team == blockDim.x || !layout.leaves_short) {
            P partial = fold_span<Op, Stored, V, U>(context, args, span, tile, team, shared);
            unsigned member = threadIdx.x & (team - 1);
            if (member < lanes && is_piece)
                static_cast<P *>(args.partials)[(item * layout.tiles + tile) * lanes + member] =
                    partial;
            else if (member < lanes && group < Size(groups.count))
                put_group<Op, Stored, V>(args, group, span, tile, partial);
        }

        if (next == 0 &&
            (team == blockDim.x ||
             !__syncthreads_or(lane_number() == 0 && medium_teams[threadIdx.x / kWarp])))
            break;
        while (next < blockDim.x && !(medium_teams[next / kWarp] >> next % kWarp & 1))
            next += 1U << layout.log_team;
        if (next >= blockDim.x)
            break;
        team = blockDim.x;
        group = group_of(next);
        span = span_of(groups, group);
        next += 1U << layout.log_team;
    }
    if (is_piece)
        join_pieces<Op, Stored, V>(args, group, tile, shared);
    pdl_wait(); // A block that has folded nothing has not waited yet.
    // Reporting comes last, because its lock would cost the loop above a dozen registers.
    if (has_bad_offsets)
        report_group(context, groups, group_of(threadIdx.x));
}

template <class Op, class Stored, int V, int U, int kBlocks>
void launch_fold(Builder &builder, Rows rows, const Groups &groups, Output output,
                 const Layout &layout)
{
    rows.packed = rows.allows_packs(V);
    rows.rotation = rotation_of(rows);
    unsigned shared_bytes = 0;
    if constexpr (std::is_same_v<Stored, Buffered>) {
        using Buffer = HalvesBuffer<Op, V, U>;
        static_assert(Buffer::shared_bytes(kThreads) + kThreads * sizeof(Partial<Op, V>) +
                          kThreads / kWarp * sizeof(unsigned) <=
                      GR_CUDA_DEFAULT_SHARED);
        rows.packed = false;
        shared_bytes = Buffer::shared_bytes(layout.threads);
    }
    output.packed = output.out && output.out.allows_packs(V);
    uint64_t piece_blocks = uint64_t{layout.pieces} * layout.tiles;
    SegmentArgs args{rows, groups, output, layout};
    if (piece_blocks)
        args.arrivals = builder.zeroed_scratch<uint32_t>(piece_blocks);
    args.partials = builder.scratch<Partial<Op, V>>(piece_blocks << layout.log_lanes);
    if (layout.follows_bags)
        sum_bags(builder, rows, groups, output, uint32_t(layout.longest_short));
    args.has_clear_running =
        builder.has_only_cleared() && !layout.leaves_short &&
        uint64_t{layout.team_blocks} * layout.tiles <= tuning::kSegmentMaxEarlyBlocks;
    uint64_t cost = fold_cost(rows, groups, output);
    args.reads_early = args.has_clear_running || (layout.follows_bags && !builder.will_slice(cost));
    if (builder.will_slice(cost))
        args.layout.items = 0; // Slices take equal times only if all the pieces come first.
    builder.launch(segment_kernel<Op, Stored, V, U, kBlocks>,
                   {piece_blocks + uint64_t{layout.team_blocks} * layout.tiles, layout.threads,
                    cost, shared_bytes},
                   args);
    builder.split_for_slicing(piece_blocks);
}

} // namespace gr::segment
