/* Queues a launch with libgpureduce_cuda, on PyTorch's current stream. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_CUDA_H
#define GR_CLIENT_PYTHON_LAUNCHER_CUDA_H

#include "client/python/launcher/launch.h"

/* Returns false after raising an exception. Bad data is only recorded, as faults.h describes. */
bool gr_cuda_launch(gr_launch *launch);

#endif
