#include "client/python/native/job.h"

/* What the capsule of an array's __array_struct__ points at. Unlike NumPy's C API it is the same in
 * every version, and unlike the buffer protocol it is open to the limited API of Python 3.10. */
typedef struct array_interface {
    int two, axes;
    char kind;
    int item_size, flags;
    Py_intptr_t *shape, *strides;
    void *data;
} array_interface;

enum { CONTIGUOUS = 0x1, ALIGNED = 0x100, NOT_SWAPPED = 0x200, WRITEABLE = 0x400 };

static const struct {
    const char *constant, *name;
    size_t offset;
} roles[] = {
#define ROLE(NAME, field) {#NAME, #field, offsetof(gpureduce_job, field)},
    GR_ROLES(ROLE)
#undef ROLE
};

PyTypeObject *gr_job_type;
static PyObject *ndarray, *array_struct, *role_names;

bool gr_job_setup(PyObject *module)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    ndarray = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
    Py_XDECREF(numpy);
    if (!ndarray || !(array_struct = PyUnicode_InternFromString("__array_struct__")) ||
        !(role_names = PyTuple_New(GR_ROLE_LIMIT)))
        return false;
    for (int role = 0; role < GR_ROLE_LIMIT; role++) {
        bool listed = role < GR_ROLE_OUTPUTS;
        if (listed && PyModule_AddIntConstant(module, roles[role].constant, role))
            return false;
        PyObject *name = listed ? PyUnicode_FromString(roles[role].name)
                                : PyUnicode_FromFormat("outputs[%d]", role - GR_ROLE_OUTPUTS);
        if (!name || PyTuple_SetItem(role_names, role, name))
            return false;
    }
    return !PyModule_AddIntConstant(module, "OUTPUTS", GR_ROLE_OUTPUTS) &&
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

