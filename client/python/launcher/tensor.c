#include "client/python/launcher/tensor.h"

#include "proto/job/shapes.h"

enum { DTYPE_LIMIT = GPUREDUCE_I64 + 1 };

static const char *const dtype_names[DTYPE_LIMIT] = {
    [GPUREDUCE_F32] = "float32",   [GPUREDUCE_F64] = "float64", [GPUREDUCE_F16] = "float16",
    [GPUREDUCE_BF16] = "bfloat16", [GPUREDUCE_I32] = "int32",   [GPUREDUCE_I64] = "int64"};
static PyObject *dtypes[DTYPE_LIMIT];
static PyObject *byte_dtype;
static PyObject *new_on_cpu, *new_on_cuda, *new_on_meta;

/* A method is looked up once, in the class. Of a property only the name is kept. */
#define METHODS(ROW) ROW(contiguous) ROW(data_ptr) ROW(get_device) ROW(is_neg) ROW(resolve_neg)
#define PROPERTIES(ROW) ROW(dtype) ROW(is_cpu) ROW(is_cuda) ROW(is_meta) ROW(nbytes) ROW(shape)
#define DECLARE(name) PyObject *name;

static struct {
    METHODS(DECLARE)
} methods;

static struct {
    PROPERTIES(DECLARE)
} names;

static bool find_attributes(PyObject *torch)
{
#define FIND(name) found = found && (methods.name = PyObject_GetAttrString(type, #name));
#define INTERN(name) found = found && (names.name = PyUnicode_InternFromString(#name));
    PyObject *type = PyObject_GetAttrString(torch, "Tensor");
    bool found = type != NULL;
    METHODS(FIND)
    PROPERTIES(INTERN)
    Py_XDECREF(type);
    return found;
}

bool gr_tensor_setup(PyObject *torch, PyObject *hooks)
{
    bool found = (byte_dtype = PyObject_GetAttrString(torch, "uint8")) &&
                 (new_on_cpu = PyObject_GetAttrString(hooks, "new_on_cpu")) &&
                 (new_on_cuda = PyObject_GetAttrString(hooks, "new_on_cuda")) &&
                 (new_on_meta = PyObject_GetAttrString(hooks, "new_on_meta"));
    for (int dtype = GPUREDUCE_F32; dtype < DTYPE_LIMIT; dtype++)
        found = found && (dtypes[dtype] = PyObject_GetAttrString(torch, dtype_names[dtype]));
    return found && find_attributes(torch);
}

static PyObject *call(PyObject *tensor, PyObject *method)
{
    return PyObject_CallFunctionObjArgs(method, tensor, NULL);
}

/* These two take over the reference to `result`, which is NULL after an exception. */
static bool take_truth(PyObject *result, bool *truth)
{
    *truth = result == Py_True;
    Py_XDECREF(result);
    return result != NULL;
}

static bool take_number(PyObject *result, int64_t *number)
{
    *number = result ? PyLong_AsLongLong(result) : -1;
    Py_XDECREF(result);
    return *number != -1 || !PyErr_Occurred();
}

/* Raises Invalid. The format takes the tensor's name and one of its attributes. */
static bool refuse(const char *format, const char *name, PyObject *tensor, const char *attribute)
{
    PyObject *value = PyObject_GetAttrString(tensor, attribute);
    if (value)
        gr_raise(GPUREDUCE_INVALID, format, name, value);
    Py_XDECREF(value);
    return false;
}

bool gr_tensor_device(PyObject *tensor, const char *name, int *device)
{
    bool is = false;
    if (take_truth(PyObject_GetAttr(tensor, names.is_cuda), &is) && is) {
        int64_t number = 0;
        is = take_number(call(tensor, methods.get_device), &number);
        *device = (int)number;
        return is;
    }
    *device = GR_DEVICE_CPU;
    if (PyErr_Occurred() || !take_truth(PyObject_GetAttr(tensor, names.is_cpu), &is) || is)
        return is;
    *device = GR_DEVICE_META;
    if (!take_truth(PyObject_GetAttr(tensor, names.is_meta), &is) || is)
        return is;
    return refuse("%s is on %S, but it must be on the CPU or a CUDA device", name, tensor,
                  "device");
}

