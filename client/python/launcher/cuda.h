/* Queues a launch with libgpureduce_cuda, on PyTorch's current stream. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_CUDA_H
#define GR_CLIENT_PYTHON_LAUNCHER_CUDA_H

#include "client/python/launcher/launch.h"

/* Each function returns false after raising an exception. */
bool gr_cuda_launch_setup(PyObject *hooks);

/* Bad data is only recorded, as faults.h describes. */
bool gr_cuda_launch(gr_launch *launch);

#endif
