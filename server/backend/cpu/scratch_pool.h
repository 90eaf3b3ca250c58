/* The heap memory that large tasks use as scratch. Which task may take some is decided in
 * scratch_queue.h. A block is kept as a spare when its task ends, so steady traffic allocates
 * nothing.
 *
 * The pool is used only on the loop thread. Freeing a large block is slow, so the pool just moves
 * an unwanted block to its `evicted` list, and the caller has another thread free it. */
#ifndef GR_SERVER_BACKEND_CPU_SCRATCH_POOL_H
#define GR_SERVER_BACKEND_CPU_SCRATCH_POOL_H

#include "server/backend/backend.h"

typedef struct gr_host_block {
    struct gr_host_block *next;
    uint64_t capacity;
    int64_t used_ms; /* when a task of about its size last gave it back */
    bool oversized;  /* it is far larger than the task that holds it needs */
    char *bytes;
    max_align_t header[]; /* for the holder's bookkeeping, and not counted against the limit */
} gr_host_block;

typedef struct gr_host_pool {
    uint64_t limit;
    size_t header_size;
    gr_backend_counters *counters;
    uint64_t lent_bytes;
    gr_host_block *spare; /* blocks that no task holds, the smallest first */
    gr_host_block *evicted;
} gr_host_pool;

/* Returns true if `bytes` fit within the limit beside the blocks that are lent. */
bool gr_host_pool_has_room(const gr_host_pool *pool, uint64_t bytes);

/* Lends a block of at least `bytes`, for which the pool must have room. Returns NULL if the system
 * has no memory for it. */
gr_host_block *gr_host_pool_take(gr_host_pool *pool, uint64_t bytes);
void gr_host_pool_give_back(gr_host_pool *pool, gr_host_block *block, int64_t now_ms);

/* Evicts the spare blocks that have been idle for GR_SCRATCH_IDLE_MS. Returns the milliseconds
 * until the next one is due, or -1 if no spare block is left. */
int gr_host_pool_evict_idle(gr_host_pool *pool, int64_t now_ms);

/* Frees a list of blocks. Any thread may call this. */
void gr_host_blocks_free(gr_host_block *blocks);

#endif
