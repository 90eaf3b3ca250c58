/* The gather operation: out[e] = x[index[e]]. */
#ifndef GR_KERNELS_CPU_OPS_GATHER_H
#define GR_KERNELS_CPU_OPS_GATHER_H

#include "kernels/cpu/core/state.h"

void gr_compile_gather(gr_cpu_run *run);

#endif
