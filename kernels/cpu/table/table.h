/* A view of a table's memory, whether it is keyed or not. */
#ifndef GR_KERNELS_CPU_TABLE_TABLE_H
#define GR_KERNELS_CPU_TABLE_TABLE_H

#include "kernels/cpu/core/tiles.h"
#include "kernels/cpu/table/key_index.h"

typedef struct gr_table {
    char *rows;
    uint64_t row_bytes;
    uint64_t count, capacity;
    /* Only a keyed table has these. */
    gr_keyed_block *block;
    int64_t *keys;
    gr_key_index index;
} gr_table;

/* A keyed table may move to a new block at any time. Its keys keep their rows, and the old block
 * lasts as long as the job does, so each part can take a view of its own. */
gr_table gr_table_of(const gpureduce_array *array);

/* The view of a block whose header has been written. `array` gives the type and width. */
gr_table gr_table_in(gr_keyed_block *block, const gpureduce_array *array);

/* Makes a keyed table's anchor point to a finished block. */
void gr_publish_block(const gpureduce_array *array, gr_keyed_block *block);

static inline char *gr_table_row(const gr_table *table, uint64_t row)
{
    return table->rows + row * table->row_bytes;
}

/* How many whole rows of a table make up a part. A narrow row counts as a tile, since it takes
 * about as long. */
static inline uint64_t gr_table_part_rows(const gpureduce_array *array)
{
    return gr_ceil_div(GR_PART_ELEMENTS, gr_max(GR_TILE, array->cols));
}

#endif
