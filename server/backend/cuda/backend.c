/* The CUDA back end's entry points. It opens the device, and routes each task to a mailbox if it is
 * small enough, and otherwise to a stream. docs/internals/cuda-backend.md gives an overview. */
#include "server/backend/cuda/kernel_code.h"
#include "server/backend/cuda/mailbox.h"
#include "server/backend/cuda/memory.h"
#include "server/backend/cuda/streams.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

/* A health check calls the driver, which is too slow to do on every poll. */
enum { POLLS_BETWEEN_CHECKS = 8192 };

typedef struct cuda_backend {
    gr_device device;
    gr_streams *streams;
    gr_mailboxes *mailboxes;
    unsigned polls;
} cuda_backend;

static cuda_backend *self_of(gr_backend *backend)
{
    return (cuda_backend *)backend;
}

static void destroy(gr_backend *backend)
{
    cuda_backend *self = self_of(backend);
    if (backend->failure.status != GPUREDUCE_OK)
        return; /* after a failure, a driver call might never return */
    cudaDeviceSynchronize();
    gr_mailboxes_free(self->mailboxes);
    gr_streams_free(self->streams);
    free(self);
}

static gpureduce_status graph_new(gr_backend *backend, const gr_job *steps, size_t count,
                                  uint32_t independent_steps, gr_chain_graph **graph,
                                  gr_error *error)
{
    cuda_backend *self = self_of(backend);
    *graph = NULL;
    /* A chain that goes through mailboxes has no launches of its own to put in a graph. */
    if (gr_mailboxes_take(self->mailboxes, steps, count))
        return GPUREDUCE_OK;
    return gr_streams_graph_new(self->streams, steps, count, independent_steps, graph, error);
}

static void graph_free(gr_backend *backend, gr_chain_graph *graph)
{
    if (graph)
        gr_streams_graph_free(self_of(backend)->streams, graph);
}

static bool submit(gr_backend *backend, gr_task *task)
{
    cuda_backend *self = self_of(backend);
    if (!task->state && gr_mailboxes_take(self->mailboxes, task->steps, task->step_count))
        return gr_mailboxes_submit(self->mailboxes, task);
    return gr_streams_submit(self->streams, task);
}

static void flush(gr_backend *backend)
{
    gr_mailboxes_flush(self_of(backend)->mailboxes);
}

static void check_health(cuda_backend *self)
{
    gr_mailboxes_check_health(self->mailboxes);
    gr_streams_check_health(self->streams);
}

static gr_task *poll_tasks(gr_backend *backend)
{
    cuda_backend *self = self_of(backend);
    gr_device *device = &self->device;
    if (!device->ended.first) {
        gr_mailboxes_poll(self->mailboxes);
        gr_streams_poll(self->streams);
        if (++self->polls % POLLS_BETWEEN_CHECKS == 0)
            check_health(self);
    }
    return gr_task_pop(&device->ended);
}

static void abandon(gr_backend *backend, gr_task *task)
{
    gr_streams_abandon(self_of(backend)->streams, task);
}

static int prepare_to_sleep(gr_backend *backend)
{
    cuda_backend *self = self_of(backend);
    check_health(self);
    int mailboxes_ms = gr_mailboxes_prepare_to_sleep(self->mailboxes);
    int streams_ms = gr_streams_prepare_to_sleep(self->streams);
    return mailboxes_ms >= 0 && (streams_ms < 0 || mailboxes_ms < streams_ms) ? mailboxes_ms
                                                                              : streams_ms;
}

static const gr_backend_ops ops = {
    .destroy = destroy,
    .pin = gr_cuda_pin,
    .unpin = gr_cuda_unpin,
    .allocate = gr_cuda_allocate,
    .allocate_exported = gr_cuda_allocate_exported,
    .map_exported = gr_cuda_import_fd,
    .clear = gr_cuda_clear,
    .import_fd = gr_cuda_import_fd,
    .import_ipc = gr_cuda_import_ipc,
    .release = gr_cuda_release,
    .graph_new = graph_new,
    .graph_free = graph_free,
    .submit = submit,
    .flush = flush,
    .poll = poll_tasks,
    .abandon = abandon,
    .prepare_to_sleep = prepare_to_sleep,
};

static gpureduce_status find_device(int number, struct cudaDeviceProp *properties, gr_error *error)
{
    int count = 0;
    int driver = 0;
    cudaError_t result = cudaGetDeviceCount(&count);
    if (result != cudaSuccess && cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
        return gr_fail(error, GPUREDUCE_UNSUPPORTED, "no NVIDIA driver is installed");
    if (result != cudaSuccess) {
        gr_error_set(error, GPUREDUCE_UNSUPPORTED, "no GPU can be used: %s",
                     cudaGetErrorString(result));
        return gr_kernel_code_explain(result, error);
    }
    if (number < 0 || number >= count)
        return gr_fail(error, GPUREDUCE_UNSUPPORTED, "the device is %d, but this host has %d GPUs",
                       number, count);
    result = cudaGetDeviceProperties(properties, number);
    if (result != cudaSuccess)
        return gr_device_check(result, "reading the GPU's properties", error);
    if (!properties->canUseHostPointerForRegisteredMem || !properties->memoryPoolsSupported)
        return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                       "%.100s lacks memory pools, or cannot reach pinned memory at its address, "
                       "as is the case under WSL2",
                       properties->name);
    return GPUREDUCE_OK;
}

/* Creating the context starts a driver thread that waits for events with a timeout of 0.1 s. Its
 * wake-ups would be all of an idle daemon's CPU load. The thread inherits our timer slack, so a
 * large slack lets the timeout fire late, while events still wake the thread at once. */
static cudaError_t create_context(int number)
{
    enum { DRIVER_SLACK_NS = 900000000 };
    int own_slack = prctl(PR_GET_TIMERSLACK);
    prctl(PR_SET_TIMERSLACK, (unsigned long)DRIVER_SLACK_NS);
    cudaError_t result = cudaSetDevice(number);
    prctl(PR_SET_TIMERSLACK, own_slack > 0 ? (unsigned long)own_slack : 0);
    return result;
}

gpureduce_status gr_cuda_backend_new(const gr_backend_config *config, gr_backend **backend,
                                     gr_error *error)
{
    /* Loading a kernel at its first use would stall the loop, and streams that shared a hardware
     * queue would wait for one another. Values that the operator has set are left as they are. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);

    struct cudaDeviceProp properties = {0};
    gpureduce_status status = find_device(config->device, &properties, error);
    if (status != GPUREDUCE_OK)
        return status;
    cuda_backend *self = calloc(1, sizeof *self);
    if (!self)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for the CUDA back end");
    gr_device *device = &self->device;
    device->backend =
        (gr_backend){.ops = &ops, .name = "cuda", .exportable_granule = GR_VMM_GRANULE};
    gr_backend_set_sizes(&device->backend, config, properties.totalGlobalMem);
    snprintf(device->backend.device, sizeof device->backend.device, "%.127s", properties.name);
    device->config = *config;

    gr_kernel_code_announce_wait(config, &properties);
    cudaError_t result = create_context(config->device);
    if (result == cudaSuccess)
        result = gr_mailboxes_new(device, &self->mailboxes);
    if (result == cudaSuccess)
        result = gr_streams_new(device, &self->streams);
    if (result == cudaSuccess)
        result = cudaDeviceSynchronize();
    status = gr_device_check(result, "setting up the GPU", error);
    if (status != GPUREDUCE_OK) {
        destroy(&device->backend);
        return gr_kernel_code_explain(result, error);
    }
    *backend = &device->backend;
    return GPUREDUCE_OK;
}
