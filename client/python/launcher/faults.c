#include "client/python/launcher/faults.h"

#include "client/python/launcher/launch.h"

#include <dlfcn.h>

enum { MAX_GPUS = 64 };

/* Each record has a cache line to itself, since a GPU's atomics on host memory are atomic only for
 * that GPU. */
static struct slot {
    _Alignas(128) gpureduce_fault fault;
} * slots;
static bool is_used[MAX_GPUS];

/* The few functions of the driver that are needed, so that this file builds without CUDA. */
typedef struct driver {
    int (*exchange_capture_mode)(int *mode);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*allocate_pinned)(struct slot **memory, size_t bytes, unsigned flags);
} driver;

static bool find_driver(driver *cuda)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    return library &&
           (cuda->exchange_capture_mode = dlsym(library, "cuThreadExchangeStreamCaptureMode")) &&
           (cuda->retain_context = dlsym(library, "cuDevicePrimaryCtxRetain")) &&
           (cuda->push_context = dlsym(library, "cuCtxPushCurrent_v2")) &&
           (cuda->pop_context = dlsym(library, "cuCtxPopCurrent_v2")) &&
           (cuda->allocate_pinned = dlsym(library, "cuMemHostAlloc"));
}

/* Returns a CUresult. The relaxed mode allows the allocation while a graph is being captured. */
static int allocate_slots(const driver *cuda, int gpu)
{
    enum { RELAXED = 2, PORTABLE = 1, MAPPED = 2 };
    void *context = NULL;
    int mode = RELAXED;
    int result = cuda->retain_context(&context, gpu);
    if (!result)
        result = cuda->push_context(context);
    if (result)
        return result;
    cuda->exchange_capture_mode(&mode);
    result = cuda->allocate_pinned(&slots, MAX_GPUS * sizeof *slots, PORTABLE | MAPPED);
    cuda->exchange_capture_mode(&mode);
    cuda->pop_context(&context);
    return result;
}

static bool make_slots(int gpu)
{
    driver cuda;
    if (!find_driver(&cuda))
        return gr_raise(GPUREDUCE_SYSTEM, "the CUDA driver cannot be loaded: %s", dlerror());
    int result = allocate_slots(&cuda, gpu);
    if (result)
        return gr_raise(GPUREDUCE_SYSTEM, "pinned memory cannot be allocated: CUDA error %d",
                        result);
    memset(slots, 0, MAX_GPUS * sizeof *slots);
    return true;
}

gpureduce_fault *gr_fault_record(int gpu)
{
    if (gpu >= MAX_GPUS) {
        gr_raise(GPUREDUCE_UNSUPPORTED, "the GPU's number is %d, but it must be below %d", gpu,
                 MAX_GPUS);
        return NULL;
    }
    if (!slots && !make_slots(gpu))
        return NULL;
    is_used[gpu] = true;
    return &slots[gpu].fault;
}

/* A kernel may be replacing the record with an earlier bad value. It holds the lock meanwhile, so a
 * copy is whole if the lock is free and a second copy equals it. */
static bool read_whole(const volatile gpureduce_fault *record, gpureduce_fault *copy)
{
    *copy = *record;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return !record->lock && copy->position == record->position && copy->value == record->value &&
           copy->bound == record->bound && copy->code == record->code;
}

bool gr_fault_check(int gpu)
{
    if (gpu < 0 || gpu >= MAX_GPUS || !is_used[gpu])
        return true;
    volatile gpureduce_fault *record = &slots[gpu].fault;
    gpureduce_fault fault;
    if (!record->code || !read_whole(record, &fault))
        return true;
    record->code = GPUREDUCE_FAULT_NONE;
    return gr_raise_fault(&fault);
}

PyObject *gr_fault_gpus(void)
{
    PyObject *gpus = PyList_New(0);
    for (int gpu = 0; gpus && gpu < MAX_GPUS; gpu++) {
        if (!is_used[gpu])
            continue;
        PyObject *number = PyLong_FromLong(gpu);
        if (!number || PyList_Append(gpus, number))
            Py_CLEAR(gpus);
        Py_XDECREF(number);
    }
    return gpus;
}
