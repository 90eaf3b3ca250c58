/* How the GPU tells the host that a slice has ended, and whether a step found bad data.
 *
 * A one-thread signalling kernel follows each step of a chain, or each set of steps that run
 * together, and ends each slice. It writes to a completion in mapped host memory, which the loop
 * polls without calling the driver. */
#ifndef GR_SERVER_BACKEND_CUDA_COMPLETION_H
#define GR_SERVER_BACKEND_CUDA_COMPLETION_H

#include "kernels/cuda/core/program.h"

#include <stdalign.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What the kernels of one chain share, in device memory. It is all zero between chains. */
typedef struct gr_chain_state {
    /* Where the running steps report bad data, in their order. */
    gpureduce_fault faults[GPUREDUCE_MAX_CHAIN];
    uint32_t abort_flag; /* set once a step has failed, so that later steps do nothing */
} gr_chain_state;

/* The outcome of a slice, in mapped host memory. The host zeroes it before it launches the slice.
 * The alignment keeps the completions of different chains in different cache lines. */
typedef struct gr_completion {
    alignas(128) uint32_t done;
    uint32_t failed_step;
    gpureduce_fault fault;
} gr_completion;

/* Consecutive steps of a chain that run together. Most often there is one. */
typedef struct gr_step_range {
    uint32_t first, count;
} gr_step_range;

/* What has ended when a signalling kernel runs. These flags may be combined. */
enum {
    GR_END_OF_STEP = 1 << 0,  /* Moves the first fault to the completion, and aborts later steps. */
    GR_END_OF_SLICE = 1 << 1, /* Sets `done`. */
    GR_END_OF_CHAIN = 1 << 2  /* Clears the abort flag for the next chain that uses the state. */
};

/* Describes a launch of the signalling kernel. If `ends` is 0 the kernel touches no memory, and the
 * pointers may be NULL. */
gr_cuda_launch gr_signal_completion(gr_chain_state *state, gr_completion *completion,
                                    gr_step_range steps, unsigned ends);

#ifdef __cplusplus
}
#endif

#endif
