// Chooses the segment kernel's variant and layout.
#include "kernels/cuda/segment/segment.cuh"

namespace gr {
namespace segment {

// The constants were measured on an H200.
Layout choose_layout(const Groups &groups, const Rows &rows, unsigned width, unsigned batch)
{
    constexpr uint64_t kBusyThreads = 1 << 16; // enough to hide latency
    constexpr uint64_t kPieceBlocks = 2048;
    constexpr uint64_t kLongestPiece = 1 << 18; // no block may keep others off the card for long
    constexpr unsigned kFewThreads = 64, kMaxShares = 8;

    unsigned threads = kThreads;
    Layout layout{threads};
    uint64_t packs = max<uint64_t>(1, rows.cols / width);
    layout.log_lanes = min(log2_up(packs), 5U);
    bool banded = width > 1 && reads_in_bands(rows, groups.entries);
    if (banded)
        layout.log_lanes = log2_up(128 / (width * gr_dtype_size(rows.x.dtype)));
    uint64_t tiles = divide_up(packs, 1U << layout.log_lanes);
    layout.tiles = uint32_t(min<uint64_t>(tiles, INT32_MAX));

    // Give each thread of a team about a batch or two, and fewer while the card has room.
    uint64_t average = divide_up(groups.entries, groups.count);
    uint64_t share = layout.log_lanes >= 3 ? 16 : batch;
    layout.log_team = min(layout.log_lanes + log2_up(divide_up(average, share)), 5U);
    auto per_thread = [&] { return average >> (layout.log_team - layout.log_lanes); };
    while (1U << layout.log_team < threads &&
           (groups.count * tiles << layout.log_team < kBusyThreads ? per_thread() > 2
                                                                   : per_thread() > 4 * share))
        layout.log_team++;
    // A block lasts as long as its slowest team, so teams within a warp get small blocks.
    if (layout.log_team <= 5 && groups.count * tiles << layout.log_team >= kBusyThreads)
        layout.threads = threads = kFewThreads;
    layout.team_blocks =
        uint32_t(min<uint64_t>(divide_up(groups.count << layout.log_team, threads), INT32_MAX));

    uint64_t block_batch = uint64_t{threads >> layout.log_lanes} * batch;
    layout.piece = max(2 * block_batch, divide_up(groups.entries, divide_up(kPieceBlocks, tiles)));
    layout.piece = min(layout.piece, kLongestPiece);
    uint64_t longest = groups.offsets ? groups.entries : groups.length;
    if (longest <= layout.piece || is_small(groups, packs * width))
        layout.piece = UINT64_MAX;
    else
        layout.pieces = uint32_t(divide_up(groups.entries, layout.piece));

    uint64_t team_limit = kMaxShares * share << (layout.log_team - layout.log_lanes);
    layout.longest_short =
        1U << layout.log_team == threads ? layout.piece : min(layout.piece, team_limit);
    layout.items = banded ? layout.pieces + layout.team_blocks : 0;
    return layout;
}

} // namespace segment

void fold_groups(Builder &builder, Rows rows, Groups groups, const Output &output)
{
    if (groups.count == 0 || (rows.cols == 0 && !rows.gather))
        return;
    if (rows.gather && rows.gather_fault)
        builder.expect_faults();
    if (groups.sorted && !output.has_positions && segment::reads_in_bands(rows, groups.entries))
        reorder_gather(builder, rows, groups);
    if (rows.cols < 4 || !suits_wide(rows, groups.entries, groups.count))
        with_operator(output, rows.x.dtype, [&](auto op) {
            using Op = decltype(op);
            segment::launch_fold<Op, void, 1, segment::kBatch<Op>, 3>(builder, rows, groups,
                                                                      output);
        });
    else if (!segment::fold_small(builder, rows, groups, output) &&
             !segment::fold_packed(builder, rows, groups, output))
        segment::fold_wide(builder, rows, groups, output);
}

void compile_segment(Builder &builder, const Job &job)
{
    Output output = begin_output(builder, job);
    fold_groups(builder, rows_of(job), checked_groups(builder, job), output);
    finish_output(builder, job, output);
}

} // namespace gr
