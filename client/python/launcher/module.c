/* gpureduce._launcher: runs jobs on PyTorch's tensors, in this process.
 *
 * It is an extension of its own, so that a process that only talks to the daemon loads no kernels.
 * A job is built anew for each call, which costs less than finding it in a cache would. */
#include "client/python/launcher/cpu.h"
#include "client/python/launcher/cuda.h"
#include "client/python/launcher/faults.h"
#include "client/python/launcher/way.h"

/* A flag of run() besides those of a job: first raise the fault that the GPU holds, if any. */
enum { RAISE_PENDING = 1 << 30 };

static bool start(gr_launch *launch)
{
    bool raises_pending = launch->job.flags & RAISE_PENDING;
    launch->job.flags &= ~RAISE_PENDING;
    if (launch->device == GR_DEVICE_META)
        return gr_launch_make_out(launch);
    if (launch->device == GR_DEVICE_CPU)
        return gr_cpu_launch(launch);
    return (!raises_pending || gr_fault_check(launch->device)) && gr_cuda_launch(launch);
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t positional,
                     PyObject *keywords)
{
    gr_launch launch;
    bool started = gr_launch_begin(&launch, arguments, positional, keywords) && start(&launch);
    gr_launch_end(&launch);
    if (started)
        return launch.result ? launch.result : Py_NewRef(Py_None);
    Py_XDECREF(launch.result);
    return NULL;
}

static PyObject *way_of(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    gr_way way = gr_way_of(arguments, count);
    return way == GR_WAY_FAILED ? NULL : PyLong_FromLong(way);
}

static PyObject *raise_pending(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int gpu = 0;
    return PyArg_ParseTuple(arguments, "i", &gpu) && gr_fault_check(gpu) ? Py_NewRef(Py_None)
                                                                         : NULL;
}

static PyObject *used_gpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return gr_fault_gpus();
}

static PyMethodDef functions[] = {
    {"run", GR_METHOD(run), METH_FASTCALL | METH_KEYWORDS, NULL},
    {"way_of", GR_METHOD(way_of), METH_FASTCALL, NULL},
    {"raise_pending", raise_pending, METH_VARARGS, NULL},
    {"used_gpus", used_gpus, METH_NOARGS, NULL},
    {0},
};

static bool add_constants(PyObject *module)
{
#define ADD_FLAG(NAME, word) !PyModule_AddIntConstant(module, #NAME, GPUREDUCE_##NAME) &&
#define ADD_WAY(NAME) !PyModule_AddIntConstant(module, #NAME, GR_WAY_##NAME)
    return GR_FLAGS(ADD_FLAG) !PyModule_AddIntMacro(module, RAISE_PENDING) && ADD_WAY(DIRECT) &&
           ADD_WAY(RECORDED) && ADD_WAY(DISPATCHED);
}

static bool set_up(void)
{
    PyObject *torch = PyImport_ImportModule("torch");
    PyObject *hooks = torch ? PyImport_ImportModule("gpureduce._torch_hooks") : NULL;
    bool ready = hooks && gr_tensor_setup(torch, hooks) && gr_way_setup(torch, hooks) &&
                 gr_cpu_launch_setup(torch) && gr_cuda_launch_setup(hooks) && gr_launch_setup();
    Py_XDECREF(torch);
    Py_XDECREF(hooks);
    return ready;
}

PyMODINIT_FUNC PyInit__launcher(void);

PyMODINIT_FUNC PyInit__launcher(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpureduce._launcher",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = set_up() ? PyModule_Create(&definition) : NULL;
    if (module && !add_constants(module))
        Py_CLEAR(module);
    return module;
}
