/* Sums narrow rows by key without sorting, which for such rows costs more than the sums do. */
#ifndef GR_KERNELS_CPU_OPS_PRIVATE_SUMS_H
#define GR_KERNELS_CPU_OPS_PRIVATE_SUMS_H

#include "kernels/cpu/core/state.h"

/* Compiles the job with private sums and returns true, or returns false and changes nothing if the
 * job does not suit them. */
bool gr_try_private_sums(gr_cpu_run *run);

#endif
