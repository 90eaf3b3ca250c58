#include "server/backend/cuda/scratch_pool.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LEAST_BLOCK = 8 << 20,
    LARGEST_ROUNDING = 128 << 20,
    MOST_SLACK = 8,
    STOCK_BLOCKS = 4,
    IDLE_US = 1000 * GR_SCRATCH_IDLE_MS,
    /* Trimming may wait for running kernels. Less than this is what a steady load's peaks leave. */
    WORTH_A_STALL = 128 << 20,
};

static gpureduce_status allocate(gr_pool *scratch, uint64_t bytes, gr_pool_block **block,
                                 gr_error *error)
{
    gr_backend *backend = &scratch->device->backend;
    if (bytes > backend->scratch_limit - backend->counters.scratch_bytes)
        return gr_fail_scratch_limit(error, backend, bytes);
    gr_pool_block *made = calloc(1, sizeof *made);
    cudaError_t result =
        made && bytes <= backend->device_bytes
            ? cudaMallocFromPoolAsync(&made->data, bytes, scratch->pool, scratch->stream)
            : cudaErrorMemoryAllocation;
    if (result == cudaSuccess)
        result = cudaStreamSynchronize(scratch->stream);
    if (result != cudaSuccess) {
        free(made);
        gpureduce_status status = gr_device_check(result, "allocating scratch memory", error);
        if (status == GPUREDUCE_DEVICE_FAULT)
            gr_device_fail(scratch->device, result);
        if (status != GPUREDUCE_NO_MEMORY)
            return status;
        return gr_fail(error, GPUREDUCE_NO_MEMORY,
                       "the GPU has no room for the job's %" PRIu64 " bytes of scratch memory",
                       bytes);
    }
    made->bytes = bytes;
    backend->counters.scratch_allocations++;
    backend->counters.scratch_bytes += bytes;
    scratch->peak_bytes = MAX(scratch->peak_bytes, backend->counters.scratch_bytes);
    *block = made;
    return GPUREDUCE_OK;
}

void gr_pool_free(gr_pool *scratch, gr_pool_block *block)
{
    if (!block)
        return;
    cudaFreeAsync(block->data, scratch->stream);
    gr_backend_counters *counters = &scratch->device->backend.counters;
    if (counters->scratch_bytes == scratch->peak_bytes)
        scratch->needed_us = gr_device_now_us();
    counters->scratch_bytes -= block->bytes;
    scratch->stock -= block->in_stock;
    scratch->untrimmed = true;
    free(block);
}

static gr_pool_block *unlink_block(gr_pool_block **link)
{
    gr_pool_block *block = *link;
    *link = block->next;
    return block;
}

static void free_spares(gr_pool *scratch)
{
    while (scratch->spare)
        gr_pool_free(scratch, unlink_block(&scratch->spare));
}

/* Gives freed memory back to the driver, which can hold up the loop. False if there was none. */
static bool trim(gr_pool *scratch)
{
    if (!scratch->untrimmed)
        return false;
    cudaStreamSynchronize(scratch->stream);
    cudaMemPoolTrimTo(scratch->pool, 0);
    scratch->untrimmed = false;
    scratch->peak_bytes = scratch->device->backend.counters.scratch_bytes;
    return true;
}

