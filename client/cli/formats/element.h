/* Shapes, and single elements of arrays of any type: loading, storing and spelling them. */
#ifndef GR_CLIENT_CLI_FORMATS_ELEMENT_H
#define GR_CLIENT_CLI_FORMATS_ELEMENT_H

#include "proto/job/operations.h"

enum { GR_MAX_AXES = 64, GR_VALUE_TEXT_MAX = 32 };

/* A shape as NumPy sees it. Jobs see the first axis as rows, and all the others as columns. */
typedef struct gr_shape {
    int axes;
    uint64_t size[GR_MAX_AXES];
} gr_shape;

uint64_t gr_shape_rows(const gr_shape *shape);
uint64_t gr_shape_cols(const gr_shape *shape);

/* A vector if there is one column. */
gr_shape gr_shape_of(uint64_t rows, uint64_t cols);

/* `real` is always set; `integer` is exact where `real` may not be. */
typedef struct gr_value {
    bool is_integer;
    int64_t integer;
    double real;
} gr_value;

static inline gr_value gr_integer_value(int64_t integer)
{
    return (gr_value){true, integer, (double)integer};
}

static inline gr_value gr_real_value(double real)
{
    return (gr_value){false, 0, real};
}

gr_value gr_element_load(const void *data, gpureduce_dtype dtype, uint64_t at);

/* Rounds to a float type. False if that would overflow, or if an integer type cannot hold the
 * value exactly. */
bool gr_element_store(void *data, gpureduce_dtype dtype, uint64_t at, gr_value value);

#define GR_WIDEN_HINT "If these are the values to compute on, --dtype f64 holds them."

/* Spells a value of this type with just enough digits to read back exactly. Returns the length. */
size_t gr_value_format(char text[GR_VALUE_TEXT_MAX], gr_value value, gpureduce_dtype dtype);

#endif
