/* Groups entries by an unsorted index, with a stable sort.
 *
 * What is sorted is one 64-bit word for each entry, with the entry's group in the high bits and its
 * number in the low bits. The entries of a group therefore keep their original order. */
#ifndef GR_KERNELS_CPU_GROUP_RADIX_SORT_H
#define GR_KERNELS_CPU_GROUP_RADIX_SORT_H

#include "kernels/cpu/core/state.h"

/* Makes the run read its entries in the order of `words`, which are sorted or soon will be. */
void gr_use_sort_order(gr_cpu_run *run, const uint64_t *words);

/* The key of the entry at a place, once the entries are sorted. */
static inline uint64_t gr_key_at(const gr_cpu_run *run, uint64_t place)
{
    return run->source.order[place] >> run->sort.entry_bits;
}

/* Adds the phase that fills in `run->groups.bounds` from the sorted words. */
void gr_compile_bounds(gr_cpu_run *run, unsigned flags);

/* Adds the phases that sort the entries into `words` and then fill in `run->groups.bounds`. `flags`
 * applies to that last phase. */
void gr_compile_sort(gr_cpu_run *run, uint64_t *words, unsigned flags);

#endif
