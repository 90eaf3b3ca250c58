/* How an array is divided into units of work.
 *
 * A part is what one thread runs without interruption. It takes one tile, which is a strip of at
 * most GR_TILE columns, and processes it in blocks that fit the first-level cache. */
#ifndef GR_KERNELS_CPU_CORE_TILES_H
#define GR_KERNELS_CPU_CORE_TILES_H

#include "kernels/cpu/core/range.h"
#include "kernels/cpu/core/simd.h"

/* The number of elements in a part. On a Zen 4 core, that takes about 20 us for the cheapest
 * operation and about 1 ms for the most expensive. */
enum { GR_PART_ELEMENTS = 1 << 17 };

/* A strip of `width` columns, starting at `column`. */
typedef struct gr_tile {
    uint64_t column;
    size_t width;
} gr_tile;

/* A rectangle of a matrix: some consecutive rows of one tile. */
typedef struct gr_patch {
    gr_range rows;
    gr_tile tile;
} gr_patch;

/* The length of the block that starts at `at`, when `range` is processed in blocks of GR_BLOCK. */
static inline size_t gr_block_length(gr_range range, uint64_t at)
{
    return gr_min(GR_BLOCK, range.end - at);
}

static inline uint64_t gr_tile_count(uint64_t cols)
{
    return gr_ceil_div(cols, GR_TILE);
}

static inline gr_tile gr_tile_of(uint64_t cols, uint64_t number)
{
    return (gr_tile){number * GR_TILE, gr_min(GR_TILE, cols - number * GR_TILE)};
}

/* The width of every tile but the last. It is at least 1, so that it is safe to divide by. */
static inline size_t gr_tile_width(uint64_t cols)
{
    return gr_max(1, gr_min(cols, GR_TILE));
}

/* The number of rows of one tile that make up a part. */
static inline uint64_t gr_part_rows(uint64_t cols)
{
    return GR_PART_ELEMENTS / gr_tile_width(cols);
}

/* The number of patches, each the size of a part, that cover a matrix. They are numbered in
 * row-major order, so patch n + gr_tile_count() lies below patch n. */
static inline uint64_t gr_patch_count(uint64_t rows, uint64_t cols)
{
    return gr_ceil_div(rows, gr_part_rows(cols)) * gr_tile_count(cols);
}

static inline gr_patch gr_patch_of(uint64_t rows, uint64_t cols, uint64_t number)
{
    uint64_t tiles = gr_max(1, gr_tile_count(cols));
    return (gr_patch){gr_chunk(rows, gr_part_rows(cols), number / tiles),
                      gr_tile_of(cols, number % tiles)};
}

#endif
