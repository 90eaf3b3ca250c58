/* The offsets operation: turns split sizes into one or more arrays of scaled running totals. */
#ifndef GR_KERNELS_CPU_OPS_OFFSETS_H
#define GR_KERNELS_CPU_OPS_OFFSETS_H

#include "kernels/cpu/core/state.h"

void gr_compile_offsets(gr_cpu_run *run);

#endif
