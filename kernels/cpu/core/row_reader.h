/* Reads a job's input rows as dense blocks in the work type. The reader applies the sort order, the
 * `gather` indices, the weights and any type conversion, so that no kernel has to. */
#ifndef GR_KERNELS_CPU_CORE_ROW_READER_H
#define GR_KERNELS_CPU_CORE_ROW_READER_H

#include "kernels/cpu/core/state.h"
#include "kernels/cpu/core/tiles.h"

/* Rows of a source in its work type. */
typedef struct gr_rows {
    const char *values;
    size_t count, width;
    const uint64_t *entries; /* of each row; NULL if they count up from `first` */
    uint64_t first;
} gr_rows;

/* A window on a source, so that short groups share the cost of a load. */
typedef struct gr_row_reader {
    const gr_cpu_run *run;
    gr_tile tile;
    uint64_t end; /* no place from here on is read */
    gr_range window;
    gr_rows rows;                       /* of the window, less those with a bad `gather` */
    uint16_t kept_before[GR_BLOCK + 1]; /* for each place of the window, if there is a `gather` */
    uint64_t entries[GR_BLOCK];
    _Alignas(64) gr_block blocks[2];
} gr_row_reader;

static inline uint64_t gr_entry_of(const gr_rows *rows, size_t row)
{
    return rows->entries ? rows->entries[row] : rows->first + row;
}

/* Prepares a reader for one tile of the places before `end`. */
void gr_row_reader_start(gr_row_reader *reader, const gr_cpu_run *run, gr_tile tile, uint64_t end);

/* Gives rows from the start of `places`, perhaps none, and moves that start on. */
gr_rows gr_read_rows(gr_row_reader *reader, gr_range *places);

#endif
