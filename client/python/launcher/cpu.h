/* Runs a launch with the CPU kernels, on as many threads as PyTorch may use. */
#ifndef GR_CLIENT_PYTHON_LAUNCHER_CPU_H
#define GR_CLIENT_PYTHON_LAUNCHER_CPU_H

#include "client/python/launcher/launch.h"

/* Each function returns false after raising an exception. */
bool gr_cpu_launch_setup(PyObject *torch);

/* Returns once the job has ended, and so raises its fault at once. */
bool gr_cpu_launch(gr_launch *launch);

#endif