bool gr_jobs_are_alive(PyObject *jobs)
{
    for (Py_ssize_t i = 0, count = PyTuple_Size(jobs); i < count; i++) {
        const gr_job *job = (gr_job *)PyTuple_GetItem(jobs, i);
        for (int role = 0; role < GR_ROLE_LIMIT; role++) {
            PyObject *operand = job->operands[role];
            if (operand && Py_TYPE(operand) == gr_handle_type && ((gr_handle *)operand)->freed)
                return gr_raise(GPUREDUCE_INVALID, "%U was freed",
                                PyTuple_GetItem(role_names, role));
        }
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
    if (!job->scalar || !job->result)
        return Py_NewRef(job->result ? job->result : Py_None);
    PyObject *no_index = PyTuple_New(0);
    PyObject *scalar = no_index ? PyObject_GetItem(job->result, no_index) : NULL;
    Py_XDECREF(no_index);
    return scalar;
}

/* ---- The type ---- */

static PyObject *job_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    (void)keywords;
    gr_job *self = (gr_job *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    gpureduce_job *fields = &self->fields;
    PyObject *connection = NULL;
    int shared = 0;
    fields->size = sizeof *fields;
    if (!PyArg_ParseTuple(arguments, "O!pI|IIdI", gr_connection_type, &connection, &shared,
                          &fields->operation, &fields->op, &fields->flags, &fields->fill,
                          &fields->ddof)) {
        Py_DECREF(self);
        return NULL;
    }
    self->connection = (gr_connection *)Py_NewRef(connection);
    self->shared = shared;
    return (PyObject *)self;
}

static void job_dealloc(gr_job *self)
{
    for (int role = 0; role < GR_ROLE_LIMIT; role++)
        Py_XDECREF(self->operands[role]);
    Py_XDECREF(self->result);
    Py_XDECREF(self->copies);
    Py_XDECREF((PyObject *)self->connection);
    gr_object_free(self);
}

/* Returns the job's array of that role, or raises an exception if there is none. */
static gpureduce_array *array_of(gr_job *self, long role)
{
    if (role < 0 || role >= GR_ROLE_LIMIT) {
        PyErr_SetString(PyExc_IndexError, "a job has no such array");
        return NULL;
    }
    return role < GR_ROLE_OUTPUTS ? (gpureduce_array *)((char *)&self->fields + roles[role].offset)
                                  : &self->fields.outputs[role - GR_ROLE_OUTPUTS].array;
}

static gpureduce_dtype dtype_of(const array_interface *array)
{
    int size = array->item_size;
    if (array->kind == 'i')
        return size == 4 ? GPUREDUCE_I32 : size == 8 ? GPUREDUCE_I64 : GPUREDUCE_NONE;
    if (array->kind != 'f' || size > 8)
        return GPUREDUCE_NONE;
    return size == 2 ? GPUREDUCE_F16 : size == 4 ? GPUREDUCE_F32 : GPUREDUCE_F64;
}

/* Describes an array as a matrix whose rows are its first axis, if it can be used as it is. */
static bool describe(const array_interface *array, bool written, gpureduce_array *matrix)
{
    int needed = CONTIGUOUS | ALIGNED | NOT_SWAPPED | (written ? WRITEABLE : 0);
    uint64_t cols = 1;
    for (int axis = 1; axis < array->axes; axis++)
        cols *= (uint64_t)array->shape[axis];
    uint64_t rows = array->axes ? (uint64_t)array->shape[0] : 1;
    *matrix = gpureduce_array_at(array->data, dtype_of(array), rows, cols);
    return (array->flags & needed) == needed;
}

static void keep(gr_job *self, long role, PyObject *operand)
{
    PyObject *before = self->operands[role];
    self->operands[role] = Py_NewRef(operand);
    Py_XDECREF(before);
}

static PyObject *job_place(gr_job *self, PyObject *const *arguments, Py_ssize_t count)
{
    long role = count >= 2 ? PyLong_AsLong(arguments[0]) : -1;
    gpureduce_array *slot = array_of(self, role);
    if (!slot)
        return NULL;
    if ((PyObject *)Py_TYPE(arguments[1]) != ndarray)
        return Py_NewRef(Py_False);
    PyObject *capsule = PyObject_GetAttr(arguments[1], array_struct);
    if (!capsule)
        return NULL;
    const array_interface *array = PyCapsule_GetPointer(capsule, NULL);
    gpureduce_array matrix;
    bool usable = describe(array, role >= GR_ROLE_OUT, &matrix);
    /* NumPy has no bfloat16 of its own, so only the caller can tell that an array holds them. */
    if (count > 2 && arguments[2] == Py_True && array->item_size == 2)
        matrix.dtype = GPUREDUCE_BF16;
    Py_DECREF(capsule);
    if (!usable || !matrix.dtype)
        return Py_NewRef(Py_False);
    *slot = matrix;
    keep(self, role, arguments[1]);
    return Py_NewRef(Py_True);
}

static PyObject *job_place_handle(gr_job *self, PyObject *arguments)
{
    long role = 0;
    gr_handle *handle = NULL;
    gpureduce_array *slot = NULL;
    if (!PyArg_ParseTuple(arguments, "lO!", &role, gr_handle_type, &handle) ||
        !(slot = array_of(self, role)))
        return NULL;
    *slot = handle->array;
    keep(self, role, (PyObject *)handle);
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
    if (!PyArg_ParseTuple(arguments, "IKp", &number, &stride, &leading_zero) ||
        !array_of(self, GR_ROLE_OUTPUTS + (long)number))
        return NULL;
    self->fields.outputs[number].stride = stride;
    self->fields.outputs[number].leading_zero = (uint32_t)leading_zero;
    return Py_NewRef(Py_None);
}

static PyObject *job_infer(gr_job *self, PyObject *argument)
{
    uint64_t groups = PyLong_AsUnsignedLongLong(argument);
    if (PyErr_Occurred())
        return NULL;
    gpureduce_array out;
    gr_outcome outcome;
    gr_outcome_set(&outcome, gpureduce_job_output(&self->fields, groups, &out));
    if (outcome.status != GPUREDUCE_OK)
        return gr_outcome_raise(&outcome);
    return Py_BuildValue("IKK", out.dtype, out.rows, out.cols);
}

static PyMethodDef methods[] = {{"place", GR_METHOD(job_place), METH_FASTCALL, NULL},
                                {"place_handle", GR_METHOD(job_place_handle), METH_VARARGS, NULL},
                                {"reshape", GR_METHOD(job_reshape), METH_VARARGS, NULL},
                                {"scale", GR_METHOD(job_scale), METH_VARARGS, NULL},
                                {"infer", GR_METHOD(job_infer), METH_O, NULL},
                                {0}};

static PyMemberDef members[] = {
    {"connection", T_OBJECT, offsetof(gr_job, connection), READONLY, NULL},
    {"shared", T_BOOL, offsetof(gr_job, shared), READONLY, NULL},
    {"flags", T_UINT, offsetof(gr_job, fields.flags), READONLY, NULL},
    {"per", T_UINT, offsetof(gr_job, fields.per), 0, NULL},
    {"groups", T_ULONGLONG, offsetof(gr_job, fields.groups), 0, NULL},
    {"lo", T_DOUBLE, offsetof(gr_job, fields.lo), 0, NULL},
    {"hi", T_DOUBLE, offsetof(gr_job, fields.hi), 0, NULL},
    {"align", T_ULONGLONG, offsetof(gr_job, fields.align), 0, NULL},
    {"result", T_OBJECT, offsetof(gr_job, result), 0, NULL},
    {"copies", T_OBJECT, offsetof(gr_job, copies), 0, NULL},
    {"scalar", T_BOOL, offsetof(gr_job, scalar), 0, NULL},
    {0}};

static PyType_Slot slots[] = {{Py_tp_new, job_new},
                              {Py_tp_dealloc, job_dealloc},
                              {Py_tp_methods, methods},
                              {Py_tp_members, members},
                              {0}};

PyType_Spec gr_job_spec = {"gpureduce._native.Job", sizeof(gr_job), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
