/* Writes the rows of x, which are floats or are packed already, to a quantised table. */
#ifndef GR_KERNELS_CPU_TABLE_QUANTISED_ROWS_H
#define GR_KERNELS_CPU_TABLE_QUANTISED_ROWS_H

#include "kernels/cpu/core/state.h"
#include "kernels/cpu/core/tiles.h"

/* Adds the phase that finds and checks the quantiser of each entry that is not skipped. */
void gr_compile_quantisers(gr_cpu_run *run);

/* Writes one tile of an entry's codes to a row. The first tile brings the scale and bias. */
void gr_store_quantised(const gr_cpu_run *run, char *row, uint64_t entry, gr_tile tile);

#endif
