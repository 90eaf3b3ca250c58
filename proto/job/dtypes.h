/* The table of element types.
 *
 * Code that treats types differently either reads this table or switches over gpureduce_dtype with
 * no default, so a type that it does not handle is a compile error.
 */
#ifndef GR_PROTO_JOB_DTYPES_H
#define GR_PROTO_JOB_DTYPES_H

#include "proto/job/words.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Marks an inline function that C and the GPU's kernels share. */
#ifdef __CUDACC__
#define GR_PORTABLE_FUNCTION __host__ __device__ inline
#else
#define GR_PORTABLE_FUNCTION static inline
#endif

/* Each row gives a type's enumerator, its word, the size and alignment of an element in bytes, and
 * the type in which its values are added. That is NONE where the elements are not numbers: an
 * absent array has none, a plan is made of opaque 8-byte words, and a quantised row of bytes. */
#define GR_DTYPES(ROW)                                                                             \
    ROW(NONE, NULL, 8, NONE)                                                                       \
    ROW(F32, "f32", 4, F32)                                                                        \
    ROW(F64, "f64", 8, F64)                                                                        \
    ROW(F16, "f16", 2, F32)                                                                        \
    ROW(BF16, "bf16", 2, F32)                                                                      \
    ROW(I32, "i32", 4, I64)                                                                        \
    ROW(I64, "i64", 8, I64)                                                                        \
    ROW(PLAN, "plan", 8, NONE)                                                                     \
    ROW(INT8, "int8", 1, NONE)                                                                     \
    ROW(INT4, "int4", 1, NONE)

extern const gr_words gr_dtype_words;

/* NULL for GPUREDUCE_NONE, and for a number that names no type. */
static inline const char *gr_dtype_word(gpureduce_dtype dtype)
{
    return gr_word(&gr_dtype_words, (int)dtype);
}

/* NOLINTBEGIN(bugprone-branch-clone): rows of the table share values */

/* The size of an element in bytes, which is also its alignment. */
GR_PORTABLE_FUNCTION unsigned gr_dtype_size(gpureduce_dtype dtype)
{
    switch (dtype) {
#define GR_CASE(NAME, word, size, ARITHMETIC)                                                      \
    case GPUREDUCE_##NAME:                                                                         \
        return size;
        GR_DTYPES(GR_CASE)
#undef GR_CASE
    }
    return 8; /* The number names no type, which gr_array_check() will report. */
}

/* The type in which values of `dtype` are added: f32, f64 or i64, or none if it has no numbers. */
static inline gpureduce_dtype gr_dtype_arithmetic(gpureduce_dtype dtype)
{
    switch (dtype) {
#define GR_CASE(NAME, word, size, ARITHMETIC)                                                      \
    case GPUREDUCE_##NAME:                                                                         \
        return GPUREDUCE_##ARITHMETIC;
        GR_DTYPES(GR_CASE)
#undef GR_CASE
    }
    return GPUREDUCE_NONE;
}

/* NOLINTEND(bugprone-branch-clone) */

static inline bool gr_dtype_is_integer(gpureduce_dtype dtype)
{
    return gr_dtype_arithmetic(dtype) == GPUREDUCE_I64;
}

static inline bool gr_dtype_is_float(gpureduce_dtype dtype)
{
    return gr_dtype_arithmetic(dtype) != GPUREDUCE_NONE && !gr_dtype_is_integer(dtype);
}

GR_PORTABLE_FUNCTION bool gr_dtype_is_quantised(gpureduce_dtype dtype)
{
    return dtype == GPUREDUCE_INT8 || dtype == GPUREDUCE_INT4;
}

/* The bytes of a row of `cols` values. A quantised row ends with its scale and its bias. */
GR_PORTABLE_FUNCTION uint64_t gr_row_bytes(gpureduce_dtype dtype, uint64_t cols)
{
    if (gr_dtype_is_quantised(dtype))
        return dtype == GPUREDUCE_INT8 ? cols + 8 : cols / 2 + 4;
    return cols * gr_dtype_size(dtype);
}

/* The type of the result when `op` folds values of `dtype`. */
gpureduce_dtype gr_result_dtype(gpureduce_operator op, gpureduce_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
