/* The operations that fold entries by group. */
#ifndef GR_KERNELS_CPU_OPS_GROUPED_H
#define GR_KERNELS_CPU_OPS_GROUPED_H

#include "kernels/cpu/core/state.h"

/* Compiles a scatter or a segment. */
void gr_compile_grouped(gr_cpu_run *run);

/* Compiles a histogram or a bincount. */
void gr_compile_counting(gr_cpu_run *run);

#endif
