#include "server/cuda/pool.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LEAST_BLOCK = 8 << 20,
    LARGEST_ROUNDING = 128 << 20,
    MOST_SLACK = 8,
    STOCK_BLOCKS = 4,
};

gpureduce_status gr_pool_new(gr_pool *scratch, uint64_t bytes, gr_pool_block **block,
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
    *block = made;
    return GPUREDUCE_OK;
}

void gr_pool_free(gr_pool *scratch, gr_pool_block *block)
{
    if (!block)
        return;
    cudaFreeAsync(block->data, scratch->stream);
    scratch->device->backend.counters.scratch_bytes -= block->bytes;
    scratch->stock -= block->in_stock;
    scratch->untrimmed = true;
    scratch->last_use_us = gr_device_now_us();
    free(block);
}

static uint64_t spare_bytes(const gr_pool *scratch, bool with_stock)
{
    uint64_t bytes = 0;
    for (const gr_pool_block *block = scratch->spare; block; block = block->next)
        bytes += with_stock || !block->in_stock ? block->bytes : 0;
    return bytes;
}

/* Gives the spare blocks back to the driver, which can hold up the loop. False if there was nothing
 * to give. */
static bool trim(gr_pool *scratch, bool with_stock)
{
    for (gr_pool_block **link = &scratch->spare; *link;) {
        gr_pool_block *block = *link;
        if (block->in_stock && !with_stock) {
            link = &block->next;
        } else {
            *link = block->next;
            gr_pool_free(scratch, block);
        }
    }
    if (!scratch->untrimmed)
        return false;
    cudaStreamSynchronize(scratch->stream);
    cudaMemPoolTrimTo(scratch->pool, 0);
    scratch->untrimmed = false;
    return true;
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
    /* Rounding up lets a new block serve the next job too. A small job leaves a far larger block
     * to the large ones, while there is room for another. */
    uint64_t rounded = LEAST_BLOCK;
    while (rounded < bytes)
        rounded += rounded < LARGEST_ROUNDING ? rounded : LARGEST_ROUNDING;
    gr_pool_block **link = first_of_size(scratch, bytes);
    gr_error refusal;
    if ((!*link || (*link)->bytes > MOST_SLACK * rounded) &&
        gr_pool_new(scratch, rounded, block, &refusal) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    if (*link) {
        *block = *link;
        *link = (*block)->next;
        return GPUREDUCE_OK;
    }
    /* Spare blocks go only if that can make room. */
    const gr_backend *backend = &scratch->device->backend;
    uint64_t lent = backend->counters.scratch_bytes - spare_bytes(scratch, true);
    if (bytes > backend->scratch_limit - lent)
        return gr_fail_scratch_limit(error, backend, bytes);
    if (gr_pool_new(scratch, bytes, block, &refusal) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    if (trim(scratch, true))
        return gr_pool_new(scratch, bytes, block, error);
    *error = refusal;
    return error->status;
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
    scratch->last_use_us = gr_device_now_us();
}

int gr_pool_rest(gr_pool *scratch)
{
    if (!scratch->untrimmed && !spare_bytes(scratch, false))
        return -1;
    uint64_t idle_ms = (gr_device_now_us() - scratch->last_use_us) / 1000;
    if (idle_ms < GR_SCRATCH_IDLE_MS)
        return (int)(GR_SCRATCH_IDLE_MS - idle_ms);
    trim(scratch, false);
    return -1;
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
        if (gr_pool_new(scratch, LEAST_BLOCK, &block, &ignored) == GPUREDUCE_OK)
            gr_pool_give(scratch, block);
    }
    return result;
}

void gr_pool_destroy(gr_pool *scratch)
{
    if (scratch->pool) {
        trim(scratch, true);
        cudaMemPoolDestroy(scratch->pool);
    }
    if (scratch->stream)
        cudaStreamDestroy(scratch->stream);
}
