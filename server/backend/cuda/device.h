/* What all parts of the CUDA back end share: the device's state, the handling of CUDA errors, and
 * helpers that build graphs and allocate memory. */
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

/* Stream priorities. A lower number runs first, and the driver clamps them to the card's range. */
typedef enum gr_priority {
    GR_PRIORITY_MAILBOX = -2,
    GR_PRIORITY_SHORT = -1,
    GR_PRIORITY_LONG
} gr_priority;

uint64_t gr_device_now_us(void);

/* Turns a CUDA result into a status, with the message "`what` failed: ...". The status is
 * GPUREDUCE_DEVICE_FAULT if the error has destroyed the CUDA context. */
gpureduce_status gr_device_check(cudaError_t result, const char *what, gr_error *error);

/* Queues a task for poll() to return. If it has finished with a fault, that becomes its error. */
void gr_device_end_slice(gr_device *device, gr_task *task, bool finished);

/* Marks the back end as failed, keeping the first cause, and wakes the loop. */
void gr_device_fail(gr_device *device, cudaError_t cause);

/* Fails the back end if `stream` reports an error, or has been busy for longer than the hang limit
 * plus `allowance_us`. After a device error no completion ever arrives, so polling host memory
 * alone would never notice one. */
void gr_device_check_stream(gr_device *device, cudaStream_t stream, uint64_t busy_since_us,
                            uint64_t allowance_us);

enum {
    GR_TRUNK = 0,
    /* With 4 a chain of 13 small steps is a fifth slower, and with 16 it is slower too (H200). */
    GR_MAX_BRANCHES = 8
};

/* Builds a graph of the launches. `branches` puts each on the trunk, or in a branch numbered from
 * 1, and NULL puts all on the trunk. The branches between two launches of the trunk run in
 * parallel. Otherwise the launches run in their order.
 *
 * A caller that means to update the nodes passes `graph`, and `nodes` with room for `count`, and
 * must keep `*graph` as long as `*exec`. Other callers pass NULL for both. */
cudaError_t gr_device_build_graph(gr_device *device, const gr_cuda_launch *launches,
                                  const uint8_t *branches, size_t count, cudaGraph_t *graph,
                                  cudaGraphNode_t *nodes, cudaGraphExec_t *exec);

/* Makes a node of an instantiated graph run another launch, without building the graph again. */
cudaError_t gr_device_update_node(cudaGraphExec_t exec, cudaGraphNode_t node,
                                  const gr_cuda_launch *launch);

/* Allocates zeroed host memory that the device reaches at the same address. */
cudaError_t gr_device_alloc_mapped(void **memory, size_t bytes);
/* Allocates zeroed device memory. */
cudaError_t gr_device_alloc_zeroed(void **memory, size_t bytes);

#endif
