/* Whole rows of every type, including the quantised ones. Arrays are at `data`. */
#ifndef GR_TESTS_CONFORMANCE_ROWS_H
#define GR_TESTS_CONFORMANCE_ROWS_H

#include "tests/conformance/elements.h"

/* A view of some rows of an array. */
gpureduce_array gr_rows_of(const gpureduce_array *array, uint64_t first, uint64_t count);

void gr_store_scale_and_bias(const gpureduce_array *array, uint64_t row, double scale, double bias);

/* A value as a lookup reads it, which is in f32. */
float gr_load_pooled(const gpureduce_array *table, uint64_t row, uint64_t column);

/* Stores a row of x as `set` must. Returns false if it must refuse the row instead. */
bool gr_set_row(const gpureduce_array *out, uint64_t row, const gpureduce_array *x, uint64_t entry);

/* Whether `set` takes this row of x for a table of `dtype`. */
bool gr_can_set_row(gpureduce_dtype dtype, const gpureduce_array *x, uint64_t entry);

#endif
