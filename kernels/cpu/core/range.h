/* Half-open ranges of unsigned numbers, and the arithmetic that divides work into them. */
#ifndef GR_KERNELS_CPU_CORE_RANGE_H
#define GR_KERNELS_CPU_CORE_RANGE_H

#include <stdint.h>

/* The numbers from `begin` up to, but not including, `end`. */
typedef struct gr_range {
    uint64_t begin, end;
} gr_range;

static inline uint64_t gr_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t gr_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a * b, or UINT64_MAX if that overflows, so that an absurd shape asks for more scratch memory than
 * exists. */
static inline uint64_t gr_saturating_mul(uint64_t a, uint64_t b)
{
    uint64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

/* The number of chunks of `size` that are needed to cover `total`. */
static inline uint64_t gr_ceil_div(uint64_t total, uint64_t size)
{
    return (total + size - 1) / size;
}

static inline uint64_t gr_round_up(uint64_t value, uint64_t multiple)
{
    return gr_ceil_div(value, multiple) * multiple;
}

/* The number of bits that `value` needs. */
static inline unsigned gr_bit_length(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* Chunk `number`, when `total` items are divided into chunks of `size`. The last chunk may be
 * short, and any after it is empty. */
static inline gr_range gr_chunk(uint64_t total, uint64_t size, uint64_t number)
{
    return (gr_range){gr_min(number * size, total), gr_min((number + 1) * size, total)};
}

#endif
