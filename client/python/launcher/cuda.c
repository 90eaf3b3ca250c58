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
    /* These are PyTorch's. Each takes the number of a GPU. */
    PyObject *current_stream, *enter_device, *leave_device;
} cuda;

/* Python knows where the library lies, and what each version of PyTorch calls its functions. */
static bool load(void)
{
    PyObject *module = PyImport_ImportModule("gpureduce.torch._cuda");
    PyObject *found = module ? PyObject_CallMethod(module, "load", NULL) : NULL;
    Py_XDECREF(module);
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

static bool succeeded(gpureduce_status status)
{
    return status == GPUREDUCE_OK || gr_raise(status, "%s", cuda.last_error());
}

bool gr_cuda_launch(gr_launch *launch)
{
    int gpu = launch->device;
    gpureduce_fault *fault = cuda.is_loaded || load() ? gr_fault_record(gpu) : NULL;
    uint64_t bytes = 0;
    void *scratch = NULL;
    int64_t stream = 0;
    int64_t previous = 0;
    if (!fault || !succeeded(cuda.scratch_size(&launch->job, &bytes)) ||
        !gr_launch_scratch(launch, bytes, &scratch) ||
        !call_with(cuda.current_stream, gpu, &stream) ||
        !call_with(cuda.enter_device, gpu, &previous))
        return false;

    /* A launch blocks while the stream's queue is full. */
    PyThreadState *python = PyEval_SaveThread();
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives the stream as a number. */
    gpureduce_status status = cuda.run(&launch->job, scratch, bytes, fault, (void *)stream);
    PyEval_RestoreThread(python);
    return (previous == gpu || call_with(cuda.leave_device, (int)previous, &previous)) &&
           succeeded(status);
}
