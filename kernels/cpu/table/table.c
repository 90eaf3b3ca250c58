/* The anchor is stored with release order and loaded with acquire order, so whoever sees a block's
 * address also sees everything that was written to the block before. */
#include "kernels/cpu/table/table.h"

#include <stdatomic.h>

typedef _Atomic(gr_keyed_block *) anchor;

/* A table that has no block yet is empty and has no room, so nothing is ever written here. */
static struct {
    gr_keyed_block header;
    _Alignas(GR_BLOCK_ALIGNMENT) gr_bucket only_bucket;
} no_block;

gr_table gr_table_in(gr_keyed_block *block, const gpureduce_array *array)
{
    char *base = (char *)block;
    return (gr_table){.rows = base + gr_rows_offset(block->capacity),
                      .row_bytes = gr_row_bytes(array->dtype, array->cols),
                      .count = block->count,
                      .capacity = block->capacity,
                      .block = block,
                      .keys = (int64_t *)(base + gr_keys_offset(block->capacity)),
                      .index = {(gr_bucket *)(base + GR_BLOCK_ALIGNMENT), block->seed,
                                gr_bucket_count(block->capacity)}};
}

gr_table gr_table_of(const gpureduce_array *array)
{
    if (!gr_array_is_keyed(array))
        return (gr_table){.rows = array->data,
                          .row_bytes = gr_row_bytes(array->dtype, array->cols),
                          .count = array->rows,
                          .capacity = array->rows};
    gr_keyed_block *block = atomic_load_explicit((anchor *)array->data, memory_order_acquire);
    return gr_table_in(block ? block : (gr_keyed_block *)&no_block, array);
}

void gr_publish_block(const gpureduce_array *array, gr_keyed_block *block)
{
    atomic_store_explicit((anchor *)array->data, block, memory_order_release);
}
