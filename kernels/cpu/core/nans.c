/* A 16-bit float is NaN if its bits, without the sign, are above those of infinity. */
#include "kernels/cpu/core/nans.h"

#include <math.h>

enum { F16_INFINITY = 0x7c00, BF16_INFINITY = 0x7f80, WITHOUT_SIGN = 0x7fff };

static void find_singles(uint8_t *restrict is_number, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        is_number[i] = !isnan(values[i]);
}

static void find_doubles(uint8_t *restrict is_number, const double *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        is_number[i] = !isnan(values[i]);
}

static void find_halves(uint8_t *restrict is_number, const uint16_t *values, size_t count,
                        int infinity)
{
    for (size_t i = 0; i < count; i++)
        is_number[i] = (values[i] & WITHOUT_SIGN) <= infinity;
}

void gr_find_numbers(uint8_t *is_number, const void *values, gpureduce_dtype dtype, size_t count)
{
    if (dtype == GPUREDUCE_F32)
        find_singles(is_number, values, count);
    else if (dtype == GPUREDUCE_F64)
        find_doubles(is_number, values, count);
    else
        find_halves(is_number, values, count,
                    dtype == GPUREDUCE_F16 ? F16_INFINITY : BF16_INFINITY);
}

void gr_replace_nans(void *out, const void *values, gpureduce_dtype dtype, size_t count,
                     gr_scalar stand_in)
{
    const float *singles = values;
    const double *doubles = values;
    if (dtype == GPUREDUCE_F32) {
        float single = stand_in.f32;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            ((float *)out)[i] = isnan(singles[i]) ? single : singles[i];
    } else {
        double wide = stand_in.f64;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            ((double *)out)[i] = isnan(doubles[i]) ? wide : doubles[i];
    }
}
