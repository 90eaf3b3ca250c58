/* The copy operation: copies x to `out`. */
#ifndef GR_KERNELS_CPU_OPS_COPY_H
#define GR_KERNELS_CPU_OPS_COPY_H

#include "kernels/cpu/core/state.h"

void gr_compile_copy(gr_cpu_run *run);

#endif
