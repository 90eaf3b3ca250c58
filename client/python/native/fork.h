/* The hooks for os.register_at_fork(). They hold every connection's lock across a fork, so that a
 * child never inherits a client that another thread is in the middle of using. */
#ifndef GR_CLIENT_PYTHON_NATIVE_FORK_H
#define GR_CLIENT_PYTHON_NATIVE_FORK_H

#include "client/python/native/base.h"

extern PyMethodDef gr_fork_functions[];

#endif
