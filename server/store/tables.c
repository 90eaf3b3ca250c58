#include "server/store/tables.h"

#include "proto/job/check.h"

#include <sys/param.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_INVALID, __VA_ARGS__)

/* The most that one more key adds to a block besides its row: itself and its part of a bucket. */
enum { KEY_BYTES = 8 + 18 };

/* Lasting memory can have any size, but a tiny keyed table would have to grow too often. */
enum { LASTING_GRANULE = 4096 };

static uint64_t in_granules(const gr_backend *backend, bool lasting, uint64_t bytes)
{
    uint64_t granule = lasting ? LASTING_GRANULE : backend->exportable_granule;
    return roundup(MAX(bytes, 1), granule);
}

static gpureduce_status check_rows(const gr_request *request, gr_error *error)
{
    gpureduce_dtype dtype = request->dtype;
    gpureduce_array rows = gpureduce_array_at(NULL, dtype, request->rows, request->cols);
    TRY(gr_array_check(&rows, "the table", error));
    if (gr_dtype_arithmetic(dtype) != GPUREDUCE_F32 && !gr_dtype_is_quantised(dtype))
        return REFUSE("the table's type is %s, but it must be f32, f16, bf16, int8 or int4",
                      gr_dtype_word(dtype));
    return gr_table_width_check(request->cols, "the table", error);
}

static gpureduce_status check_max_rows(const gr_request *request, gr_error *error)
{
    if (!(request->flags & GPUREDUCE_KEYED))
        return request->max_rows ? REFUSE("max_rows is for a keyed table, since no other grows")
                                 : GPUREDUCE_OK;
    if (!request->max_rows && (request->flags & GPUREDUCE_OTHERS_WRITE))
        return REFUSE("a keyed table that others may write needs max_rows, because its growth "
                      "counts against its owner's quota");
    if (request->max_rows && request->rows > request->max_rows)
        return REFUSE("rows is %" PRIu64 ", but max_rows is %" PRIu64, request->rows,
                      request->max_rows);
    return GPUREDUCE_OK;
}

gpureduce_status gr_table_check(const gr_request *request, gr_error *error)
{
    TRY(check_rows(request, error));
    return check_max_rows(request, error);
}

void gr_table_describe(const gr_backend *backend, const gr_request *request, bool lasting,
                       gr_name_shape *shape, gr_buffer_spec *spec)
{
    uint32_t keyed = request->flags & GPUREDUCE_KEYED;
    *shape = (gr_name_shape){.dtype = request->dtype,
                             .flags = GPUREDUCE_TABLE | keyed,
                             .rows = keyed ? 0 : request->rows,
                             .cols = request->cols,
                             .max_rows = request->max_rows};
    *spec = gr_spec_of_shape(shape);
    spec->lasting = lasting;
    if (!keyed && !lasting) {
        spec->kind = GR_BUFFER_ROWS;
        spec->bytes = in_granules(backend, false, spec->bytes);
    }
}

static uint64_t block_bytes(const gr_name_shape *shape, uint64_t capacity)
{
    return gr_rows_offset(capacity) + capacity * gr_row_bytes(shape->dtype, shape->cols);
}

/* A table grows by half, which keeps its index under 40 bytes a key. Near its owner's quota it
 * grows by less. A table that has room for `keys` already only needs a new index. */
static uint64_t capacity_wanted(const gr_backend *backend, const gr_buffer *anchor, uint64_t keys,
                                uint64_t max_keys)
{
    const gr_keyed_table *table = &anchor->table;
    if (keys <= table->capacity)
        return table->capacity;
    uint64_t spare = MAX(MIN(table->capacity + table->capacity / 2, max_keys), keys) - keys;
    while (spare && gr_account_full(gr_buffer_payer(anchor), GR_DEVICE_BYTES,
                                    in_granules(backend, anchor->spec.lasting,
                                                block_bytes(&table->shape, keys + spare))))
        spare /= 2;
    return keys + spare;
}

gpureduce_status gr_table_next_block(const gr_backend *backend, const gr_buffer *anchor,
                                     uint64_t keys, uint64_t *capacity, uint64_t *bytes,
                                     gr_error *error)
{
    const gr_name_shape *shape = &anchor->table.shape;
    uint64_t max_keys = shape->max_rows ? MIN(shape->max_rows, GR_MAX_KEYS) : GR_MAX_KEYS;
    if (keys > max_keys)
        return gr_fail(
            error, GPUREDUCE_LIMIT, "the table would have %" PRIu64 " keys, but %s %" PRIu64, keys,
            max_keys == shape->max_rows ? "its max_rows is" : "a table has at most", max_keys);
    uint64_t wanted = MAX(capacity_wanted(backend, anchor, keys, max_keys), 1);
    *bytes = in_granules(backend, anchor->spec.lasting, block_bytes(shape, wanted));

    /* Use the rest of the last granule too, but for what aligning the block's parts may take. */
    uint64_t aligned = block_bytes(shape, wanted) + 3 * (uint64_t)GR_BLOCK_ALIGNMENT;
    uint64_t rest = *bytes > aligned ? *bytes - aligned : 0;
    *capacity =
        MIN(wanted + rest / (gr_row_bytes(shape->dtype, shape->cols) + KEY_BYTES), max_keys);
    return GPUREDUCE_OK;
}
