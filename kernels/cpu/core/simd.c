/* Chooses among the builds of simd_loops.c by what this processor supports. */
#include "kernels/cpu/core/simd.h"

const gr_simd *gr_cpu_simd(void)
{
#ifdef GR_HAVE_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &gr_simd_avx2;
#endif
    return &gr_simd_portable;
}
