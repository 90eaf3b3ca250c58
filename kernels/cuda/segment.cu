// The one kernel that folds contiguous groups, balanced for any mix of lengths.
//
// A group's length picks who folds it:
//   short   a team of threads, sized for the average group
//   medium  the team's whole block, once its teams are done
//   long    the first blocks of the grid, a piece each; a second kernel joins the pieces
// Pieces begin at multiples of `piece`, so nobody has to list the long groups first, and the order
// of operations depends on the lengths alone.
#include "kernels/cuda/wide.cuh"

namespace gr {
namespace {

constexpr unsigned kThreads = 256;
constexpr uint64_t kNoGroup = UINT64_MAX;

struct Layout {
    unsigned log_lanes; // threads across a row
    unsigned log_team;  // threads on a short group
    uint32_t tiles;     // blocks across a row
    uint32_t pieces;    // 0 if no group counts as long
    uint32_t owners;    // blocks of teams, for each tile
    uint64_t longest_short, piece;
};

struct SegmentArgs {
    Rows rows;
    Groups groups;
    Sink sink;
    Layout layout;
    void *partials;   // for each piece, tile and lane
    uint64_t *starts; // for each piece, the long group that starts with it
};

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
    Size end = least(Size(ends[1]), Size(groups.entries));
    return {least(Size(ends[0]), end), end};
}

// The group that holds a place, found by a whole warp; or `count` or more for none.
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
        low += (most(__popc(__ballot_sync(kAllLanes, reached)), 1) - 1) * range;
    }
    return low;
}

// Warps of one block take groups far apart, since long groups tend to be neighbours.
template <class Size>
__device__ inline Size group_of_thread(const Layout &layout, uint32_t owner, unsigned thread)
{
    unsigned log_unit = most(layout.log_team, 5U);
    Size unit = Size{thread >> log_unit} * layout.owners + owner;
    return (unit << (log_unit - layout.log_team)) +
           ((thread & ((1U << log_unit) - 1)) >> layout.log_team);
}

