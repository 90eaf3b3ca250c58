// A kernel that does nothing but sum one bag with each team of lanes. The segment kernel is ready
// for groups of any length and order, which costs each of its warps some 300 instructions, and
// leaves it too few registers for eight rows in flight. Bags of a few dozen rows cannot hide that.
#include "kernels/cuda/segment/bags.cuh"

#include "kernels/cuda/segment/wide_rows.cuh"

namespace gr::segment {
namespace {

constexpr unsigned kBagThreads = 128;
constexpr int V = 4, U = 8;
constexpr uint64_t kMaxChainedRows = 512; // This bounds the error of a sum.
constexpr uint32_t kNoRow = UINT32_MAX;

struct BagsArgs {
    Rows rows;
    Groups groups;
    Output output;
    uint32_t longest;
    // With bands, blocks go through all the bags for one tile of columns before they begin the
    // next. Otherwise they go through all the tiles of some bags. `period` blocks make one round.
    bool is_banded;
    uint32_t period;
    unsigned log_lanes; // The log2 of the number of lanes across a row, which is at least U.
    unsigned log_team;  // A team reads as many rows side by side as it has room for.
};

template <bool kPacked>
__device__ __forceinline__ Pack<float, V> load_row(const Rows &rows, Columns columns, uint32_t row)
{
    auto cols = uint32_t(rows.cols);
    const auto *first = reinterpret_cast<const float *>(
        static_cast<const char *>(rows.x.data) + columns.first * sizeof(float) +
        uint64_t{row} * uint32_t(cols * sizeof(float)));
    auto has = [&](int j) { return row != kNoRow && columns.first + j * columns.step < cols; };
    Pack<float, V> pack;
    if constexpr (kPacked) {
        pack = load_if<float, V>(has(0), first);
    } else {
#pragma unroll
        for (int j = 0; j < V; j++)
            pack.at[j] = load_if<float, 1>(has(j), first + j * columns.step).at[0];
    }
    return pack;
}

// The number of lanes up to the last whose bit is set, in whichever team of the warp has most.
__device__ unsigned longest_reach(unsigned bits, unsigned team)
{
    for (unsigned half = kWarp / 2; half >= team; half /= 2)
        bits = (bits | bits >> half) & ((1U << half) - 1);
    return kWarp - __clz(int(bits));
}

// Adds the rows that the first `count` lanes of each team name as their `own_row`.
template <bool kPacked>
__device__ __forceinline__ void add_rows(const BagsArgs &args, Columns columns, uint32_t own_row,
                                         unsigned count, float (&sum)[V])
{
    unsigned team = 1U << args.log_team, side_by_side = team >> args.log_lanes;
    unsigned own_side = (threadIdx.x & (team - 1)) >> args.log_lanes;
#pragma unroll 1
    for (unsigned first = 0; first < count; first += U * side_by_side) {
        Pack<float, V> loaded[U];
#pragma unroll
        for (int u = 0; u < U; u++)
            loaded[u] =
                load_row<kPacked>(args.rows, columns,
                                  shuffle_from(own_row, first + u * side_by_side + own_side, team));
#pragma unroll
        for (int i = 0; i < U * V; i++)
            sum[i % V] += loaded[i / V].at[i % V];
    }
}

// `kPacked` promises that x is aligned for vector loads. The ids have a type of their own, because
// widening one would wait for it.
template <class Id, bool kPacked>
__global__ void __launch_bounds__(kBagThreads, kPacked ? 8 : 6)
    bags_kernel(LaunchContext context, const __grid_constant__ BagsArgs args)
{
    const Rows &rows = args.rows;
    unsigned team = 1U << args.log_team, lanes = 1U << args.log_lanes;
    unsigned member = threadIdx.x & (team - 1);
    uint32_t round = block_number(context) / args.period,
             step = block_number(context) % args.period;
    uint32_t bag = (args.is_banded ? step : round) * (kBagThreads >> args.log_team) +
                   (threadIdx.x >> args.log_team);
    auto columns = Columns::of<V, kPacked>(rows, args.is_banded ? round : step, args.log_lanes);
    if (!begin_kernel(context, args))
        return;
    bool exists = bag < uint32_t(args.groups.count);
    Span<uint32_t> span = exists ? span_of(args.groups, bag) : Span<uint32_t>{};
    bool is_own = exists && span.length() <= args.longest;
    uint32_t end = is_own ? span.end : 0;

    // Each lane reads an id, and the next one while the team sums the rows of those.
    auto id_at = [&](uint32_t at) { return at < end ? typed_data(rows.gather, Id{})[at] : -1; };
    BadGather bad;
    float sum[V] = {};
    unsigned count = 0;
    uint32_t entry = span.begin + member;
    for (Id id = id_at(entry); __any_sync(kAllLanes, entry < end);) {
        uint32_t row = uint64_t(id) < rows.x_rows ? uint32_t(id) : kNoRow;
        if (row == kNoRow && entry < end)
            bad.entry = min(bad.entry, entry);
        entry += team;
        id = id_at(entry);
        unsigned live = __ballot_sync(kAllLanes, row != kNoRow);
        count += __popc(live >> (lane_number() - member) << (kWarp - team));
        add_rows<kPacked>(args, columns, row, longest_reach(live, team), sum);
    }

    for (unsigned half = team / 2; half >= lanes; half /= 2)
#pragma unroll
        for (float &each : sum)
            each += shuffle_down(each, half);
    if (is_own && member < lanes)
        put_columns<Sum<float>, V, kPacked>(args.output, rows, bag, columns, sum, count);
    bad.report(context, rows);
}

uint64_t average_length(const Groups &groups)
{
    return divide_up(groups.entries, groups.count);
}

bool fills_card(const Rows &rows, const Groups &groups)
{
    return groups.count * (rows.cols / V) >= tuning::kSegmentBusyThreads;
}

bool suits_bands(const Rows &rows, const Groups &groups)
{
    uint64_t row_bytes = rows.cols * sizeof(float);
    return row_bytes % tuning::kBagBandBytes == 0 &&
           average_length(groups) >= tuning::kBandedMinAverage &&
           rows.x_rows * row_bytes > tuning::cached_bytes(kReferenceCard);
}

} // namespace

bool suits_bags(const Rows &rows, const Groups &groups)
{
    bool are_bags = rows.x.dtype == GPUREDUCE_F32 && rows.gather && !rows.weights && !groups.sorted;
    bool fills_lanes = rows.cols % V == 0 && rows.cols / V > U / 2;
    // The groups of a large graph differ too much in length. Equal ones lose up to 8% (H100).
    // Only its bands tell of one whose groups were sorted until reorder_gather() ran.
    bool is_graph = is_large_graph(rows, groups) || rows.band_bytes;
    if (!are_bags || !fills_lanes || is_graph || groups.count < tuning::kMinBags)
        return false;
    uint64_t average = average_length(groups);
    return (groups.count < tuning::kMinStreamedBags ||
            average >= tuning::kBagMinUnstreamedAverage) &&
           average <=
               (fills_card(rows, groups) ? tuning::kBagMaxAverage : tuning::kBagMaxAverageOfFew);
}

Layout layout_after_bags(const Rows &rows, const Groups &groups)
{
    uint64_t average = average_length(groups);
    uint64_t longest = min(tuning::kBagMaxAverages * max<uint64_t>(average, U), kMaxChainedRows);
    Layout layout = choose_layout_beyond(groups, rows, V, U, longest);
    layout.follows_bags = true;
    if (layout.pieces) {
        uint64_t of_wave = divide_up(groups.entries * layout.tiles, tuning::kBagPieceWave);
        layout.piece = max(layout.piece, min(of_wave, tuning::kBagMaxPieceAverages * average));
        layout.pieces = uint32_t(divide_up(groups.entries, layout.piece));
    }
    return layout;
}

void sum_bags(Builder &builder, Rows rows, const Groups &groups, Output output, uint32_t longest)
{
    rows.packed = rows.allows_packs(V);
    output.packed = output.out && output.out.allows_packs(V);
    bool has_bands = suits_bands(rows, groups);
    unsigned log_lanes =
        has_bands ? log2_up(tuning::kBagBandBytes / 16) : log_lanes_for(rows.cols / V);
    // The bands of an unaligned table share memory sectors, so they are read at the same time. That
    // changes only the order of the blocks, and not that of any additions.
    bool is_banded = has_bands && rows.packed;
    uint64_t side_by_side = fills_card(rows, groups)
                                ? divide_up(average_length(groups), tuning::kSegmentWideShare)
                                : kWarp;
    unsigned log_team = min(log_lanes + log2_up(side_by_side), 5U);
    uint64_t tile_blocks = divide_up(groups.count << log_team, kBagThreads);
    uint64_t tiles = divide_up(rows.cols / V, 1U << log_lanes);
    auto kernel_for = [&](auto id) {
        return rows.packed ? bags_kernel<decltype(id), true> : bags_kernel<decltype(id), false>;
    };
    builder.launch(rows.gather.dtype == GPUREDUCE_I32 ? kernel_for(int32_t{})
                                                      : kernel_for(int64_t{}),
                   {tile_blocks * tiles, kBagThreads, fold_cost(rows, groups, output)},
                   {rows, groups, output, longest, is_banded,
                    uint32_t(is_banded ? tile_blocks : tiles), log_lanes, log_team});
}

} // namespace gr::segment
