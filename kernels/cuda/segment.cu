// The one kernel that folds contiguous groups, balanced for any mix of lengths.
//
// A group's length picks who folds it:
//   short   a team of threads, sized for the average group
//   medium  the team's whole block, once its teams are done
//   long    the first blocks of the grid, a piece each; a second kernel joins the pieces
// Pieces begin at multiples of `piece`, so nobody has to list the long groups first, and the order
// of operations depends on the lengths alone.
#include "kernels/cuda/fold.cuh"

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

struct Span {
    uint64_t begin, end;
    __device__ uint64_t length() const { return end - begin; }
};

__device__ inline Span span_of(const Groups &groups, uint64_t group)
{
    if (!groups.offsets)
        return {group * groups.length, (group + 1) * groups.length};
    int64_t ends[2];
    load_each(
        groups.offsets, [=](int u) { return group + u; }, [](int) { return true; }, ends);
    uint64_t end = least(uint64_t(ends[1]), groups.entries);
    return {least(uint64_t(ends[0]), end), end};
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
__device__ inline uint64_t group_of_thread(const Layout &layout, uint32_t owner, unsigned thread)
{
    unsigned log_unit = most(layout.log_team, 5U);
    uint64_t unit = uint64_t{thread >> log_unit} * layout.owners + owner;
    return ((unit << log_unit) + (thread & ((1U << log_unit) - 1))) >> layout.log_team;
}

template <class Op, int V, int U, int kBlocks>
__global__ void __launch_bounds__(kThreads, kBlocks) segment_kernel(Frame frame, SegmentArgs args)
{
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
    uint64_t column = ((uint64_t{tile} << layout.log_lanes) + (threadIdx.x & (lanes - 1))) * V;
    bool is_piece = item < layout.pieces;
    unsigned team = is_piece ? blockDim.x : 1U << layout.log_team;
    uint64_t group = is_piece ? 0 : group_of_thread(layout, item - layout.pieces, threadIdx.x);
    if (!enter(frame) || offsets_failed(frame))
        return;

    // Find the first thing to fold: a piece of a long group, or each team's own short group.
    Span span{};
    bool is_medium = false;
    if (is_piece) {
        uint64_t place = item * layout.piece;
        group = group_at(groups, place);
        if (group < groups.count)
            span = span_of(groups, group);
        bool is_long = span.length() > layout.piece;
        bool is_first = is_long && place - span.begin < layout.piece;
        if (threadIdx.x == 0 && tile == 0)
            args.starts[item] = is_first ? group : kNoGroup;
        if (!is_long)
            return;
        span = {is_first ? span.begin : place, least(span.end, place + layout.piece)};
    } else if (group < groups.count) {
        span = span_of(groups, group);
        if (span.length() > layout.longest_short) {
            is_medium = span.length() <= layout.piece;
            group = kNoGroup;
            span = {};
        }
    }

    // The rounds after the first take the block's medium groups in turn.
    Suspect suspect;
    unsigned word = 0;
    unsigned waiting = 0;
    for (bool first_round = true;; first_round = false) {
        unsigned member = threadIdx.x & (team - 1);
        P partial = fold_places<Op, V, U>(args.sink.rule, args.rows, groups,
                                          span.begin + (member >> layout.log_lanes), span.end,
                                          team >> layout.log_lanes, column,
                                          groups.offsets ? 0 : group * groups.length, suspect);
        combine_team(partial, lanes, team, shared);
        if (member < lanes && is_piece)
            static_cast<P *>(args.partials)[uint64_t{block_number(frame)} * lanes + member] =
                partial;
        else if (member < lanes && group < groups.count && column < args.rows.cols)
            args.sink.put<Op>(group * args.rows.cols + column, partial.acc, partial.count);

        if (first_round) {
            if (team == blockDim.x)
                break;
            unsigned leaders = __ballot_sync(kAllLanes, is_medium && member == 0);
            if (lane_number() == 0)
                medium_teams[threadIdx.x / kWarp] = leaders;
            if (!__syncthreads_or(is_medium))
                break;
            waiting = medium_teams[0];
            team = blockDim.x;
        }
        while (!waiting && ++word < blockDim.x / kWarp)
            waiting = medium_teams[word];
        if (!waiting)
            break;
        group = group_of_thread(layout, item - layout.pieces, word * kWarp + __ffs(waiting) - 1);
        span = span_of(groups, group);
        waiting &= waiting - 1;
    }
    suspect.report_as(frame, args.rows.gather_fault, args.rows.x_rows);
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
    layout.log_lanes = least(log2_up(packs), 5U);
    uint64_t tiles = divide_up(packs, kWarp);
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

template <class Op, int V, int U, int kBlocks>
void launch_fold(Builder &builder, Rows rows, const Groups &groups, Sink sink)
{
    unsigned threads = unsigned(knob("K_THREADS", kThreads));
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
    builder.launch(segment_kernel<Op, V, U, kBlocks>,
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
        // Packs follow from the shape, not the alignment, so that the bits of a result do too.
        if constexpr (kIsCommon<Op>)
            if (rows.cols % V == 0) {
                if constexpr (std::is_same_v<Op, Sum<float>>) {
                    long variant = knob("K_SEG", 0);
                    if (variant == 1)
                        return launch_fold<Op, V, 8, 2>(builder, rows, groups, sink);
                    if (variant == 2)
                        return launch_fold<Op, V, 6, 3>(builder, rows, groups, sink);
                    if (variant == 3)
                        return launch_fold<Op, 8, 4, 2>(builder, rows, groups, sink);
                }
                return launch_fold<Op, V, 4, 4>(builder, rows, groups, sink);
            }
        launch_fold<Op, 1, kIsCommon<Op> ? 8 : 4, 3>(builder, rows, groups, sink);
    });
}

void compile_segment(Builder &builder, const Job &job)
{
    Sink sink = open_sink(builder, job);
    fold_groups(builder, rows_of(job), checked_groups(builder, job), sink);
    close_sink(builder, job, sink);
}

} // namespace gr
