/* What the parts of the CUDA back end share: the device, its errors, and streams with graphs. */
#ifndef GR_SERVER_BACKEND_CUDA_DEVICE_H
#define GR_SERVER_BACKEND_CUDA_DEVICE_H

#include "kernels/cuda/core/program.h"
#include "server/backend/task_queue.h"

typedef struct gr_device {
    gr_backend backend;
    gr_backend_config config;
    /* Tasks whose slice has ended, for poll() to return. */
    gr_task_queue ended;
} gr_device;

/* Lower runs first. The driver clamps these to what the card has. */
typedef enum gr_priority {
    GR_PRIORITY_MAILBOX = -2,
    GR_PRIORITY_SHORT = -1,
    GR_PRIORITY_LONG
} gr_priority;

uint64_t gr_device_now_us(void);

/* GPUREDUCE_OK, or `result` as the failure of `what`: GPUREDUCE_DEVICE_FAULT if it has ended the
 * context. */
gpureduce_status gr_device_check(cudaError_t result, const char *what, gr_error *error);

/* Hands a task back to the scheduler. A finished one gets its error from its fault, if any. */
void gr_device_end_slice(gr_device *device, gr_task *task, bool finished);

/* Fails the back end for good, unless it has failed already. */
void gr_device_fail(gr_device *device, cudaError_t cause);

/* Fails the back end if `stream` reports an error, or if it has been busy for longer than the limit
 * plus `allowance_us`. Flags in host memory never change after an error, so someone has to ask. */
void gr_device_check_stream(gr_device *device, cudaStream_t stream, uint64_t busy_since_us,
                            uint64_t allowance_us);

/* A graph that runs the launches one after another. `nodes`, if set, gets a node for each, and
 * `graph` then has to outlive `exec`. */
cudaError_t gr_device_build_graph(gr_device *device, const gr_cuda_launch *launches, size_t count,
                                  cudaGraph_t *graph, cudaGraphNode_t *nodes,
                                  cudaGraphExec_t *exec);

/* Makes a node of a graph run another launch. The graph is not captured again. */
cudaError_t gr_device_update_node(cudaGraphExec_t exec, cudaGraphNode_t node,
                                  const gr_cuda_launch *launch);

/* Zeroed memory that both sides reach at one address, and zeroed device memory. */
cudaError_t gr_device_alloc_mapped(void **memory, size_t bytes);
cudaError_t gr_device_alloc_zeroed(void **memory, size_t bytes);

#endif
