/* Copies between arrays and blocks. Type conversions go through the SIMD tables. */
#include "kernels/cpu/core/rows.h"

#include <string.h>

/* gr_copy_rows() prefetches LOOK_AHEAD rows ahead if they have at most SHORT_ROW bytes. The
 * hardware prefetcher deals with longer rows. */
enum { LOOK_AHEAD = 8, SHORT_ROW = 1024 };

void gr_convert(const gr_cpu_run *run, void *out, gpureduce_dtype to, const void *values,
                gpureduce_dtype from, size_t count)
{
    if (from == to)
        memcpy(out, values, count * gr_dtype_size(to));
    else
        run->simd->convert[from][to](out, values, count);
    /* This barrier keeps the compiler from replacing later reads of the copy with new reads of the
     * input, which a client may have changed. */
    __asm__ volatile("" : : "r"(out) : "memory");
}

void gr_load_integers(const gr_cpu_run *run, int64_t *out, const gpureduce_array *vector,
                      uint64_t first, size_t count)
{
    gr_matrix matrix = gr_matrix_of(vector, 1);
    gr_convert(run, out, GPUREDUCE_I64, gr_cell(&matrix, first, 0), vector->dtype, count);
}

/* When this is inlined with a constant `size`, each memcpy() becomes a single load and store. */
static inline void copy_elements_of_rows(char *out, const char *base, size_t stride,
                                         const uint64_t *rows, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, base + rows[i] * stride, size);
}

void gr_copy_rows(void *out, const gr_matrix *matrix, const uint64_t *rows, size_t count,
                  gr_tile tile)
{
    const char *base = gr_cell(matrix, 0, tile.column);
    size_t stride = matrix->cols * gr_dtype_size(matrix->dtype);
    size_t bytes = tile.width * gr_dtype_size(matrix->dtype);
    if (bytes == 2) {
        copy_elements_of_rows(out, base, stride, rows, count, 2);
    } else if (bytes == 4) {
        copy_elements_of_rows(out, base, stride, rows, count, 4);
    } else if (bytes == 8) {
        copy_elements_of_rows(out, base, stride, rows, count, 8);
    } else {
        for (size_t i = 0, asked = 0; i < count; i++) {
            for (; bytes <= SHORT_ROW && asked < gr_min(count, i + LOOK_AHEAD); asked++)
                gr_prefetch(base + rows[asked] * stride, bytes);
            memcpy((char *)out + i * bytes, base + rows[i] * stride, bytes);
        }
    }
}

void gr_write_rows(const gr_cpu_run *run, const gr_matrix *matrix, uint64_t row, size_t count,
                   gr_tile tile, const void *values, gpureduce_dtype dtype)
{
    bool dense = tile.width == matrix->cols;
    size_t length = dense ? count * tile.width : tile.width;
    for (size_t i = 0; i < (dense ? 1 : count); i++)
        gr_convert(run, gr_cell(matrix, row + i, tile.column), matrix->dtype,
                   (const char *)values + i * length * gr_dtype_size(dtype), dtype, length);
}

static int64_t saturate_to_i64(double value)
{
    if (value >= -0x1p63 && value < 0x1p63)
        return (int64_t)value;
    return value < 0 ? INT64_MIN : INT64_MAX;
}

gr_scalar gr_scalar_of(const gr_cpu_run *run, double value, gpureduce_dtype dtype)
{
    gr_scalar wide = {.f64 = value};
    gr_scalar element = {.i64 = 0};
    if (gr_dtype_is_integer(dtype))
        wide.i64 = saturate_to_i64(value);
    gr_convert(run, &element, dtype, &wide, gr_wide_dtype(dtype), 1);
    return element;
}

void gr_set_bytes(const gpureduce_array *array, gr_range elements, int byte)
{
    gr_matrix flat = gr_matrix_of(array, 1);
    if (elements.begin < elements.end)
        memset(gr_cell(&flat, elements.begin, 0), byte,
               (elements.end - elements.begin) * gr_dtype_size(flat.dtype));
}

/* When this is inlined with a constant `size`, the loop becomes vector stores. */
static inline void repeat_element(char *out, const void *element, size_t size, size_t count)
{
    gr_scalar copy = {0};
    memcpy(&copy, element, size);
    for (size_t i = 0; i < count; i++)
        memcpy(out + i * size, &copy, size);
}

void gr_repeat(void *out, const void *element, size_t size, size_t count)
{
    if (size == 2)
        repeat_element(out, element, 2, count);
    else if (size == 4)
        repeat_element(out, element, 4, count);
    else if (size == 8)
        repeat_element(out, element, 8, count);
    else
        repeat_element(out, element, size, count);
}

void gr_fill_elements(const gr_cpu_run *run, void *elements, size_t count)
{
    gpureduce_dtype dtype = run->job->out.dtype;
    gr_scalar fill = gr_scalar_of(run, run->job->fill, dtype);
    gr_repeat(elements, &fill, gr_dtype_size(dtype), count);
}

void gr_fill_row(const gr_cpu_run *run, uint64_t row, gr_tile tile)
{
    gr_matrix out = gr_matrix_of(&run->job->out, run->job->out.cols);
    gr_fill_elements(run, gr_cell(&out, row, tile.column), tile.width);
}
