/* Moves blocks between a job's arrays and the type that arithmetic is done in. Order, gather,
 * weights and narrow types all end here: kernels see dense blocks. */
#ifndef GR_KERNELS_CPU_CORE_ROWS_H
#define GR_KERNELS_CPU_CORE_ROWS_H

#include "kernels/cpu/core/families.h"

/* The columns that a part works on. */
typedef struct gr_tile {
    uint64_t column;
    size_t width;
} gr_tile;

typedef struct gr_patch {
    gr_range rows;
    gr_tile tile;
} gr_patch;

/* Rows of a source in its work type. */
typedef struct gr_rows {
    const char *values;
    size_t count, width;
    const uint64_t *entries; /* of each row; NULL if they count up from `first` */
    uint64_t first;
} gr_rows;

/* A window on a source, so that short groups share the cost of a load. */
typedef struct gr_row_reader {
    const gr_cpu_run *run;
    gr_tile tile;
    uint64_t end; /* no place from here on is read */
    gr_range window;
    gr_rows rows;                       /* of the window, less those with a bad `gather` */
    uint16_t kept_before[GR_BLOCK + 1]; /* for each place of the window, if there is a `gather` */
    uint64_t entries[GR_BLOCK];
    _Alignas(64) gr_block blocks[2];
} gr_row_reader;

static inline gr_matrix gr_matrix_of(const gpureduce_array *array, uint64_t cols)
{
    return (gr_matrix){array->data, cols, array->dtype};
}

static inline char *gr_cell(const gr_matrix *matrix, uint64_t row, uint64_t column)
{
    return matrix->data + (row * matrix->cols + column) * gr_dtype_size(matrix->dtype);
}

static inline uint64_t gr_entry_of(const gr_rows *rows, size_t row)
{
    return rows->entries ? rows->entries[row] : rows->first + row;
}

static inline uint64_t gr_tile_count(uint64_t cols)
{
    return gr_ceil_div(cols, GR_TILE);
}

static inline gr_tile gr_tile_of(uint64_t cols, uint64_t number)
{
    return (gr_tile){number * GR_TILE, gr_min(GR_TILE, cols - number * GR_TILE)};
}

/* The width of every tile but the last, and at least 1. */
static inline size_t gr_tile_width(uint64_t cols)
{
    return gr_max(1, gr_min(cols, GR_TILE));
}

/* The rows in a part that takes one tile. */
static inline uint64_t gr_part_rows(uint64_t cols)
{
    return GR_PART_ELEMENTS / gr_tile_width(cols);
}

/* Cuts a matrix into parts: patch n + gr_tile_count() lies below patch n. */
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

/* The 64-bit type that holds every value of `dtype`. */
static inline gpureduce_dtype gr_wide_dtype(gpureduce_dtype dtype)
{
    return gr_dtype_is_integer(dtype) ? GPUREDUCE_I64 : GPUREDUCE_F64;
}

/* Converts or copies. The copy is safe to check and then trust. */
void gr_convert(const gr_cpu_run *run, void *out, gpureduce_dtype to, const void *values,
                gpureduce_dtype from, size_t count);

/* Copies elements of an i32 or i64 vector. */
void gr_load_integers(const gr_cpu_run *run, int64_t *out, const gpureduce_array *vector,
                      uint64_t first, size_t count);

/* Copies a tile of each of the given rows. */
void gr_copy_rows(void *out, const gr_matrix *matrix, const uint64_t *rows, size_t count,
                  gr_tile tile);

/* Writes a block to a tile of the rows from `row` on. */
void gr_write_rows(const gr_cpu_run *run, const gr_matrix *matrix, uint64_t row, size_t count,
                   gr_tile tile, const void *values, gpureduce_dtype dtype);

/* `value` in f32, f64 or i64, where an infinity gives the extreme. */
gr_scalar gr_scalar_of(double value, gpureduce_dtype dtype);

/* Repeats an element of `size` bytes. */
void gr_repeat(void *out, const void *element, size_t size, size_t count);

/* Writes the job's `fill` to a tile of one row of `out`. */
void gr_fill_row(const gr_cpu_run *run, uint64_t row, gr_tile tile);

void gr_row_reader_start(gr_row_reader *reader, const gr_cpu_run *run, gr_tile tile, uint64_t end);

/* Gives rows from the start of `places`, perhaps none, and moves that start on. */
gr_rows gr_read_rows(gr_row_reader *reader, gr_range *places);

#endif
