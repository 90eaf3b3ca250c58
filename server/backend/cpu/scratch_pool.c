/* Lends, keeps and evicts blocks of host scratch memory. See scratch_pool.h. */
#include "server/backend/cpu/scratch_pool.h"

#include <malloc.h>
#include <stdlib.h>

/* A block of more than MAX_SLACK times a task's need is still lent, but that does not count as
 * using it. Small tasks therefore cannot keep a large block from being released. */
enum { CACHE_LINE = 64, MIN_BLOCK = 64 << 10, MAX_SLACK = 8 };

bool gr_host_pool_has_room(const gr_host_pool *pool, uint64_t bytes)
{
    return bytes <= pool->limit - pool->lent_bytes;
}

static gr_host_block *unlink_block(gr_host_block **link)
{
    gr_host_block *block = *link;
    *link = block->next;
    block->next = NULL;
    return block;
}

/* Returns the link to the smallest spare block of at least `bytes`, or the end of the list. */
static gr_host_block **first_holding(gr_host_pool *pool, uint64_t bytes)
{
    gr_host_block **link = &pool->spare;
    while (*link && (*link)->capacity < bytes)
        link = &(*link)->next;
    return link;
}

static void evict(gr_host_pool *pool, gr_host_block **link)
{
    gr_host_block *block = unlink_block(link);
    pool->counters->scratch_bytes -= block->capacity;
    block->next = pool->evicted;
    pool->evicted = block;
}

/* Evicts spare blocks, largest first, until the pool holds at most `bytes` or has no spare. */
static void trim(gr_host_pool *pool, uint64_t bytes)
{
    while (pool->spare && pool->counters->scratch_bytes > bytes) {
        gr_host_block **link = &pool->spare;
        while ((*link)->next)
            link = &(*link)->next;
        evict(pool, link);
    }
}

/* While room is plentiful, sizes are rounded up to a power of two, so that a block also serves
 * later tasks of a similar size. Pages that no task touches cost nothing. */
static uint64_t capacity_for(const gr_host_pool *pool, uint64_t bytes)
{
    uint64_t capacity = MIN_BLOCK;
    while (capacity < bytes)
        capacity *= 2;
    return gr_host_pool_has_room(pool, 2 * capacity) ? capacity : bytes;
}

static gr_host_block *block_new(gr_host_pool *pool, uint64_t bytes)
{
    uint64_t capacity = capacity_for(pool, bytes);
    trim(pool, pool->limit - capacity);
    gr_host_block *block = malloc(sizeof *block + pool->header_size + CACHE_LINE + capacity);
    if (!block) {
        trim(pool, 0);
        return NULL;
    }
    char *start = (char *)block->header + pool->header_size;
    block->next = NULL;
    block->capacity = capacity;
    block->bytes = start + -(uintptr_t)start % CACHE_LINE;
    pool->counters->scratch_allocations++;
    pool->counters->scratch_bytes += capacity;
    return block;
}

gr_host_block *gr_host_pool_take(gr_host_pool *pool, uint64_t bytes)
{
    gr_host_block **link = first_holding(pool, bytes);
    gr_host_block *block = *link ? unlink_block(link) : block_new(pool, bytes);
    if (!block)
        return NULL;
    block->oversized = block->capacity > MIN_BLOCK && block->capacity / MAX_SLACK > bytes;
    pool->lent_bytes += block->capacity;
    return block;
}

void gr_host_pool_give_back(gr_host_pool *pool, gr_host_block *block, int64_t now_ms)
{
    if (!block->oversized)
        block->used_ms = now_ms;
    gr_host_block **link = first_holding(pool, block->capacity);
    pool->lent_bytes -= block->capacity;
    block->next = *link;
    *link = block;
}

int gr_host_pool_evict_idle(gr_host_pool *pool, int64_t now_ms)
{
    int64_t due_ms = -1;
    for (gr_host_block **link = &pool->spare; *link;) {
        int64_t left_ms = (*link)->used_ms + GR_SCRATCH_IDLE_MS - now_ms;
        if (left_ms <= 0) {
            evict(pool, link);
            continue;
        }
        if (due_ms < 0 || left_ms < due_ms)
            due_ms = left_ms;
        link = &(*link)->next;
    }
    return (int)due_ms;
}

void gr_host_blocks_free(gr_host_block *blocks)
{
    while (blocks)
        free(unlink_block(&blocks));
#ifdef __GLIBC__
    malloc_trim(0); /* otherwise glibc keeps the pages of freed blocks of up to 32 MiB */
#endif
}
