/* Once NaN is left out, each column has a count of its own, while the other operators keep one
 * count for all columns. They are therefore given one column at a time, or a run of columns whose
 * counts are equal. */
#include "kernels/cpu/core/nans.h"
#include "kernels/cpu/core/operators.h"

#include <string.h>

/* The partial result of the numbers in the columns from `column` on. */
static gr_partial columns_from(const gr_cpu_run *run, const gr_partial *partial, size_t column)
{
    return (gr_partial){partial->numbers[column],
                        (char *)partial->values + column * gr_dtype_size(run->source.work),
                        (gr_scalar *)partial->extras + column, NULL};
}

/* How many columns, from `column` up to `end`, have as many numbers as the first of them. */
static size_t equal_columns(const gr_partial *partial, size_t column, size_t end)
{
    size_t next = column + 1;
    while (next < end && partial->numbers[next] == partial->numbers[column])
        next++;
    return next - column;
}

/* When this is inlined with a constant `size`, each memcpy() becomes a single load and store. */
static inline size_t pack_column(gr_block *numbers, uint64_t *entries, const gr_rows *rows,
                                 const uint8_t *is_number, size_t column, size_t size)
{
    size_t kept = 0;
    for (size_t r = 0, at = column; r < rows->count; r++, at += rows->width) {
        memcpy(numbers->bytes + kept * size, rows->values + at * size, size);
        entries[kept] = gr_entry_of(rows, r);
        kept += is_number[at];
    }
    return kept;
}

static void fold_column(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows,
                        const uint8_t *is_number, size_t column)
{
    size_t size = gr_dtype_size(run->source.work);
    gr_block numbers;
    uint64_t entries[GR_BLOCK];
    size_t count = size == 2   ? pack_column(&numbers, entries, rows, is_number, column, 2)
                   : size == 4 ? pack_column(&numbers, entries, rows, is_number, column, 4)
                               : pack_column(&numbers, entries, rows, is_number, column, 8);
    out->numbers[column] = count;
    gr_partial own = columns_from(run, out, column);
    if (count)
        run->fold_numbers->fold(run, &own, &(gr_rows){numbers.bytes, count, 1, entries, 0});
}

static void fold_skipping(const gr_cpu_run *run, const gr_partial *out, const gr_rows *rows)
{
    uint8_t is_number[GR_BLOCK];
    gr_find_numbers(is_number, rows->values, run->source.work, rows->count * rows->width);
    if (memchr(is_number, 0, rows->count * rows->width)) {
        for (size_t column = 0; column < rows->width; column++)
            fold_column(run, out, rows, is_number, column);
        return;
    }
    run->fold_numbers->fold(run, out, rows);
    for (size_t column = 0; column < rows->width; column++)
        out->numbers[column] = rows->count;
}

static void combine_skipping(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                             size_t width)
{
    for (size_t column = 0, equal = 0; column < width; column += equal) {
        equal = equal_columns(into, column, width);
        equal = equal_columns(later, column, column + equal);
        gr_partial ours = columns_from(run, into, column);
        gr_partial theirs = columns_from(run, later, column);
        gr_combine(run, run->fold_numbers, &ours, &theirs, equal);
        for (size_t c = column; c < column + equal; c++)
            into->numbers[c] = ours.count;
    }
}

static void finish_skipping(const gr_cpu_run *run, const gr_partial *partial, size_t width)
{
    for (size_t column = 0, equal = 0; column < width; column += equal) {
        equal = equal_columns(partial, column, width);
        gr_partial own = columns_from(run, partial, column);
        gr_finish(run, run->fold_numbers, &own, equal);
    }
}

/* Its extra values are whatever `run->fold_numbers` keeps, which never has more than 8 bytes. */
const gr_operator gr_skipping_operator = {fold_skipping, combine_skipping, finish_skipping,
                                          GPUREDUCE_I64};
