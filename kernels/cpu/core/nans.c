/* A 16-bit float is NaN if its bits, without the sign, are above those of infinity. */
#include "kernels/cpu/core/nans.h"

#include <math.h>

enum { F16_INFINITY = 0x7c00, BF16_INFINITY = 0x7f80, WITHOUT_SIGN = 0x7fff };

void gr_find_numbers(uint8_t *is_number, const void *values, gpureduce_dtype dtype, size_t count)
{
    if (dtype == GPUREDUCE_F32) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            is_number[i] = !isnan(((const float *)values)[i]);
    } else if (dtype == GPUREDUCE_F64) {
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            is_number[i] = !isnan(((const double *)values)[i]);
    } else {
        int infinity = dtype == GPUREDUCE_F16 ? F16_INFINITY : BF16_INFINITY;
#pragma omp simd
        for (size_t i = 0; i < count; i++)
            is_number[i] = (((const uint16_t *)values)[i] & WITHOUT_SIGN) <= infinity;
    }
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
