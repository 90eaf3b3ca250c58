/* Decides which row of `out` each entry of a `set`, `add` or `delete` changes, and groups the
 * entries by that row. Nothing but scratch memory is written until the job commits. */
#ifndef GR_KERNELS_CPU_TABLE_TARGETS_H
#define GR_KERNELS_CPU_TABLE_TARGETS_H

#include "kernels/cpu/core/run.h"
#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/table/table.h"

#include <stdatomic.h>

/* What the parts of a write to a keyed table count together. */
typedef struct gr_write_tally {
    uint64_t old_count; /* the table's keys before the job */
    uint64_t changed;   /* the distinct keys that the job inserts or deletes */
    uint64_t seed;      /* of the index of new keys */
    atomic_bool searched_too_far;
} gr_write_tally;

/* Adds the phases that fill in `run->write.targets`. A key that the table lacks gets GR_ABSENT. */
void gr_compile_targets(gr_cpu_run *run);

/* The number of parts that have GR_PART_KEYS entries each. */
static inline uint64_t gr_key_parts(const gr_cpu_run *run)
{
    return gr_ceil_div(run->job->index.rows, GR_PART_KEYS);
}

/* Once gr_compile_groups() has sorted the entries by their targets, each target has one group that
 * is not empty. That group's number is its first place, so gr_key_at() gives its target. */
static inline bool gr_group_has_target(const gr_cpu_run *run, uint64_t group)
{
    return run->groups.bounds[group] < run->groups.bounds[group + 1];
}

#endif