gpureduce_status gr_pool_new(gr_pool *scratch, uint64_t bytes, gr_pool_block **block,
                             gr_error *error)
{
    /* Spare blocks go only if that can make room. */
    const gr_backend *backend = &scratch->device->backend;
    uint64_t lent = backend->counters.scratch_bytes;
    for (const gr_pool_block *spare = scratch->spare; spare; spare = spare->next)
        lent -= spare->bytes;
    if (bytes > backend->scratch_limit - lent)
        return gr_fail_scratch_limit(error, backend, bytes);
    gr_error refusal;
    if (allocate(scratch, bytes, block, &refusal) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    free_spares(scratch);
    if (trim(scratch))
        return allocate(scratch, bytes, block, error);
    *error = refusal;
    return error->status;
}

static gr_pool_block **first_of_size(gr_pool *scratch, uint64_t bytes)
{
    gr_pool_block **link = &scratch->spare;
    while (*link && (*link)->bytes < bytes)
        link = &(*link)->next;
    return link;
}

gpureduce_status gr_pool_take(gr_pool *scratch, uint64_t bytes, gr_pool_block **block,
                              gr_error *error)
{
    *block = NULL;
    if (bytes == 0)
        return GPUREDUCE_OK;
    /* Rounding up lets a new block serve the next job too. */
    uint64_t rounded = LEAST_BLOCK;
    while (rounded < bytes)
        rounded += rounded < LARGEST_ROUNDING ? rounded : LARGEST_ROUNDING;
    gr_pool_block **link = first_of_size(scratch, bytes);
    if (*link && (*link)->bytes < MOST_SLACK * rounded) {
        *block = unlink_block(link);
        return GPUREDUCE_OK;
    }
    gr_error refusal;
    if (allocate(scratch, rounded, block, &refusal) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    /* A far larger block is never lent: small jobs would run one at a time, and keep it in use for
     * good. The driver cuts the new one out of it. */
    if (*link) {
        gr_pool_free(scratch, unlink_block(link));
        if (allocate(scratch, rounded, block, &refusal) == GPUREDUCE_OK)
            return GPUREDUCE_OK;
    }
    return gr_pool_new(scratch, bytes, block, error);
}

void gr_pool_give(gr_pool *scratch, gr_pool_block *block)
{
    if (!block)
        return;
    if (!block->in_stock && block->bytes == LEAST_BLOCK && scratch->stock < STOCK_BLOCKS) {
        block->in_stock = true;
        scratch->stock++;
    }
    gr_pool_block **link = first_of_size(scratch, block->bytes);
    block->next = *link;
    *link = block;
    block->used_us = gr_device_now_us();
}

static bool is_unused(const gr_pool_block *spare, uint64_t now_us)
{
    return !spare->in_stock && now_us - spare->used_us >= IDLE_US;
}

/* Gives back what is out of use, if that comes to `least_bytes`. */
static void shed(gr_pool *scratch, uint64_t now_us, uint64_t least_bytes)
{
    const gr_backend *backend = &scratch->device->backend;
    bool due = scratch->untrimmed && now_us - scratch->needed_us >= IDLE_US;
    uint64_t bytes = due ? scratch->peak_bytes - backend->counters.scratch_bytes : 0;
    for (const gr_pool_block *spare = scratch->spare; spare; spare = spare->next)
        bytes += is_unused(spare, now_us) ? spare->bytes : 0;
    if ((!due && !bytes) || bytes < least_bytes || backend->failure.status != GPUREDUCE_OK)
        return;
    for (gr_pool_block **link = &scratch->spare; *link;) {
        if (is_unused(*link, now_us))
            gr_pool_free(scratch, unlink_block(link));
        else
            link = &(*link)->next;
    }
    trim(scratch);
}

void gr_pool_tend(gr_pool *scratch)
{
    shed(scratch, gr_device_now_us(), WORTH_A_STALL);
}

int gr_pool_rest(gr_pool *scratch)
{
    uint64_t now_us = gr_device_now_us();
    shed(scratch, now_us, 0);
    uint64_t oldest_us = scratch->untrimmed ? scratch->needed_us : UINT64_MAX;
    for (const gr_pool_block *spare = scratch->spare; spare; spare = spare->next)
        if (!spare->in_stock)
            oldest_us = MIN(oldest_us, spare->used_us);
    if (oldest_us == UINT64_MAX || now_us - oldest_us >= IDLE_US)
        return -1;
    return (int)((oldest_us + IDLE_US - now_us + 999) / 1000);
}

cudaError_t gr_pool_init(gr_pool *scratch, gr_device *device)
{
    scratch->device = device;
    struct cudaMemPoolProps pool = {.allocType = cudaMemAllocationTypePinned,
                                    .location = {cudaMemLocationTypeDevice, device->config.device}};
    /* Unmapping can wait for running kernels, so the pool does it only when trimmed. */
    uint64_t never = UINT64_MAX;
    cudaError_t result = cudaStreamCreateWithFlags(&scratch->stream, cudaStreamNonBlocking);
    if (result == cudaSuccess)
        result = cudaMemPoolCreate(&scratch->pool, &pool);
    if (result == cudaSuccess)
        result = cudaMemPoolSetAttribute(scratch->pool, cudaMemPoolAttrReleaseThreshold, &never);
    for (int i = 0; i < STOCK_BLOCKS && result == cudaSuccess; i++) {
        gr_pool_block *block = NULL;
        gr_error ignored;
        if (allocate(scratch, LEAST_BLOCK, &block, &ignored) == GPUREDUCE_OK)
            gr_pool_give(scratch, block);
    }
    return result;
}

void gr_pool_destroy(gr_pool *scratch)
{
    if (scratch->pool) {
        free_spares(scratch);
        trim(scratch);
        cudaMemPoolDestroy(scratch->pool);
    }
    if (scratch->stream)
        cudaStreamDestroy(scratch->stream);
}
