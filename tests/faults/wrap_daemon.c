/* Wraps the calls that only the daemon makes: to libuv, to systemd, to its state folder and to its
 * back end. The back end's table is replaced by one that can fail any call, or inject a device
 * fault. */
#include "server/backend/task_queue.h"
#include "tests/faults/device_faults.h"
#include "tests/faults/wrap.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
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
WRAP_FAILING(int, sd_pid_notify_with_fds,
             (pid_t pid, int unset, const char *notice, const int *fds, unsigned count),
             (pid, unset, notice, fds, count), -ENOMEM)
WRAP_FAILING(int, mkdir, (const char *path, mode_t mode), (path, mode), -1)
WRAP_FAILING(int, openat, (int at, const char *path, int flags, mode_t mode),
             (at, path, flags, mode), -1)
WRAP_FAILING(ssize_t, pread, (int fd, void *to, size_t size, off_t at), (fd, to, size, at), -1)
WRAP_FAILING(ssize_t, pwrite, (int fd, const void *from, size_t size, off_t at),
             (fd, from, size, at), -1)
WRAP_FAILING(int, fsync, (int fd), (fd), -1)
WRAP_FAILING(int, unlinkat, (int at, const char *path, int flags), (at, path, flags), -1)
WRAP_FAILING(int, linkat, (int at, const char *path, int new_at, const char *new_path, int flags),
             (at, path, new_at, new_path, flags), -1)
WRAP_FAILING(int, renameat, (int at, const char *path, int new_at, const char *new_path),
             (at, path, new_at, new_path), -1)
/* clang-format on */

/* Counts a list that a library has allocated, and its items, since the daemon frees them. */
static int hold_list(const void *list, int count)
{
    gr_own_injector->held[GR_BLOCKS] += count >= 0 && list ? count + 1 : 0;
    return count;
}

WRAP(int, sd_listen_fds_with_names, (int unset, char ***names))
{
    int count = sd_listen_fds_with_names(unset, names);
    return hold_list(*names, count);
}

WRAP(int, scandirat,
     (int at, const char *path, struct dirent ***files, int (*wanted)(const struct dirent *),
      int (*compare)(const struct dirent **, const struct dirent **)))
{
    int count =
        gr_inject(GR_SYSTEM_CALL, "scandirat") ? -1 : scandirat(at, path, files, wanted, compare);
    return hold_list(*files, count);
}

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

static gpureduce_status allocate_exported(gr_backend *backend, uint64_t bytes,
                                          gr_device_memory *memory, int *fd, gr_error *error)
{
    return refuse("allocate_exported", error)
               ? error->status
               : hold(real.allocate_exported(backend, bytes, memory, fd, error));
}

static gpureduce_status map_exported(gr_backend *backend, int fd, uint64_t bytes,
                                     gr_device_memory *memory, gr_error *error)
{
    return refuse("map_exported", error)
               ? error->status
               : hold(real.map_exported(backend, fd, bytes, memory, error));
}

static gpureduce_status clear(gr_backend *backend, void *address, uint64_t bytes, gr_error *error)
{
    return refuse("clear", error) ? error->status : real.clear(backend, address, bytes, error);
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

/* A test that cannot share an injector, as under systemd, asks for a fault with a variable. */
static gr_device_fault take_device_fault(void)
{
    return getenv("GR_TEST_ILLEGAL_ACCESS")
               ? GR_ILLEGAL_ACCESS
               : atomic_exchange(&gr_own_injector->device_fault, GR_NO_DEVICE_FAULT);
}

static bool submit(gr_backend *backend, gr_task *task)
{
    gr_device_fault fault =
        task->steps[0].fields.x.rows == GR_TRIGGER_ROWS ? take_device_fault() : GR_NO_DEVICE_FAULT;
    if (fault)
        return inject_device_fault(backend, task, fault);
    if (task->state || gr_scratch_is_waiting(&task->scratch) || !refuse("submit", &task->error))
        return real.submit(backend, task);
    task->finished = true;
    gr_task_push(&failed, task);
    return true;
}

static gr_task *poll_task(gr_backend *backend)
{
    gr_task *task = gr_task_pop(&failed);
    task = task ? task : real.poll(backend);
    /* This cannot fail, but a kill here finds a slice done that the daemon has not heard of. */
    if (task && gr_own_injector->kills)
        gr_inject(GR_BACKEND_CALL, "poll");
    return task;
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
    faulty.allocate_exported = allocate_exported;
    faulty.map_exported = map_exported;
    faulty.clear = clear;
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
