#include "client/python/native/base.h"

#include <time.h>

void gr_outcome_set(gr_outcome *outcome, gpureduce_status status)
{
    outcome->status = status;
    if (status == GPUREDUCE_OK)
        return;
    outcome->fault = *gpureduce_last_fault();
    snprintf(outcome->message, sizeof outcome->message, "%s", gpureduce_last_error());
}

/* Takes over the reference to `message`, which is NULL if an exception has been raised already. */
static PyObject *raise_status(gpureduce_status status, PyObject *message,
                              const gpureduce_fault *fault)
{
    PyObject *errors = message ? PyImport_ImportModule("gpureduce.errors") : NULL;
    PyObject *error =
        errors ? PyObject_CallMethod(errors, "from_status", "iO(IKLL)", (int)status, message,
                                     fault->code, fault->position, fault->value, fault->bound)
               : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    Py_XDECREF(errors);
    Py_XDECREF(message);
    return NULL;
}

PyObject *gr_outcome_raise(const gr_outcome *outcome)
{
    const char *text = outcome->message;
    PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
    return raise_status(outcome->status, message, &outcome->fault);
}

PyObject *gr_raise(gpureduce_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_status(status, message, &(gpureduce_fault){0});
}

void gr_error_set_pending(PyObject *pending)
{
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject_SetAttrString(error, "pending", pending);
    PyErr_Restore(type, error, traceback);
}

int64_t gr_milliseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

void gr_object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF(type);
}
