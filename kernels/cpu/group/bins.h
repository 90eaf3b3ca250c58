/* Finds the bins of a histogram's samples. A sample that is left out gets the number of bins. */
#ifndef GR_KERNELS_CPU_GROUP_BINS_H
#define GR_KERNELS_CPU_GROUP_BINS_H

#include "kernels/cpu/core/state.h"

/* Gives the bins of `count` samples from `first` on, in the job's range. */
void gr_load_bins(const gr_cpu_run *run, int64_t *keys, uint64_t first, size_t count);

/* Adds the phases that copy a histogramdd's edges to `run->edges`, and check that they rise. */
void gr_compile_edges(gr_cpu_run *run);

/* Gives the bins of `count` rows from `first` on, in the grid of those edges. */
void gr_load_grid_bins(const gr_cpu_run *run, int64_t *keys, uint64_t first, size_t count);

#endif
