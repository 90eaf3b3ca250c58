/* NumPy reads DLPack, but refuses a tensor of bfloat16. This relabels one as 16-bit integers. */
#ifndef GR_CLIENT_PYTHON_NATIVE_DLPACK_H
#define GR_CLIENT_PYTHON_NATIVE_DLPACK_H

#include "client/python/native/base.h"

extern PyMethodDef gr_dlpack_functions[];

#endif
