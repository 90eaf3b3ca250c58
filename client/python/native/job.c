#include "client/python/native/job.h"

#include "client/python/native/ndarray.h"

static const struct {
    const char *constant, *name;
    size_t offset;
} roles[] = {
#define ROLE(NAME, field) {#NAME, #field, offsetof(gpureduce_job, field)},
    GR_ROLES(ROLE)
#undef ROLE
};

PyTypeObject *gr_job_type;
static PyObject *role_names;

static PyObject *name_of(int role)
{
    if (role < GR_ROLE_OUTPUTS)
        return PyUnicode_FromString(roles[role].name);
    return role < GR_ROLE_INPUTS ? PyUnicode_FromFormat("outputs[%d]", role - GR_ROLE_OUTPUTS)
                                 : PyUnicode_FromFormat("inputs[%d]", role - GR_ROLE_INPUTS);
}

bool gr_job_setup(PyObject *module)
{
    if (!(role_names = PyTuple_New(GR_ROLE_LIMIT)))
        return false;
    for (int role = 0; role < GR_ROLE_LIMIT; role++) {
        if (role < GR_ROLE_OUTPUTS && PyModule_AddIntConstant(module, roles[role].constant, role))
            return false;
        PyObject *name = name_of(role);
        if (!name || PyTuple_SetItem(role_names, role, name))
            return false;
    }
    return !PyModule_AddIntConstant(module, "OUTPUTS", GR_ROLE_OUTPUTS) &&
           !PyModule_AddIntConstant(module, "INPUTS", GR_ROLE_INPUTS) &&
           !PyModule_AddObjectRef(module, "ROLES", role_names);
}

bool gr_jobs_check(PyObject *jobs, const gr_connection *connection)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(jobs); i++) {
        PyObject *job = PyTuple_GetItem(jobs, i);
        if (!PyObject_TypeCheck(job, gr_job_type) || ((gr_job *)job)->connection != connection)
            return gr_raise(GPUREDUCE_INVALID, "a job belongs to another client");
    }
    return true;
}

static bool is_freed(PyObject *operand)
{
    return operand && Py_TYPE(operand) == gr_handle_type && ((gr_handle *)operand)->freed;
}

bool gr_jobs_are_alive(PyObject *jobs)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(jobs); i < count; i++) {
        const gr_job *job = (gr_job *)PyTuple_GetItem(jobs, i);
        for (int role = 0; role < GR_ROLE_LIMIT; role++)
            if (is_freed(job->operands[role]))
                return gr_raise(GPUREDUCE_INVALID, "%U was freed",
                                PyTuple_GetItem(role_names, role));
        for (size_t table = 0; table < job->fields->table_count; table++)
            if (is_freed(PyTuple_GetItem(job->tables, (Py_ssize_t)table)))
                return gr_raise(GPUREDUCE_INVALID, "tables[%zu] was freed", table);
    }
    return true;
}

PyObject *gr_job_result(gr_job *job)
{
    for (Py_ssize_t i = 0; job->copies && i < PyTuple_Size(job->copies); i++) {
        PyObject *out = NULL;
        PyObject *dense = NULL;
        if (!PyArg_ParseTuple(PyTuple_GetItem(job->copies, i), "OO", &out, &dense) ||
            PyObject_SetItem(out, Py_Ellipsis, dense))
            return NULL;
    }
    Py_CLEAR(job->copies);
    if (job->fields->out.data == &job->cell) {
        PyObject *scalar = gr_ndarray_scalar(job->cell, job->fields->out.dtype);
        if (job->scalar || !scalar)
            return scalar;
        PyObject *array = PyObject_CallMethod(scalar, "__array__", NULL);
        Py_DECREF(scalar);
        return array;
    }
    if (!job->scalar || !job->result)
        return Py_NewRef(job->result ? job->result : Py_None);
    PyObject *no_index = PyTuple_New(0);
    PyObject *scalar = no_index ? PyObject_GetItem(job->result, no_index) : NULL;
    Py_XDECREF(no_index);
    return scalar;
}

