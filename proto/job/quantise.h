/* The rules by which a row of f32 values becomes an int8 or int4 row, for both back ends.
 *
 * They give the bytes of PyTorch's embedding_bag_byte_prepack and embedding_bag_4bit_prepack, so
 * every operation here is one IEEE operation in f32, in PyTorch's order. No product is followed by
 * a sum that a compiler could fuse with it. */
#ifndef GR_PROTO_JOB_QUANTISE_H
#define GR_PROTO_JOB_QUANTISE_H

#include "proto/job/float_bits.h"

/* A value is its code * scale + bias. */
typedef struct gr_scaling {
    float scale, bias;
} gr_scaling;

typedef struct gr_quantiser {
    gr_scaling scaling;
    float inverse_scale, max_code;
} gr_quantiser;

/* An integer that sorts as the value does. A row's extremes are taken over ranks, so that they do
 * not depend on the order of the comparisons: -0 is below +0, and a NaN is beyond the infinity of
 * its sign, where it makes the row's scaling NaN. In PyTorch, a row whose minimum is a zero of both
 * signs gets either as its bias, depending on the processor. */
GR_PORTABLE_FUNCTION int32_t gr_rank_of(float value)
{
    uint32_t bits = gr_bits_of(value);
    return (int32_t)(bits >> 31 ? bits ^ INT32_MAX : bits);
}

GR_PORTABLE_FUNCTION float gr_value_of_rank(int32_t rank)
{
    return gr_float_of((uint32_t)(rank < 0 ? rank ^ INT32_MAX : rank));
}

/* A quotient that is rounded correctly whatever the CUDA compiler's options are. */
GR_PORTABLE_FUNCTION float gr_divide(float dividend, float divisor)
{
#ifdef __CUDA_ARCH__
    return __fdiv_rn(dividend, divisor);
#else
    return dividend / divisor;
#endif
}

/* A constant row has a scale of 0. The small term keeps its inverse finite. */
GR_PORTABLE_FUNCTION gr_quantiser gr_int8_quantiser(float minimum, float maximum)
{
    float range = maximum - minimum;
    gr_quantiser quantiser = {{gr_divide(range, 255), minimum}, gr_divide(255, range + 1e-8F), 255};
    return quantiser;
}

/* The codes are chosen for the scale and bias as f16 holds them. The bias may be rounded to above
 * the maximum, which makes the scale negative. */
GR_PORTABLE_FUNCTION gr_quantiser gr_int4_quantiser(float minimum, float maximum)
{
    float bias = gr_from_f16(gr_to_f16(minimum));
    float step = gr_from_f16(gr_to_f16(gr_divide(maximum - bias, 15)));
    float scale = step == 0 ? 1 : step;
    gr_quantiser quantiser = {{scale, bias}, gr_divide(1, scale), 15};
    return quantiser;
}

/* The quantiser of a row whose least and greatest ranks are given. The row can be stored only if
 * its scaling is finite, which it never is if the row holds NaN or infinity. */
GR_PORTABLE_FUNCTION gr_quantiser gr_quantiser_of(gpureduce_dtype dtype, int32_t least,
                                                  int32_t greatest)
{
    float minimum = gr_value_of_rank(least);
    float maximum = gr_value_of_rank(greatest);
    return dtype == GPUREDUCE_INT8 ? gr_int8_quantiser(minimum, maximum)
                                   : gr_int4_quantiser(minimum, maximum);
}

GR_PORTABLE_FUNCTION bool gr_scaling_is_finite(gr_scaling scaling)
{
    return fabsf(scaling.scale) < INFINITY && fabsf(scaling.bias) < INFINITY;
}

/* The code of a value. It is in range for any value, even one that is not in the row. */
GR_PORTABLE_FUNCTION uint32_t gr_code_of(gr_quantiser quantiser, float value)
{
    float steps = (value - quantiser.scaling.bias) * quantiser.inverse_scale;
    steps = steps > 0 ? steps : 0;
    steps = steps < quantiser.max_code ? steps : quantiser.max_code;
    /* Adding 2^23 rounds to an integer, ties to even, and leaves it in the sum's low bits. */
    return gr_bits_of(steps + 0x1p23F) & 0xffU;
}

GR_PORTABLE_FUNCTION float gr_value_of_code(gr_scaling scaling, uint32_t code)
{
    return fmaf((float)(int32_t)code, scaling.scale, scaling.bias);
}

/* The bytes that follow a row's codes, as a little-endian word: eight for int8, four for int4. */
GR_PORTABLE_FUNCTION uint64_t gr_pack_scaling(gpureduce_dtype dtype, gr_scaling scaling)
{
    if (dtype == GPUREDUCE_INT8)
        return gr_bits_of(scaling.scale) | (uint64_t)gr_bits_of(scaling.bias) << 32;
    return gr_to_f16(scaling.scale) | (uint64_t)gr_to_f16(scaling.bias) << 16;
}

GR_PORTABLE_FUNCTION gr_scaling gr_unpack_scaling(gpureduce_dtype dtype, uint64_t word)
{
    gr_scaling singles = {gr_float_of((uint32_t)word), gr_float_of((uint32_t)(word >> 32))};
    gr_scaling halves = {gr_from_f16((uint16_t)word), gr_from_f16((uint16_t)(word >> 16))};
    return dtype == GPUREDUCE_INT8 ? singles : halves;
}

#endif
