/* A job, compiled to a list of kernel launches.
 *
 * Compiling touches no GPU. Whoever holds the list decides how to run it: the in-process library
 * launches it on a stream, and the daemon writes it into the nodes of a graph or cuts it into
 * slices. A block of any kernel waits only for blocks before it, so a launch may be cut at any
 * block, and that changes no order of operations.
 */
#ifndef GR_KERNELS_CUDA_CORE_PROGRAM_H
#define GR_KERNELS_CUDA_CORE_PROGRAM_H

#include "kernels/cuda/core/card.h"
#include "proto/job/job.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    GR_CUDA_MAX_LAUNCHES = 48,
    GR_CUDA_MAX_ARGUMENTS = 320,
    /* What a byte of host memory costs in bytes of device memory: 3 TB/s over 45 GB/s (H100). */
    GR_CUDA_HOST_COST = 64
};

/* The first parameter of every kernel. */
typedef struct gr_cuda_launch_context {
    gpureduce_fault *fault;
    uint32_t *failed; /* the code of this job's own fault, where a later kernel needs it */
    const uint32_t *abort_flag; /* if set and not zero, the kernel does nothing */
    uint32_t first_block;       /* added to blockIdx.x */
    uint32_t portable;          /* leave out instructions that need sm_90 */
    uint32_t zero;              /* but not to the compiler */
} gr_cuda_launch_context;

typedef struct gr_cuda_launch {
    const void *kernel;
    uint32_t blocks, threads, shared_bytes;
    bool commits;  /* it changes memory that the job also reads, so it must run to its end */
    uint64_t cost; /* about the bytes that it moves, spread evenly over its blocks */
    gr_cuda_launch_context context;
    uint64_t arguments[GR_CUDA_MAX_ARGUMENTS / 8]; /* the second parameter */
} gr_cuda_launch;

typedef struct gr_cuda_program {
    size_t count;
    uint64_t scratch_bytes;
    gr_cuda_launch launches[GR_CUDA_MAX_LAUNCHES];
} gr_cuda_program;

/* Where a program will run. All zero will do for learning its scratch size. */
typedef struct gr_cuda_setting {
    const gr_cuda_card *card; /* Null stands for the reference card. */
    void *scratch;
    gpureduce_fault *fault;
    const uint32_t *abort_flag;
    bool fault_is_clear;  /* it holds no earlier job's fault */
    uint64_t max_scratch; /* a sum that would take more uses plain atomics, if it may; 0: any */
    uint64_t slice_cost;  /* launches that cost more will be cut; 0: none will */
} gr_cuda_setting;

/* Lets the kernel have the launch's shared memory on the current device. Comes before a launch goes
 * into a graph. */
cudaError_t gr_cuda_allow_shared(const gr_cuda_launch *launch);

/* Queues one launch on the current device. */
cudaError_t gr_cuda_start(const gr_cuda_launch *launch, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