/* ---- The type ---- */

static uint32_t number_or_zero(PyObject *number)
{
    return number ? (uint32_t)PyLong_AsUnsignedLongMask(number) : 0;
}

/* Every call makes a job, and PyArg_ParseTuple() would be a large part of its cost. */
static PyObject *job_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    PyObject *connection = NULL;
    PyObject *shared = NULL;
    PyObject *operation = NULL;
    PyObject *op = NULL;
    PyObject *flags = NULL;
    PyObject *fill = NULL;
    PyObject *ddof = NULL;
    if (!PyArg_UnpackTuple(arguments, "Job", 3, 7, &connection, &shared, &operation, &op, &flags,
                           &fill, &ddof))
        return NULL;
    if (Py_TYPE(connection) != gr_connection_type)
        return PyErr_Format(PyExc_TypeError, "a job needs a Connection");
    gr_job *self = (gr_job *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    if (!(self->fields = PyMem_Malloc(sizeof *self->fields))) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->connection = (gr_connection *)Py_NewRef(connection);
    self->shared = shared == Py_True;
    *self->fields = (gpureduce_job){.size = sizeof *self->fields};
    self->fields->operation = number_or_zero(operation);
    self->fields->op = number_or_zero(op);
    self->fields->flags = number_or_zero(flags);
    self->fields->ddof = number_or_zero(ddof);
    self->fields->fill = fill ? PyFloat_AsDouble(fill) : 0;
    if (PyErr_Occurred())
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void job_dealloc(gr_job *self)
{
    for (int role = 0; role < GR_ROLE_LIMIT; role++)
        Py_XDECREF(self->operands[role]);
    Py_XDECREF(self->tables);
    Py_XDECREF(self->result);
    Py_XDECREF(self->copies);
    Py_XDECREF((PyObject *)self->connection);
    if (self->fields)
        PyMem_Free((gpureduce_array *)self->fields->tables);
    PyMem_Free(self->fields);
    gr_object_free(self);
}

/* Returns the job's array of that role, or raises an exception if there is none. */
static gpureduce_array *array_of(gr_job *self, long role)
{
    if (role < 0 || role >= GR_ROLE_LIMIT) {
        PyErr_SetString(PyExc_IndexError, "a job has no such array");
        return NULL;
    }
    if (role < GR_ROLE_OUTPUTS)
        return (gpureduce_array *)((char *)self->fields + roles[role].offset);
    return role < GR_ROLE_INPUTS ? &self->fields->outputs[role - GR_ROLE_OUTPUTS].array
                                 : &self->fields->inputs[role - GR_ROLE_INPUTS].array;
}

static void keep(gr_job *self, long role, PyObject *operand)
{
    PyObject *before = self->operands[role];
    self->operands[role] = Py_NewRef(operand);
    Py_XDECREF(before);
}

static int place(gr_job *self, long role, PyObject *object, gr_ndarray_needs needs)
{
    gpureduce_array *slot = array_of(self, role);
    gpureduce_array matrix;
    needs.writeable = role >= GR_ROLE_OUT && role < GR_ROLE_INPUTS;
    int usable = slot ? gr_ndarray_describe(object, needs, &matrix) : -1;
    if (usable > 0) {
        *slot = matrix;
        keep(self, role, object);
    }
    return usable;
}

int gr_job_place(gr_job *job, long role, PyObject *object, PyObject *shape)
{
    return place(job, role, object, (gr_ndarray_needs){.shape = shape});
}

static PyObject *job_place(gr_job *self, PyObject *const *arguments, Py_ssize_t count)
{
    if (count < 2)
        return PyErr_Format(PyExc_TypeError, "place() takes a role and an array");
    gr_ndarray_needs needs = {.holds = number_or_zero(count > 2 ? arguments[2] : NULL)};
    int placed = place(self, PyLong_AsLong(arguments[0]), arguments[1], needs);
    return placed < 0 ? NULL : PyBool_FromLong(placed);
}

/* Describes a part of a buffer, given as its handle, a byte offset and a shape. A plan has no
 * shape, and a keyed table has None for its rows. Returns the handle, or raises an exception. */
static PyObject *describe_part(PyObject *part, gpureduce_array *array)
{
    gr_handle *handle = NULL;
    unsigned long long offset = 0;
    PyObject *shape = NULL;
    if (!PyArg_ParseTuple(part, "O!|KO!", gr_handle_type, &handle, &offset, &PyTuple_Type, &shape))
        return NULL;
    *array = handle->array;
    array->offset = offset;
    if (shape && !(handle->flags & GPUREDUCE_KEYED)) {
        array->rows = array->cols = 1;
        for (Py_ssize_t axis = 0; axis < PyTuple_Size(shape); axis++)
            *(axis ? &array->cols : &array->rows) *= PyLong_AsSize_t(PyTuple_GetItem(shape, axis));
    }
    return PyErr_Occurred() ? NULL : (PyObject *)handle;
}

static PyObject *job_place_part(gr_job *self, PyObject *arguments)
{
    long role = 0;
    PyObject *part = NULL;
    gpureduce_array *slot =
        PyArg_ParseTuple(arguments, "lO", &role, &part) ? array_of(self, role) : NULL;
    PyObject *handle = slot ? describe_part(part, slot) : NULL;
    if (!handle)
        return NULL;
    keep(self, role, handle);
    return Py_NewRef(Py_None);
}

static PyObject *job_place_tables(gr_job *self, PyObject *parts)
{
    gpureduce_job *fields = self->fields;
    if (self->tables || !PyList_Check(parts))
        return PyErr_Format(PyExc_TypeError, "a job takes one list of tables");
    Py_ssize_t count = PyList_Size(parts);
    if (!(self->tables = PyTuple_New(count)))
        return NULL;
    gpureduce_array *tables = PyMem_Malloc((size_t)count * sizeof *tables);
    if (!(fields->tables = tables))
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++, fields->table_count++) {
        PyObject *handle = describe_part(PyList_GetItem(parts, i), &tables[i]);
        if (!handle)
            return NULL;
        PyTuple_SetItem(self->tables, i, Py_NewRef(handle));
    }
    return Py_NewRef(Py_None);
}

