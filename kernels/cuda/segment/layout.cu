// Chooses the segment kernel's layout from the shape of a job.
#include "kernels/cuda/segment/layout.cuh"

#include <numeric>

namespace gr::segment {

constexpr uint64_t kCacheLine = 128;

bool reuses_rows(const Rows &rows, const Groups &groups)
{
    return rows.gather && groups.entries >= tuning::kMinReuse * rows.x_rows;
}

bool is_large_graph(const Rows &rows, const Groups &groups)
{
    uint64_t bytes = rows.x_rows * rows.cols * gr_dtype_size(rows.x.dtype);
    return reuses_rows(rows, groups) && rows.x_rows <= tuning::kBandedMaxRows &&
           bytes > tuning::cached_bytes(kReferenceCard) &&
           (groups.sorted || groups.entries >= tuning::kBandedMinAverage * groups.count);
}

uint16_t band_bytes(const Rows &rows, const Groups &groups)
{
    if (!is_large_graph(rows, groups))
        return 0;
    uint64_t row_bytes = rows.cols * gr_dtype_size(rows.x.dtype);
    if (groups.sorted)
        return !rows.heads && row_bytes > kCacheLine ? kCacheLine : 0;
    // A band and a half are slower than whole rows. If rows are not whole cache lines, a band
    // touches a third line, and pays only if there are several and all of one fits (H100).
    constexpr uint64_t kBand = 2 * kCacheLine;
    bool band_fits = rows.x_rows * (kBand + kCacheLine) <= tuning::cached_bytes(kReferenceCard);
    bool suits =
        row_bytes % kCacheLine ? band_fits && row_bytes >= 4 * kBand : row_bytes >= 2 * kBand;
    return suits ? kBand : 0;
}

uint32_t rotation_of(const Rows &rows)
{
    unsigned size = max(gr_dtype_size(rows.x.dtype), 1U);
    uint64_t alignment = std::gcd(rows.cols * size, kCacheLine);
    return uint32_t(-reinterpret_cast<uintptr_t>(rows.x.data) % alignment / size);
}

bool is_small(const Groups &groups, uint64_t cols)
{
    return groups.entries <= tuning::kSmallFoldMaxEntries &&
           groups.entries * cols <= tuning::kSmallFoldMaxElements &&
           groups.count >= tuning::kSmallFoldMinGroups;
}

bool spreads_groups(const Groups &groups)
{
    return groups.count <= tuning::kSegmentMaxSpreadGroups;
}

unsigned log_lanes_for(uint64_t packs)
{
    bool fills_half_warps = packs > kWarp && packs <= kWarp + kWarp / 2;
    return fills_half_warps ? 4 : min(log2_up(packs), 5U);
}

namespace {

// Begins a layout with the division of a row into tiles of 2^log_lanes packs.
Layout across_row(uint64_t packs, unsigned log_lanes)
{
    Layout layout{kThreads, log_lanes};
    layout.tiles = uint32_t(min<uint64_t>(divide_up(packs, 1U << log_lanes), INT32_MAX));
    return layout;
}

// Sizes a team so that each of its threads has about `share` rows of the average group. If that
// would leave the card short of threads, teams are larger.
void size_teams(Layout &layout, const Groups &groups, uint64_t share)
{
    uint64_t average = divide_up(groups.entries, groups.count);
    auto per_thread = [&] { return average >> (layout.log_team - layout.log_lanes); };
    auto is_busy = [&] {
        return groups.count * layout.tiles << layout.log_team >= tuning::kSegmentBusyThreads;
    };
    layout.log_team = min(layout.log_lanes + log2_up(divide_up(average, share)), 5U);
    while (1U << layout.log_team < kThreads && per_thread() > (is_busy() ? 4 * share : 4))
        layout.log_team++;
    // A block lasts as long as its slowest team, so in a large job teams that fit in a warp get
    // small blocks.
    uint64_t loads = groups.entries * layout.tiles << layout.log_lanes;
    if (layout.log_team <= 5 && is_busy() && loads >= tuning::kSegmentFewThreadsMinLoads)
        layout.threads = tuning::kSegmentFewThreads;
    layout.longest_short = tuning::kSegmentMaxShares * share
                           << (layout.log_team - layout.log_lanes);
}

// The log2 of the number of threads that gain from taking neighbouring groups.
unsigned log_least_unit(const Layout &layout, const Groups &groups, uint64_t cols)
{
    // Teams that read only offsets share a sector, or nothing if the groups are spread.
    if (layout.leaves_short)
        return spreads_groups(groups) ? 0 : 2;
    // A warp reads neighbouring rows together, unless they are so narrow that it would hold too
    // many neighbouring groups.
    return spreads_groups(groups) && cols <= tuning::kSegmentMaxSpreadCols ? 2 : 5;
}

// Completes a layout whose teams have been sized. A thread has `batch` rows in flight.
void lay_out_blocks(Layout &layout, const Groups &groups, uint64_t cols, unsigned batch)
{
    layout.log_unit = max(layout.log_team, log_least_unit(layout, groups, cols));
    layout.team_blocks = uint32_t(
        min<uint64_t>(divide_up(groups.count << layout.log_team, layout.threads), INT32_MAX));
    uint64_t work = groups.entries * layout.tiles;
    uint64_t block_batch = uint64_t{layout.threads >> layout.log_lanes} * batch;
    uint64_t usual = min(tuning::kSegmentUsualPiece * layout.tiles,
                         divide_up(work, tuning::kSegmentMinPieceThreads / layout.threads));
    uint64_t quick = tuning::kSegmentQuickBatches * (kThreads >> layout.log_lanes) * batch;
    usual = min(usual, max(quick, work * layout.threads / tuning::kSegmentBalancedThreads));
    layout.piece =
        max(max(2 * block_batch, usual), divide_up(work, tuning::kSegmentMaxPieceBlocks));
    layout.piece = min(layout.piece, tuning::kSegmentLongestPiece);
    if (groups.entries <= layout.piece || is_small(groups, cols))
        layout.piece = UINT64_MAX;
    else
        layout.pieces = uint32_t(divide_up(groups.entries, layout.piece));
    layout.longest_short = 1U << layout.log_team == layout.threads
                               ? layout.piece
                               : min(layout.piece, layout.longest_short);
}

} // namespace

Layout choose_layout(const Groups &groups, const Rows &rows, unsigned width, unsigned batch)
{
    uint64_t packs = max<uint64_t>(1, divide_up(rows.cols, width));
    bool banded = width > 1 && rows.band_bytes;
    Layout layout =
        across_row(packs, banded ? log2_up(rows.band_bytes / (width * gr_dtype_size(rows.x.dtype)))
                                 : log_lanes_for(packs));
    size_teams(layout, groups, layout.log_lanes >= 3 ? tuning::kSegmentWideShare : batch);
    lay_out_blocks(layout, groups, packs * width, batch);
    layout.items = banded ? layout.pieces + layout.team_blocks : 0;
    return layout;
}

Layout choose_layout_beyond(const Groups &groups, const Rows &rows, unsigned width, unsigned batch,
                            uint64_t longest_short)
{
    uint64_t packs = divide_up(rows.cols, width);
    Layout layout = across_row(packs, log_lanes_for(packs));
    layout.leaves_short = true;
    layout.longest_short = longest_short;
    // A block folds its medium groups one after another, so few groups are spread over many blocks.
    layout.log_team =
        min(log2_up(divide_up(tuning::kSegmentBusyThreads, groups.count * layout.tiles)), 4U);
    lay_out_blocks(layout, groups, packs * width, batch);
    return layout;
}

Layout choose_flat_layout(const Groups &groups, unsigned batch)
{
    // A team is a whole block, of a size that takes the average group in about two batches.
    uint64_t threads = divide_up(groups.entries, groups.count * 2 * batch);
    Layout layout{1U << log2_up(min<uint64_t>(max<uint64_t>(threads, kWarp), kThreads))};
    layout.log_team = log2_up(layout.threads);
    layout.tiles = 1;
    lay_out_blocks(layout, groups, 1, 4 * batch);
    return layout;
}

} // namespace gr::segment
