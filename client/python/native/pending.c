#include "client/python/native/pending.h"

#include "client/python/native/request.h"

#include <math.h>

typedef struct pending {
    PyObject ob_base;
    PyObject *jobs;   /* A tuple of the job, or of the chain's jobs. */
    gr_job *last;     /* The last of them. */
    gr_handle *chain; /* This is NULL for a plain job. */
    /* These change only under the connection's lock. */
    gpureduce_ticket ticket; /* This is 0 until the job is sent, and again once it has ended. */
    bool ended;
    gr_outcome outcome;
} pending;

static PyObject *pending_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    Py_ssize_t count = PyTuple_Size(arguments);
    PyObject *first = count ? PyTuple_GetItem(arguments, 0) : NULL;
    gr_handle *chain = first && Py_TYPE(first) == gr_handle_type ? (gr_handle *)first : NULL;
    PyObject *last = count ? PyTuple_GetItem(arguments, count - 1) : NULL;
    if (!last || !PyObject_TypeCheck(last, gr_job_type))
        return PyErr_Format(PyExc_TypeError, "a Pending is made by submit()");
    PyObject *jobs = PyTuple_GetSlice(arguments, chain ? 1 : 0, count);
    pending *self = jobs && gr_jobs_check(jobs, ((gr_job *)last)->connection)
                        ? (pending *)PyType_GenericAlloc(type, 0)
                        : NULL;
    if (!self) {
        Py_XDECREF(jobs);
        return NULL;
    }
    self->jobs = jobs;
    self->last = (gr_job *)last;
    self->chain = (gr_handle *)Py_XNewRef((PyObject *)chain);
    return (PyObject *)self;
}

static void abandon(pending *self, bool cancel)
{
    if (self->ticket)
        gr_connection_discard(self->last->connection,
                              (gr_garbage){.ticket = self->ticket, .cancel = cancel});
    self->ticket = 0;
}

static void pending_dealloc(pending *self)
{
    abandon(self, false);
    Py_XDECREF((PyObject *)self->chain);
    Py_DECREF(self->jobs);
    gr_object_free(self);
}

/* ---- Work ---- */

static gpureduce_status send_job(gr_request *request, gpureduce_client *client)
{
    pending *self = (pending *)request->owner;
    return self->chain ? gpureduce_submit_run(self->chain->owned.prepared, &self->ticket)
                       : gpureduce_submit(client, self->last->fields, &self->ticket);
}

/* The job's own status is kept in `self`, so this succeeds whether or not the job has ended. */
static gpureduce_status await_job(gr_request *request, gpureduce_client *client)
{
    pending *self = (pending *)request->owner;
    if (!self->ticket)
        return GPUREDUCE_OK;
    gpureduce_status status = gpureduce_wait(client, self->ticket, request->timeout_ms);
    if (status != GPUREDUCE_TIMEOUT) {
        gr_outcome_set(&self->outcome, status);
        self->ticket = 0;
        self->ended = true;
    }
    return GPUREDUCE_OK;
}

static gpureduce_status send_and_await_job(gr_request *request, gpureduce_client *client)
{
    gpureduce_status status = send_job(request, client);
    return status == GPUREDUCE_OK ? await_job(request, client) : status;
}

static gpureduce_status cancel_job(gr_request *request, gpureduce_client *client)
{
    const pending *self = (pending *)request->owner;
    return self->ticket ? gpureduce_cancel(client, self->ticket) : GPUREDUCE_OK;
}

static gr_request *request_for(pending *self, gr_work_fn *work, int64_t timeout_ms)
{
    bool sends = work == send_job || work == send_and_await_job;
    gr_request *request = gr_request_new(self->last->connection, work, NULL, (PyObject *)self,
                                         sends ? self->jobs : NULL);
    if (request) {
        request->chain = sends ? self->chain : NULL;
        request->timeout_ms = timeout_ms;
    }
    return request;
}

