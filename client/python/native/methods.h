/* The Python type of a connection. Most of its methods make a request, and leave it to the caller
 * to choose how that is run. _native.pyi describes them. */
#ifndef GR_CLIENT_PYTHON_NATIVE_METHODS_H
#define GR_CLIENT_PYTHON_NATIVE_METHODS_H

#include "client/python/native/base.h"

extern PyType_Spec gr_connection_spec;

#endif
