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

/* Each row gives a type's enumerator, its word, the size and alignment of an element in bytes, and
 * the type in which its values are added. That is NONE where the elements are not numbers: an
 * absent array has none, and a plan is made of opaque 8-byte words. */
#define GR_DTYPES(ROW)                                                                             \
    ROW(NONE, NULL, 8, NONE)                                                                       \
    ROW(F32, "f32", 4, F32)                                                                        \
    ROW(F64, "f64", 8, F64)                                                                        \
    ROW(F16, "f16", 2, F32)                                                                        \
    ROW(BF16, "bf16", 2, F32)                                                                      \
    ROW(I32, "i32", 4, I64)                                                                        \
    ROW(I64, "i64", 8, I64)                                                                        \
    ROW(PLAN, "plan", 8, NONE)

extern const gr_words gr_dtype_words;

/* NULL for GPUREDUCE_NONE, and for a number that names no type. */
static inline const char *gr_dtype_word(gpureduce_dtype dtype)
{
    return gr_word(&gr_dtype_words, (int)dtype);
}

/* NOLINTBEGIN(bugprone-branch-clone): rows of the table share values */

/* The size of an element in bytes, which is also its alignment. */
static inline unsigned gr_dtype_size(gpureduce_dtype dtype)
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

/* The type of the result when `op` folds values of `dtype`. */
gpureduce_dtype gr_result_dtype(gpureduce_operator op, gpureduce_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
