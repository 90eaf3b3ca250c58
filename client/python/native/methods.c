#include "client/python/native/methods.h"

#include "client/python/native/records.h"
#include "client/python/native/request.h"

/* ---- Connecting ---- */

static gpureduce_status connect_client(gr_request *request, gpureduce_client *client)
{
    gr_connection *connection = request->connection;
    gpureduce_options options = {sizeof options, request->flags, request->name, request->label,
                                 connection->timeout_ms};
    gpureduce_status status =
        gpureduce_connect_with(&options, gr_request_poll, connection, &client);
    gpureduce_allow_staging(client);
    connection->client = client;
    return status;
}

/* A format with "#" would do this, but an extension that is built with the headers of Python 3.13
 * cannot use one on earlier Pythons. */
static int bytes_or_null(PyObject *object, void *text)
{
    *(const char **)text = object == Py_None ? NULL : PyBytes_AsString(object);
    return !PyErr_Occurred();
}

static PyObject *method_connect(gr_connection *self, PyObject *arguments)
{
    gr_request *request = gr_request_new(self, connect_client, NULL, arguments, NULL);
    if (request && !PyArg_ParseTuple(arguments, "O&O&I", bytes_or_null, &request->name,
                                     bytes_or_null, &request->label, &request->flags))
        Py_CLEAR(request);
    return (PyObject *)request;
}

/* ---- Descriptions ---- */

static gpureduce_status record(gr_request *request, gpureduce_client *client,
                               gpureduce_status (*write)(gpureduce_client *, FILE *))
{
    FILE *stream = open_memstream(&request->memory, &request->memory_size);
    gpureduce_status status = stream ? write(client, stream) : GPUREDUCE_OK;
    bool failed = stream && ferror(stream);
    if (stream && (fclose(stream) || failed)) {
        free(request->memory);
        request->memory = NULL;
    }
    return status;
}

static PyObject *finish_records(gr_request *request)
{
    return request->memory ? gr_records_read(request->memory, request->memory_size)
                           : PyErr_NoMemory();
}

static gpureduce_status write_info(gpureduce_client *client, FILE *stream)
{
    gpureduce_info info = {.size = sizeof info};
    gpureduce_status status = gpureduce_get_info(client, &info);
    const char *texts[] = {info.socket, info.version, info.backend, info.reason, info.device};
    uint64_t numbers[] = {info.device_bytes, info.epoch, info.rings, info.pinned_limit};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        gr_record_text(stream, texts[i]);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        gr_record_whole(stream, numbers[i]);
    gr_record_end(stream);
    return status;
}

static void write_stat(void *stream, const char *name, const char *const *labels, double value)
{
    gr_record_text(stream, name);
    gr_record_real(stream, value);
    for (; *labels; labels++)
        gr_record_text(stream, *labels);
    gr_record_end(stream);
}

static gpureduce_status write_stats(gpureduce_client *client, FILE *stream)
{
    return gpureduce_stats(client, write_stat, stream);
}

static void write_entry(void *stream, const gpureduce_entry *entry)
{
    uint64_t numbers[] = {entry->uid,  entry->flags, entry->dtype,
                          entry->rows, entry->cols,  entry->bytes};
    gr_record_text(stream, entry->name);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        gr_record_whole(stream, numbers[i]);
    gr_record_end(stream);
}

static gpureduce_status write_names(gpureduce_client *client, FILE *stream)
{
    return gpureduce_list(client, write_entry, stream);
}

