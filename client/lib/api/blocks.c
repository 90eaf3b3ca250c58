#include "client/lib/api/blocks.h"

#include "client/lib/api/buffers.h"
#include "client/lib/api/uncached_copy.h"
#include "client/lib/link/calls.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LEASE_ALIGNMENT = 256,
    MIN_BLOCK_BYTES = 1 << 20,
    /* Blocks count against the daemon's limit on pinned memory, so no more than this is kept. */
    POOL_BYTES = 64 << 20
};

/* A block of an earlier connection is never used again: a job of that connection may still be
 * writing to it, and after a fork it is the parent's. */
static gr_block *find_room(const gpureduce_client *client, uint64_t bytes)
{
    for (gr_block *block = LIST_FIRST(&client->blocks); block; block = LIST_NEXT(block, siblings))
        if (block->buffer->session == client->session &&
            block->used + bytes <= block->buffer->bytes)
            return block;
    return NULL;
}

static gpureduce_status add_block(gpureduce_client *client, uint64_t bytes)
{
    gpureduce_buffer *buffer = NULL;
    TRY(gr_buffer_make(client, GPUREDUCE_HOST, bytes, &buffer));
    gr_block *block = malloc(sizeof *block);
    if (!block) {
        gr_buffer_free(buffer);
        return FAIL_MEMORY();
    }
    *block = (gr_block){.buffer = buffer};
    LIST_INSERT_HEAD(&client->blocks, block, siblings);
    client->block_bytes += bytes;
    return GPUREDUCE_OK;
}

/* Adds a block with room for `bytes`, or waits for a reply that may give some room back. */
static gpureduce_status make_room(gpureduce_client *client, uint64_t bytes)
{
    /* A block that will be kept is rounded up, so that it also serves later jobs. */
    uint64_t size = client->stages_jobs ? MIN_BLOCK_BYTES : bytes;
    while (size < bytes)
        size *= 2;
    gr_idle_blocks_free(client, size < POOL_BYTES ? POOL_BYTES - size : 0);
    bool busy = client->unanswered > client->unanswered_cleanups;
    if (!busy || client->block_bytes + size <= POOL_BYTES) {
        gpureduce_status status = add_block(client, size);
        if (status == GPUREDUCE_LIMIT && size > bytes)
            status = add_block(client, bytes);
        if (status != GPUREDUCE_LIMIT || !busy)
            return status;
    }
    if (gr_calls_await_any(client))
        return GPUREDUCE_OK;
    return FAIL(GPUREDUCE_TIMEOUT,
                "earlier jobs held all the staging memory for %" PRId64
                " ms, so the request was not sent",
                client->timeout_ms);
}

gpureduce_status gr_lease_begin(gpureduce_client *client, uint64_t bytes, gr_lease *lease)
{
    gr_block *block = NULL;
    while (!(block = find_room(client, bytes)))
        TRY(make_room(client, bytes));
    *lease = (gr_lease){block, block->used, bytes};
    block->used += bytes + -bytes % LEASE_ALIGNMENT;
    block->leases++;
    return GPUREDUCE_OK;
}

void gr_blocks_trim(gpureduce_client *client)
{
    uint64_t kept = client->stages_jobs ? POOL_BYTES : 0;
    if (client->block_bytes > kept)
        gr_idle_blocks_free(client, kept);
}

void gr_pinned_fill(const gpureduce_client *client, char *to, const char *from, size_t bytes)
{
    if (strcmp(client->backend, "cpu") == 0)
        memcpy(to, from, bytes);
    else
        gr_uncached_copy(to, from, bytes);
}
