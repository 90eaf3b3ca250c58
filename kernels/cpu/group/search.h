/* Searches a sorted array. */
#ifndef GR_KERNELS_CPU_GROUP_SEARCH_H
#define GR_KERNELS_CPU_GROUP_SEARCH_H

#include "kernels/cpu/core/range.h"

/* The first index in `range` whose element is at least `value`, or `range.end` if there is none.
 * This is an exponential search, so it is quickest when the answer is near `range.begin`. */
uint64_t gr_lower_bound(const uint64_t *sorted, gr_range range, uint64_t value);

#endif
