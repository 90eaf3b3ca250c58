// How the segment kernel divides its work among blocks and threads. The layout fixes the order of
// operations, so it depends on the job's shape alone, and never on addresses or on the card.
#pragma once

#include "kernels/cuda/core/builder.cuh"
#include "kernels/cuda/group/groups.cuh"
#include "kernels/cuda/group/rows.cuh"

namespace gr::segment {

constexpr unsigned kThreads = 256;

struct Layout {
    unsigned threads;
    unsigned log_lanes;   // The log2 of the number of threads across a row.
    unsigned log_team;    // The log2 of the number of threads that fold one short group.
    unsigned log_unit;    // As in Teams.
    uint32_t tiles;       // The number of blocks across a row.
    uint32_t pieces;      // The number of pieces, or 0 if no group can count as long.
    uint32_t team_blocks; // The number of blocks of teams, for each tile.
    // To finish each tile of columns before the next begins, this is pieces + team_blocks. If it is
    // 0, neighbouring blocks take different tiles of the same rows.
    uint32_t items;
    // Another kernel folds the short groups, and a team only looks at its group's length.
    bool leaves_short;
    bool follows_bags; // That kernel is sum_bags()'s, which this one runs beside.
    // A group is short up to the first of these lengths, and long beyond the second.
    uint64_t longest_short, piece;
};

// Whether each row of x is looked up several times, as in a graph and unlike in an embedding table.
bool reuses_rows(const Rows &rows, const Groups &groups);

// Whether x is a reused table that is too large for the L2 cache, though much of one band of its
// columns would fit, and the groups are sorted or long enough to be visited once for each band.
bool is_large_graph(const Rows &rows, const Groups &groups);

// The width of the bands of columns in which to read such a job's table, or 0 to read whole rows.
uint16_t band_bytes(const Rows &rows, const Groups &groups);

// The number of elements from the start of any row to the first that is aligned as well as the
// width of the rows allows, up to a cache line.
uint32_t rotation_of(const Rows &rows);

// Whether the job is so small that looking for the pieces of long groups would cost
// more than folding a long group in one block is likely to.
bool is_small(const Groups &groups, uint64_t cols);

// Whether neighbouring groups go to different teams and blocks. Long groups tend to be neighbours,
// and a job of few groups would wait for the team or block that had several of them.
bool spreads_groups(const Groups &groups);

// The log2 of the number of threads across a row of so many packs. Narrow tiles share memory
// sectors and repeat the work of each entry, so a wide row gets half a warp only where a whole one
// would leave a quarter of its lanes or more idle over two tiles (H100).
unsigned log_lanes_for(uint64_t packs);

// `width` is the number of columns that a thread loads at once, and `batch` is the number of rows
// that it has in flight.
Layout choose_layout(const Groups &groups, const Rows &rows, unsigned width, unsigned batch);

// The same, but groups of up to `longest_short` entries are left to another kernel.
Layout choose_layout_beyond(const Groups &groups, const Rows &rows, unsigned width, unsigned batch,
                            uint64_t longest_short);

// The same for long groups of one column, of which a thread has `batch` elements in flight.
Layout choose_flat_layout(const Groups &groups, unsigned batch);

} // namespace gr::segment