PyObject *gr_tensor_dense(PyObject *tensor, gpureduce_dtype dtype)
{
    PyObject *dense = call(tensor, methods.contiguous);
    if (!gr_dtype_is_float(dtype))
        return dense;
    /* The imaginary part of a conjugate is a view whose memory holds the opposite sign. */
    bool is_negated = false;
    if (dense && take_truth(call(dense, methods.is_neg), &is_negated) && !is_negated)
        return dense;
    PyObject *resolved = is_negated ? call(dense, methods.resolve_neg) : NULL;
    Py_XDECREF(dense);
    return resolved;
}

bool gr_tensor_address(PyObject *tensor, void **address)
{
    PyObject *number = call(tensor, methods.data_ptr);
    *address = number ? PyLong_AsVoidPtr(number) : NULL;
    Py_XDECREF(number);
    return *address || !PyErr_Occurred();
}

static bool read_dtype(PyObject *tensor, const char *name, gpureduce_array *array)
{
    PyObject *theirs = PyObject_GetAttr(tensor, names.dtype);
    if (!theirs)
        return false;
    Py_DECREF(theirs); /* Only its identity matters. */
    for (array->dtype = GPUREDUCE_F32; array->dtype <= GPUREDUCE_I64; array->dtype++)
        if (dtypes[array->dtype] == theirs)
            return true;
    return refuse("%s is %S, but it must be float16, bfloat16, float32, float64, int32 or int64",
                  name, tensor, "dtype");
}

PyObject *gr_tensor_outline(PyObject *tensor, const char *name, gpureduce_array *array)
{
    PyObject *shape =
        read_dtype(tensor, name, array) ? PyObject_GetAttr(tensor, names.shape) : NULL;
    Py_ssize_t axis = shape ? PyTuple_Size(shape) : -1;
    if (axis == 0)
        gr_raise(GPUREDUCE_INVALID, "%s must be a tensor with at least one dimension", name);
    array->rows = array->cols = 1;
    while (axis-- > 0)
        *(axis ? &array->cols : &array->rows) *= PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    if (PyErr_Occurred())
        Py_CLEAR(shape);
    return shape;
}

bool gr_tensor_plan(PyObject *tensor, uint64_t entries, uint64_t groups, gpureduce_array *array)
{
    int64_t bytes = 0;
    *array = gpureduce_array_at(NULL, GPUREDUCE_PLAN, entries, groups);
    if (!take_number(PyObject_GetAttr(tensor, names.nbytes), &bytes))
        return false;
    return (uint64_t)bytes == gr_array_bytes(array) ||
           gr_raise(GPUREDUCE_INVALID, "the plan was made for another index or number of rows");
}

/* Takes over the references to `shape` and `strides`, whose making may have raised an exception. */
static PyObject *new_tensor(int device, PyObject *shape, PyObject *strides, PyObject *dtype,
                            void **address)
{
    PyObject *function = device == GR_DEVICE_CPU    ? new_on_cpu
                         : device == GR_DEVICE_META ? new_on_meta
                                                    : new_on_cuda;
    PyObject *tensor = PyErr_Occurred()
                           ? NULL
                           : PyObject_CallFunctionObjArgs(function, shape, strides, dtype, NULL);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    if (tensor && !gr_tensor_address(tensor, address))
        Py_CLEAR(tensor);
    return tensor;
}

PyObject *gr_tensor_new_rows(int device, PyObject *like, gpureduce_array *array)
{
    Py_ssize_t axis = PyTuple_Size(like);
    PyObject *shape = PyTuple_New(axis);
    PyObject *strides = PyTuple_New(axis);
    for (uint64_t stride = 1; shape && strides && axis-- > 0;) {
        uint64_t size = axis ? PyLong_AsUnsignedLongLong(PyTuple_GetItem(like, axis)) : array->rows;
        PyTuple_SetItem(shape, axis, PyLong_FromUnsignedLongLong(size));
        PyTuple_SetItem(strides, axis, PyLong_FromUnsignedLongLong(stride));
        stride *= size ? size : 1;
    }
    return new_tensor(device, shape, strides, dtypes[array->dtype], &array->data);
}

PyObject *gr_tensor_new_scratch(int device, uint64_t bytes, void **address)
{
    return new_tensor(device, Py_BuildValue("(K)", bytes), Py_BuildValue("(i)", 1), byte_dtype,
                      address);
}
