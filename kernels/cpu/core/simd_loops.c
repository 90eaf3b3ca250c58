/* The inner loops, written in plain C for the compiler to vectorise. This file is compiled once for
 * each instruction set. The order of the operations is fixed by the code, so neither the vector
 * width nor the alignment of the data can change a result. */
#include "kernels/cpu/core/simd.h"

#include <math.h>
#include <string.h>

#ifndef GR_SIMD_TABLE
#define GR_SIMD_TABLE gr_simd_portable
#endif

/* A loop whose iterations are independent, even if an output array is also an input. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is declared here. */
#define SIMD_FOR(i, count) _Pragma("omp simd") for (size_t i = 0; i < (count); i++)

typedef float f32;
typedef double f64;
typedef uint16_t f16;
typedef uint16_t bf16;
typedef int32_t i32;
typedef int64_t i64;

enum {
    SHORT_COLUMN = 16, /* a single column of at most this many rows is folded without vectors */
    ACCUMULATORS = 64, /* the number of running results that fit in the vector registers */
    ROWS_AHEAD = 8     /* how far ahead a lookup prefetches */
};

static inline f32 from_bf16(bf16 half)
{
    return gr_float_of((uint32_t)half << 16);
}

static inline bf16 to_bf16(f32 value)
{
    return (bf16)(isnan(value) ? gr_bits_of(value) >> 16 | 0x40U
                               : gr_round_off(gr_bits_of(value), 16));
}

/* Rounds to whichever neighbouring f32 has an odd last bit, unless the value is exact. Rounding
 * that to a 16-bit type gives the same result as rounding the f64 itself. */
static inline f32 to_odd(f64 value)
{
    f32 nearest = (f32)value;
    uint32_t towards_zero = gr_bits_of(nearest) - (fabs((f64)nearest) > fabs(value));
    return gr_float_of(towards_zero | (nearest != value));
}

static inline i32 to_i32(i64 value)
{
    i64 raised = value < INT32_MIN ? INT32_MIN : value;
    return (i32)(raised > INT32_MAX ? INT32_MAX : raised);
}

/* Adding this to a number below 2^51 rounds it to an integer, which is left in the sum's low
 * bits. */
#define SHIFTER 0x1.8p52

static inline f64 power_of_two(f64 exponent)
{
    f64 shifted = exponent + (SHIFTER + 1023);
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits <<= 52;
    memcpy(&shifted, &bits, sizeof shifted);
    return shifted;
}

/* libm has no portable vectorised exp(). This writes x as k ln 2 + r, so that e^x is 2^k e^r, and
 * takes e^r from its Taylor series. The even and odd powers are summed separately, which halves the
 * chain of dependent operations. */
static void exponentiate(f64 *values, size_t count)
{
    /* ln 2 is split in two. The high part has few enough bits that its product with k is exact. */
    const f64 ln2_high = 0x1.62e42feep-1;
    const f64 ln2_low = 0x1.a39ef35793c76p-33;
    SIMD_FOR (i, count) {
        f64 x = values[i] < -750 ? -750 : values[i];
        f64 k = x * M_LOG2E + SHIFTER - SHIFTER;
        f64 r = x - k * ln2_high - k * ln2_low;
        f64 s = r * r;
        f64 even = 1. / 40320 + s * (1. / 3628800 + s * (1. / 479001600));
        f64 odd = 1. / 362880 + s * (1. / 39916800 + s * (1. / 6227020800));
        even = 1. / 2 + s * (1. / 24 + s * (1. / 720 + s * even));
        odd = 1. / 6 + s * (1. / 120 + s * (1. / 5040 + s * odd));
        /* 2^k is applied as two factors, because by itself it may be too small for a normal f64. */
        values[i] = (1 + (r + s * (even + r * odd))) * power_of_two(k + 512) * 0x1p-512;
    }
}

/* Float min and max propagate NaN. Integer sums and products are done unsigned, so that they
 * wrap. */
