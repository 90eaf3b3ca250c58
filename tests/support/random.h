/* Seeded random numbers (SplitMix64), the same on every machine: gr_random random = {seed}. */
#ifndef GR_TESTS_SUPPORT_RANDOM_H
#define GR_TESTS_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

typedef struct gr_random {
    uint64_t state;
} gr_random;

static inline uint64_t gr_random_next(gr_random *random)
{
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* In [0, bound), or 0 if that is empty. */
static inline uint64_t gr_random_below(gr_random *random, uint64_t bound)
{
    return (uint64_t)((unsigned __int128)gr_random_next(random) * bound >> 64);
}

/* In [low, high]. */
static inline int64_t gr_random_between(gr_random *random, int64_t low, int64_t high)
{
    return low + (int64_t)gr_random_below(random, (uint64_t)(high - low) + 1);
}

/* In [0, 1). */
static inline double gr_random_unit(gr_random *random)
{
    return (double)(int64_t)(gr_random_next(random) >> 11) * 0x1p-53;
}

static inline bool gr_random_one_in(gr_random *random, uint64_t times)
{
    return gr_random_below(random, times) == 0;
}

#endif
