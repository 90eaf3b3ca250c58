/* The rules for a new table, and the sizes of a table's memory. */
#ifndef GR_SERVER_STORE_TABLES_H
#define GR_SERVER_STORE_TABLES_H

#include "server/store/buffer.h"

/* Checks a `create_table` request. */
gpureduce_status gr_table_check(const gr_request *request, gr_error *error);

/* Describes the table that such a request makes, and its buffer. */
void gr_table_describe(const gr_backend *backend, const gr_request *request, bool lasting,
                       gr_name_shape *shape, gr_buffer_spec *spec);

/* Chooses the capacity and the size of a keyed table's next block, which holds at least `keys`. */
gpureduce_status gr_table_next_block(const gr_backend *backend, const gr_buffer *anchor,
                                     uint64_t keys, uint64_t *capacity, uint64_t *bytes,
                                     gr_error *error);

#endif
