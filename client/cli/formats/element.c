/* Converts single elements between the array types, gr_value and text. */
#include "client/cli/formats/element.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { F16_FRACTION_BITS = 10, BF16_FRACTION_BITS = 7, SIGN_BIT = 0x8000 };

uint64_t gr_nd_shape_rows(const gr_nd_shape *shape)
{
    return shape->axes ? shape->size[0] : 1;
}

uint64_t gr_nd_shape_cols(const gr_nd_shape *shape)
{
    uint64_t cols = 1;
    for (int axis = 1; axis < shape->axes; axis++)
        cols *= shape->size[axis];
    return cols;
}

gr_nd_shape gr_nd_shape_of(uint64_t rows, uint64_t cols)
{
    return (gr_nd_shape){cols == 1 ? 1 : 2, {rows, cols}};
}

/* Decodes a 16-bit float whose fraction has `width` bits. */
static double from_16_bits(unsigned bits, int width)
{
    int special_exponent = 0x7FFF >> width;
    int exponent = (int)(bits & 0x7FFF) >> width;
    unsigned fraction = bits & ((1U << width) - 1);
    double size = fraction ? NAN : INFINITY;
    if (exponent == 0)
        size = ldexp(fraction, 1 - special_exponent / 2 - width);
    else if (exponent < special_exponent)
        size = ldexp(fraction | 1U << width, exponent - special_exponent / 2 - width);
    return bits & SIGN_BIT ? -size : size;
}

/* Rounds to a 16-bit float whose fraction has `width` bits, and returns false on overflow. It
 * converts directly from f64, because going through f32 would round twice. */
static bool to_16_bits(uint16_t *bits, double real, int width)
{
    int special_exponent = 0x7FFF >> width;
    int infinity = special_exponent << width;
    int size = isnan(real) ? 0x7FFF : infinity;
    if (isfinite(real)) {
        int min_exponent = 1 - special_exponent / 2;
        int exponent = real != 0 && ilogb(real) > min_exponent ? ilogb(real) : min_exponent;
        /* If rounding carries out of the fraction, the addition increments the exponent, as it
         * should. */
        size =
            ((exponent - min_exponent) << width) + (int)rint(ldexp(fabs(real), width - exponent));
        if (size >= infinity)
            return false;
    }
    *bits = (uint16_t)(size | (signbit(real) ? SIGN_BIT : 0));
    return true;
}

gr_value gr_element_load(const void *data, gpureduce_dtype dtype, uint64_t at)
{
    switch (dtype) {
    case GPUREDUCE_I32:
        return gr_integer_value(((const int32_t *)data)[at]);
    case GPUREDUCE_I64:
        return gr_integer_value(((const int64_t *)data)[at]);
    case GPUREDUCE_F32:
        return gr_real_value(((const float *)data)[at]);
    case GPUREDUCE_F64:
        return gr_real_value(((const double *)data)[at]);
    case GPUREDUCE_F16:
        return gr_real_value(from_16_bits(((const uint16_t *)data)[at], F16_FRACTION_BITS));
    case GPUREDUCE_BF16:
        return gr_real_value(from_16_bits(((const uint16_t *)data)[at], BF16_FRACTION_BITS));
    case GPUREDUCE_NONE:
    case GPUREDUCE_PLAN:
    case GPUREDUCE_INT8:
    case GPUREDUCE_INT4:
        break;
    }
    return gr_real_value(NAN);
}

/* Sets `value->integer`, if the value is exactly a whole number from `min` to `max`. */
static bool to_integer(gr_value *value, int64_t min, int64_t max)
{
    if (!value->is_integer) {
        /* From 2^53 up, a double may be the rounded value of a different whole number. */
        if (!(fabs(value->real) < 0x1p53) || value->real != trunc(value->real))
            return false;
        value->integer = (int64_t)value->real;
    }
    return value->integer >= min && value->integer <= max;
}

bool gr_element_store(void *data, gpureduce_dtype dtype, uint64_t at, gr_value value)
{
    switch (dtype) {
    case GPUREDUCE_I32:
        if (!to_integer(&value, INT32_MIN, INT32_MAX))
            return false;
        ((int32_t *)data)[at] = (int32_t)value.integer;
        return true;
    case GPUREDUCE_I64:
        if (!to_integer(&value, INT64_MIN, INT64_MAX))
            return false;
        ((int64_t *)data)[at] = value.integer;
        return true;
    case GPUREDUCE_F32:
        ((float *)data)[at] = (float)value.real;
        return !isinf(((float *)data)[at]) || isinf(value.real);
    case GPUREDUCE_F64:
        ((double *)data)[at] = value.real;
        return true;
    case GPUREDUCE_F16:
        return to_16_bits((uint16_t *)data + at, value.real, F16_FRACTION_BITS);
    case GPUREDUCE_BF16:
        return to_16_bits((uint16_t *)data + at, value.real, BF16_FRACTION_BITS);
    case GPUREDUCE_NONE:
    case GPUREDUCE_PLAN:
    case GPUREDUCE_INT8:
    case GPUREDUCE_INT4:
        break;
    }
    return false;
}

bool gr_element_is_rounded(const void *data, gpureduce_dtype dtype, uint64_t at, gr_value value)
{
    if (!value.is_integer || gr_dtype_is_integer(dtype))
        return false;
    double stored = gr_element_load(data, dtype, at).real;
    return stored >= 0x1p63 || (int64_t)stored != value.integer;
}

static size_t format_integer(char *text, bool negative, uint64_t size)
{
    size_t length = negative + 1U;
    for (uint64_t rest = size; rest >= 10; rest /= 10)
        length++;
    text[0] = '-';
    text[length] = '\0';
    for (size_t at = length; at > negative; size /= 10)
        text[--at] = (char)('0' + size % 10);
    return length;
}

size_t gr_value_format(char text[GR_VALUE_TEXT_MAX], gr_value value, gpureduce_dtype dtype)
{
    double real = value.real;
    if (value.is_integer)
        return format_integer(text, value.integer < 0,
                              value.integer < 0 ? -(uint64_t)value.integer
                                                : (uint64_t)value.integer);
    if (fabs(real) < 0x1p53 && real == trunc(real))
        return format_integer(text, signbit(real) != 0, (uint64_t)fabs(real));
    if (isnan(real))
        return (size_t)snprintf(text, GR_VALUE_TEXT_MAX, "nan");

    /* The 16-bit types are printed as the f32 values that they widen to. */
    bool wide = gr_dtype_arithmetic(dtype) != GPUREDUCE_F32;
    for (int digits = wide ? DBL_DIG : FLT_DIG;; digits++) {
        int length = snprintf(text, GR_VALUE_TEXT_MAX, "%.*g", digits, real);
        if (digits == (wide ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG))
            return (size_t)length;
        double back = strtod(text, NULL);
        if ((wide ? back : (float)back) == real)
            return (size_t)length;
    }
}
