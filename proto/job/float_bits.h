/* The bits of an f32, and its conversions to and from f16, for C and the GPU's kernels alike. The
 * host's versions have no branches, so that loops over them are vectorised. */
#ifndef GR_PROTO_JOB_FLOAT_BITS_H
#define GR_PROTO_JOB_FLOAT_BITS_H

#include "proto/job/dtypes.h"

#include <math.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

GR_PORTABLE_FUNCTION uint32_t gr_bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GR_PORTABLE_FUNCTION float gr_float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Drops the low `count` bits, rounding to nearest and ties to even. */
GR_PORTABLE_FUNCTION uint32_t gr_round_off(uint32_t bits, unsigned count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

GR_PORTABLE_FUNCTION float gr_from_f16(uint16_t bits)
{
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    const uint32_t rebias = (127U - 15U) << 23;
    uint32_t magnitude = bits & 0x7fffU;
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00U ? 2 * rebias : rebias);
    uint32_t subnormal = gr_bits_of((float)(int32_t)magnitude * 0x1p-24F);
    return gr_float_of((magnitude < 0x400U ? subnormal : normal) | (bits & 0x8000U) << 16);
#endif
}

GR_PORTABLE_FUNCTION uint16_t gr_to_f16(float value)
{
#ifdef __CUDA_ARCH__
    return __half_as_ushort(__float2half_rn(value));
#else
    uint32_t magnitude = gr_bits_of(value) & 0x7fffffffU;
    uint32_t bits = gr_round_off(magnitude - ((127U - 15U) << 23), 13);
    /* Between 0.5 and 1, f32 values have the same spacing as f16's subnormals, so adding 0.5 rounds
     * the value to a subnormal. */
    uint32_t subnormal = gr_bits_of(gr_float_of(magnitude) + 0.5F) - gr_bits_of(0.5F);
    bits = magnitude < gr_bits_of(0x1p-14F) ? subnormal : bits;
    bits = magnitude >= gr_bits_of(0x1p16F) ? 0x7c00U : bits;
    bits = magnitude > gr_bits_of(INFINITY) ? 0x7e00U | (magnitude >> 13 & 0x3ffU) : bits;
    return (uint16_t)(bits | (gr_bits_of(value) >> 16 & 0x8000U));
#endif
}

#endif
