/* The shapes of arrays, and the loading, storing and formatting of single elements of any type. */
#ifndef GR_CLIENT_CLI_FORMATS_ELEMENT_H
#define GR_CLIENT_CLI_FORMATS_ELEMENT_H

#include "proto/job/dtypes.h"

enum { GR_MAX_AXES = 64, GR_VALUE_TEXT_MAX = 32 };

/* A shape with any number of axes, as in NumPy. A job treats the first axis as rows, and all the
 * other axes together as columns. */
typedef struct gr_nd_shape {
    int axes;
    uint64_t size[GR_MAX_AXES];
} gr_nd_shape;

uint64_t gr_nd_shape_rows(const gr_nd_shape *shape);
uint64_t gr_nd_shape_cols(const gr_nd_shape *shape);

/* Returns the shape of a matrix, or of a vector if there is only one column. */
gr_nd_shape gr_nd_shape_of(uint64_t rows, uint64_t cols);

/* A number of any element type. `real` is always set. If `is_integer` is true, `integer` holds the
 * exact value, which `real` may have rounded. */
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

/* Returns element `at` of an array, or NaN if the type has no numbers. */
gr_value gr_element_load(const void *data, gpureduce_dtype dtype, uint64_t at);

/* Stores a value, rounding it if the type is a float. Returns false if it would overflow, or if an
 * integer type cannot hold it exactly. */
bool gr_element_store(void *data, gpureduce_dtype dtype, uint64_t at, gr_value value);

/* Returns whether `value` is a whole number that changed when it was stored as element `at`. */
bool gr_element_is_rounded(const void *data, gpureduce_dtype dtype, uint64_t at, gr_value value);

#define GR_WIDEN_HINT "If these are the values to compute on, --dtype f64 holds them."

/* Formats a value of this type with just enough digits to read it back exactly. Returns the
 * length. */
size_t gr_value_format(char text[GR_VALUE_TEXT_MAX], gr_value value, gpureduce_dtype dtype);

#endif
