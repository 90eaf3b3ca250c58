/* Each operation has a function that adds its phases to a run, in a file of this folder. */
#ifndef GR_KERNELS_CPU_OPS_OPS_H
#define GR_KERNELS_CPU_OPS_OPS_H

#include "kernels/cpu/core/state.h"

#define GR_OPERATION(NAME, name, ...) void gr_compile_##name(gr_cpu_run *run);
#include "proto/job/operations.def"
#undef GR_OPERATION

#endif
