/* Conversions by arithmetic on doubles, so that they owe nothing to the kernels' own. */
#include "tests/conformance/elements.h"

#include <err.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "the reference needs a long double that holds every i64");

gr_format gr_format_of(gpureduce_dtype dtype)
{
    switch (dtype) {
    case GPUREDUCE_F16:
        return (gr_format){11, -14, 15};
    case GPUREDUCE_BF16:
        return (gr_format){8, -126, 127};
    case GPUREDUCE_F32:
        return (gr_format){24, -126, 127};
    default:
        return (gr_format){53, -1022, 1023};
    }
}

static double two_to(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power = 0;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* The exponent by which the format spaces its numbers around `value`. */
static int exponent_in(gr_format format, double value)
{
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    int exponent = (int)(bits >> 52 & 0x7ff) - 1023;
    return exponent < format.least ? format.least : exponent;
}

long double gr_largest(gpureduce_dtype dtype)
{
    if (gr_dtype_is_integer(dtype))
        return dtype == GPUREDUCE_I32 ? INT32_MAX : INT64_MAX;
    gr_format format = gr_format_of(dtype);
    return (2 - two_to(1 - format.precision)) * two_to(format.greatest);
}

static double round_to_half(gr_format format, double value)
{
    double overflow = two_to(format.greatest + 1);
    double size = fabs(value);
    if (size < overflow) {
        /* Adding this pushes the unwanted bits off the end of a double. */
        double shifter = two_to(exponent_in(format, size) - format.precision + DBL_MANT_DIG);
        size = size + shifter - shifter;
    }
    return copysign(size >= overflow ? INFINITY : size, value);
}

static int64_t round_to_integer(gpureduce_dtype dtype, long double value)
{
    int64_t largest = dtype == GPUREDUCE_I32 ? INT32_MAX : INT64_MAX;
    if (value >= largest)
        return largest;
    return value > -largest - 1 ? llrintl(value) : -largest - 1;
}

long double gr_round_to(gpureduce_dtype dtype, long double value)
{
    if (gr_dtype_is_integer(dtype))
        return round_to_integer(dtype, value);
    if (dtype == GPUREDUCE_F32)
        return (float)value;
    return dtype == GPUREDUCE_F64 ? (double)value
                                  : round_to_half(gr_format_of(dtype), (double)value);
}

static double decode_half(gr_format format, uint64_t bits)
{
    uint64_t one = UINT64_C(1) << (format.precision - 1);
    uint64_t fraction = bits & (one - 1);
    int exponent = (int)((bits & 0x7fff) >> (format.precision - 1)) - format.greatest;
    double size = fraction ? NAN : INFINITY;
    if (exponent < format.least)
        size = (double)fraction * two_to(format.least - format.precision + 1);
    else if (exponent <= format.greatest)
        size = (double)(one + fraction) * two_to(exponent - format.precision + 1);
    return bits & 0x8000 ? -size : size;
}

static uint16_t encode_half(gr_format format, double value)
{
    if (isnan(value))
        return 0x7fff;
    double size = fabs(round_to_half(format, value));
    if (isinf(size))
        size = two_to(format.greatest + 1);
    int exponent = exponent_in(format, size);
    /* A normal number's leading bit carries into the exponent's field. */
    uint64_t bits = ((uint64_t)(exponent - format.least) << (format.precision - 1)) +
                    (uint64_t)(size * two_to(format.precision - 1 - exponent));
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

int64_t gr_load_integer(const gpureduce_array *array, uint64_t at)
{
    return array->dtype == GPUREDUCE_I32 ? ((const int32_t *)array->data)[at]
                                         : ((const int64_t *)array->data)[at];
}

long double gr_load_element(const gpureduce_array *array, uint64_t at)
{
    if (gr_dtype_is_integer(array->dtype))
        return gr_load_integer(array, at);
    if (array->dtype == GPUREDUCE_F32)
        return ((const float *)array->data)[at];
    if (array->dtype == GPUREDUCE_F64)
        return ((const double *)array->data)[at];
    return decode_half(gr_format_of(array->dtype), ((const uint16_t *)array->data)[at]);
}

void gr_store_element(const gpureduce_array *array, uint64_t at, long double value)
{
    if (array->dtype == GPUREDUCE_I32)
        ((int32_t *)array->data)[at] = (int32_t)round_to_integer(array->dtype, value);
    else if (array->dtype == GPUREDUCE_I64)
        ((int64_t *)array->data)[at] = round_to_integer(array->dtype, value);
    else if (array->dtype == GPUREDUCE_F32)
        ((float *)array->data)[at] = (float)value;
    else if (array->dtype == GPUREDUCE_F64)
        ((double *)array->data)[at] = (double)value;
    else
        ((uint16_t *)array->data)[at] = encode_half(gr_format_of(array->dtype), (double)value);
}

void *gr_must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        errx(1, "no memory for %zu items of %zu bytes", count, size);
    return memory;
}
