/* NumPy's arrays and scalars, reached without its C API so that every version will do. */
#ifndef GR_CLIENT_PYTHON_NATIVE_NDARRAY_H
#define GR_CLIENT_PYTHON_NATIVE_NDARRAY_H

#include "client/python/native/base.h"

/* Imports NumPy. */
bool gr_ndarray_setup(void);

/* What an array must be, besides plain, dense and of one of the daemon's types. */
typedef struct gr_ndarray_needs {
    bool writeable;
    gpureduce_dtype holds; /* If set, the array is the bits of this type, which NumPy lacks. */
    PyObject *shape;       /* A tuple, or NULL for any shape. */
} gr_ndarray_needs;

/* Describes an array as a matrix whose rows are its first axis. Returns 1 if the object can be used
 * as it is, 0 if it cannot, and -1 after an exception. */
int gr_ndarray_describe(PyObject *object, gr_ndarray_needs needs, gpureduce_array *matrix);

/* Whether NumPy has this type. The next two functions take no other. */
bool gr_ndarray_has(gpureduce_dtype dtype);

/* Returns an array whose elements are not set. */
PyObject *gr_ndarray_new(PyObject *shape, gpureduce_dtype dtype);

/* Returns the NumPy scalar whose bytes are the first ones of `cell`. */
PyObject *gr_ndarray_scalar(uint64_t cell, gpureduce_dtype dtype);

#endif
