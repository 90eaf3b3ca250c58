/* The reduce operation: folds a whole array, each of its rows, or each of its columns. */
#ifndef GR_KERNELS_CPU_OPS_REDUCE_H
#define GR_KERNELS_CPU_OPS_REDUCE_H

#include "kernels/cpu/core/state.h"

void gr_compile_reduce(gr_cpu_run *run);

#endif