#define RECORDS_METHOD(name)                                                                       \
    static gpureduce_status record_##name(gr_request *request, gpureduce_client *client)           \
    {                                                                                              \
        return record(request, client, write_##name);                                              \
    }                                                                                              \
    static PyObject *method_##name(gr_connection *self, PyObject *unused)                          \
    {                                                                                              \
        return (PyObject *)gr_request_new(self, record_##name, finish_records, unused, NULL);      \
    }

RECORDS_METHOD(info)
RECORDS_METHOD(stats)
RECORDS_METHOD(names)

/* ---- Buffers and names ---- */

static PyObject *finish_handle(gr_request *request)
{
    request->made.buffer = request->array.buffer;
    return gr_handle_new(request->connection, request->made, request->array);
}

static gpureduce_status allocate(gr_request *request, gpureduce_client *client)
{
    gpureduce_array *array = &request->array;
    gpureduce_status status = gpureduce_array_new(client, (gpureduce_memory)request->flags,
                                                  array->dtype, array->rows, array->cols, array);
    if (array->data) {
        uint64_t bytes = gpureduce_buffer_size(array->buffer);
        gpureduce_buffer_keep_mapping(array->buffer);
        request->made = (gr_garbage){.mapping = array->data, .mapped_bytes = bytes ? bytes : 1};
    }
    return status;
}

static PyObject *method_allocate(gr_connection *self, PyObject *arguments)
{
    gr_request *request = gr_request_new(self, allocate, finish_handle, NULL, NULL);
    if (request && !PyArg_ParseTuple(arguments, "IIKK", &request->flags, &request->array.dtype,
                                     &request->array.rows, &request->array.cols))
        Py_CLEAR(request);
    return (PyObject *)request;
}

/* The buffer is read here, because a client may be closed as soon as its lock has been released. */
static gpureduce_status describe_name(gr_request *request, gpureduce_status status)
{
    request->flags = gpureduce_buffer_flags(request->array.buffer);
    request->max_rows = gpureduce_buffer_max_rows(request->array.buffer);
    return status;
}

static PyObject *finish_name(gr_request *request)
{
    gr_handle *handle = (gr_handle *)finish_handle(request);
    if (handle) {
        handle->flags = request->flags;
        handle->max_rows = request->max_rows;
    }
    return (PyObject *)handle;
}

static gpureduce_status open_name(gr_request *request, gpureduce_client *client)
{
    return describe_name(request, gpureduce_open(client, request->name, &request->array));
}

static gpureduce_status create_table(gr_request *request, gpureduce_client *client)
{
    gpureduce_array *array = &request->array;
    gpureduce_table_options options = {.size = sizeof options,
                                       .flags = request->flags,
                                       .dtype = array->dtype,
                                       .width = (uint32_t)array->cols,
                                       .rows = array->rows,
                                       .max_rows = request->max_rows};
    return describe_name(request, gpureduce_table_new(client, request->name, &options, array));
}

static PyObject *method_create_table(gr_connection *self, PyObject *arguments)
{
    gr_request *request = gr_request_new(self, create_table, finish_name, arguments, NULL);
    if (request && !PyArg_ParseTuple(arguments, "yIIKKK", &request->name, &request->flags,
                                     &request->array.dtype, &request->array.rows,
                                     &request->array.cols, &request->max_rows))
        Py_CLEAR(request);
    return (PyObject *)request;
}

static gpureduce_status remove_name(gr_request *request, gpureduce_client *client)
{
    return gpureduce_remove(client, request->name);
}

static gpureduce_status save_name(gr_request *request, gpureduce_client *client)
{
    return gpureduce_save(client, request->name);
}

static gpureduce_status restore_name(gr_request *request, gpureduce_client *client)
{
    return gpureduce_restore(client, request->name);
}

static PyObject *named_request(gr_connection *self, gr_work_fn *work, gr_finish_fn *finish,
                               PyObject *name)
{
    gr_request *request = gr_request_new(self, work, finish, name, NULL);
    if (request && !bytes_or_null(name, &request->name))
        Py_CLEAR(request);
    return (PyObject *)request;
}

static PyObject *method_open(gr_connection *self, PyObject *name)
{
    return named_request(self, open_name, finish_name, name);
}

static PyObject *method_remove(gr_connection *self, PyObject *name)
{
    return named_request(self, remove_name, NULL, name);
}

static PyObject *method_save(gr_connection *self, PyObject *name)
{
    return named_request(self, save_name, NULL, name);
}

static PyObject *method_restore(gr_connection *self, PyObject *name)
{
    return named_request(self, restore_name, NULL, name);
}

/* ---- Requests that read jobs ---- */

/* Makes a request whose `jobs` are the first `count` arguments. Its `memory` is their structs. */
static gr_request *job_request(gr_connection *self, gr_work_fn *work, gr_finish_fn *finish,
                               PyObject *arguments, Py_ssize_t count)
{
    PyObject *jobs = PyTuple_GetSlice(arguments, 0, count);
    gr_request *request = jobs && gr_jobs_check(jobs, self)
                              ? gr_request_new(self, work, finish, arguments, jobs)
                              : NULL;
    Py_XDECREF(jobs);
    if (!request)
        return NULL;
    request->memory_size = (size_t)PyTuple_Size(request->jobs);
    gpureduce_job *structs = calloc(request->memory_size + 1, sizeof *structs);
    request->memory = (char *)structs;
    for (size_t i = 0; structs && i < request->memory_size; i++)
        structs[i] = *((gr_job *)PyTuple_GetItem(request->jobs, (Py_ssize_t)i))->fields;
    if (!structs) {
        Py_CLEAR(request);
        PyErr_NoMemory();
    }
    return request;
}

static gpureduce_status put(gr_request *request, gpureduce_client *client)
{
    const gpureduce_job *job = (gpureduce_job *)request->memory;
    return gpureduce_put(client, request->name, &job->x, request->flags);
}

static PyObject *method_put(gr_connection *self, PyObject *arguments)
{
    gr_request *request = job_request(self, put, NULL, arguments, 1);
    PyObject *job = NULL;
    if (request && !PyArg_ParseTuple(arguments, "OyI", &job, &request->name, &request->flags))
        Py_CLEAR(request);
    return (PyObject *)request;
}

static gpureduce_status plan(gr_request *request, gpureduce_client *client)
{
    const gpureduce_job *job = (gpureduce_job *)request->memory;
    return gpureduce_plan_new(client, &job->index, job->groups, job->flags, &request->array);
}

static PyObject *method_plan(gr_connection *self, PyObject *arguments)
{
    return (PyObject *)job_request(self, plan, finish_handle, arguments, 1);
}

static gpureduce_status prepare(gr_request *request, gpureduce_client *client)
{
    return gpureduce_prepare(client, (gpureduce_job *)request->memory, request->memory_size,
                             &request->made.prepared);
}

static PyObject *method_prepare(gr_connection *self, PyObject *jobs)
{
    return (PyObject *)job_request(self, prepare, finish_handle, jobs, PyTuple_Size(jobs));
}

/* ---- For event loops ---- */

static gpureduce_status find_descriptor(gr_request *request, gpureduce_client *client)
{
    int fd = gpureduce_fd(client);
    request->flags = (uint32_t)fd;
    return fd < 0 ? GPUREDUCE_SYSTEM : GPUREDUCE_OK;
}

static PyObject *finish_descriptor(gr_request *request)
{
    return PyLong_FromUnsignedLong(request->flags);
}

static PyObject *method_fileno(gr_connection *self, PyObject *unused)
{
    return gr_request_run(gr_request_new(self, find_descriptor, finish_descriptor, unused, NULL));
}

static PyObject *method_answered(gr_connection *self, PyObject *unused)
{
    (void)unused;
    PyObject *tickets = PyList_New(0);
    if (!tickets || !gr_lock_try(&self->lock))
        return tickets;
    for (gpureduce_ticket ticket; tickets && (ticket = gpureduce_next(self->client));) {
        PyObject *number = PyLong_FromUnsignedLongLong(ticket);
        if (!number || PyList_Append(tickets, number))
            Py_CLEAR(tickets);
        Py_XDECREF(number);
    }
    gr_connection_unlock(self);
    return tickets;
}

static PyMethodDef methods[] = {
    {"connect", GR_METHOD(method_connect), METH_VARARGS, NULL},
    {"close", GR_METHOD(gr_connection_close), METH_NOARGS, NULL},
    {"info", GR_METHOD(method_info), METH_NOARGS, NULL},
    {"stats", GR_METHOD(method_stats), METH_NOARGS, NULL},
    {"names", GR_METHOD(method_names), METH_NOARGS, NULL},
    {"allocate", GR_METHOD(method_allocate), METH_VARARGS, NULL},
    {"open", GR_METHOD(method_open), METH_O, NULL},
    {"create_table", GR_METHOD(method_create_table), METH_VARARGS, NULL},
    {"remove", GR_METHOD(method_remove), METH_O, NULL},
    {"save", GR_METHOD(method_save), METH_O, NULL},
    {"restore", GR_METHOD(method_restore), METH_O, NULL},
    {"put", GR_METHOD(method_put), METH_VARARGS, NULL},
    {"plan", GR_METHOD(method_plan), METH_VARARGS, NULL},
    {"prepare", GR_METHOD(method_prepare), METH_VARARGS, NULL},
    {"fileno", GR_METHOD(method_fileno), METH_NOARGS, NULL},
    {"answered", GR_METHOD(method_answered), METH_NOARGS, NULL},
    {0}};

static PyMemberDef members[] = {
    {"socket", T_OBJECT, offsetof(gr_connection, socket), 0, NULL},
    {"pinned_limit", T_ULONGLONG, offsetof(gr_connection, pinned_limit), 0, NULL},
    {"timeout_ms", T_LONGLONG, offsetof(gr_connection, timeout_ms), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(gr_connection, weak_references), READONLY, NULL},
    {0}};

static PyType_Slot slots[] = {{Py_tp_new, gr_connection_new},
                              {Py_tp_dealloc, gr_connection_dealloc},
                              {Py_tp_methods, methods},
                              {Py_tp_members, members},
                              {0}};

PyType_Spec gr_connection_spec = {"gpureduce._native.Connection", sizeof(gr_connection), 0,
                                  Py_TPFLAGS_DEFAULT, slots};