static PyObject *job_reshape(gr_job *self, PyObject *arguments)
{
    long role = 0;
    unsigned long long rows = 0;
    unsigned long long cols = 0;
    gpureduce_array *slot = NULL;
    if (!PyArg_ParseTuple(arguments, "lKK", &role, &rows, &cols) || !(slot = array_of(self, role)))
        return NULL;
    slot->rows = rows;
    slot->cols = cols;
    return Py_NewRef(Py_None);
}

static PyObject *job_scale(gr_job *self, PyObject *arguments)
{
    unsigned number = 0;
    unsigned long long stride = 0;
    int leading_zero = 0;
    if (!PyArg_ParseTuple(arguments, "IKp", &number, &stride, &leading_zero))
        return NULL;
    if (number >= GPUREDUCE_MAX_OUTPUTS)
        return PyErr_Format(PyExc_IndexError, "a job has no output %u", number);
    self->fields->outputs[number].stride = stride;
    self->fields->outputs[number].leading_zero = (uint32_t)leading_zero;
    return Py_NewRef(Py_None);
}

static PyObject *job_fold(gr_job *self, PyObject *arguments)
{
    unsigned number = 0;
    unsigned op = 0;
    unsigned flags = 0;
    unsigned ddof = 0;
    if (!PyArg_ParseTuple(arguments, "IIII", &number, &op, &flags, &ddof))
        return NULL;
    if (number >= GPUREDUCE_MAX_INPUTS)
        return PyErr_Format(PyExc_IndexError, "a job has no input %u", number);
    gpureduce_input *input = &self->fields->inputs[number];
    *input = (gpureduce_input){.array = input->array, .op = op, .flags = flags, .ddof = ddof};
    return Py_NewRef(Py_None);
}

