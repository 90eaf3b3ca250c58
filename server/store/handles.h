/* One connection's handles.
 *
 * Numbers rise and are never used twice, so a stale one finds nothing. A handle lives at its number
 * modulo the table's size, and a number whose place is taken is skipped: a look-up is one probe. */
#ifndef GR_SERVER_STORE_HANDLES_H
#define GR_SERVER_STORE_HANDLES_H

#include "server/store/names.h"

/* Holds a reference to exactly one of `buffer`, `name` and `prepared`. */
typedef struct gr_handle {
    uint64_t number; /* 0: a free place */
    gr_buffer *buffer;
    gr_name *name;
    struct gr_prepared *prepared;
    gr_shape opened; /* what `name` held when the client last heard */
    gr_charge charge;
} gr_handle;

/* All zero is an empty table. */
typedef struct gr_handles {
    gr_handle *table;
    size_t capacity, count;
    uint64_t last;
} gr_handles;

/* A new, empty handle, or NULL. Other handles may move. */
gr_handle *gr_handles_add(gr_handles *handles, gr_error *error);

static inline gr_handle *gr_handles_find(const gr_handles *handles, uint64_t number)
{
    if (!number || !handles->capacity)
        return NULL;
    gr_handle *handle = &handles->table[number & (handles->capacity - 1)];
    return handle->number == number ? handle : NULL;
}

/* These also let go of what the handles hold. */
void gr_handles_remove(gr_handles *handles, gr_handle *handle);
void gr_handles_clear(gr_handles *handles);

#endif
