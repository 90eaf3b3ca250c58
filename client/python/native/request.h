/* One use of the C library, which may have to wait for the daemon.
 *
 * The library does all its sleeping in gr_request_poll(). What that does depends on how the request
 * is being run:
 *
 *   GR_RUN      sleeps, and lets signal handlers run if the request takes long.
 *   GR_ATTEMPT  gives up, so that the request never sleeps.
 *   GR_STEP     pauses the library on a stack of its own, and tells an event loop what to wait for.
 */
#ifndef GR_CLIENT_PYTHON_NATIVE_REQUEST_H
#define GR_CLIENT_PYTHON_NATIVE_REQUEST_H

#include "client/python/native/fiber.h"
#include "client/python/native/job.h"

/* A wait for a job is cut into slices this short. Signal handlers then run between two slices,
 * where they may use the client, and not within one. */
enum { GR_WAIT_SLICE_MS = GR_SIGNAL_CHECK_MS / 2 };

typedef struct gr_request gr_request;

/* Calls the library. It runs with the connection's lock, and must not use Python. */
typedef gpureduce_status gr_work_fn(gr_request *request, gpureduce_client *client);

/* Makes the result of work that has succeeded, after the lock has been released. */
typedef PyObject *gr_finish_fn(gr_request *request);

typedef enum gr_request_mode {
    GR_UNSTARTED,
    GR_RUN,
    GR_ATTEMPT,
    GR_STEP,
    GR_ENDED
} gr_request_mode;

struct gr_request {
    PyObject ob_base;
    gr_connection *connection;
    gr_work_fn *work;
    gr_finish_fn *finish; /* If this is NULL, the result is True. */
    PyObject *owner;      /* Keeps alive whatever the fields below point into. */
    /* The request is refused if a buffer of this tuple of jobs, or this chain, has been freed. */
    PyObject *jobs;
    const gr_handle *chain;

    /* The arguments and results of the work, of which each kind of request uses a few. */
    const char *name, *label;
    uint32_t flags;
    int64_t timeout_ms;
    gpureduce_array array;
    uint64_t max_rows;
    gr_garbage made;
    char *memory; /* This is freed with the request. */
    size_t memory_size;

    gr_request_mode mode;
    bool stopped;          /* The library has been told to give up. */
    PyThreadState *thread; /* Under GR_RUN, this takes the GIL back. */
    int64_t signals_due;   /* When handlers next run, by gr_milliseconds(), or 0 if not set. */
    gr_fiber *fiber;
    struct {
        int fd;
        short events;
        int64_t timeout_ms;
    } awaited;
    gr_outcome outcome;
    PyObject *result;
};

extern PyTypeObject *gr_request_type;
extern PyType_Spec gr_request_spec;

/* `owner` and `jobs` may be NULL. */
gr_request *gr_request_new(gr_connection *connection, gr_work_fn *work, gr_finish_fn *finish,
                           PyObject *owner, PyObject *jobs);

/* These take over the reference to `request`, which is NULL if an exception has been raised. The
 * second returns None if the request could not end without sleeping. */
PyObject *gr_request_run(gr_request *request);
PyObject *gr_request_attempt(gr_request *request);

/* The library's poll function. Its context is the connection. */
gpureduce_poll_fn gr_request_poll;

/* Returns 1 if it has taken the lock, 0 if it has waited for a while, or -1 if this thread holds
 * the lock in a call that cannot end before this one does. */
int gr_connection_wait_for_lock(gr_connection *connection);

#endif
