/* From a client's index, offsets or lengths to groups that kernels can trust. */
#ifndef GR_KERNELS_CPU_GROUP_GROUPS_H
#define GR_KERNELS_CPU_GROUP_GROUPS_H

#include "kernels/cpu/core/rows.h"

static inline uint64_t gr_group_start(const gr_groups *groups, uint64_t group)
{
    return groups->bounds ? groups->bounds[group] : group * groups->length;
}

/* The first place in `range` that holds at least `value`, or its end. Quickest if that is near. */
uint64_t gr_lower_bound(const uint64_t *sorted, gr_range range, uint64_t value);

/* Sets the run's groups, and its source's order, from whatever the job is grouped by. Entries that
 * are dropped come after the last group. */
void gr_compile_groups(gr_cpu_run *run);

/* The group of each of a block of entries: its index, or the bin of its sample. One that is dropped
 * gets `run->groups.count`. False if the part has met a fault. */
bool gr_load_keys(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, uint64_t first,
                  size_t count);

/* Refuses a `gather` that leaves x, unless the job skips such entries. */
void gr_compile_gather_check(gr_cpu_run *run);

#endif
