/* Finds the parts of a stored row. A quantised row may start at any address. */
#ifndef GR_KERNELS_CPU_CORE_PACKED_ROWS_H
#define GR_KERNELS_CPU_CORE_PACKED_ROWS_H

#include "proto/job/quantise.h"

/* The bytes that come before a column, in a row of any type. For int4 the column must be even. */
static inline uint64_t gr_column_offset(gpureduce_dtype dtype, uint64_t column)
{
    return gr_row_bytes(dtype, column) - gr_row_bytes(dtype, 0);
}

static inline gr_scaling gr_load_scaling(gpureduce_dtype dtype, const char *row, uint64_t cols)
{
    uint64_t word = 0;
    memcpy(&word, row + gr_column_offset(dtype, cols), gr_row_bytes(dtype, 0));
    return gr_unpack_scaling(dtype, word);
}

static inline void gr_store_scaling(gpureduce_dtype dtype, char *row, uint64_t cols,
                                    gr_scaling scaling)
{
    uint64_t word = gr_pack_scaling(dtype, scaling);
    memcpy(row + gr_column_offset(dtype, cols), &word, gr_row_bytes(dtype, 0));
}

#endif
