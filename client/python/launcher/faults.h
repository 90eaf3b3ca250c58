/* Each GPU's record of the first bad value that a kernel has met.
 *
 * The records lie in pinned host memory, so the host can see a fault without a copy or a wait, even
 * one from the replay of a graph. They come from the driver and not from PyTorch, whose CUDA graphs
 * allow no allocation to outlive the call that they record. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_FAULTS_H
#define GR_CLIENT_PYTHON_LAUNCHER_FAULTS_H

#include "client/python/native/base.h"

/* Returns the record for the kernels of a GPU, or NULL after raising an exception. */
gpureduce_fault *gr_fault_record(int gpu);

/* If the GPU's record holds a fault, clears it, raises BadData and returns false. */
bool gr_fault_check(int gpu);

/* Returns a list of the GPUs whose records have been handed out. */
PyObject *gr_fault_gpus(void);

#endif
