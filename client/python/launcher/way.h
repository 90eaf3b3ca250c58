/* Chooses how an eager call reaches the launcher. PyTorch's dispatcher costs more than a small
 * kernel does, so a call goes through it only if something must see the call. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_WAY_H
#define GR_CLIENT_PYTHON_LAUNCHER_WAY_H

#include "client/python/native/base.h"

typedef enum gr_way {
    GR_WAY_FAILED = -1, /* An exception has been raised. */
    GR_WAY_DIRECT,
    GR_WAY_RECORDED,  /* Autograd must record the call. */
    GR_WAY_DISPATCHED /* A mode, a transform or a subclass of Tensor must see it. */
} gr_way;

bool gr_way_setup(PyObject *torch, PyObject *hooks);

/* The way for a call with these arguments, which need not all be tensors. */
gr_way gr_way_of(PyObject *const *arguments, Py_ssize_t count);

#endif
