/* The segmented fold that reduce, scatter, segment, histogram, bincount and softmax are built on.
 */
#ifndef GR_KERNELS_CPU_OPS_FOLD_H
#define GR_KERNELS_CPU_OPS_FOLD_H

#include "kernels/cpu/core/state.h"

/* Adds the phases that fold each group of `run->source` into one row of `run->output`. */
void gr_compile_fold(gr_cpu_run *run);

#endif
