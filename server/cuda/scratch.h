/* Scratch memory for tasks. Blocks are kept when their task ends, so warm traffic allocates
 * nothing, and large ones go back to the driver once the daemon has been idle for a while. */
#ifndef GR_SERVER_CUDA_SCRATCH_H
#define GR_SERVER_CUDA_SCRATCH_H

#include "server/cuda/device.h"

typedef struct gr_scratch_block {
    struct gr_scratch_block *next;
    void *data;
    uint64_t bytes;
} gr_scratch_block;

typedef struct gr_scratch {
    gr_device *device;
    cudaMemPool_t pool;
    cudaStream_t stream;     /* runs nothing, so waiting for it takes no time */
    gr_scratch_block *spare; /* by rising size */
    uint64_t last_use_us;
} gr_scratch;

cudaError_t gr_scratch_init(gr_scratch *scratch, gr_device *device);
void gr_scratch_destroy(gr_scratch *scratch);

/* A block of at least `bytes`, or NULL if that is 0. */
gpureduce_status gr_scratch_take(gr_scratch *scratch, uint64_t bytes, gr_scratch_block **block,
                                 gr_error *error);
/* Takes NULL. */
void gr_scratch_give(gr_scratch *scratch, gr_scratch_block *block);

/* For a block that stays out for long: of just `bytes`, and not kept afterwards. */
gpureduce_status gr_scratch_new(gr_scratch *scratch, uint64_t bytes, gr_scratch_block **block,
                                gr_error *error);
void gr_scratch_free(gr_scratch *scratch, gr_scratch_block *block);

/* Call when idle. Returns the milliseconds until it has more to give back, or -1. */
int gr_scratch_rest(gr_scratch *scratch);

#endif
