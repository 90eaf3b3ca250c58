/* One run of a job or a prepared chain. The object is made before the job is sent, so there is no
 * moment at which an interrupt could lose its ticket. */
#ifndef GR_CLIENT_PYTHON_NATIVE_PENDING_H
#define GR_CLIENT_PYTHON_NATIVE_PENDING_H

#include "client/python/native/base.h"

extern PyType_Spec gr_pending_spec;

#endif
