#include "client/python/native/request.h"

#include <poll.h>

PyTypeObject *gr_request_type;

gr_request *gr_request_new(gr_connection *connection, gr_work_fn *work, gr_finish_fn *finish,
                           PyObject *owner, PyObject *jobs)
{
    gr_request *self = (gr_request *)PyType_GenericAlloc(gr_request_type, 0);
    if (!self)
        return NULL;
    self->connection = (gr_connection *)Py_NewRef((PyObject *)connection);
    self->work = work;
    self->finish = finish;
    self->owner = Py_XNewRef(owner);
    self->jobs = Py_XNewRef(jobs);
    return self;
}

/* ---- Sleeping ---- */

static void sleep_at_most(int fd, short events, int64_t timeout_ms, int64_t max_ms)
{
    int64_t limit = timeout_ms < 0 || timeout_ms > max_ms ? max_ms : timeout_ms;
    if (limit > 0)
        poll(&(struct pollfd){fd, events, 0}, 1, (int)limit);
}

/* Returns true if a signal handler has raised an exception, or the client has been closed. */
static bool sleep_and_check_signals(gr_request *self, int fd, short events, int64_t timeout_ms)
{
    /* This is one slice of a wait for a job, after which its caller checks for signals. */
    if (fd >= 0 && timeout_ms >= 0 && timeout_ms <= GR_WAIT_SLICE_MS) {
        sleep_at_most(fd, events, timeout_ms, GR_WAIT_SLICE_MS);
        return false;
    }
    if (!self->signals_due)
        self->signals_due = gr_milliseconds() + GR_SIGNAL_CHECK_MS;
    sleep_at_most(fd, events, timeout_ms, self->signals_due - gr_milliseconds());
    if (gr_milliseconds() < self->signals_due)
        return false;
    PyEval_RestoreThread(self->thread);
    bool stop = PyErr_CheckSignals() || self->connection->closed;
    self->thread = PyEval_SaveThread();
    self->signals_due = 0;
    return stop;
}

int gr_request_poll(void *context, int fd, short events, int64_t timeout_ms)
{
    gr_request *self = ((gr_connection *)context)->request;
    if (self->stopped)
        return true;
    if (self->mode == GR_STEP) {
        self->awaited.fd = fd;
        self->awaited.events = events;
        self->awaited.timeout_ms = timeout_ms;
        gr_fiber_pause(self->fiber);
    } else {
        self->stopped =
            self->mode == GR_ATTEMPT || sleep_and_check_signals(self, fd, events, timeout_ms);
    }
    return self->stopped;
}

/* ---- The course of a request ---- */

static bool is_allowed(const gr_request *self)
{
    if (self->mode != GR_UNSTARTED)
        return gr_raise(GPUREDUCE_INVALID, "a request runs only once");
    if (self->connection->closed)
        return gr_raise(GPUREDUCE_INVALID, "the client is closed");
    if (self->chain && self->chain->freed)
        return gr_raise(GPUREDUCE_INVALID, "the prepared job was freed");
    return !self->jobs || gr_jobs_are_alive(self->jobs);
}

/* The caller has taken the lock. If this fails, it has been released. */
static bool begin(gr_request *self, gr_request_mode mode)
{
    if (!is_allowed(self)) {
        gr_connection_unlock(self->connection);
        return false;
    }
    self->mode = mode;
    self->connection->request = self;
    return true;
}

static void do_work(void *request)
{
    gr_request *self = request;
    gr_outcome_set(&self->outcome, self->work(self, self->connection->client));
}

/* Releases the lock, and makes the result. That is done even if a signal handler has raised an
 * exception, since only the result can free what the work has made. */
static void end(gr_request *self)
{
    self->mode = GR_ENDED;
    self->connection->request = NULL;
    gr_connection_unlock(self->connection);
    if (self->outcome.status != GPUREDUCE_OK)
        return;
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    self->result = self->finish ? self->finish(self) : Py_NewRef(Py_True);
    if (type)
        PyErr_Restore(type, error, traceback);
}

static PyObject *request_result(gr_request *self, PyObject *unused)
{
    (void)unused;
    if (PyErr_Occurred())
        return NULL;
    if (self->result)
        return Py_NewRef(self->result);
    if (self->connection->closed)
        return gr_raise(GPUREDUCE_INVALID, "the client is closed");
    return self->outcome.status ? gr_outcome_raise(&self->outcome) : PyErr_NoMemory();
}

/* Lets a paused request go on, until it pauses again or ends. */
static void resume(gr_request *self)
{
    self->stopped |= self->connection->closed;
    gr_fiber *fiber = self->fiber;
    PyThreadState *thread = PyEval_SaveThread();
    bool returned = gr_fiber_resume(fiber);
    PyEval_RestoreThread(thread);
    if (!returned)
        return;
    self->fiber = NULL;
    gr_fiber_free(fiber);
    end(self);
}

