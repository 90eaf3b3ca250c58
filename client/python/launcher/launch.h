/* A launch is one job on tensors, as the arguments of run() describe it. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_LAUNCH_H
#define GR_CLIENT_PYTHON_LAUNCHER_LAUNCH_H

#include "client/python/launcher/tensor.h"
#include "proto/job/job.h"

typedef struct gr_launch {
    gpureduce_job job;
    int device;
    const char *first; /* the name of the first tensor, whose device the others must share */
    PyObject *shape;   /* that of the first tensor */
    /* PyTorch must not reuse a tensor's memory before the job is queued. The last is the scratch.
     */
    size_t held_count;
    PyObject *held[GR_MAX_OPERANDS + 1];
    bool makes_out;   /* The caller gave only the rows of `out`. */
    PyObject *result; /* the tensor that was then made, which the caller takes over */
} gr_launch;

/* Each function returns false after raising an exception. */
bool gr_launch_setup(void);

/* Reads the arguments of a vectorcall: the operation's word, and then a keyword for each field of
 * the job that is set. The launch must be ended even if this fails. */
bool gr_launch_begin(gr_launch *launch, PyObject *const *arguments, Py_ssize_t positional,
                     PyObject *keywords);
void gr_launch_end(gr_launch *launch);

/* Makes `out`, if the caller left that to the launch. Its rows are shaped as those of the first
 * tensor. This and the next function need the launch's device to be the current one. */
bool gr_launch_make_out(gr_launch *launch);

/* Takes scratch memory from PyTorch's allocator, which is ordered by the current stream and knows
 * about graph capture. It lasts as long as the launch. */
bool gr_launch_scratch(gr_launch *launch, uint64_t bytes, void **address);

/* Raises BadData. */
bool gr_raise_fault(const gpureduce_fault *fault);

#endif
