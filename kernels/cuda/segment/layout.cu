// Chooses the segment kernel's layout from the shape of a job.
#include "kernels/cuda/segment/layout.cuh"

namespace gr::segment {

constexpr uint64_t kCacheLine = 128;

bool reads_in_bands(const Rows &rows, uint64_t entries)
{
    uint64_t row_bytes = rows.cols * gr_dtype_size(rows.x.dtype);
    return rows.gather && !rows.weights && row_bytes > kCacheLine &&
           rows.x_rows * row_bytes > tuning::cached_bytes(kReferenceCard) &&
           rows.x_rows <= tuning::kBandedMaxRows &&
           entries >= tuning::kBandedMinReuse * rows.x_rows;
}

bool is_small(const Groups &groups, uint64_t cols)
{
    return groups.entries * cols <= tuning::kSmallFoldMaxElements &&
           groups.count >= tuning::kSmallFoldMinGroups;
}

Layout choose_layout(const Groups &groups, const Rows &rows, unsigned width, unsigned batch)
{
    unsigned threads = kThreads;
    Layout layout{threads};
    uint64_t packs = max<uint64_t>(1, rows.cols / width);
    layout.log_lanes = min(log2_up(packs), 5U);
    bool banded = width > 1 && reads_in_bands(rows, groups.entries);
    if (banded)
        layout.log_lanes = log2_up(kCacheLine / (width * gr_dtype_size(rows.x.dtype)));
    uint64_t tiles = divide_up(packs, 1U << layout.log_lanes);
    layout.tiles = uint32_t(min<uint64_t>(tiles, INT32_MAX));

    // Size a team so that each of its threads has one or two batches of the average group. If that
    // would leave the card short of threads, use larger teams.
    uint64_t average = divide_up(groups.entries, groups.count);
    uint64_t share = layout.log_lanes >= 3 ? 16 : batch;
    layout.log_team = min(layout.log_lanes + log2_up(divide_up(average, share)), 5U);
    auto per_thread = [&] { return average >> (layout.log_team - layout.log_lanes); };
    while (1U << layout.log_team < threads &&
           (groups.count * tiles << layout.log_team < tuning::kSegmentBusyThreads
                ? per_thread() > 2
                : per_thread() > 4 * share))
        layout.log_team++;
    // A block lasts as long as its slowest team, so teams that fit in a warp get small blocks.
    if (layout.log_team <= 5 &&
        groups.count * tiles << layout.log_team >= tuning::kSegmentBusyThreads)
        layout.threads = threads = tuning::kSegmentFewThreads;
    layout.team_blocks =
        uint32_t(min<uint64_t>(divide_up(groups.count << layout.log_team, threads), INT32_MAX));

    uint64_t block_batch = uint64_t{threads >> layout.log_lanes} * batch;
    layout.piece = max(2 * block_batch,
                       divide_up(groups.entries, divide_up(tuning::kSegmentPieceBlocks, tiles)));
    layout.piece = min(layout.piece, tuning::kSegmentLongestPiece);
    uint64_t longest = groups.offsets ? groups.entries : groups.length;
    if (longest <= layout.piece || is_small(groups, packs * width))
        layout.piece = UINT64_MAX;
    else
        layout.pieces = uint32_t(divide_up(groups.entries, layout.piece));

    uint64_t team_limit = tuning::kSegmentMaxShares * share << (layout.log_team - layout.log_lanes);
    layout.longest_short =
        1U << layout.log_team == threads ? layout.piece : min(layout.piece, team_limit);
    layout.items = banded ? layout.pieces + layout.team_blocks : 0;
    return layout;
}

} // namespace gr::segment
