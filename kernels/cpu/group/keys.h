/* Reads and checks keys. An entry's key is its index, or the histogram bin of its value. */
#ifndef GR_KERNELS_CPU_GROUP_KEYS_H
#define GR_KERNELS_CPU_GROUP_KEYS_H

#include "kernels/cpu/core/run.h"

/* Loads the keys of `count` entries, starting at entry `first`. A skipped entry gets the key
 * `run->groups.count`. Returns false, with a fault in `part`, if a key is out of range. */
bool gr_load_keys(const gr_cpu_run *run, gr_cpu_part *part, int64_t *keys, uint64_t first,
                  size_t count);

/* Adds a phase that checks that every `gather` index is a row of x, unless the job skips the
 * entries whose index is not. */
void gr_compile_gather_check(gr_cpu_run *run);

#endif
