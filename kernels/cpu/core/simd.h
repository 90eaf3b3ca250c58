/* The inner loops, as a table for each instruction set. Every table gives the same bits.
 *
 * They work on blocks: dense rows x width values that fit the first-level cache. Arithmetic is in
 * f32, f64 or i64; other types are converted a block at a time.
 */
#ifndef GR_KERNELS_CPU_CORE_SIMD_H
#define GR_KERNELS_CPU_CORE_SIMD_H

#include "proto/job/operations.h"

enum {
    GR_BLOCK = 2048, /* the most elements in a block */
    GR_TILE = 128,   /* the most columns in a block */
    GR_CACHE_LINE = 64,
    GR_VALUE_TYPES = GPUREDUCE_I64 + 1
};

typedef union gr_scalar {
    float f32;
    double f64;
    int64_t i64;
} gr_scalar;

/* Room for a block of any type. */
typedef union gr_block {
    char bytes[GR_BLOCK * sizeof(gr_scalar)];
    float f32[GR_BLOCK];
    double f64[GR_BLOCK];
    int64_t i64[GR_BLOCK];
} gr_block;

/* One of sum, prod, min and max, in one type. */
typedef struct gr_monoid {
    gr_scalar identity;
    /* out = a (+) b, element by element; `out` may be `a`. */
    void (*pair)(void *out, const void *a, const void *b, size_t count);
    /* Folds one or more rows into one, pairwise. */
    void (*tree)(void *out, const void *values, size_t rows, size_t width);
    /* Writes carry (+) the running fold of rows that lie `step` elements apart, and leaves the
     * fold of all of them in `total`. */
    void (*scan)(void *out, const void *values, size_t rows, size_t width, ptrdiff_t step,
                 const void *carry, void *total, bool exclusive);
} gr_monoid;

typedef struct gr_simd {
    /* By source type, then by target type. i64 saturates to i32. */
    void (*convert[GR_VALUE_TYPES][GR_VALUE_TYPES])(void *out, const void *values, size_t count);
    /* Multiplies each row by its weight; integers wrap. */
    void (*weigh[GR_VALUE_TYPES])(void *out, const void *values, const void *weights, size_t rows,
                                  size_t width);
    /* For each column, the first row that ties with `best`, or `rows` if there is none. `best`
     * takes that row's bits. */
    void (*locate[GR_VALUE_TYPES])(int64_t *found, void *best, const void *values, size_t rows,
                                   size_t width);
    /* exp() in place, to within two ulps, of values that are not above 0. */
    void (*exponentiate)(double *values, size_t count);
    gr_monoid monoids[GR_VALUE_TYPES][GPUREDUCE_MAX + 1];
} gr_simd;

extern const gr_simd gr_simd_portable;
extern const gr_simd gr_simd_avx2; /* only where GR_HAVE_AVX2 is defined */

/* The fastest inner loops that this CPU can run. */
const gr_simd *gr_cpu_simd(void);

#endif