/* Waits for a while in the place of the event loop, which this thread is keeping from running. */
static void advance(gr_request *paused)
{
    Py_INCREF(paused);
    PyThreadState *thread = PyEval_SaveThread();
    sleep_at_most(paused->awaited.fd, paused->awaited.events, paused->awaited.timeout_ms,
                  GR_SIGNAL_CHECK_MS);
    PyEval_RestoreThread(thread);
    if (paused->fiber) /* Another thread may have stopped it meanwhile. */
        resume(paused);
    Py_DECREF(paused);
}

int gr_connection_wait_for_lock(gr_connection *connection)
{
    if (!gr_lock_is_mine(&connection->lock))
        return gr_lock_wait(&connection->lock);
    if (!connection->request || !connection->request->fiber)
        return -1;
    advance(connection->request);
    return 0;
}

static bool take_lock(gr_connection *connection)
{
    for (;;) {
        if (connection->closed)
            return gr_raise(GPUREDUCE_INVALID, "the client is closed");
        int taken = gr_connection_wait_for_lock(connection);
        if (taken > 0)
            return true;
        if (taken < 0)
            return gr_raise(GPUREDUCE_INVALID,
                            "the client is in the middle of a long call that this signal handler "
                            "has interrupted, so it can only be closed");
        if (PyErr_Occurred() || PyErr_CheckSignals())
            return false;
    }
}

static PyObject *request_run(gr_request *self, PyObject *unused)
{
    if (!take_lock(self->connection) || !begin(self, GR_RUN))
        return NULL;
    self->thread = PyEval_SaveThread();
    do_work(self);
    PyEval_RestoreThread(self->thread);
    end(self);
    return request_result(self, unused);
}

static PyObject *request_attempt(gr_request *self)
{
    if (!gr_lock_try(&self->connection->lock))
        return Py_NewRef(Py_None);
    if (!begin(self, GR_ATTEMPT))
        return NULL;
    do_work(self);
    end(self);
    if (self->stopped && self->outcome.status != GPUREDUCE_OK)
        return Py_NewRef(Py_None);
    return request_result(self, NULL);
}

PyObject *gr_request_run(gr_request *request)
{
    PyObject *result = request ? request_run(request, NULL) : NULL;
    Py_XDECREF((PyObject *)request);
    return result;
}

PyObject *gr_request_attempt(gr_request *request)
{
    PyObject *result = request ? request_attempt(request) : NULL;
    Py_XDECREF((PyObject *)request);
    return result;
}

/* Returns None once the request has ended. Until then, it returns what to wait for before the next
 * step: a descriptor or -1, whether to wait for writing too, and a timeout in seconds. */
static PyObject *request_step(gr_request *self, PyObject *unused)
{
    (void)unused;
    if (self->mode == GR_UNSTARTED) {
        if (!gr_lock_try(&self->connection->lock))
            return Py_BuildValue("iOd", -1, Py_False, 0.001);
        if (!begin(self, GR_STEP))
            return NULL;
        if (!(self->fiber = gr_fiber_new(do_work, self))) {
            self->outcome.status = GPUREDUCE_NO_MEMORY;
            end(self);
            return PyErr_NoMemory();
        }
    }
    if (self->fiber)
        resume(self);
    if (!self->fiber)
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    /* A blocking call may end the request, or the client may be closed, with no event at all. */
    int64_t timeout_ms = self->awaited.timeout_ms;
    if (timeout_ms < 0 || timeout_ms > GR_SIGNAL_CHECK_MS)
        timeout_ms = GR_SIGNAL_CHECK_MS;
    return Py_BuildValue("iOd", self->awaited.fd,
                         self->awaited.events & POLLOUT ? Py_True : Py_False,
                         (double)timeout_ms / 1000);
}

static void stop(gr_request *self)
{
    self->stopped = true;
    while (self->fiber)
        resume(self);
}

static PyObject *request_stop(gr_request *self, PyObject *unused)
{
    (void)unused;
    stop(self);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static void request_dealloc(gr_request *self)
{
    stop(self);
    free(self->memory);
    Py_XDECREF(self->result);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->jobs);
    Py_DECREF(self->connection);
    gr_object_free(self);
}

static PyMethodDef methods[] = {{"run", GR_METHOD(request_run), METH_NOARGS, NULL},
                                {"step", GR_METHOD(request_step), METH_NOARGS, NULL},
                                {"stop", GR_METHOD(request_stop), METH_NOARGS, NULL},
                                {"result", GR_METHOD(request_result), METH_NOARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_dealloc, request_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec gr_request_spec = {"gpureduce._native.Request", sizeof(gr_request), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
