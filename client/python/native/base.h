/* What every file of the extension needs: Python's limited API, and errors as exceptions.
 *
 * The extension holds everything that must be freed, and takes and gives back a connection's lock
 * within one C call. Python code can be interrupted between any two steps, so it does neither.
 */
#ifndef GR_CLIENT_PYTHON_NATIVE_BASE_H
#define GR_CLIENT_PYTHON_NATIVE_BASE_H

#include <Python.h>
#include <gpureduce/client.h>
#include <structmember.h>

#include <stdbool.h>

/* The headers of Python 3.12 define these to return no new reference, which earlier Pythons need.
 */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE

/* A long call lets signal handlers run this often, in milliseconds. */
enum { GR_SIGNAL_CHECK_MS = 50 };

/* Casts a function whose `self` has our own type for a PyMethodDef. */
#define GR_METHOD(function) ((PyCFunction)(void (*)(void))(function))

/* The library's last error belongs to a thread, so it is copied as soon as a function fails. */
typedef struct gr_outcome {
    gpureduce_status status;
    gpureduce_fault fault;
    char message[256];
} gr_outcome;

/* Records a status of the library. This needs no GIL. */
void gr_outcome_set(gr_outcome *outcome, gpureduce_status status);

/* These raise the exception of gpureduce.errors that stands for a status, and return NULL. The
 * format is that of PyUnicode_FromFormat(). */
PyObject *gr_outcome_raise(const gr_outcome *outcome);
PyObject *gr_raise(gpureduce_status status, const char *format, ...);

/* Gives the exception that is being raised an attribute `pending`. */
void gr_error_set_pending(PyObject *pending);

int64_t gr_milliseconds(void);

/* Ends a deallocator: frees the object's memory, and drops its reference to its type. */
void gr_object_free(void *object);

#endif
