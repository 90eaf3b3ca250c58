/* Wraps the calls that only the daemon makes: those to libuv, and those to its back end. The back
 * end's table is replaced by one that can fail any call, or inject a device fault. */
#include "server/backend/task_queue.h"
#include "tests/faults/device_faults.h"
#include "tests/faults/wrap.h"

#include <uv.h>

/* clang-format off */
WRAP_FAILING(int, uv_loop_init, (uv_loop_t *loop), (loop), UV_EMFILE)
WRAP_FAILING(int, uv_async_init, (uv_loop_t *loop, uv_async_t *handle, uv_async_cb call),
             (loop, handle, call), UV_EMFILE)
WRAP_FAILING(int, uv_poll_init, (uv_loop_t *loop, uv_poll_t *handle, int fd), (loop, handle, fd),
             UV_ENOMEM)
WRAP_FAILING(int, uv_signal_init, (uv_loop_t *loop, uv_signal_t *handle), (loop, handle), UV_EMFILE)
WRAP_FAILING(int, uv_poll_start, (uv_poll_t *handle, int events, uv_poll_cb call),
             (handle, events, call), UV_EEXIST)
WRAP_FAILING(int, uv_signal_start, (uv_signal_t *handle, uv_signal_cb call, int number),
             (handle, call, number), UV_EINVAL)
/* clang-format on */

static gr_backend_ops real, faulty;
static bool on_gpu;
static gr_task_queue failed; /* tasks for poll() to return */
static char stand_in;        /* the graph for a back end that builds none */

static bool refuse(const char *name, gr_error *error)
{
    if (!gr_inject(GR_BACKEND_CALL, name))
        return false;
    gr_error_set(error, GPUREDUCE_NO_MEMORY, "%s was made to fail", name);
    return true;
}

static gpureduce_status hold(gpureduce_status status)
{
    gr_own_injector->held[GR_BACKEND_OBJECTS] += status == GPUREDUCE_OK;
    return status;
}

static gpureduce_status pin(gr_backend *backend, void *piece, size_t bytes, gr_error *error)
{
    return refuse("pin", error) ? error->status : hold(real.pin(backend, piece, bytes, error));
}

static void unpin(gr_backend *backend, void *piece)
{
    gr_own_injector->held[GR_BACKEND_OBJECTS]--;
    real.unpin(backend, piece);
}

static gpureduce_status allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                 gr_device_memory *memory, gr_error *error)
{
    return refuse("allocate", error) ? error->status
                                     : hold(real.allocate(backend, kind, bytes, memory, error));
}

static void release(gr_backend *backend, const gr_device_memory *memory)
{
    gr_own_injector->held[GR_BACKEND_OBJECTS] -=
        memory->kind == GR_DEVICE_OWNED || memory->kind == GR_DEVICE_EXPORTABLE;
    real.release(backend, memory);
}

static gpureduce_status graph_new(gr_backend *backend, const gr_job *steps, size_t count,
                                  uint32_t independent_steps, gr_chain_graph **made,
                                  gr_error *error)
{
    (void)backend, (void)steps, (void)count, (void)independent_steps;
    *made = refuse("capture", error) ? NULL : (gr_chain_graph *)&stand_in;
    return *made ? hold(GPUREDUCE_OK) : error->status;
}

static void graph_free(gr_backend *backend, gr_chain_graph *made)
{
    (void)backend, (void)made;
    gr_own_injector->held[GR_BACKEND_OBJECTS]--;
}

/* A GPU gets a real fault, which its back end has to notice. The CPU back end only reports one. */
static bool inject_device_fault(gr_backend *backend, gr_task *task, gr_device_fault how)
{
#ifdef GR_HAVE_CUDA
    if (on_gpu) {
        (how == GR_HANG ? gr_gpu_occupy : gr_gpu_misaddress)();
        return real.submit(backend, task);
    }
#endif
    (void)task, (void)how;
    gr_error_set(&backend->failure, GPUREDUCE_DEVICE_FAULT, "the device was made to fail");
    return true;
}

static bool submit(gr_backend *backend, gr_task *task)
{
    if (gr_own_injector->device_fault && task->steps[0].fields.x.rows == GR_TRIGGER_ROWS)
        return inject_device_fault(
            backend, task, atomic_exchange(&gr_own_injector->device_fault, GR_NO_DEVICE_FAULT));
    if (task->state || gr_scratch_is_waiting(&task->scratch) || !refuse("submit", &task->error))
        return real.submit(backend, task);
    task->finished = true;
    gr_task_push(&failed, task);
    return true;
}

static gr_task *poll_task(gr_backend *backend)
{
    gr_task *task = gr_task_pop(&failed);
    return task ? task : real.poll(backend);
}

static gpureduce_status adopt(gr_backend **backend, gpureduce_status status, bool gpu)
{
    if (status != GPUREDUCE_OK)
        return status;
    on_gpu = gpu;
    real = faulty = *(*backend)->ops;
    faulty.pin = pin;
    faulty.unpin = unpin;
    faulty.allocate = allocate;
    faulty.release = release;
    faulty.submit = submit;
    faulty.poll = poll_task;
    if (!real.graph_new) {
        faulty.graph_new = graph_new;
        faulty.graph_free = graph_free;
    }
    (*backend)->ops = &faulty;
    return GPUREDUCE_OK;
}

WRAP(gpureduce_status, gr_cpu_backend_new,
     (const gr_backend_config *config, gr_backend **backend, gr_error *error))
{
    if (refuse("starting", error))
        return error->status;
    return adopt(backend, gr_cpu_backend_new(config, backend, error), false);
}

#ifdef GR_HAVE_CUDA
WRAP(gpureduce_status, gr_cuda_backend_new,
     (const gr_backend_config *config, gr_backend **backend, gr_error *error))
{
    return adopt(backend, gr_cuda_backend_new(config, backend, error), true);
}
#endif
