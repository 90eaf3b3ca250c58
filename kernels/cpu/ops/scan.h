/* The scan operation: running sums, products, minima or maxima, restarted at each segment. */
#ifndef GR_KERNELS_CPU_OPS_SCAN_H
#define GR_KERNELS_CPU_OPS_SCAN_H

#include "kernels/cpu/core/state.h"

void gr_compile_scan(gr_cpu_run *run);

#endif
