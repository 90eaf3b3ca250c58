#include "client/python/native/ndarray.h"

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

static struct type {
    const char *name;
    PyObject *dtype;
    PyObject *array; /* Indexing this array is the cheapest way to make a scalar. */
    void *data;
} types[] = {[GPUREDUCE_F16] = {.name = "float16"},
             [GPUREDUCE_F32] = {.name = "float32"},
             [GPUREDUCE_F64] = {.name = "float64"},
             [GPUREDUCE_I32] = {.name = "int32"},
             [GPUREDUCE_I64] = {.name = "int64"}};

enum { TYPE_LIMIT = sizeof types / sizeof *types };

static PyObject *ndarray, *empty, *array_struct;

static bool set_up_type(struct type *type)
{
    gpureduce_array matrix;
    /* Four elements of any type have room for a whole cell. */
    if (!(type->array = PyObject_CallFunction(empty, "is", 4, type->name)) ||
        !(type->dtype = PyObject_GetAttrString(type->array, "dtype")) ||
        gr_ndarray_describe(type->array, (gr_ndarray_needs){0}, &matrix) <= 0)
        return false;
    type->data = matrix.data;
    return true;
}

bool gr_ndarray_setup(void)
{
    PyObject *numpy = PyImport_ImportModule("numpy");
    bool ready = numpy && (ndarray = PyObject_GetAttrString(numpy, "ndarray")) &&
                 (empty = PyObject_GetAttrString(numpy, "empty")) &&
                 (array_struct = PyUnicode_InternFromString("__array_struct__"));
    Py_XDECREF(numpy);
    for (int i = 0; ready && i < TYPE_LIMIT; i++)
        ready = !types[i].name || set_up_type(&types[i]);
    return ready;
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

static bool has_shape(const array_interface *array, PyObject *shape)
{
    bool same = PyTuple_Size(shape) == array->axes;
    for (int axis = 0; same && axis < array->axes; axis++)
        same = PyLong_AsLongLong(PyTuple_GetItem(shape, axis)) == array->shape[axis];
    return same;
}

int gr_ndarray_describe(PyObject *object, gr_ndarray_needs needs, gpureduce_array *matrix)
{
    if ((PyObject *)Py_TYPE(object) != ndarray)
        return 0;
    PyObject *capsule = PyObject_GetAttr(object, array_struct);
    if (!capsule)
        return -1;
    const array_interface *array = PyCapsule_GetPointer(capsule, NULL);
    uint64_t rows = array->axes ? (uint64_t)array->shape[0] : 1;
    uint64_t cols = 1;
    for (int axis = 1; axis < array->axes; axis++)
        cols *= (uint64_t)array->shape[axis];
    gpureduce_dtype dtype = needs.holds ? needs.holds : dtype_of(array);
    *matrix = gpureduce_array_at(array->data, dtype, rows, cols);
    int flags = CONTIGUOUS | ALIGNED | NOT_SWAPPED | (needs.writeable ? WRITEABLE : 0);
    bool usable =
        dtype && (array->flags & flags) == flags && (!needs.shape || has_shape(array, needs.shape));
    Py_DECREF(capsule);
    return usable ? 1 : PyErr_Occurred() ? -1 : 0;
}

bool gr_ndarray_has(gpureduce_dtype dtype)
{
    return (size_t)dtype < TYPE_LIMIT && types[dtype].name;
}

PyObject *gr_ndarray_new(PyObject *shape, gpureduce_dtype dtype)
{
    return PyObject_CallFunctionObjArgs(empty, shape, types[dtype].dtype, NULL);
}

/* No other thread can run between the two steps, since neither lets go of the GIL. */
PyObject *gr_ndarray_scalar(uint64_t cell, gpureduce_dtype dtype)
{
    memcpy(types[dtype].data, &cell, sizeof cell);
    return PySequence_GetItem(types[dtype].array, 0);
}
