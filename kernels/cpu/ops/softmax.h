/* The softmax operation: normalises each column within each group. */
#ifndef GR_KERNELS_CPU_OPS_SOFTMAX_H
#define GR_KERNELS_CPU_OPS_SOFTMAX_H

#include "kernels/cpu/core/state.h"

void gr_compile_softmax(gr_cpu_run *run);

#endif
