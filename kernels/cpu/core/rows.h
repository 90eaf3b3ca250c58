/* Copies, converts and fills rows of a job's arrays. */
#ifndef GR_KERNELS_CPU_CORE_ROWS_H
#define GR_KERNELS_CPU_CORE_ROWS_H

#include "kernels/cpu/core/state.h"
#include "kernels/cpu/core/tiles.h"

static inline gr_matrix gr_matrix_of(const gpureduce_array *array, uint64_t cols)
{
    return (gr_matrix){array->data, cols, array->dtype};
}

/* The address of one element. */
static inline char *gr_cell(const gr_matrix *matrix, uint64_t row, uint64_t column)
{
    return matrix->data + (row * matrix->cols + column) * gr_dtype_size(matrix->dtype);
}

/* The 64-bit type, i64 or f64, that can hold every value of `dtype`. */
static inline gpureduce_dtype gr_wide_dtype(gpureduce_dtype dtype)
{
    return gr_dtype_is_integer(dtype) ? GPUREDUCE_I64 : GPUREDUCE_F64;
}

/* Converts `count` values, or copies them if the types are the same. The input is never read again
 * afterwards, so a check of `out` holds even if a client is still writing to the input. */
void gr_convert(const gr_cpu_run *run, void *out, gpureduce_dtype to, const void *values,
                gpureduce_dtype from, size_t count);

/* Copies `count` elements of an i32 or i64 vector, starting at `first`, into i64s. */
void gr_load_integers(const gr_cpu_run *run, int64_t *out, const gpureduce_array *vector,
                      uint64_t first, size_t count);

/* Copies one tile of each of the listed rows into a dense block, without conversion. */
void gr_copy_rows(void *out, const gr_matrix *matrix, const uint64_t *rows, size_t count,
                  gr_tile tile);

/* Converts a dense block of type `dtype`, and writes it to one tile of `count` rows from `row`
 * on. */
void gr_write_rows(const gr_cpu_run *run, const gr_matrix *matrix, uint64_t row, size_t count,
                   gr_tile tile, const void *values, gpureduce_dtype dtype);

/* Converts `value` to an element of any type. A value beyond an integer type's range saturates. */
gr_scalar gr_scalar_of(const gr_cpu_run *run, double value, gpureduce_dtype dtype);

/* Writes one element of an i32 or i64 array. */
static inline void gr_store_integer(const gpureduce_array *array, uint64_t at, int64_t value)
{
    if (array->dtype == GPUREDUCE_I32)
        ((int32_t *)array->data)[at] = (int32_t)value;
    else
        ((int64_t *)array->data)[at] = value;
}

/* Sets every byte of some elements of an array. */
void gr_set_bytes(const gpureduce_array *array, gr_range elements, int byte);

/* Fills `out` with `count` copies of an element of `size` bytes, which is at most 8. */
void gr_repeat(void *out, const void *element, size_t size, size_t count);

/* Writes the job's `fill` to `count` elements that have the type of `out`. */
void gr_fill_elements(const gr_cpu_run *run, void *elements, size_t count);

/* Writes the job's `fill` to a tile of one row of `out`. */
void gr_fill_row(const gr_cpu_run *run, uint64_t row, gr_tile tile);

#endif
