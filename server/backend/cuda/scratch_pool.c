/* Lends, keeps and releases blocks of device scratch memory. See scratch_pool.h. */
#include "server/backend/cuda/scratch_pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    /* Block sizes double from MIN_BLOCK to MAX_ROUNDING, and then rise in steps of that size. */
    MIN_BLOCK = 8 << 20,
    MAX_ROUNDING = 128 << 20,
    /* A spare block is lent only if it is less than this many times the size that is wanted. */
    MAX_SLACK = 8,
    RESERVE_BLOCKS = 4,
    IDLE_US = 1000 * GR_SCRATCH_IDLE_MS,
    /* Trimming may wait for running kernels, so a busy device is trimmed only to release this much.
     * The peaks of a steady load leave less than this unused. */
    MIN_BUSY_TRIM_BYTES = 128 << 20,
};

static gpureduce_status allocate(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                 gr_error *error)
{
    gr_backend *backend = &pool->device->backend;
    if (bytes > backend->scratch_limit - backend->counters.scratch_bytes)
        return gr_fail_scratch_limit(error, backend, bytes);
    gr_device_block *made = calloc(1, sizeof *made);
    cudaError_t result =
        made && bytes <= backend->device_bytes
            ? cudaMallocFromPoolAsync(&made->data, bytes, pool->handle, pool->stream)
            : cudaErrorMemoryAllocation;
    if (result == cudaSuccess)
        result = cudaStreamSynchronize(pool->stream);
    if (result != cudaSuccess) {
        free(made);
        gpureduce_status status = gr_device_check(result, "allocating scratch memory", error);
        if (status == GPUREDUCE_DEVICE_FAULT)
            gr_device_fail(pool->device, result);
        if (status != GPUREDUCE_NO_MEMORY)
            return status;
        return gr_fail(error, GPUREDUCE_NO_MEMORY,
                       "the GPU has no room for the job's %" PRIu64 " bytes of scratch memory",
                       bytes);
    }
    made->bytes = bytes;
    backend->counters.scratch_allocations++;
    backend->counters.scratch_bytes += bytes;
    pool->peak_bytes = MAX(pool->peak_bytes, backend->counters.scratch_bytes);
    *block = made;
    return GPUREDUCE_OK;
}

void gr_device_block_free(gr_device_pool *pool, gr_device_block *block)
{
    if (!block)
        return;
    cudaFreeAsync(block->data, pool->stream);
    gr_backend_counters *counters = &pool->device->backend.counters;
    if (counters->scratch_bytes == pool->peak_bytes)
        pool->needed_us = gr_device_now_us();
    counters->scratch_bytes -= block->bytes;
    pool->reserve_count -= block->in_reserve;
    pool->untrimmed = true;
    free(block);
}

static gr_device_block *unlink_block(gr_device_block **link)
{
    gr_device_block *block = *link;
    *link = block->next;
    return block;
}

static void free_spares(gr_device_pool *pool)
{
    while (pool->spare)
        gr_device_block_free(pool, unlink_block(&pool->spare));
}

/* Returns freed memory to the driver, which can stall the loop. Returns false if there was none. */
static bool trim(gr_device_pool *pool)
{
    if (!pool->untrimmed)
        return false;
    cudaStreamSynchronize(pool->stream);
    cudaMemPoolTrimTo(pool->handle, 0);
    pool->untrimmed = false;
    pool->peak_bytes = pool->device->backend.counters.scratch_bytes;
    return true;
}

