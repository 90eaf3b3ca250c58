/* Cuts a chain of steps into slices. A slice is a list of launches with a bounded amount of work,
 * and its last launch signals completion to the host. The slicer itself launches nothing. */
#ifndef GR_SERVER_BACKEND_CUDA_SLICER_H
#define GR_SERVER_BACKEND_CUDA_SLICER_H

#include "server/backend/backend.h"
#include "server/backend/cuda/completion.h"

/* The most launches that a slice may have, including those that signal completion. */
enum { GR_SLICE_LAUNCHES = 96 };

typedef struct gr_slice {
    size_t count;
    uint64_t cost;
    bool commits, last;
    gr_cuda_launch launches[GR_SLICE_LAUNCHES];
} gr_slice;

typedef struct gr_slicer {
    const gr_job *steps;
    size_t step_count;
    uint64_t scratch_limit;
    void *scratch;
    gr_chain_state *state;
    gr_completion *completion;

    /* The position at which the next slice begins. `program` is that of `step`, if `compiled`. */
    size_t step, launch;
    uint32_t block;
    bool compiled;
    gr_cuda_program program;
} gr_slicer;

/* The setting in which the daemon compiles a step, before it is given memory. */
gr_cuda_setting gr_slicer_setting(const gr_job *step, uint64_t scratch_limit);

/* Compiles the steps to learn their cost and scratch size. A job that would need more scratch
 * memory than `scratch_limit` is compiled to a slower form if it has one. 0 means no limit. */
gpureduce_status gr_slicer_measure(const gr_job *steps, size_t count, uint64_t scratch_limit,
                                   gr_demand *demand, gr_error *error);

/* Prepares to cut steps that gr_slicer_measure() has accepted, with the same `scratch_limit`. */
void gr_slicer_start(gr_slicer *slicer, const gr_job *steps, size_t count, uint64_t scratch_limit,
                     void *scratch, gr_chain_state *state, gr_completion *completion);

/* Fills in the next slice. It must not be called again once a slice is the `last`. */
void gr_slicer_next(gr_slicer *slicer, gr_slice *slice);

#endif