#define FLOAT_SUM(a, b) ((a) + (b))
#define FLOAT_PROD(a, b) ((a) * (b))
#define FLOAT_MIN(a, b) ((((a) < (b)) | ((a) != (a))) ? (a) : (b))
#define FLOAT_MAX(a, b) ((((a) > (b)) | ((a) != (a))) ? (a) : (b))
#define FLOAT_TIES(a, b) (((a) == (b)) | (((a) != (a)) & ((b) != (b))))
#define INTEGER_SUM(a, b) ((i64)((uint64_t)(a) + (uint64_t)(b)))
#define INTEGER_PROD(a, b) ((i64)((uint64_t)(a) * (uint64_t)(b)))
#define INTEGER_MIN(a, b) ((a) < (b) ? (a) : (b))
#define INTEGER_MAX(a, b) ((a) > (b) ? (a) : (b))
#define INTEGER_TIES(a, b) ((a) == (b))

static void widen_ranks(i32 *least, i32 *greatest, const f32 *values, size_t count)
{
    i32 low = *least;
    i32 high = *greatest;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (size_t i = 0; i < count; i++) {
        i32 rank = gr_rank_of(values[i]);
        low = INTEGER_MIN(rank, low);
        high = INTEGER_MAX(rank, high);
    }
    *least = low;
    *greatest = high;
}

static void encode(uint8_t *codes, gpureduce_dtype dtype, gr_quantiser quantiser, const f32 *values,
                   size_t count)
{
    if (dtype == GPUREDUCE_INT8) {
        SIMD_FOR (i, count)
            codes[i] = (uint8_t)gr_code_of(quantiser, values[i]);
        return;
    }
    SIMD_FOR (i, count / 2)
        codes[i] = (uint8_t)(gr_code_of(quantiser, values[2 * i]) |
                             gr_code_of(quantiser, values[2 * i + 1]) << 4);
}

/* Returns a bag's tile of one of its rows as f32, which is put in `buffer` if it has another type.
 */
static inline const f32 *decode(f32 *buffer, const gr_bag *bag, const char *row)
{
    const uint8_t *stored = (const uint8_t *)row + gr_column_offset(bag->dtype, bag->column);
    if (bag->dtype == GPUREDUCE_F32)
        return (const f32 *)stored;
    if (bag->dtype == GPUREDUCE_INT8) {
        gr_scaling scaling = gr_load_scaling(GPUREDUCE_INT8, row, bag->cols);
        SIMD_FOR (c, bag->width)
            buffer[c] = gr_value_of_code(scaling, stored[c]);
    } else if (bag->dtype == GPUREDUCE_INT4) {
        gr_scaling scaling = gr_load_scaling(GPUREDUCE_INT4, row, bag->cols);
        uint8_t codes[GR_TILE];
        SIMD_FOR (i, bag->width / 2) {
            codes[2 * i] = stored[i] & 0xfU;
            codes[2 * i + 1] = stored[i] >> 4;
        }
        SIMD_FOR (c, bag->width)
            buffer[c] = gr_value_of_code(scaling, codes[c]);
    } else {
        GR_SIMD_TABLE.convert[bag->dtype][GPUREDUCE_F32](buffer, stored, bag->width);
    }
    return buffer;
}

static void pool(f32 *into, const gr_bag *given)
{
    const gr_bag bag = *given; /* The compiler can see that no store changes a copy. */
    size_t offset = gr_column_offset(bag.dtype, bag.column);
    size_t bytes = gr_row_bytes(bag.dtype, bag.width);
    _Alignas(64) f32 buffer[GR_TILE];
    for (size_t i = 0; i < bag.count; i++) {
        if (i + ROWS_AHEAD < bag.known && bag.rows[i + ROWS_AHEAD])
            gr_prefetch(bag.rows[i + ROWS_AHEAD] + offset, bytes);
        if (!bag.rows[i])
            continue;
        const f32 *values = decode(buffer, &bag, bag.rows[i]);
        f32 weight = bag.weights ? bag.weights[i] : 1;
        if (bag.takes_maximum) {
            SIMD_FOR (c, bag.width)
                into[c] = FLOAT_MAX(into[c], values[c]);
        } else {
            SIMD_FOR (c, bag.width)
                into[c] += weight * values[c];
        }
    }
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */

#define DEFINE_CONVERT(From, FROM, To, TO, expression)                                             \
    static void convert_##From##_##To(void *out, const void *values, size_t count)                 \
    {                                                                                              \
        SIMD_FOR (i, count) {                                                                      \
            From value = ((const From *)values)[i];                                                \
            ((To *)out)[i] = (To)(expression);                                                     \
        }                                                                                          \
    }

#define DEFINE_WEIGH(T, TYPE, PROD)                                                                \
    static void weigh_##T(void *out, const void *values, const void *weights, size_t rows,         \
                          size_t width)                                                            \
    {                                                                                              \
        T *to = out;                                                                               \
        const T *from = values;                                                                    \
        const T *weight = weights;                                                                 \
        if (width == 1) {                                                                          \
            SIMD_FOR (r, rows)                                                                     \
                to[r] = (T)PROD(from[r], weight[r]);                                               \
            return;                                                                                \
        }                                                                                          \
        for (size_t r = 0; r < rows; r++, to += width, from += width) {                            \
            SIMD_FOR (c, width)                                                                    \
                to[c] = (T)PROD(from[c], weight[r]);                                               \
        }                                                                                          \
    }