static bool run(pending *self, gr_work_fn *work, int64_t timeout_ms)
{
    PyObject *result = gr_request_run(request_for(self, work, timeout_ms));
    Py_XDECREF(result);
    return result;
}

/* ---- Waiting ---- */

static PyObject *pending_result(pending *self, PyObject *unused)
{
    (void)unused;
    if (!self->ended)
        return Py_NewRef(Py_None);
    return self->outcome.status ? gr_outcome_raise(&self->outcome) : gr_job_result(self->last);
}

static PyObject *time_out(pending *self, double seconds)
{
    char text[32];
    snprintf(text, sizeof text, "%g", seconds);
    gr_raise(GPUREDUCE_TIMEOUT, "the job is still running after %s s", text);
    gr_error_set_pending((PyObject *)self);
    return NULL;
}

static int64_t slice_of(double left_ms)
{
    return left_ms >= GR_WAIT_SLICE_MS ? GR_WAIT_SLICE_MS
           : left_ms > 0               ? (int64_t)ceil(left_ms)
                                       : 0;
}

/* Does `first` and then waits, a slice at a time, for at most `seconds`. */
static PyObject *wait_after(pending *self, gr_work_fn *first, double seconds)
{
    double left_ms = seconds * 1000;
    /* The clock gives whole milliseconds, so one more keeps the wait from ending early. */
    double deadline =
        isinf(left_ms) ? left_ms : (double)gr_milliseconds() + left_ms + (left_ms > 0);
    for (gr_work_fn *work = first; run(self, work, slice_of(left_ms)); work = await_job) {
        if (self->ended)
            return pending_result(self, NULL);
        if (!self->ticket)
            return gr_raise(GPUREDUCE_INVALID, "the job was given up, so it has no result");
        if (PyErr_CheckSignals())
            return NULL;
        left_ms = deadline - (double)gr_milliseconds();
        if (!(left_ms > 0))
            return time_out(self, seconds);
    }
    return NULL;
}

static PyObject *pending_run(pending *self, PyObject *unused)
{
    (void)unused;
    int64_t timeout_ms = self->last->connection->timeout_ms;
    return wait_after(self, send_and_await_job, timeout_ms ? (double)timeout_ms / 1000 : INFINITY);
}

static PyObject *pending_wait(pending *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"timeout", NULL};
    PyObject *timeout = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|O:wait", names, &timeout))
        return NULL;
    double seconds = timeout == Py_None ? INFINITY : PyFloat_AsDouble(timeout);
    return PyErr_Occurred() ? NULL : wait_after(self, await_job, seconds);
}

static PyObject *pending_done(pending *self, PyObject *unused)
{
    (void)unused;
    if (!run(self, await_job, 0))
        return NULL;
    /* This writes any output that is not dense, which the caller may read with no wait(). */
    if (self->ended && self->outcome.status == GPUREDUCE_OK) {
        PyObject *result = gr_job_result(self->last);
        if (!result)
            return NULL;
        Py_DECREF(result);
    }
    return PyBool_FromLong(self->ended);
}

static PyObject *pending_cancel(pending *self, PyObject *unused)
{
    (void)unused;
    return run(self, cancel_job, 0) ? Py_NewRef(Py_None) : NULL;
}

/* ---- For the package's own use ---- */

static PyObject *pending_submit(pending *self, PyObject *unused)
{
    (void)unused;
    return run(self, send_job, 0) ? Py_NewRef((PyObject *)self) : NULL;
}

/* Called with the exception that has ended a call. A reset is attached to the exception, and any
 * other job is abandoned, and also cancelled if the second argument is true. */
