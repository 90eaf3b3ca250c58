/* Reads a job's input rows as dense blocks in the work type. The reader applies the sort order, the
 * `gather` indices, the weights and any type conversion, so that no kernel has to. */
#ifndef GR_KERNELS_CPU_CORE_ROW_READER_H
#define GR_KERNELS_CPU_CORE_ROW_READER_H

#include "kernels/cpu/core/state.h"
#include "kernels/cpu/core/tiles.h"

/* A dense block of input rows, in the work type. */
typedef struct gr_rows {
    const char *values;
    size_t count, width;
    const uint64_t *entries; /* each row's entry, or NULL if they count up from `first` */
    uint64_t first;
} gr_rows;

/* The reader loads a whole block of places at a time, called its window, and hands out rows from
 * that. Many short groups thus share the cost of one load. */
typedef struct gr_row_reader {
    const gr_cpu_run *run;
    gr_tile tile;
    uint64_t end; /* places from this one on are never loaded */
    gr_range window;
    /* The rows of the window, without those whose `gather` index is out of range. */
    gr_rows rows;
    /* If the job has a `gather`: for each place in the window, how many rows were kept before
     * it. */
    uint16_t kept_before[GR_BLOCK + 1];
    uint64_t entries[GR_BLOCK];
    _Alignas(64) gr_block blocks[2];
} gr_row_reader;

static inline uint64_t gr_entry_of(const gr_rows *rows, size_t row)
{
    return rows->entries ? rows->entries[row] : rows->first + row;
}

/* Prepares a reader for one tile of the places before `end`. */
void gr_row_reader_start(gr_row_reader *reader, const gr_cpu_run *run, gr_tile tile, uint64_t end);

/* Returns the next rows of `places`, and advances `places->begin` past them. The result is empty if
 * all of those places were dropped for their `gather` index. */
gr_rows gr_read_rows(gr_row_reader *reader, gr_range *places);

#endif