// `Stored` is void for the loop of fold.cuh, and otherwise as in wide.cuh.
template <class Op, class Stored, int V, int U, int kBlocks>
__global__ void __launch_bounds__(kThreads, kBlocks) segment_kernel(Frame frame, SegmentArgs args)
{
    constexpr bool kWide = !std::is_void_v<Stored>;
    using Size = std::conditional_t<kWide, uint32_t, uint64_t>;
    using P = Partial<Op, V>;
    __shared__ P shared[kThreads];
    __shared__ unsigned medium_teams[kThreads / kWarp];
    const Layout &layout = args.layout;
    const Groups &groups = args.groups;
    unsigned lanes = 1U << layout.log_lanes;
    uint32_t item = block_number(frame);
    uint32_t tile = 0;
    if (layout.tiles > 1) {
        tile = item % layout.tiles;
        item /= layout.tiles;
    }
    Size column = ((Size{tile} << layout.log_lanes) + (threadIdx.x & (lanes - 1))) * V;
    bool is_piece = item < layout.pieces;
    unsigned team = is_piece ? blockDim.x : 1U << layout.log_team;
    Size group = group_of_thread<Size>(layout, item - layout.pieces, threadIdx.x);
    if (!enter(frame) || offsets_failed(frame))
        return;

    // Find the first thing to fold: a piece of a long group, or each team's own short group.
    Span<Size> span{};
    bool is_medium = false;
    if (is_piece) {
        Size place = item * Size(layout.piece);
        group = Size(least(group_at(groups, place), groups.count));
        if (group < groups.count)
            span = span_of(groups, group);
        bool is_long = span.length() > layout.piece;
        bool is_first = is_long && place - span.begin < layout.piece;
        if (threadIdx.x == 0 && tile == 0)
            args.starts[item] = is_first ? group : kNoGroup;
        if (!is_long)
            return;
        span = {is_first ? span.begin : place, least(span.end, place + Size(layout.piece))};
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

    // The rounds after the first take the block's medium groups in turn.
    for (unsigned next = 0;;) {
        unsigned member = threadIdx.x & (team - 1);
        Size first = span.begin + (member >> layout.log_lanes);
        unsigned stride = team >> layout.log_lanes;
        P partial;
        if constexpr (kWide) {
            BadGather bad;
            partial = fold_wide_places<Op, Stored, V, U>(args.sink.rule, args.rows, groups, first,
                                                         span.end, stride, lanes, column, bad);
            bad.report(frame, args.rows);
        } else {
            Suspect bad;
            partial = fold_places<Op, V, U>(args.sink.rule, args.rows, groups, first, span.end, stride,
                                         column, group * groups.length, bad);
            bad.report_as(frame, args.rows.gather_fault, args.rows.x_rows);
        }
        combine_team(partial, lanes, team, shared);
        if (member < lanes && is_piece)
            static_cast<P *>(args.partials)[block_number(frame) * lanes + member] = partial;
        else if (member < lanes && group < Size(groups.count) && column < Size(args.rows.cols))
            args.sink.put<Op>(group * args.rows.cols + column, partial.acc, partial.count);

        if (next == 0 && (team == blockDim.x || !__syncthreads_or(lane_number() == 0 && medium_teams[threadIdx.x / kWarp])))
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

template <class Op, int V>
__global__ void __launch_bounds__(kThreads) join_kernel(Frame frame, SegmentArgs args)
{
    using P = Partial<Op, V>;
    __shared__ P shared[kThreads];
    if (!enter(frame) || offsets_failed(frame))
        return;
    const Layout &layout = args.layout;
    uint32_t first = block_number(frame) / layout.tiles;
    uint32_t tile = block_number(frame) % layout.tiles;
    uint64_t group = args.starts[first];
    if (group == kNoGroup)
        return;

    unsigned lanes = 1U << layout.log_lanes;
    unsigned lane = threadIdx.x & (lanes - 1);
    uint32_t end = uint32_t(divide_up(span_of(args.groups, group).end, layout.piece));
    const P *partials = static_cast<const P *>(args.partials) + tile * lanes + lane;
    P partial = P::empty();
#pragma unroll 8
    for (uint32_t piece = first + threadIdx.x / lanes; piece < end; piece += kThreads / lanes)
        partial.add(partials[piece * layout.tiles * lanes]);
    combine_team(partial, lanes, kThreads, shared);

    uint64_t column = (uint64_t{tile} * lanes + lane) * V;
    if (threadIdx.x < lanes && column < args.rows.cols)
        args.sink.put<Op>(group * args.rows.cols + column, partial.acc, partial.count);
}

// The constants were measured on an H100.
Layout choose_layout(const Groups &groups, uint64_t cols, unsigned width, unsigned batch,
                     unsigned threads)
{
    const uint64_t kBusyThreads = knob("K_BUSY", 1 << 16); // enough to hide latency
    const uint64_t kPieceBlocks = knob("K_PIECES", 2048);
    constexpr uint64_t kSmallJob = 1 << 21; // elements; a second launch would cost it a fifth

    Layout layout{};
    uint64_t packs = most<uint64_t>(1, cols / width);
    layout.log_lanes = least(log2_up(packs), unsigned(knob("K_LANES", 5)));
    uint64_t tiles = divide_up(packs, 1U << layout.log_lanes);
    layout.tiles = uint32_t(least<uint64_t>(tiles, INT32_MAX));

    // Give each thread of a team about a batch or two, and fewer while the card has room.
    uint64_t average = divide_up(groups.entries, groups.count);
    uint64_t share = layout.log_lanes >= 3 ? knob("K_SHARE", 16) : batch;
    layout.log_team = least(layout.log_lanes + log2_up(divide_up(average, share)), 5U);
    auto per_thread = [&] { return average >> (layout.log_team - layout.log_lanes); };
    while (1U << layout.log_team < threads &&
           (groups.count * tiles << layout.log_team < kBusyThreads ? per_thread() > 2
                                                                   : per_thread() > 4 * share))
        layout.log_team++;
    layout.owners =
        uint32_t(least<uint64_t>(divide_up(groups.count << layout.log_team, threads), INT32_MAX));

    uint64_t block_batch = uint64_t{threads >> layout.log_lanes} * batch;
    layout.piece = most(2 * block_batch, divide_up(groups.entries, divide_up(kPieceBlocks, tiles)));
    uint64_t longest = groups.offsets ? groups.entries : groups.length;
    bool small = groups.entries * packs * width <= kSmallJob && groups.count >= 128;
    if (longest <= layout.piece || small)
        layout.piece = UINT64_MAX;
    else
        layout.pieces = uint32_t(divide_up(groups.entries, layout.piece));

    uint64_t team_limit = uint64_t(knob("K_SHORT", 8)) * share << (layout.log_team - layout.log_lanes);
    layout.longest_short =
        1U << layout.log_team == threads ? layout.piece : least(layout.piece, team_limit);
    return layout;
}

template <class Op, class Stored, int V, int U, int kBlocks>
void launch_fold(Builder &builder, Rows rows, const Groups &groups, Sink sink)
{
    unsigned threads = unsigned(knob("K_THREADS", 128));
    rows.packed = rows.x.allows_packs(V);
    sink.packed = sink.out && sink.out.allows_packs(V);
    Layout layout = choose_layout(groups, rows.cols, V, U, threads);
    uint64_t piece_blocks = uint64_t{layout.pieces} * layout.tiles;
    SegmentArgs args{rows,
                     groups,
                     sink,
                     layout,
                     builder.scratch<Partial<Op, V>>(piece_blocks << layout.log_lanes),
                     builder.scratch<uint64_t>(layout.pieces)};
    uint64_t cost = rows.cost(groups.entries) + (groups.sorted ? 32 * groups.entries : 0) +
                    sink.out.cost(groups.count * rows.cols) + 16 * groups.count;
    builder.launch(segment_kernel<Op, Stored, V, U, kBlocks>,
                   {piece_blocks + uint64_t{layout.owners} * layout.tiles, threads, cost}, args);
    builder.mark_uneven(piece_blocks);
    builder.launch(join_kernel<Op, V>, {piece_blocks, kThreads, 0}, args);
}

} // namespace

void fold_groups(Builder &builder, Rows rows, const Groups &groups, Sink sink)
{
    if (groups.count == 0)
        return;
    if (rows.gather && rows.gather_fault)
        builder.expect_faults();
    with_operator(sink, rows.x.dtype, [&](auto op) {
        using Op = decltype(op);
        constexpr int V = 16 / sizeof(typename Op::Value);
        constexpr int U = kIsCommon<Op> ? 8 : 4;
        if (rows.cols < 4 || !suits_wide(rows, groups.entries, groups.count))
            return launch_fold<Op, void, 1, U, 3>(builder, rows, groups, sink);
        // Packs follow from the shape, not the alignment, so that the bits of a result do too.
        if constexpr (kIsCommon<Op>)
            if (rows.cols % V == 0 && rows.cols >= 4 * V) {
                bool plain = rows.x.allows_packs(V) && !rows.weights;
                if constexpr (std::is_same_v<typename Op::Value, float>) {
                    if constexpr (std::is_same_v<Op, Sum<float>>) {
                        long variant = knob("K_SEG", 0);
                        if (variant == 1)
                            return launch_fold<Op, float, V, 8, 3>(builder, rows, groups, sink);
                        if (variant == 2)
                            return launch_fold<Op, float, V, 4, 5>(builder, rows, groups, sink);
                        if (variant == 3)
                            return launch_fold<Op, AnyStored, V, U, 2>(builder, rows, groups, sink);
                    }
                    if (plain && rows.x.dtype == GPUREDUCE_F32)
                        return launch_fold<Op, float, V, U, 4>(builder, rows, groups, sink);
                    if (plain && rows.x.dtype == GPUREDUCE_F16)
                        return launch_fold<Op, __half, V, U, 4>(builder, rows, groups, sink);
                    if (plain)
                        return launch_fold<Op, __nv_bfloat16, V, U, 4>(builder, rows, groups, sink);
                }
                return launch_fold<Op, AnyStored, V, U, 2>(builder, rows, groups, sink);
            }
        launch_fold<Op, AnyStored, 1, U, 3>(builder, rows, groups, sink);
    });
}

void compile_segment(Builder &builder, const Job &job)
{
    Sink sink = open_sink(builder, job);
    fold_groups(builder, rows_of(job), checked_groups(builder, job), sink);
    close_sink(builder, job, sink);
}

} // namespace gr
