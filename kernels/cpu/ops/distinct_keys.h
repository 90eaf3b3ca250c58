/* Finds the distinct keys of a groupby, and numbers its groups in the order of their keys. */
#ifndef GR_KERNELS_CPU_OPS_DISTINCT_KEYS_H
#define GR_KERNELS_CPU_OPS_DISTINCT_KEYS_H

#include "kernels/cpu/core/state.h"

typedef struct gr_key_tally {
    uint64_t count; /* of the distinct keys */
    uint64_t seed;  /* of their index */
} gr_key_tally;

/* Adds the phases that write the job's `count`, `positions` and distinct keys, and leave each
 * entry's group in `run->distinct.groups`. `run->groups.count` is the most groups that fit. */
void gr_compile_distinct_keys(gr_cpu_run *run);

#endif
