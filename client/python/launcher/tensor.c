#include "client/python/launcher/tensor.h"

#include "proto/job/shapes.h"

enum { DTYPE_LIMIT = GPUREDUCE_I64 + 1 };

static const char *const dtype_names[DTYPE_LIMIT] = {
    [GPUREDUCE_F32] = "float32",   [GPUREDUCE_F64] = "float64", [GPUREDUCE_F16] = "float16",
    [GPUREDUCE_BF16] = "bfloat16", [GPUREDUCE_I32] = "int32",   [GPUREDUCE_I64] = "int64"};
static PyObject *dtypes[DTYPE_LIMIT];
static PyObject *as_bytes; /* the keyword argument dtype=torch.uint8 */

/* clang-format off */
#define ATTRIBUTES(ROW)                                                                            \
    ROW(contiguous) ROW(data_ptr) ROW(dtype) ROW(get_device) ROW(is_cpu) ROW(is_cuda) ROW(is_meta) \
    ROW(is_neg) ROW(nbytes) ROW(new_empty) ROW(resolve_neg) ROW(shape)
/* clang-format on */

#define DECLARE(name) PyObject *name;
static struct {
    ATTRIBUTES(DECLARE)
} names;

bool gr_tensor_setup(PyObject *torch)
{
#define INTERN(name) (names.name = PyUnicode_InternFromString(#name)) &&
    for (int dtype = GPUREDUCE_F32; dtype < DTYPE_LIMIT; dtype++) {
        dtypes[dtype] = PyObject_GetAttrString(torch, dtype_names[dtype]);
        if (!dtypes[dtype])
            return false;
    }
    return ATTRIBUTES(INTERN)(
        as_bytes = Py_BuildValue("{sN}", "dtype", PyObject_GetAttrString(torch, "uint8")));
}

static PyObject *call(PyObject *tensor, PyObject *method)
{
    return PyObject_CallMethodObjArgs(tensor, method, NULL);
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
        is = take_number(call(tensor, names.get_device), &number);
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

PyObject *gr_tensor_dense(PyObject *tensor)
{
    PyObject *dense = call(tensor, names.contiguous);
    bool is_negated = false; /* Such a view's memory holds the opposite sign. */
    if (dense && take_truth(call(dense, names.is_neg), &is_negated) && !is_negated)
        return dense;
    PyObject *resolved = is_negated ? call(dense, names.resolve_neg) : NULL;
    Py_XDECREF(dense);
    return resolved;
}

static bool read_address(PyObject *tensor, void **address)
{
    PyObject *number = call(tensor, names.data_ptr);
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

static bool read_shape(PyObject *tensor, gpureduce_array *array)
{
    PyObject *shape = PyObject_GetAttr(tensor, names.shape);
    if (!shape)
        return false;
    array->rows = array->cols = 1;
    for (Py_ssize_t axis = PyTuple_Size(shape); axis-- > 0;)
        *(axis ? &array->cols : &array->rows) *= PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    Py_DECREF(shape);
    return !PyErr_Occurred();
}

bool gr_tensor_array(PyObject *tensor, const char *name, gpureduce_array *array)
{
    return read_dtype(tensor, name, array) && read_shape(tensor, array) &&
           read_address(tensor, &array->data);
}

bool gr_tensor_plan(PyObject *tensor, uint64_t entries, uint64_t groups, gpureduce_array *array)
{
    int64_t bytes = 0;
    *array = gpureduce_array_at(NULL, GPUREDUCE_PLAN, entries, groups);
    if (!take_number(PyObject_GetAttr(tensor, names.nbytes), &bytes))
        return false;
    if ((uint64_t)bytes == gr_array_bytes(array))
        return read_address(tensor, &array->data);
    gr_raise(GPUREDUCE_INVALID, "the plan was made for another index or number of rows");
    return false;
}

PyObject *gr_tensor_scratch(PyObject *like, uint64_t bytes, void **address)
{
    PyObject *method = PyObject_GetAttr(like, names.new_empty);
    PyObject *size = method ? Py_BuildValue("(K)", bytes) : NULL;
    PyObject *scratch = size ? PyObject_Call(method, size, as_bytes) : NULL;
    Py_XDECREF(method);
    Py_XDECREF(size);
    if (scratch && !read_address(scratch, address))
        Py_CLEAR(scratch);
    return scratch;
}
