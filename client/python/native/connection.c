#include "client/python/native/connection.h"

#include <sys/mman.h>

struct gr_connection_list gr_connections;
PyTypeObject *gr_connection_type;

PyObject *gr_connection_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    long long timeout_ms = 0;
    if (!PyArg_ParseTuple(arguments, "L", &timeout_ms))
        return NULL;
    gr_connection *self = (gr_connection *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->timeout_ms = timeout_ms;
    gr_lock_init(&self->lock);
    LIST_INSERT_HEAD(&gr_connections, self, siblings);
    return (PyObject *)self;
}

void gr_connection_dealloc(gr_connection *self)
{
    LIST_REMOVE(self, siblings);
    gpureduce_close(self->client);
    /* This can run any Python code, even a fork, so the connection must be off the list. */
    if (self->weak_references)
        PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(self->socket);
    gr_object_free(self);
}

PyObject *gr_connection_close(gr_connection *self, PyObject *unused)
{
    (void)unused;
    self->closed = true;
    if (gr_lock_try(&self->lock))
        gr_connection_unlock(self);
    return Py_NewRef(Py_None);
}

static void dispose(gpureduce_client *client, const gr_garbage *garbage)
{
    /* Closing the client has freed all of these. */
    if (client) {
        gpureduce_buffer_free(garbage->buffer);
        gpureduce_prepared_free(garbage->prepared);
        if (garbage->cancel)
            gpureduce_cancel(client, garbage->ticket);
        if (garbage->ticket)
            gpureduce_abandon(client, garbage->ticket);
    }
    /* This comes last, or the library could take another array at that address for the buffer. */
    if (garbage->mapping)
        munmap(garbage->mapping, garbage->mapped_bytes);
}

void gr_connection_unlock(gr_connection *self)
{
    if (self->closed) {
        gpureduce_close(self->client);
        self->client = NULL;
    }
    while (self->garbage) {
        gr_garbage *garbage = self->garbage;
        self->garbage = garbage->next;
        dispose(self->client, garbage);
        free(garbage);
    }
    gr_lock_release(&self->lock);
}

void gr_connection_discard(gr_connection *self, gr_garbage garbage)
{
    if (gr_lock_try(&self->lock)) {
        dispose(self->client, &garbage);
        gr_connection_unlock(self);
        return;
    }
    /* If memory has run out, the library keeps the thing until the client is closed. */
    gr_garbage *queued = malloc(sizeof *queued);
    if (!queued)
        return;
    *queued = garbage;
    queued->next = self->garbage;
    self->garbage = queued;
}
