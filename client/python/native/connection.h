/* A client of the C library, made safe for threads, finalisers and signal handlers.
 *
 * The library allows one thread at a time, so every use of it holds the connection's lock. Freeing
 * and closing can be asked for at any moment, even under that lock. They never wait: if the lock is
 * held, its holder does them as it leaves.
 */
#ifndef GR_CLIENT_PYTHON_NATIVE_CONNECTION_H
#define GR_CLIENT_PYTHON_NATIVE_CONNECTION_H

#include "client/python/native/lock.h"

/* Something of the library's that Python no longer needs. The other fields are zero. */
typedef struct gr_garbage {
    gpureduce_buffer *buffer;
    void *mapping; /* A host buffer's memory, which outlives even the client. */
    size_t mapped_bytes;
    gpureduce_prepared *prepared;
    gpureduce_ticket ticket;
    bool cancel; /* The ticket's job is cancelled before it is abandoned. */
    struct gr_garbage *next;
} gr_garbage;

typedef struct gr_connection {
    PyObject ob_base;
    LIST_ENTRY(gr_connection) siblings;
    gpureduce_client *client; /* This is NULL before connecting and after closing. */
    gr_lock lock;
    struct gr_request *request; /* The one that holds the lock, if any does. */
    gr_garbage *garbage;
    bool closed;
    bool held_for_fork; /* The fork hooks hold its lock, and a reference to it. */
    int64_t timeout_ms; /* This is 0 if there is no limit. */
    /* Python keeps these: the socket's real path, and the last known limit on pinned bytes. */
    PyObject *socket;
    uint64_t pinned_limit;
    PyObject *weak_references;
} gr_connection;

LIST_HEAD(gr_connection_list, gr_connection);
extern struct gr_connection_list gr_connections;
extern PyTypeObject *gr_connection_type;

/* The type's constructor and deallocator, and its method close(). */
PyObject *gr_connection_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords);
void gr_connection_dealloc(gr_connection *self);
PyObject *gr_connection_close(gr_connection *self, PyObject *unused);

/* Does what was put off while the lock was held, and releases it. */
void gr_connection_unlock(gr_connection *self);

/* Frees the garbage now if the lock is free, and otherwise leaves it to the lock's holder. */
void gr_connection_discard(gr_connection *self, gr_garbage garbage);

#endif
