/* A buffer or a prepared chain of the C library, which is freed with its last reference. */
#ifndef GR_CLIENT_PYTHON_NATIVE_HANDLE_H
#define GR_CLIENT_PYTHON_NATIVE_HANDLE_H

#include "client/python/native/connection.h"

typedef struct gr_handle {
    PyObject ob_base;
    gr_connection *connection;
    gpureduce_array array;
    uint32_t flags; /* These two are what the library says of a table, and otherwise 0. */
    uint64_t max_rows;
    gr_garbage owned;
    bool freed;
} gr_handle;

extern PyTypeObject *gr_handle_type;
extern PyType_Spec gr_handle_spec;

/* Takes over what `owned` holds, even if this fails. `array` describes a buffer's contents. */
PyObject *gr_handle_new(gr_connection *connection, gr_garbage owned, gpureduce_array array);

#endif