/* A single column is searched forwards, ACCUMULATORS rows at a time, until one holds a match.
 * Several columns are searched together from the last row to the first, so that the earliest match
 * in each column is the one that remains. */
#define DEFINE_LOCATE(T, TYPE, TIES)                                                               \
    static size_t search_##T(const T *values, size_t rows, T wanted)                               \
    {                                                                                              \
        size_t r = 0;                                                                              \
        for (; r + ACCUMULATORS <= rows; r += ACCUMULATORS) {                                      \
            int ties = 0;                                                                          \
            _Pragma("omp simd reduction(| : ties)") for (size_t i = 0; i < ACCUMULATORS; i++)      \
                ties |= TIES(values[r + i], wanted);                                               \
            if (ties)                                                                              \
                break;                                                                             \
        }                                                                                          \
        while (r < rows && !TIES(values[r], wanted))                                               \
            r++;                                                                                   \
        return r;                                                                                  \
    }                                                                                              \
    static void locate_##T(i64 *found, void *best, const void *values, size_t rows, size_t width)  \
    {                                                                                              \
        const T *from = values;                                                                    \
        T *wanted = best;                                                                          \
        i32 first[GR_TILE];                                                                        \
        for (size_t c = 0; c < width; c++)                                                         \
            first[c] = (i32)(width == 1 ? search_##T(from, rows, *wanted) : rows);                 \
        for (size_t r = rows; width > 1 && r-- > 0;) {                                             \
            SIMD_FOR (c, width)                                                                    \
                first[c] = TIES(from[r * width + c], wanted[c]) ? (i32)r : first[c];               \
        }                                                                                          \
        for (size_t c = 0; c < width; c++) {                                                       \
            found[c] = first[c];                                                                   \
            if ((size_t)first[c] < rows)                                                           \
                wanted[c] = from[(size_t)first[c] * width + c];                                    \
        }                                                                                          \
    }

#define DEFINE_PAIR(name, T, OP)                                                                   \
    static void pair_##name(void *out, const void *a, const void *b, size_t count)                 \
    {                                                                                              \
        SIMD_FOR (i, count) {                                                                      \
            T left = ((const T *)a)[i];                                                            \
            T right = ((const T *)b)[i];                                                           \
            ((T *)out)[i] = OP(left, right);                                                       \
        }                                                                                          \
    }

/* Each round combines the second half of the rows with the first half, which keeps the vectors full
 * at any width. A long single column is first folded into ACCUMULATORS running results, because
 * memory is faster when it is read sequentially. */
#define DEFINE_TREE(name, T, OP)                                                                   \
    static void tree_##name(void *out, const void *values, size_t rows, size_t width)              \
    {                                                                                              \
        _Alignas(64) T halves[GR_BLOCK / 2 + GR_TILE];                                             \
        const T *from = values;                                                                    \
        if (width == 1 && rows % ACCUMULATORS == 0) {                                              \
            T accumulators[ACCUMULATORS];                                                          \
            memcpy(accumulators, from, sizeof accumulators);                                       \
            for (size_t r = ACCUMULATORS; r < rows; r += ACCUMULATORS)                             \
                for (size_t i = 0; i < ACCUMULATORS; i++)                                          \
                    accumulators[i] = OP(accumulators[i], from[r + i]);                            \
            from = memcpy(halves, accumulators, sizeof accumulators);                              \
            rows = ACCUMULATORS;                                                                   \
        }                                                                                          \
        for (size_t few = width == 1 ? SHORT_COLUMN : 1; rows > few; from = halves) {              \
            size_t paired = rows / 2 * width;                                                      \
            bool odd = rows % 2;                                                                   \
            rows -= rows / 2;                                                                      \
            pair_##name(halves, from, from + rows * width, paired);                                \
            if (odd && from != halves)                                                             \
                memcpy(halves + paired, from + paired, width * sizeof(T));                         \
        }                                                                                          \
        if (width > 1) {                                                                           \
            memcpy(out, from, width * sizeof(T));                                                  \
            return;                                                                                \
        }                                                                                          \
        T total = from[0];                                                                         \
        for (size_t r = 1; r < rows; r++)                                                          \
            total = OP(total, from[r]);                                                            \
        *(T *)out = total;                                                                         \
    }

/* The running fold starts from the identity, and is combined with the carry only as it is written.
 * Its rounding error therefore grows with the rows of this call, and not with the whole scan. */
#define DEFINE_SCAN(name, T, OP, IDENTITY)                                                         \
    static inline void scan_rows_##name(T *out, const T *values, size_t rows, size_t width,        \
                                        ptrdiff_t step, const T *restrict carry,                   \
                                        T *restrict running, bool exclusive)                       \
    {                                                                                              \
        for (size_t c = 0; c < width; c++)                                                         \
            running[c] = IDENTITY;                                                                 \
        for (ptrdiff_t at = 0; rows > 0; rows--, at += step)                                       \
            for (size_t c = 0; c < width; c++) {                                                   \
                T before = running[c];                                                             \
                running[c] = OP(before, (values + at)[c]);                                         \
                T own = exclusive ? before : running[c];                                           \
                (out + at)[c] = OP(carry[c], own);                                                 \
            }                                                                                      \
    }                                                                                              \
    static void scan_##name(void *out, const void *values, size_t rows, size_t width,              \
                            ptrdiff_t step, const void *carry, void *total, bool exclusive)        \
    {                                                                                              \
        if (width == 1)                                                                            \
            scan_rows_##name(out, values, rows, 1, step, carry, total, exclusive);                 \
        else                                                                                       \
            scan_rows_##name(out, values, rows, width, step, carry, total, exclusive);             \
    }

