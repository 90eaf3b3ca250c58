/* A table of handles, which are the numbers by which one client refers to objects in the daemon.
 *
 * Numbers rise and are never reused, so a stale number finds nothing. A handle is stored at its
 * number modulo the table's size, and a number whose position is occupied is skipped. A look-up
 * therefore takes exactly one probe. */
#ifndef GR_SERVER_STORE_HANDLES_H
#define GR_SERVER_STORE_HANDLES_H

#include "server/store/names.h"

typedef enum gr_handle_kind {
    GR_HANDLE_EMPTY,   /* the object is still being made */
    GR_HANDLE_BUFFER,  /* a gr_buffer */
    GR_HANDLE_NAME,    /* a gr_name */
    GR_HANDLE_PREPARED /* a prepared chain */
} gr_handle_kind;

/* A handle owns one reference to its object, and drops it by calling `release`. The table can thus
 * hold objects of higher layers without knowing their types. */
typedef struct gr_handle {
    uint64_t number; /* 0 if this position in the table is free */
    gr_handle_kind kind;
    void *object;
    void (*release)(void *object);
    gr_name_shape opened; /* for a name, the shape that the client was told when it opened it */
    gr_charge charge;
} gr_handle;

/* A zeroed struct is an empty table. */
typedef struct gr_handles {
    gr_handle *table;
    size_t capacity, count;
    uint64_t last; /* the highest number given out */
} gr_handles;

/* Returns a new, empty handle, or NULL. The table may grow, which invalidates pointers to the other
 * handles. */
gr_handle *gr_handles_add(gr_handles *handles, gr_error *error);

/* These three fill an empty handle, which takes over the caller's reference to the object. */
void gr_handle_set(gr_handle *handle, gr_handle_kind kind, void *object, void (*release)(void *));
void gr_handle_set_buffer(gr_handle *handle, gr_buffer *buffer);
void gr_handle_set_name(gr_handle *handle, gr_name *name);

/* Returns NULL if no handle has this number. */
static inline gr_handle *gr_handles_find(const gr_handles *handles, uint64_t number)
{
    if (!number || !handles->capacity)
        return NULL;
    gr_handle *handle = &handles->table[number & (handles->capacity - 1)];
    return handle->number == number ? handle : NULL;
}

/* These remove one handle or all of them, release their objects, and refund their charges. */
void gr_handles_remove(gr_handles *handles, gr_handle *handle);
void gr_handles_clear(gr_handles *handles);

#endif
