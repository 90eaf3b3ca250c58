/* A gpureduce_job, with references to the arrays that it points at. */
#ifndef GR_CLIENT_PYTHON_NATIVE_JOB_H
#define GR_CLIENT_PYTHON_NATIVE_JOB_H

#include "client/python/native/handle.h"

/* Python names an array of a job by its role: these fields in order, then each of `outputs`, and
 * then each of `inputs`. */
#define GR_ROLES(ROLE)                                                                             \
    ROLE(X, x)                                                                                     \
    ROLE(INDEX, index)                                                                             \
    ROLE(PICKS, gather)                                                                            \
    ROLE(WEIGHTS, weights)                                                                         \
    ROLE(BOUNDS, offsets)                                                                          \
    ROLE(LENGTHS, lengths)                                                                         \
    ROLE(Y, y)                                                                                     \
    ROLE(OUT, out)                                                                                 \
    ROLE(POSITIONS, positions)                                                                     \
    ROLE(COUNT, count)

enum {
#define ROLE(NAME, field) GR_ROLE_##NAME,
    GR_ROLES(ROLE)
#undef ROLE
        GR_ROLE_OUTPUTS,
    GR_ROLE_INPUTS = GR_ROLE_OUTPUTS + GPUREDUCE_MAX_OUTPUTS,
    GR_ROLE_LIMIT = GR_ROLE_INPUTS + GPUREDUCE_MAX_INPUTS
};

typedef struct gr_job {
    PyObject ob_base;
    gr_connection *connection;
    gpureduce_job *fields; /* With these inside, a job would be too large for malloc's cache. */
    PyObject *operands[GR_ROLE_LIMIT]; /* Each is a NumPy array, a handle or NULL. */
    PyObject *tables;     /* NULL, or a tuple with the handle of each of `fields->tables`. */
    gpureduce_array like; /* The type, rows and columns of the result, once they are inferred. */
    uint64_t cell;        /* A new result with no axes is written here, and needs no array. */
    PyObject *result;
    PyObject *copies; /* NULL, or pairs of an output that is not dense and its dense stand-in. */
    bool scalar;      /* The result has no axes, and is given as a NumPy scalar. */
    bool shared;      /* Python refuses this job any array that would be staged. */
} gr_job;

extern PyTypeObject *gr_job_type;
extern PyType_Spec gr_job_spec;

/* Adds the roles' numbers and names to the module. */
bool gr_job_setup(PyObject *module);

/* Makes a plain NumPy array the job's array of that role, if it has that shape or `shape` is NULL.
 * Returns 1 if it did, 0 if the object cannot be used as it is, and -1 after an exception. */
int gr_job_place(gr_job *job, long role, PyObject *object, PyObject *shape);

/* Checks the inputs and sets `like`, or raises an exception. */
bool gr_job_infer(gr_job *job, uint64_t groups);

/* Raises an exception unless every item of the tuple is a job of this connection. */
bool gr_jobs_check(PyObject *jobs, const gr_connection *connection);

/* Raises an exception if a buffer of the jobs has been freed. The answer holds for as long as the
 * connection's lock is held. */
bool gr_jobs_are_alive(PyObject *jobs);

/* Returns the result of a job that has succeeded. */
PyObject *gr_job_result(gr_job *job);

#endif
