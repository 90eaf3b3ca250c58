/* The scratch memory of large tasks, kept between them so that warm traffic allocates nothing.
 *
 * All of this runs on the loop thread. Freeing a large block is slow, so a block that has to go is
 * only put on the `evicted` list, for the caller to have freed elsewhere.
 */
#ifndef GR_SERVER_BACKEND_CPU_SCRATCH_POOL_H
#define GR_SERVER_BACKEND_CPU_SCRATCH_POOL_H

#include "server/backend/backend.h"

typedef struct gr_host_block {
    struct gr_host_block *next;
    uint64_t capacity;
    int64_t used_ms; /* when a task of about its size last gave it back */
    bool oversized;  /* for the task that has it */
    char *bytes;
    max_align_t header[]; /* the holder's own, and outside the limit */
} gr_host_block;

typedef struct gr_host_pool {
    uint64_t limit;
    size_t header_size;
    gr_backend_counters *counters;
    uint64_t lent_bytes;
    gr_host_block *spare; /* smallest first */
    gr_host_block *evicted;
} gr_host_pool;

/* Whether the limit leaves this much beside the blocks that are lent. */
bool gr_host_pool_has_room(const gr_host_pool *pool, uint64_t bytes);

/* There must be room. NULL if memory has run out. */
gr_host_block *gr_host_pool_take(gr_host_pool *pool, uint64_t bytes);
void gr_host_pool_give_back(gr_host_pool *pool, gr_host_block *block, int64_t now_ms);

/* Evicts the spare blocks that are out of use. Returns the milliseconds until the next is, or -1.
 */
int gr_host_pool_evict_idle(gr_host_pool *pool, int64_t now_ms);

/* Frees a list of blocks, on any thread. */
void gr_host_blocks_free(gr_host_block *blocks);

#endif
