#include "server/backend/cpu/scratch_pool.h"

#include <malloc.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, LEAST_BLOCK = 64 << 10, MOST_SLACK = 8 };

bool gr_scratch_has_room(const gr_scratch_pool *pool, uint64_t bytes)
{
    return bytes <= pool->limit - pool->lent_bytes;
}

static gr_scratch *unlink_block(gr_scratch **link)
{
    gr_scratch *block = *link;
    *link = block->next;
    block->next = NULL;
    return block;
}

static gr_scratch **first_holding(gr_scratch_pool *pool, uint64_t bytes)
{
    gr_scratch **link = &pool->spare;
    while (*link && (*link)->capacity < bytes)
        link = &(*link)->next;
    return link;
}

static void evict(gr_scratch_pool *pool, gr_scratch **link)
{
    gr_scratch *block = unlink_block(link);
    pool->counters->scratch_bytes -= block->capacity;
    block->next = pool->evicted;
    pool->evicted = block;
}

/* Evicts spare blocks, largest first, until the pool holds at most `bytes` or has no spare. */
static void trim(gr_scratch_pool *pool, uint64_t bytes)
{
    while (pool->spare && pool->counters->scratch_bytes > bytes) {
        gr_scratch **link = &pool->spare;
        while ((*link)->next)
            link = &(*link)->next;
        evict(pool, link);
    }
}

/* Powers of two, so that a block serves the next task of a like size too. Pages that no task
 * touches cost nothing. */
static uint64_t capacity_for(const gr_scratch_pool *pool, uint64_t bytes)
{
    uint64_t capacity = LEAST_BLOCK;
    while (capacity < bytes)
        capacity *= 2;
    return gr_scratch_has_room(pool, 2 * capacity) ? capacity : bytes;
}

static gr_scratch *block_new(gr_scratch_pool *pool, uint64_t bytes)
{
    uint64_t capacity = capacity_for(pool, bytes);
    trim(pool, pool->limit - capacity);
    gr_scratch *block = malloc(sizeof *block + pool->header_size + CACHE_LINE + capacity);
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

gr_scratch *gr_scratch_take(gr_scratch_pool *pool, uint64_t bytes)
{
    gr_scratch **link = first_holding(pool, bytes);
    gr_scratch *block = *link ? unlink_block(link) : block_new(pool, bytes);
    if (!block)
        return NULL;
    block->oversized = block->capacity > LEAST_BLOCK && block->capacity / MOST_SLACK > bytes;
    pool->lent_bytes += block->capacity;
    return block;
}

void gr_scratch_give_back(gr_scratch_pool *pool, gr_scratch *block, int64_t now_ms)
{
    if (!block->oversized)
        block->used_ms = now_ms;
    gr_scratch **link = first_holding(pool, block->capacity);
    pool->lent_bytes -= block->capacity;
    block->next = *link;
    *link = block;
}

int gr_scratch_age(gr_scratch_pool *pool, int64_t now_ms)
{
    int64_t due_ms = -1;
    for (gr_scratch **link = &pool->spare; *link;) {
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

void gr_scratch_free(gr_scratch *blocks)
{
    while (blocks)
        free(unlink_block(&blocks));
#ifdef __GLIBC__
    malloc_trim(0); /* or the heap keeps the pages of blocks up to 32 MiB */
#endif
}
