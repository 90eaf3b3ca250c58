/* The make_plan operation: sorts an index once, for later jobs to reuse. */
#ifndef GR_KERNELS_CPU_OPS_MAKE_PLAN_H
#define GR_KERNELS_CPU_OPS_MAKE_PLAN_H

#include "kernels/cpu/core/state.h"

void gr_compile_make_plan(gr_cpu_run *run);

#endif
