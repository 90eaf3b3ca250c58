/* A program is the list of kernel launches that one job compiles to.
 *
 * Whoever holds the list decides how to run it. The in-process library launches it on a stream,
 * and the daemon either writes it into the nodes of a graph or cuts it into slices. A block of
 * any kernel waits only for blocks with lower numbers, so a launch can be cut at any block
 * without changing the order of operations. */
#ifndef GR_KERNELS_CUDA_CORE_PROGRAM_H
#define GR_KERNELS_CUDA_CORE_PROGRAM_H

#include "kernels/cuda/core/card.h"
#include "proto/job/job.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
    GR_CUDA_MAX_LAUNCHES = 160, /* Only a groupby with many inputs needs more than 100. */
    GR_CUDA_MAX_ARGUMENTS = 320,
    GR_CUDA_MAX_DESCRIPTORS = 24 * GPUREDUCE_MAX_TABLES, /* in bytes */
    /* Scratch memory is handed out in multiples of this many bytes. */
    GR_CUDA_SCRATCH_ALIGNMENT = 256,
    /* Moving a byte of host memory takes as long as moving this many bytes of device memory,
     * which is 3 TB/s divided by 45 GB/s (H100). */
    GR_CUDA_HOST_COST = 64
};

/* The first parameter of every kernel. */
typedef struct gr_cuda_launch_context {
    gpureduce_fault *fault;
    /* If not null, this receives the code of this job's own fault, for later kernels to test.
     * `fault` cannot tell them that, as it may hold an earlier job's fault. */
    uint32_t *failed;
    /* If this points at a value other than zero, the kernel does nothing. */
    const uint32_t *abort_flag;
    uint32_t first_block; /* This is added to blockIdx.x, so that a launch can be cut into parts. */
    uint32_t portable;    /* If set, the kernel avoids the instructions that need sm_90. */
    uint32_t zero; /* This is always zero, which the compiler cannot know. See begin_kernel(). */
} gr_cuda_launch_context;

/* Arrays that are too many for a launch's arguments. The kernel gets their descriptors as a third
 * parameter, which is written only when the launch is handed to the driver. That keeps a launch
 * small and cheap to copy, but it may be used only while its job's list of arrays is valid. */
typedef struct gr_cuda_array_list {
    const gpureduce_array *arrays;
    size_t count;
    void (*describe)(void *descriptors, const gpureduce_array *arrays, size_t count);
} gr_cuda_array_list;

typedef struct gr_cuda_launch {
    const void *kernel;
    uint32_t blocks, threads, shared_bytes;
    /* The launch changes memory that the job also reads, so once begun it must run to its end. */
    bool commits;
    /* An estimate of the bytes that the launch moves, taken to be spread evenly over its blocks. */
    uint64_t cost;
    gr_cuda_launch_context context;
    uint64_t arguments[GR_CUDA_MAX_ARGUMENTS / 8]; /* The kernel's second parameter. */
    gr_cuda_array_list list;                       /* This is all zero for most kernels. */
} gr_cuda_launch;

/* Room for a kernel's parameters in the form that the driver takes, and copies. */
typedef struct gr_cuda_parameters {
    const void *addresses[3];
    uint64_t descriptors[GR_CUDA_MAX_DESCRIPTORS / 8];
} gr_cuda_parameters;

static inline void **gr_cuda_parameters_of(const gr_cuda_launch *launch, gr_cuda_parameters *room)
{
    if (launch->list.count)
        launch->list.describe(room->descriptors, launch->list.arrays, launch->list.count);
    room->addresses[0] = &launch->context;
    room->addresses[1] = launch->arguments;
    room->addresses[2] = room->descriptors;
    return (void **)room->addresses;
}

typedef struct gr_cuda_program {
    size_t count;
    uint64_t scratch_bytes;
    gr_cuda_launch launches[GR_CUDA_MAX_LAUNCHES];
} gr_cuda_program;

/* Where a program will run. A setting of all zeros is enough to learn the job's scratch size. */
typedef struct gr_cuda_setting {
    const gr_cuda_card *card; /* Null stands for the reference card. */
    void *scratch;
    gpureduce_fault *fault;
    const uint32_t *abort_flag;
    bool fault_is_clear; /* `fault` is known to hold no earlier job's fault. */
    /* A sum that would need more scratch memory than this uses plain atomics instead, if it may
     * run in any order. Zero means no limit. */
    uint64_t max_scratch;
    /* The caller will cut a launch that costs more than this into slices. Zero means that it
     * never does. */
    uint64_t slice_cost;
} gr_cuda_setting;

/* Replaces a null address with an aligned one that is not null, so that a dry run takes the same
 * decisions as a real one. */
static inline void *gr_cuda_or_placeholder(void *address)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return address ? address : (void *)(uintptr_t)GR_CUDA_SCRATCH_ALIGNMENT;
}

/* Opts the kernel in to the launch's amount of shared memory on the current device. Call it
 * before putting a launch into a graph. */
cudaError_t gr_cuda_allow_shared(const gr_cuda_launch *launch);

/* Queues one launch on the current device. */
cudaError_t gr_cuda_start(const gr_cuda_launch *launch, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