gpureduce_status gr_device_block_new(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                     gr_error *error)
{
    /* Keep the spare blocks if the request would pass the limit even without them. */
    const gr_backend *backend = &pool->device->backend;
    uint64_t lent = backend->counters.scratch_bytes;
    for (const gr_device_block *spare = pool->spare; spare; spare = spare->next)
        lent -= spare->bytes;
    if (bytes > backend->scratch_limit - lent)
        return gr_fail_scratch_limit(error, backend, bytes);
    gr_error refusal;
    if (allocate(pool, bytes, block, &refusal) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    free_spares(pool);
    if (trim(pool))
        return allocate(pool, bytes, block, error);
    *error = refusal;
    return error->status;
}

/* Returns the link to the smallest spare block of at least `bytes`, or the end of the list. */
static gr_device_block **first_of_size(gr_device_pool *pool, uint64_t bytes)
{
    gr_device_block **link = &pool->spare;
    while (*link && (*link)->bytes < bytes)
        link = &(*link)->next;
    return link;
}

gpureduce_status gr_device_pool_take(gr_device_pool *pool, uint64_t bytes, gr_device_block **block,
                                     gr_error *error)
{
    *block = NULL;
    if (bytes == 0)
        return GPUREDUCE_OK;
    /* Rounding up lets a new block serve later jobs of a similar size too. */
    uint64_t rounded = MIN_BLOCK;
    while (rounded < bytes)
        rounded += rounded < MAX_ROUNDING ? rounded : MAX_ROUNDING;
    gr_device_block **link = first_of_size(pool, bytes);
    if (*link && (*link)->bytes < MAX_SLACK * rounded) {
        *block = unlink_block(link);
        return GPUREDUCE_OK;
    }
    gr_error refusal;
    if (allocate(pool, rounded, block, &refusal) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    /* There is no room beside a spare block that is far too large. Lending it would make small jobs
     * run one at a time, and would keep it from ever becoming idle. So it is freed, and the driver
     * takes the new block from its memory. */
    if (*link) {
        gr_device_block_free(pool, unlink_block(link));
        if (allocate(pool, rounded, block, &refusal) == GPUREDUCE_OK)
            return GPUREDUCE_OK;
    }
    return gr_device_block_new(pool, bytes, block, error);
}

void gr_device_pool_give_back(gr_device_pool *pool, gr_device_block *block)
{
    if (!block)
        return;
    if (!block->in_reserve && block->bytes == MIN_BLOCK && pool->reserve_count < RESERVE_BLOCKS) {
        block->in_reserve = true;
        pool->reserve_count++;
    }
    gr_device_block **link = first_of_size(pool, block->bytes);
    block->next = *link;
    *link = block;
    block->used_us = gr_device_now_us();
}

static bool is_idle(const gr_device_block *spare, uint64_t now_us)
{
    return !spare->in_reserve && now_us - spare->used_us >= IDLE_US;
}

/* Releases the idle spare blocks, and the freed memory that has not been needed for as long,
 * provided that together they come to `min_bytes`. */
static void release_idle(gr_device_pool *pool, uint64_t now_us, uint64_t min_bytes)
{
    const gr_backend *backend = &pool->device->backend;
    bool due = pool->untrimmed && now_us - pool->needed_us >= IDLE_US;
    uint64_t bytes = due ? pool->peak_bytes - backend->counters.scratch_bytes : 0;
    for (const gr_device_block *spare = pool->spare; spare; spare = spare->next)
        bytes += is_idle(spare, now_us) ? spare->bytes : 0;
    if ((!due && !bytes) || bytes < min_bytes || backend->failure.status != GPUREDUCE_OK)
        return;
    for (gr_device_block **link = &pool->spare; *link;) {
        if (is_idle(*link, now_us))
            gr_device_block_free(pool, unlink_block(link));
        else
            link = &(*link)->next;
    }
    trim(pool);
}

void gr_device_pool_trim(gr_device_pool *pool)
{
    release_idle(pool, gr_device_now_us(), MIN_BUSY_TRIM_BYTES);
}

int gr_device_pool_prepare_to_sleep(gr_device_pool *pool)
{
    uint64_t now_us = gr_device_now_us();
    release_idle(pool, now_us, 0);
    uint64_t oldest_us = pool->untrimmed ? pool->needed_us : UINT64_MAX;
    for (const gr_device_block *spare = pool->spare; spare; spare = spare->next)
        if (!spare->in_reserve)
            oldest_us = MIN(oldest_us, spare->used_us);
    if (oldest_us == UINT64_MAX || now_us - oldest_us >= IDLE_US)
        return -1;
    return (int)((oldest_us + IDLE_US - now_us + 999) / 1000);
}

cudaError_t gr_device_pool_init(gr_device_pool *pool, gr_device *device)
{
    pool->device = device;
    struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {cudaMemLocationTypeDevice, device->config.device}};
    /* Unmapping can wait for running kernels, so the driver must do it only when we trim the
     * pool. */
    uint64_t never = UINT64_MAX;
    cudaError_t result = cudaStreamCreateWithFlags(&pool->stream, cudaStreamNonBlocking);
    if (result == cudaSuccess)
        result = cudaMemPoolCreate(&pool->handle, &properties);
    if (result == cudaSuccess)
        result = cudaMemPoolSetAttribute(pool->handle, cudaMemPoolAttrReleaseThreshold, &never);
    for (int i = 0; i < RESERVE_BLOCKS && result == cudaSuccess; i++) {
        gr_device_block *block = NULL;
        gr_error ignored;
        if (allocate(pool, MIN_BLOCK, &block, &ignored) == GPUREDUCE_OK)
            gr_device_pool_give_back(pool, block);
    }
    return result;
}

void gr_device_pool_destroy(gr_device_pool *pool)
{
    if (pool->handle) {
        free_spares(pool);
        trim(pool);
        cudaMemPoolDestroy(pool->handle);
    }
    if (pool->stream)
        cudaStreamDestroy(pool->stream);
}
