/* Groups entries by an unsorted index, with a stable sort.
 *
 * What is sorted is one 64-bit word for each entry, with the entry's group in the high bits and its
 * number in the low bits. The entries of a group therefore keep their original order. */
#ifndef GR_KERNELS_CPU_GROUP_RADIX_SORT_H
#define GR_KERNELS_CPU_GROUP_RADIX_SORT_H

#include "kernels/cpu/core/state.h"

/* Makes the run read its entries in the order of `words`, which are sorted or soon will be. */
void gr_use_sort_order(gr_cpu_run *run, const uint64_t *words);

/* Adds the phases that sort the entries into `words` and then fill in `run->groups.bounds`. `flags`
 * applies to that last phase. */
void gr_compile_sort(gr_cpu_run *run, uint64_t *words, unsigned flags);

#endif
