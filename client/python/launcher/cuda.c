/* The library is loaded by the first launch, so a build without CUDA still serves CPU tensors. */
#include "client/python/launcher/cuda.h"

#include "client/python/launcher/faults.h"

#include <gpureduce/cuda.h>

#include <dlfcn.h>

static struct {
    bool is_loaded;
    __typeof__(gpureduce_cuda_scratch_size) *scratch_size;
    __typeof__(gpureduce_cuda_run) *run;
    __typeof__(gpureduce_cuda_last_error) *last_error;
    PyObject *find;
    /* These are PyTorch's. Each takes the number of a GPU. */
    PyObject *current_stream, *enter_device, *leave_device;
} cuda;

bool gr_cuda_launch_setup(PyObject *hooks)
{
    cuda.find = PyObject_GetAttrString(hooks, "cuda");
    return cuda.find != NULL;
}

static bool load(void)
{
    PyObject *found = PyObject_CallNoArgs(cuda.find);
    PyObject *handle = NULL;
    /* `found` is never released, and so keeps the functions alive. */
    if (!found || !PyArg_ParseTuple(found, "OOOO", &handle, &cuda.current_stream,
                                    &cuda.enter_device, &cuda.leave_device))
        return false;
    void *library = PyLong_AsVoidPtr(handle);
    cuda.is_loaded = (cuda.scratch_size = dlsym(library, "gpureduce_cuda_scratch_size")) &&
                     (cuda.run = dlsym(library, "gpureduce_cuda_run")) &&
                     (cuda.last_error = dlsym(library, "gpureduce_cuda_last_error"));
    return cuda.is_loaded || gr_raise(GPUREDUCE_SYSTEM, "%s", dlerror());
}

static bool call_with(PyObject *function, int gpu, int64_t *result)
{
    PyObject *number = PyLong_FromLong(gpu);
    PyObject *answer = number ? PyObject_CallFunctionObjArgs(function, number, NULL) : NULL;
    *result = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(number);
    Py_XDECREF(answer);
    return *result != -1 || !PyErr_Occurred();
}

/* The GIL is released, since a launch blocks while the stream's queue is full. */
static gpureduce_status queue(const gpureduce_job *job, void *scratch, uint64_t bytes,
                              gpureduce_fault *fault, int64_t stream)
{
    PyThreadState *python = PyEval_SaveThread();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives the stream as a number. */
    gpureduce_status status = cuda.run(job, scratch, bytes, fault, (void *)stream);
    PyEval_RestoreThread(python);
    return status;
}

/* The smallest jobs need no scratch memory, and asking how much would compile them twice. So a job
 * is first tried without any. One that needs some is refused before anything is queued. */
static bool launch_on_current_device(gr_launch *launch, gpureduce_fault *fault)
{
    int64_t stream = 0;
    if (!gr_launch_make_out(launch) || !call_with(cuda.current_stream, launch->device, &stream))
        return false;
    gpureduce_status status = queue(&launch->job, NULL, 0, fault, stream);
    uint64_t bytes = 0;
    if (status == GPUREDUCE_INVALID && !cuda.scratch_size(&launch->job, &bytes) && bytes) {
        void *scratch = NULL;
        if (!gr_launch_scratch(launch, bytes, &scratch))
            return false;
        status = queue(&launch->job, scratch, bytes, fault, stream);
    }
    return status == GPUREDUCE_OK || gr_raise(status, "%s", cuda.last_error());
}

/* Goes back to another device, and keeps the exception that is being raised. */
static void leave_device(int64_t previous)
{
    PyObject *type = NULL;
    PyObject *error = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &error, &traceback);
    if (call_with(cuda.leave_device, (int)previous, &previous) || type)
        PyErr_Restore(type, error, traceback);
}

bool gr_cuda_launch(gr_launch *launch)
{
    gpureduce_fault *fault = cuda.is_loaded || load() ? gr_fault_record(launch->device) : NULL;
    int64_t previous = 0;
    if (!fault || !call_with(cuda.enter_device, launch->device, &previous))
        return false;
    bool queued = launch_on_current_device(launch, fault);
    if (previous != launch->device)
        leave_device(previous);
    return queued && !PyErr_Occurred();
}
