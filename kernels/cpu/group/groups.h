/* Turns a client's index, plan, offsets or lengths into group bounds that kernels can trust. */
#ifndef GR_KERNELS_CPU_GROUP_GROUPS_H
#define GR_KERNELS_CPU_GROUP_GROUPS_H

#include "kernels/cpu/core/state.h"

/* The first place of a group. For the group after the last, it is the end of the last. */
static inline uint64_t gr_group_start(const gr_groups *groups, uint64_t group)
{
    return groups->bounds ? groups->bounds[group] : group * groups->length;
}

/* Makes x the source, in equal groups: one for each row if the job is per row, and otherwise a
 * single group. Unless the job is per column, x is read as one long column. */
void gr_group_along_axis(gr_cpu_run *run);

/* Whether the job leaves most rows of `out` as they are, and so should not visit them. */
bool gr_suits_sparse_groups(const gr_cpu_run *run);

/* Adds the phases that find the bounds of the run's groups, and the order of its entries, from
 * whichever array groups the job. Entries that the job skips are placed after the last group. */
void gr_compile_groups(gr_cpu_run *run);

#endif
