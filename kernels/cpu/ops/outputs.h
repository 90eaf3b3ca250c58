/* Connects a fold's results to the job's output arrays. */
#ifndef GR_KERNELS_CPU_OPS_OUTPUTS_H
#define GR_KERNELS_CPU_OPS_OUTPUTS_H

#include "kernels/cpu/core/state.h"

/* Sets `run->output` for the job, and calls `compile` to add the phases that write to it. If the
 * job accumulates, a phase that updates `out` is added after those. */
void gr_compile_into_outputs(gr_cpu_run *run, void (*compile)(gr_cpu_run *run));

#endif