#define DEFINE_FOLD(T, TYPE, KIND, OP, IDENTITY)                                                   \
    DEFINE_PAIR(T##_##OP, T, KIND##_##OP)                                                          \
    DEFINE_TREE(T##_##OP, T, KIND##_##OP)
#define DEFINE_FOLD_AND_SCAN(T, TYPE, KIND, OP, IDENTITY)                                          \
    DEFINE_FOLD(T, TYPE, KIND, OP, IDENTITY)                                                       \
    DEFINE_SCAN(T##_##OP, T, KIND##_##OP, IDENTITY)

#define LIST_CONVERT(From, FROM, To, TO, expression)                                               \
    .convert[GPUREDUCE_##FROM][GPUREDUCE_##TO] = convert_##From##_##To,
#define LIST_WEIGH(T, TYPE, PROD) .weigh[GPUREDUCE_##TYPE] = weigh_##T,
#define LIST_LOCATE(T, TYPE, TIES) .locate[GPUREDUCE_##TYPE] = locate_##T,
#define LIST_FOLD(T, TYPE, KIND, OP, IDENTITY)                                                     \
    .monoids[GPUREDUCE_##TYPE][GPUREDUCE_##OP] = {                                                 \
        {.T = IDENTITY}, pair_##T##_##OP, tree_##T##_##OP, NULL},
#define LIST_FOLD_AND_SCAN(T, TYPE, KIND, OP, IDENTITY)                                            \
    .monoids[GPUREDUCE_##TYPE][GPUREDUCE_##OP] = {                                                 \
        {.T = IDENTITY}, pair_##T##_##OP, tree_##T##_##OP, scan_##T##_##OP},

/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
/* The loops that read each type. The table of types expands these lists twice: to define the
 * functions, and to list them in `gr_simd`. A type that has no list here is a compile error. */
#define LOOPS_NONE(DO)
#define LOOPS_PLAN(DO)
#define LOOPS_INT8(DO)
#define LOOPS_INT4(DO)
#define LOOPS_F32(DO)                                         \
    DO##_CONVERT(f32, F32, f16, F16, gr_to_f16(value))        \
    DO##_CONVERT(f32, F32, bf16, BF16, to_bf16(value))        \
    DO##_CONVERT(f32, F32, f64, F64, value)                   \
    DO##_WEIGH(f32, F32, FLOAT_PROD)                          \
    DO##_LOCATE(f32, F32, FLOAT_TIES)                         \
    DO##_FOLD(f32, F32, FLOAT, SUM, 0)                        \
    DO##_FOLD(f32, F32, FLOAT, PROD, 1)                       \
    DO##_FOLD(f32, F32, FLOAT, MIN, INFINITY)                 \
    DO##_FOLD(f32, F32, FLOAT, MAX, -INFINITY)
#define LOOPS_F64(DO)                                         \
    DO##_CONVERT(f64, F64, f16, F16, gr_to_f16(to_odd(value)))   \
    DO##_CONVERT(f64, F64, bf16, BF16, to_bf16(to_odd(value))) \
    DO##_CONVERT(f64, F64, f32, F32, value)                   \
    DO##_WEIGH(f64, F64, FLOAT_PROD)                          \
    DO##_LOCATE(f64, F64, FLOAT_TIES)                         \
    DO##_FOLD_AND_SCAN(f64, F64, FLOAT, SUM, 0)               \
    DO##_FOLD_AND_SCAN(f64, F64, FLOAT, PROD, 1)              \
    DO##_FOLD_AND_SCAN(f64, F64, FLOAT, MIN, INFINITY)        \
    DO##_FOLD_AND_SCAN(f64, F64, FLOAT, MAX, -INFINITY)
#define LOOPS_F16(DO)                                         \
    DO##_CONVERT(f16, F16, f32, F32, gr_from_f16(value))      \
    DO##_CONVERT(f16, F16, f64, F64, gr_from_f16(value))
#define LOOPS_BF16(DO)                                        \
    DO##_CONVERT(bf16, BF16, f32, F32, from_bf16(value))      \
    DO##_CONVERT(bf16, BF16, f64, F64, from_bf16(value))
#define LOOPS_I32(DO)                                         \
    DO##_CONVERT(i32, I32, i64, I64, value)                   \
    DO##_CONVERT(i32, I32, f64, F64, value)                   \
    DO##_WEIGH(i32, I32, INTEGER_PROD)
#define LOOPS_I64(DO)                                         \
    DO##_CONVERT(i64, I64, i32, I32, to_i32(value))           \
    DO##_CONVERT(i64, I64, f64, F64, value)                   \
    DO##_WEIGH(i64, I64, INTEGER_PROD)                        \
    DO##_LOCATE(i64, I64, INTEGER_TIES)                       \
    DO##_FOLD_AND_SCAN(i64, I64, INTEGER, SUM, 0)             \
    DO##_FOLD_AND_SCAN(i64, I64, INTEGER, PROD, 1)            \
    DO##_FOLD_AND_SCAN(i64, I64, INTEGER, MIN, INT64_MAX)     \
    DO##_FOLD_AND_SCAN(i64, I64, INTEGER, MAX, INT64_MIN)

#define DEFINE_LOOPS(NAME, ...) LOOPS_##NAME(DEFINE)
#define LIST_LOOPS(NAME, ...) LOOPS_##NAME(LIST)

GR_DTYPES(DEFINE_LOOPS)

const gr_simd GR_SIMD_TABLE = {.exponentiate = exponentiate, .widen_ranks = widen_ranks,
                               .encode = encode, .pool = pool, GR_DTYPES(LIST_LOOPS)};
/* clang-format on */
