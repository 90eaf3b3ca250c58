/* Reads PyTorch's tensors through their Python attributes. Nothing here knows PyTorch's headers or
 * links its libraries, so one build serves every version of it. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_TENSOR_H
#define GR_CLIENT_PYTHON_LAUNCHER_TENSOR_H

#include "client/python/native/base.h"

/* A GPU is known by its number, and these stand for the other devices. */
enum { GR_DEVICE_CPU = -1, GR_DEVICE_META = -2 };

/* Each function returns false or NULL after raising an exception. `name` is for its message. */
bool gr_tensor_setup(PyObject *torch, PyObject *hooks);

bool gr_tensor_device(PyObject *tensor, const char *name, int *device);

/* Gives `array` the tensor's type and size, and returns its shape. The first axis is the rows, and
 * all the others are the columns. */
PyObject *gr_tensor_outline(PyObject *tensor, const char *name, gpureduce_array *array);

/* Gives `array` the type and size of a plan, which must be what the tensor of bytes can hold. */
bool gr_tensor_plan(PyObject *tensor, uint64_t entries, uint64_t groups, gpureduce_array *array);

/* Returns a new reference to the tensor, or to a copy if its memory is not a row-major array of its
 * values. */
PyObject *gr_tensor_dense(PyObject *tensor, gpureduce_dtype dtype);

bool gr_tensor_address(PyObject *tensor, void **address);

/* These make a tensor on a device, which must be the current one of its kind. The first makes one
 * for `array`, whose rows have the shape of those in `like`, and gives `array` its address. */
PyObject *gr_tensor_new_rows(int device, PyObject *like, gpureduce_array *array);
PyObject *gr_tensor_new_scratch(int device, uint64_t bytes, void **address);

#endif
