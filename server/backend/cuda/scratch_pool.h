/* The device memory that tasks use as scratch. Which task may take some is decided in
 * scratch_queue.h.
 *
 * A block is kept as a spare when its task ends, so steady traffic allocates nothing. A spare block
 * that stays idle for GR_SCRATCH_IDLE_MS goes back to the driver, except for a reserve of a few
 * small ones. The reserve is freed only to make room, and refills as later tasks give blocks
 * back. */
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
    cudaStream_t stream;    /* runs no kernels, so synchronising it takes no time */
    gr_device_block *spare; /* blocks that no task holds, the smallest first */
    unsigned reserve_count; /* blocks that belong to the reserve, whether spare or lent */

    /* A block that is freed stays mapped in the driver's pool until that pool is trimmed. */
    bool untrimmed;      /* a block has been freed since the last trim */
    uint64_t peak_bytes; /* the most that blocks held since the last trim, all still mapped */
    uint64_t needed_us;  /* when blocks last held `peak_bytes` */
} gr_device_pool;

cudaError_t gr_device_pool_init(gr_device_pool *pool, gr_device *device);
void gr_device_pool_destroy(gr_device_pool *pool);

/* Lends a block of at least `bytes`. If `bytes` is 0, `*block` is NULL. */
gpureduce_status gr_device_pool_take(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                     gr_error *error);
/* Keeps a lent block as a spare. `block` may be NULL. */
void gr_device_pool_give_back(gr_device_pool *pool, gr_device_block *block);

/* Allocates a block of exactly `bytes`, freeing the spare ones if that makes room. This suits a
 * holder that keeps its block for a long time, and then frees it instead of giving it back. */
gpureduce_status gr_device_block_new(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                     gr_error *error);
void gr_device_block_free(gr_device_pool *pool, gr_device_block *block);

/* Releases idle memory if there is enough of it to justify stalling the loop. Call it regularly,
 * however busy the device is. */
void gr_device_pool_trim(gr_device_pool *pool);

/* Releases all idle memory. Call it only when no slice is running. Returns the milliseconds until
 * more becomes idle, or -1 if none will. */
int gr_device_pool_prepare_to_sleep(gr_device_pool *pool);

#endif
