// Chooses the layout of a fold of rows or columns from the shape of the matrix.
#include "kernels/cuda/ops/reduce_layout.cuh"

namespace gr {
namespace {

constexpr unsigned kBankBytes = 128; // Addresses this far apart share a bank of shared memory.

// A block takes at most the first number of tiles, which bounds its time. It takes up to the
// second, which bounds its rounding error, if there would otherwise be more than kMaxPartials
// partial results.
constexpr uint64_t kUsualMaxTilesEach = 32, kMaxTilesEach = 256, kMaxPartials = 1 << 19;

constexpr unsigned log2_down(uint64_t value)
{
    return log2_up(value + 1) - 1;
}

// Sets the slots and lanes of a layout whose band and depth are known.
void assign_threads(FoldLayout &layout)
{
    layout.slots = min(layout.band, layout.threads);
    layout.log_lanes = min(log2_down(layout.threads / layout.slots), log2_up(layout.depth));
}

// Estimates how many of a warp's rows fall into the same bank as its first.
unsigned bank_conflicts(const FoldLayout &layout, unsigned pitch, unsigned size)
{
    unsigned span = max(size << layout.log_lanes, 4U);
    unsigned conflicts = 0;
    for (unsigned row = 1; row < kWarp >> layout.log_lanes; row++) {
        unsigned distance = row * pitch % kBankBytes;
        conflicts += row * pitch >= span && min(distance, kBankBytes - distance) < span;
    }
    return conflicts;
}

// Pads the rows of a tile if they would otherwise be read from the same few banks. Padded rows
// are copied one by one, which for the shortest 16-bit rows costs more than it saves (H100).
void pad_rows(FoldLayout &layout, unsigned size)
{
    unsigned unpadded = layout.pitch;
    if (bank_conflicts(layout, unpadded, size) < 2 || (size == 2 && unpadded <= 2 * kChunk))
        return;
    unsigned most = min(kBankBytes, unpadded / 4 + (unpadded >= 2 * kChunk ? kChunk - 1 : 0));
    for (unsigned pitch = unpadded + kChunk; pitch <= unpadded + most; pitch += kChunk)
        if (bank_conflicts(layout, pitch, size) < bank_conflicts(layout, layout.pitch, size))
            layout.pitch = pitch;
}

// A tile holds whole rows if one fits, and otherwise an even share of one row.
void shape_for_rows(FoldLayout &layout, const Matrix &x, unsigned tile_elements)
{
    layout.band = unsigned(min(x.rows, max<uint64_t>(1, tile_elements / x.cols)));
    layout.depth = band_width(x, tile_elements);
    layout.pitch = least_pitch(x, layout.depth);
    assign_threads(layout);
    if (layout.band > 1)
        pad_rows(layout, x.size);
    if (layout.band > layout.slots)
        layout.band =
            max(1U, tile_elements * x.size / (layout.slots * layout.pitch)) * layout.slots;
}

// A band is as narrow as memory reads at full speed, which keeps the partial results few. If there
// are too few rows to fill a tile, it is wider.
void shape_for_columns(FoldLayout &layout, const Matrix &x, unsigned tile_elements)
{
    auto widest = min(unsigned(tuning::kFoldBandBytes / x.size), layout.threads);
    widest = max(widest, 1U << log2_down(max<uint64_t>(1, tile_elements / x.rows)));
    layout.band = band_width(x, widest);
    layout.depth = unsigned(min<uint64_t>(x.rows, tile_elements / layout.band));
    layout.pitch = least_pitch(x, layout.band);
    assign_threads(layout);
}

} // namespace

FoldLayout choose_fold_layout(const Matrix &x, bool per_row)
{
    FoldLayout layout{per_row, per_row ? x.rows : x.cols, per_row ? x.cols : x.rows};
    layout.threads = kFoldThreads / (per_row && x.row_bytes() >= tuning::kFoldLongRowBytes ? 2 : 1);
    uint64_t spread = uint64_t{1} << log2_up(x.rows * x.row_bytes() / tuning::kFoldMinTiles);
    auto bytes = unsigned(min(max(spread, tuning::kFoldMinTileBytes), tuning::kFoldMaxTileBytes));
    (per_row ? shape_for_rows : shape_for_columns)(layout, x, bytes / x.size);
    layout.bands = divide_up(layout.lines, layout.band);
    uint64_t tiles = divide_up(layout.length, layout.depth);
    uint64_t wanted = per_row ? tuning::kFoldRowBlocks : tuning::fold_column_blocks(x.row_bytes());
    uint64_t pieces =
        min<uint64_t>(max<uint64_t>(1, wanted / layout.bands), tuning::kFoldMaxPieces);
    uint64_t each = max(min(kUsualMaxTilesEach, divide_up(tiles, pieces)),
                        divide_up(tiles, max<uint64_t>(1, kMaxPartials / layout.lines)));
    layout.pieces = divide_up(tiles, min(each, kMaxTilesEach));
    return layout;
}

} // namespace gr
