#include "client/python/native/builder.h"

#include "client/python/native/ndarray.h"

enum { VALUES, READ, PICKS, FINISH, METHOD_COUNT };

static PyObject *fallbacks[METHOD_COUNT];

bool gr_builder_setup(void)
{
    static const char *const names[] = {
        [VALUES] = "_values", [READ] = "_read", [PICKS] = "_picks", [FINISH] = "_finish"};
    for (int i = 0; i < METHOD_COUNT; i++)
        if (!(fallbacks[i] = PyUnicode_InternFromString(names[i])))
            return false;
    return true;
}

/* Calls a method of the subclass with the arguments of a METH_FASTCALL call. */
static PyObject *pass_on(gr_job *self, int which, PyObject *const *arguments, Py_ssize_t count,
                         PyObject *keywords)
{
    PyObject *positional = PyTuple_New(count);
    if (!positional)
        return NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(arguments[i]));
    PyObject *named = keywords ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; named && i < PyTuple_Size(keywords); i++)
        if (PyDict_SetItem(named, PyTuple_GetItem(keywords, i), arguments[count + i]))
            Py_CLEAR(named);
    PyObject *method =
        named || !keywords ? PyObject_GetAttr((PyObject *)self, fallbacks[which]) : NULL;
    PyObject *result = method ? PyObject_Call(method, positional, named) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(named);
    Py_DECREF(positional);
    return result;
}

/* ---- Inputs ---- */

/* Each place_ function returns 1 if it has done its work, 0 if the subclass must, and -1 after an
 * exception. */
static int place_input(gr_job *self, long role, PyObject *source)
{
    return self->shared ? 0 : gr_job_place(self, role, source, NULL);
}

static int place_optional_input(gr_job *self, PyObject *const *arguments, Py_ssize_t count)
{
    if (count < 2)
        return 0;
    return arguments[1] == Py_None ? 1
                                   : place_input(self, PyLong_AsLong(arguments[0]), arguments[1]);
}

static PyObject *builder_values(gr_job *self, PyObject *const *arguments, Py_ssize_t count,
                                PyObject *keywords)
{
    int placed = count ? place_input(self, GR_ROLE_X, arguments[0]) : 0;
    if (!placed)
        return pass_on(self, VALUES, arguments, count, keywords);
    return placed < 0 ? NULL : Py_NewRef(arguments[0]);
}

static PyObject *builder_read(gr_job *self, PyObject *const *arguments, Py_ssize_t count,
                              PyObject *keywords)
{
    int placed = place_optional_input(self, arguments, count);
    if (!placed)
        return pass_on(self, READ, arguments, count, keywords);
    return placed < 0 ? NULL : Py_NewRef(arguments[1]);
}

static PyObject *builder_picks(gr_job *self, PyObject *const *arguments, Py_ssize_t count)
{
    int placed = place_optional_input(self, arguments, count);
    if (!placed)
        return pass_on(self, PICKS, arguments, count, NULL);
    return placed < 0 ? NULL : Py_NewRef(Py_None);
}

/* ---- The output ---- */

static int place_new_output(gr_job *self, const gpureduce_array *like, PyObject *shape)
{
    if ((self->fields->flags & GPUREDUCE_ACCUMULATE) || !gr_ndarray_has(like->dtype))
        return 0;
    if (!PyTuple_Size(shape)) {
        self->fields->out = gpureduce_array_at(&self->cell, like->dtype, 1, 1);
        return 1;
    }
    PyObject *out = gr_ndarray_new(shape, like->dtype);
    if (!out) {
        if (!PyErr_ExceptionMatches(PyExc_MemoryError))
            return -1;
        PyErr_Clear();
        return 0;
    }
    int placed = gr_job_place(self, GR_ROLE_OUT, out, NULL);
    Py_DECREF(out);
    return placed;
}

static int place_output(gr_job *self, PyObject *shape, PyObject *out)
{
    const gpureduce_array *like = &self->like;
    int placed = out == Py_None ? place_new_output(self, like, shape)
                                : gr_job_place(self, GR_ROLE_OUT, out, shape);
    if (placed <= 0)
        return placed;
    self->result = Py_XNewRef(self->operands[GR_ROLE_OUT]);
    self->scalar = !PyTuple_Size(shape);
    if (!self->scalar) {
        self->fields->out.rows = like->rows;
        self->fields->out.cols = like->cols;
    }
    return 1;
}

static PyObject *builder_finish(gr_job *self, PyObject *const *arguments, Py_ssize_t count)
{
    if (!self->like.dtype && !gr_job_infer(self, 0))
        return NULL;
    bool one_output =
        count == 2 || (count == 3 && (arguments[2] == Py_None || arguments[2] == Py_False));
    int placed = one_output && !self->shared && !self->result && PyTuple_Check(arguments[0])
                     ? place_output(self, arguments[0], arguments[1])
                     : 0;
    if (!placed)
        return pass_on(self, FINISH, arguments, count, NULL);
    return placed < 0 ? NULL : Py_NewRef((PyObject *)self);
}

static PyMethodDef methods[] = {
    {"values", GR_METHOD(builder_values), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"read", GR_METHOD(builder_read), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"picks", GR_METHOD(builder_picks), METH_FASTCALL, NULL},
    {"finish", GR_METHOD(builder_finish), METH_FASTCALL, NULL},
    {0}};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, {0}};

PyType_Spec gr_builder_spec = {"gpureduce._native.Builder", sizeof(gr_job), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
