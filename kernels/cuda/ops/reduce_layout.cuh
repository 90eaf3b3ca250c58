// How the fold of a matrix's rows or columns is divided among blocks and threads. The layout fixes
// the order of operations, so it depends on the shape and type alone.
//
// A line is a row or a column, whichever is folded into one result. A block takes a band of
// neighbouring lines, and a tile holds `depth` elements of each. If lines are longer than that,
// `pieces` blocks take the tiles of a band in turn.
#pragma once

#include "kernels/cuda/core/tile.cuh"

namespace gr {

constexpr unsigned kFoldThreads = 256; // The most threads in a block.

struct FoldLayout {
    bool per_row;
    uint64_t lines, length; // The number of lines in the matrix, and of elements in each.
    uint64_t bands, pieces;
    unsigned band, depth, pitch;
    // A block folds `slots` lines at a time, with 2^log_lanes threads for each. Only with one lane
    // and one tile may a band have more lines than slots.
    unsigned slots, log_lanes;
    unsigned threads;

    unsigned tile_bytes() const { return gr::tile_bytes(per_row ? band : depth, pitch); }
};

// The matrix must not be empty.
FoldLayout choose_fold_layout(const Matrix &x, bool per_row);

} // namespace gr
