/* The vectorised inner loops, as one table of functions for each instruction set. All the tables
 * give bit-identical results.
 *
 * The loops work on blocks. A block is a dense matrix of `rows` x `width` values that is small
 * enough for the first-level cache. Arithmetic is done in f32, f64 or i64, and the other types are
 * converted to those one block at a time. */
#ifndef GR_KERNELS_CPU_CORE_SIMD_H
#define GR_KERNELS_CPU_CORE_SIMD_H

#include "kernels/cpu/core/packed_rows.h"

enum {
    GR_BLOCK = 2048, /* the maximum number of elements in a block */
    GR_TILE = 128,   /* the maximum number of columns in a block */
    GR_CACHE_LINE = 64
};

/* The number of rows in the table of types, which sizes the arrays that a type indexes. */
#define GR_TYPE_ROW(NAME, ...) GR_TYPE_ROW_##NAME,
enum { GR_DTYPES(GR_TYPE_ROW) GR_DTYPE_COUNT };
#undef GR_TYPE_ROW

typedef union gr_scalar {
    float f32;
    double f64;
    int64_t i64;
} gr_scalar;

/* Storage for a block of any type. */
typedef union gr_block {
    char bytes[GR_BLOCK * sizeof(gr_scalar)];
    float f32[GR_BLOCK];
    double f64[GR_BLOCK];
    int64_t i64[GR_BLOCK];
} gr_block;

/* Asks the processor to load a range of memory into its cache. */
static inline void gr_prefetch(const char *start, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += GR_CACHE_LINE)
        __builtin_prefetch(start + at);
}

/* Some rows of one table, of which a lookup pools the `width` columns from `column` on. */
typedef struct gr_bag {
    const char *const *rows; /* NULL for an id that does not count */
    const float *weights;    /* NULL if they are all 1 */
    size_t count;
    size_t known; /* how many of `rows` may be prefetched, including those of the next bags */
    gpureduce_dtype dtype;
    size_t cols, column, width;
    bool takes_maximum;
} gr_bag;

/* The loops for one associative operator (sum, prod, min or max) in one type. */
typedef struct gr_monoid {
    gr_scalar identity;
    /* Sets out[i] = op(a[i], b[i]). `out` may be the same array as `a`. */
    void (*pair)(void *out, const void *a, const void *b, size_t count);
    /* Folds one or more rows into a single row, in a pairwise tree. */
    void (*tree)(void *out, const void *values, size_t rows, size_t width);
    /* Scans rows that lie `step` elements apart. Each output row is op(carry, the running fold).
     * The fold of all the rows, without the carry, is left in `total`. */
    void (*scan)(void *out, const void *values, size_t rows, size_t width, ptrdiff_t step,
                 const void *carry, void *total, bool exclusive);
} gr_monoid;

typedef struct gr_simd {
    /* Conversions, indexed by source type and then by target type. i64 to i32 saturates. */
    void (*convert[GR_DTYPE_COUNT][GR_DTYPE_COUNT])(void *out, const void *values, size_t count);
    /* Multiplies each row by its weight. Integer products wrap around. */
    void (*weigh[GR_DTYPE_COUNT])(void *out, const void *values, const void *weights, size_t rows,
                                  size_t width);
    /* For each column, finds the first row that equals `best`, or gives `rows` if none does. NaN
     * equals NaN here. `best` is replaced by that row's value, which may differ in the sign of a
     * zero or in the payload of a NaN. */
    void (*locate[GR_DTYPE_COUNT])(int64_t *found, void *best, const void *values, size_t rows,
                                   size_t width);
    /* Replaces each value with its exponential, to within two ulps. No value may be above 0. */
    void (*exponentiate)(double *values, size_t count);
    /* Widens a range of ranks, as quantise.h defines them, until it holds those of the values. */
    void (*widen_ranks)(int32_t *least, int32_t *greatest, const float *values, size_t count);
    /* Writes the codes of the values, as they lie in a row of the quantised type. */
    void (*encode)(uint8_t *codes, gpureduce_dtype dtype, gr_quantiser quantiser,
                   const float *values, size_t count);
    /* Adds a bag's weighted rows to `into` one by one, or takes their maximum with it. */
    void (*pool)(float *into, const gr_bag *bag);
    gr_monoid monoids[GR_DTYPE_COUNT][GPUREDUCE_MAX + 1];
} gr_simd;

extern const gr_simd gr_simd_portable;
extern const gr_simd gr_simd_avx2; /* exists only where GR_HAVE_AVX2 is defined */

/* The fastest inner loops that this CPU can run. */
const gr_simd *gr_cpu_simd(void);

#endif
