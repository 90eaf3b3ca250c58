/* CUDA errors, hang detection and graph building for the CUDA back end. See device.h. */
#include "server/backend/cuda/device.h"

#include "proto/transport/spin.h"

#include <inttypes.h>
#include <string.h>

uint64_t gr_device_now_us(void)
{
    return (uint64_t)gr_now() / 1000;
}

gpureduce_status gr_device_check(cudaError_t result, const char *what, gr_error *error)
{
    if (result == cudaSuccess)
        return GPUREDUCE_OK;
    (void)cudaGetLastError();
    /* An error that has destroyed the context is sticky: an unrelated call returns it too. */
    gpureduce_status status = GPUREDUCE_SYSTEM;
    if (result == cudaErrorMemoryAllocation)
        status = GPUREDUCE_NO_MEMORY;
    else if (cudaStreamQuery(cudaStreamPerThread) == result)
        status = GPUREDUCE_DEVICE_FAULT;
    return gr_fail(error, status, "%s failed: %s", what, cudaGetErrorString(result));
}

void gr_device_end_slice(gr_device *device, gr_task *task, bool finished)
{
    task->finished = finished;
    if (finished && task->fault.code)
        gr_fail_fault(&task->error, &task->fault);
    gr_task_push(&device->ended, task);
}

void gr_device_fail(gr_device *device, cudaError_t cause)
{
    if (device->backend.failure.status == GPUREDUCE_OK)
        gr_error_set(&device->backend.failure, GPUREDUCE_DEVICE_FAULT, "the GPU failed: %s",
                     cudaGetErrorString(cause));
    device->config.wake(device->config.context);
}

void gr_device_check_stream(gr_device *device, cudaStream_t stream, uint64_t busy_since_us,
                            uint64_t allowance_us)
{
    /* Most slices end sooner than this, and so never cost a call to the driver. */
    enum { MIN_BUSY_US = 2000 };
    uint64_t busy_us = gr_device_now_us() - busy_since_us;
    if (busy_us < MIN_BUSY_US || device->backend.failure.status != GPUREDUCE_OK)
        return;
    cudaError_t result = cudaStreamQuery(stream);
    if (result == cudaErrorNotReady && device->config.hang_ms &&
        busy_us > 1000 * device->config.hang_ms + allowance_us)
        gr_error_set(&device->backend.failure, GPUREDUCE_DEVICE_FAULT,
                     "the GPU hung: a slice of a job has run for %" PRIu64 " ms", busy_us / 1000);
    else if (result == cudaSuccess || result == cudaErrorNotReady)
        return;
    gr_device_fail(device, result);
}

static struct cudaKernelNodeParams node_of(const gr_cuda_launch *launch, gr_cuda_parameters *room)
{
    return (struct cudaKernelNodeParams){.func = (void *)launch->kernel,
                                         .gridDim = {launch->blocks, 1, 1},
                                         .blockDim = {launch->threads, 1, 1},
                                         .sharedMemBytes = launch->shared_bytes,
                                         .kernelParams = gr_cuda_parameters_of(launch, room)};
}

/* Orders two nodes. Where the card has programmatic dependent launch, the second kernel of a
 * `straight` line may start before the first has ended, as it may on a stream. */
static cudaError_t add_dependency(cudaGraph_t graph, cudaGraphNode_t previous, cudaGraphNode_t node,
                                  bool straight)
{
    cudaGraphEdgeData edge = {0};
    if (straight && gr_cuda_current_card()->has_pdl) {
        edge.from_port = cudaGraphKernelNodePortProgrammatic;
        edge.type = cudaGraphDependencyTypeProgrammatic;
    }
#if CUDART_VERSION < 13000
    return cudaGraphAddDependencies_v2(graph, &previous, &node, &edge, 1);
#else
    return cudaGraphAddDependencies(graph, &previous, &node, &edge, 1);
#endif
}

/* Puts `node` at the end of its branch. `tips` has the last node of the trunk, and of each branch
 * that has forked from there. A node on the trunk joins those branches. */
static cudaError_t extend_branch(cudaGraph_t graph, cudaGraphNode_t tips[1 + GR_MAX_BRANCHES],
                                 unsigned branch, cudaGraphNode_t node)
{
    cudaError_t result = cudaSuccess;
    bool joins = false;
    for (unsigned other = 1; branch == GR_TRUNK && other <= GR_MAX_BRANCHES; other++) {
        if (tips[other] && result == cudaSuccess)
            result = add_dependency(graph, tips[other], node, false);
        joins |= tips[other] != NULL;
        tips[other] = NULL;
    }
    cudaGraphNode_t previous = tips[branch] ? tips[branch] : tips[GR_TRUNK];
    if (previous && !joins)
        result = add_dependency(graph, previous, node, previous == tips[branch]);
    tips[branch] = node;
    return result;
}

cudaError_t gr_device_build_graph(gr_device *device, const gr_cuda_launch *launches,
                                  const uint8_t *branches, size_t count, cudaGraph_t *graph,
                                  cudaGraphNode_t *nodes, cudaGraphExec_t *exec)
{
    cudaGraph_t built = NULL;
    cudaGraphNode_t tips[1 + GR_MAX_BRANCHES] = {0};
    cudaError_t result = cudaGraphCreate(&built, 0);
    for (size_t i = 0; i < count && result == cudaSuccess; i++) {
        gr_cuda_parameters parameters;
        struct cudaKernelNodeParams kernel = node_of(&launches[i], &parameters);
        cudaGraphNode_t node = NULL;
        result = gr_cuda_allow_shared(&launches[i]);
        if (result == cudaSuccess)
            result = cudaGraphAddKernelNode(&node, built, NULL, 0, &kernel);
        if (result == cudaSuccess)
            result = extend_branch(built, tips, branches ? branches[i] : GR_TRUNK, node);
        if (nodes)
            nodes[i] = node;
    }
    if (result == cudaSuccess)
        result = cudaGraphInstantiate(exec, built, 0);
    if (result == cudaSuccess)
        device->backend.counters.graph_captures++;
    if (nodes)
        *graph = built;
    else if (built)
        cudaGraphDestroy(built);
    return result;
}

cudaError_t gr_device_update_node(cudaGraphExec_t exec, cudaGraphNode_t node,
                                  const gr_cuda_launch *launch)
{
    gr_cuda_parameters parameters;
    struct cudaKernelNodeParams kernel = node_of(launch, &parameters);
    cudaError_t result = gr_cuda_allow_shared(launch);
    return result == cudaSuccess ? cudaGraphExecKernelNodeSetParams(exec, node, &kernel) : result;
}

cudaError_t gr_device_alloc_mapped(void **memory, size_t bytes)
{
    cudaError_t result = cudaHostAlloc(memory, bytes, cudaHostAllocMapped);
    if (result == cudaSuccess)
        memset(*memory, 0, bytes);
    return result;
}

cudaError_t gr_device_alloc_zeroed(void **memory, size_t bytes)
{
    cudaError_t result = cudaMalloc(memory, bytes);
    return result == cudaSuccess ? cudaMemset(*memory, 0, bytes) : result;
}
