/* Scratch memory for tasks. Blocks are kept when their task ends, so warm traffic allocates
 * nothing. One that has not been used for a while goes back to the driver, unless it is one of a
 * stock of a few small ones. The stock goes only to make room, and fills up again from later tasks.
 */
#ifndef GR_SERVER_BACKEND_CUDA_SCRATCH_POOL_H
#define GR_SERVER_BACKEND_CUDA_SCRATCH_POOL_H

#include "server/backend/cuda/device.h"

typedef struct gr_device_block {
    struct gr_device_block *next;
    void *data;
    uint64_t bytes;
    uint64_t used_us; /* when its last task ended */
    bool in_reserve;
} gr_device_block;

typedef struct gr_device_pool {
    gr_device *device;
    cudaMemPool_t handle;
    cudaStream_t stream;    /* runs nothing, so waiting for it takes no time */
    gr_device_block *spare; /* by rising size */
    unsigned reserve_count; /* blocks in it, spare or not */
    bool untrimmed;         /* freed memory has not gone back to the driver yet */
    uint64_t peak_bytes; /* the most in blocks since the last trim, which the driver still holds */
    uint64_t needed_us;  /* when the freed memory was last all in use */
} gr_device_pool;

cudaError_t gr_device_pool_init(gr_device_pool *pool, gr_device *device);
void gr_device_pool_destroy(gr_device_pool *pool);

/* A block of at least `bytes`, or NULL if that is 0. */
gpureduce_status gr_device_pool_take(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                     gr_error *error);
/* Takes NULL. */
void gr_device_pool_give_back(gr_device_pool *pool, gr_device_block *block);

/* For a block that stays out for long: of just `bytes`, and not kept afterwards. */
gpureduce_status gr_device_block_new(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                     gr_error *error);
void gr_device_block_free(gr_device_pool *pool, gr_device_block *block);

/* Call now and then, however busy. Gives back what is out of use, if that is much. */
void gr_device_pool_trim(gr_device_pool *pool);

/* Call when idle. Gives back all that is out of use. Returns the milliseconds until it has more to
 * give back, or -1. */
int gr_device_pool_prepare_to_sleep(gr_device_pool *pool);

#endif