static PyObject *pending_give_up(pending *self, PyObject *arguments)
{
    PyObject *error = NULL;
    int cancel = 0;
    if (!PyArg_ParseTuple(arguments, "O|p", &error, &cancel))
        return NULL;
    if (self->last->fields->flags & GPUREDUCE_RESET) {
        bool has_values = self->ticket || (self->ended && self->outcome.status == GPUREDUCE_OK);
        if (PyObject_SetAttrString(error, "pending", has_values ? (PyObject *)self : Py_None))
            return NULL;
        return Py_NewRef(Py_None);
    }
    /* A Timeout has been given this object already. Other exceptions may have no such attribute,
     * and asking for it must run none of their code. */
    PyObject *attributes = PyObject_GenericGetDict(error, NULL);
    if (!attributes)
        return NULL;
    if (PyDict_GetItemString(attributes, "pending") != (PyObject *)self)
        abandon(self, cancel);
    Py_DECREF(attributes);
    return Py_NewRef(Py_None);
}

static PyObject *pending_time_out(pending *self, PyObject *unused)
{
    (void)unused;
    return time_out(self, (double)self->last->connection->timeout_ms / 1000);
}

/* An event loop first tries to send a job, or to take its result, without sleeping. If that gives
 * None, it steps through the request that _sending() or _receiving() makes. */
static PyObject *pending_try_send(pending *self, PyObject *unused)
{
    (void)unused;
    return gr_request_attempt(request_for(self, send_job, 0));
}

static PyObject *pending_try_result(pending *self, PyObject *unused)
{
    PyObject *attempted = gr_request_attempt(request_for(self, await_job, 0));
    Py_XDECREF(attempted);
    return attempted ? pending_result(self, unused) : NULL;
}

static PyObject *pending_sending(pending *self, PyObject *unused)
{
    (void)unused;
    return (PyObject *)request_for(self, send_job, 0);
}

static PyObject *pending_receiving(pending *self, PyObject *unused)
{
    (void)unused;
    int64_t timeout_ms = self->last->connection->timeout_ms;
    return (PyObject *)request_for(self, await_job, timeout_ms ? timeout_ms : GPUREDUCE_FOREVER);
}

/* An exception that carries a Pending may be sent to another process, where it is None. */
static PyObject *pending_reduce(pending *self, PyObject *unused)
{
    (void)self, (void)unused;
    return Py_BuildValue("O()", (PyObject *)Py_TYPE(Py_None));
}

static PyMethodDef methods[] = {
    {"wait", GR_METHOD(pending_wait), METH_VARARGS | METH_KEYWORDS,
     "wait($self, /, timeout=None)\n--\n\n"
     "Returns the job's result, or raises its error. After `Timeout` the job goes on."},
    {"done", GR_METHOD(pending_done), METH_NOARGS, "Whether `wait()` would return at once."},
    {"cancel", GR_METHOD(pending_cancel), METH_NOARGS,
     "Asks the job to stop. `wait()` then raises `Cancelled`, unless it came too late."},
    {"_run", GR_METHOD(pending_run), METH_NOARGS, NULL},
    {"_submit", GR_METHOD(pending_submit), METH_NOARGS, NULL},
    {"_give_up", GR_METHOD(pending_give_up), METH_VARARGS, NULL},
    {"_time_out", GR_METHOD(pending_time_out), METH_NOARGS, NULL},
    {"_try_send", GR_METHOD(pending_try_send), METH_NOARGS, NULL},
    {"_try_result", GR_METHOD(pending_try_result), METH_NOARGS, NULL},
    {"_sending", GR_METHOD(pending_sending), METH_NOARGS, NULL},
    {"_receiving", GR_METHOD(pending_receiving), METH_NOARGS, NULL},
    {"_result", GR_METHOD(pending_result), METH_NOARGS, NULL},
    {"__reduce__", GR_METHOD(pending_reduce), METH_NOARGS, NULL},
    {0}};

static PyMemberDef members[] = {{"_ticket", T_ULONGLONG, offsetof(pending, ticket), READONLY, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A submitted job. Leave its arrays alone until it is done."},
    {Py_tp_new, pending_new},
    {Py_tp_dealloc, pending_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0}};

PyType_Spec gr_pending_spec = {"gpureduce.Pending", sizeof(pending), 0, Py_TPFLAGS_DEFAULT, slots};
