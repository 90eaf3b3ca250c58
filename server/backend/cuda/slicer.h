/* Cuts a chain of steps into slices: lists of launches of bounded work, each ending with one that
 * tells the host. It launches nothing. */
#ifndef GR_SERVER_BACKEND_CUDA_SLICER_H
#define GR_SERVER_BACKEND_CUDA_SLICER_H

#include "server/backend/backend.h"
#include "server/backend/cuda/completion.h"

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

    /* What comes next. All zero at the start. */
    size_t step, launch;
    uint32_t block;
    bool compiled;
    gr_cuda_program program;
} gr_slicer;

gpureduce_status gr_slicer_measure(const gr_job *steps, size_t count, uint64_t scratch_limit,
                                   gr_demand *demand, gr_error *error);

/* Starts on steps that gr_slicer_measure() accepted. */
void gr_slicer_start(gr_slicer *slicer, const gr_job *steps, size_t count, uint64_t scratch_limit,
                     void *scratch, gr_chain_state *state, gr_completion *completion);

void gr_slicer_next(gr_slicer *slicer, gr_slice *slice);

#endif
