/* Inserts the keys that a `set` or `add` brings to a keyed table. For any other `out`, these add no
 * phases. */
#ifndef GR_KERNELS_CPU_TABLE_NEW_KEYS_H
#define GR_KERNELS_CPU_TABLE_NEW_KEYS_H

#include "kernels/cpu/table/targets.h"

/* Adds the phases that give a target to each entry whose key is absent. They report
 * GPUREDUCE_FAULT_CAPACITY, so they must follow every phase that reports another fault. */
void gr_compile_new_targets(gr_cpu_run *run);

/* Adds the phase that commits the new keys. */
void gr_compile_insertion(gr_cpu_run *run);

#endif
