/* A job that takes plain NumPy arrays, and makes new ones, without running any Python code.
 *
 * Each method handles only what needs no conversion and raises no error of its own. It passes any
 * other call, unchanged, to the subclass's method of that name with a leading underscore.
 */
#ifndef GR_CLIENT_PYTHON_NATIVE_BUILDER_H
#define GR_CLIENT_PYTHON_NATIVE_BUILDER_H

#include "client/python/native/job.h"

/* Its base is gr_job_type. */
extern PyType_Spec gr_builder_spec;

bool gr_builder_setup(void);

#endif