bool gr_job_infer(gr_job *job, uint64_t groups)
{
    gr_outcome outcome;
    gr_outcome_set(&outcome, gpureduce_job_output(job->fields, groups, &job->like));
    return outcome.status == GPUREDUCE_OK || gr_outcome_raise(&outcome);
}

static PyObject *job_like(gr_job *self, void *unused)
{
    (void)unused;
    return Py_BuildValue("IKK", self->like.dtype, self->like.rows, self->like.cols);
}

static PyObject *job_infer(gr_job *self, PyObject *argument)
{
    uint64_t groups = PyLong_AsUnsignedLongLong(argument);
    return !PyErr_Occurred() && gr_job_infer(self, groups) ? job_like(self, NULL) : NULL;
}

static PyObject *get_field(gr_job *self, void *member)
{
    return PyMember_GetOne((const char *)self->fields, member);
}

static int set_field(gr_job *self, PyObject *value, void *member)
{
    return PyMember_SetOne((char *)self->fields, member, value);
}

/* clang-format off */
#define FIELD(name, type, flags)                                                                   \
    {#name, (getter)get_field, (setter)set_field, NULL,                                            \
     &(PyMemberDef){#name, type, offsetof(gpureduce_job, name), flags, NULL}}
/* clang-format on */

static PyGetSetDef properties[] = {FIELD(flags, T_UINT, READONLY),
                                   FIELD(per, T_UINT, 0),
                                   FIELD(groups, T_ULONGLONG, 0),
                                   FIELD(lo, T_DOUBLE, 0),
                                   FIELD(hi, T_DOUBLE, 0),
                                   FIELD(align, T_ULONGLONG, 0),
                                   FIELD(padding, T_LONGLONG, 0),
                                   FIELD(pad_to, T_ULONGLONG, 0),
                                   FIELD(heads, T_ULONGLONG, 0),
                                   FIELD(k, T_UINT, 0),
                                   FIELD(key_count, T_UINT, 0),
                                   {"like", (getter)job_like, NULL, NULL, NULL},
                                   {0}};

static PyMethodDef methods[] = {{"place", GR_METHOD(job_place), METH_FASTCALL, NULL},
                                {"place_part", GR_METHOD(job_place_part), METH_VARARGS, NULL},
                                {"place_tables", GR_METHOD(job_place_tables), METH_O, NULL},
                                {"reshape", GR_METHOD(job_reshape), METH_VARARGS, NULL},
                                {"scale", GR_METHOD(job_scale), METH_VARARGS, NULL},
                                {"fold", GR_METHOD(job_fold), METH_VARARGS, NULL},
                                {"infer", GR_METHOD(job_infer), METH_O, NULL},
                                {0}};

static PyMemberDef members[] = {
    {"connection", T_OBJECT, offsetof(gr_job, connection), READONLY, NULL},
    {"shared", T_BOOL, offsetof(gr_job, shared), READONLY, NULL},
    {"result", T_OBJECT, offsetof(gr_job, result), 0, NULL},
    {"copies", T_OBJECT, offsetof(gr_job, copies), 0, NULL},
    {"scalar", T_BOOL, offsetof(gr_job, scalar), 0, NULL},
    {0}};

static PyType_Slot slots[] = {{Py_tp_new, job_new},       {Py_tp_dealloc, job_dealloc},
                              {Py_tp_methods, methods},   {Py_tp_members, members},
                              {Py_tp_getset, properties}, {0}};

PyType_Spec gr_job_spec = {"gpureduce._native.Job", sizeof(gr_job), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
