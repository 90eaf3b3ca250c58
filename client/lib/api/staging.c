#include "client/lib/api/staging.h"

#include "client/lib/api/blocks.h"
#include "client/lib/api/buffers.h"
#include "client/lib/api/stream.h"

#include <stdlib.h>

enum {
    /* A larger array is streamed. Up to here, making a device buffer would cost about as much as
     * overlapping the copy with the transfer saves. */
    MAX_LEASED_BYTES = 16 << 20,
    /* gpureduce_next() promises a result to a wait with any timeout, so copying it out ends early
     * only if the daemon has been silent for at least this long. */
    MIN_PATIENCE_MS = 1000
};

static bool needs_staging(const gr_job *job, const gr_operand *operand)
{
    const gpureduce_array *array = gr_operand_array(job, operand);
    if (array->buffer || !array->data || array->dtype == GPUREDUCE_PLAN)
        return false;
    bool may_be_inline = operand->role == GR_OUT && operand->access == GR_WRITE;
    return gr_array_bytes(array) > (may_be_inline ? GPUREDUCE_MAX_INLINE : 0);
}

static bool is_streamed(const gr_staged_array *staged)
{
    return staged->whole && !staged->whole->data;
}

static char *pinned_data(const gr_staged_array *staged)
{
    return staged->whole ? staged->whole->data : gr_lease_data(&staged->lease);
}

static gpureduce_status make_stand_in(gpureduce_client *client, gr_staged_array *staged)
{
    if (staged->bytes <= MAX_LEASED_BYTES) {
        gpureduce_status status = gr_lease_begin(client, staged->bytes, &staged->lease);
        if (status != GPUREDUCE_LIMIT)
            return status;
    }
    gpureduce_status status =
        gr_buffer_make(client, GPUREDUCE_DEVICE, staged->bytes, &staged->whole);
    if (status == GPUREDUCE_LIMIT || status == GPUREDUCE_NO_MEMORY)
        return gr_buffer_make(client, GPUREDUCE_HOST, staged->bytes, &staged->whole);
    TRY(status);
    return gr_window_begin(client, staged);
}

static void point_at(gpureduce_array *array, const gr_staged_array *staged)
{
    array->buffer = staged->whole ? staged->whole : staged->lease.block->buffer;
    array->offset = staged->whole ? 0 : staged->lease.offset;
}

/* A job may read one array in several roles, as in the sum and the mean of one column. Returns true
 * if the array has been staged for an earlier one. */
static bool reuse(const gr_staging *staging, gpureduce_array *array)
{
    gr_staged_array wanted = gr_staged_array_of(array);
    for (size_t i = 0; i < staging->count; i++) {
        const gr_staged_array *staged = &staging->arrays[i];
        if (!staged->written && staged->memory == wanted.memory && staged->bytes == wanted.bytes) {
            point_at(array, staged);
            return true;
        }
    }
    return false;
}

static gpureduce_status stage(gpureduce_client *client, gpureduce_array *array, gr_access access,
                              gr_staged_array *staged)
{
    *staged = gr_staged_array_of(array);
    staged->written = access & GR_WRITE;
    TRY(make_stand_in(client, staged));
    point_at(array, staged);
    if (!(access & GR_READ))
        return GPUREDUCE_OK;
    if (!is_streamed(staged)) {
        gr_pinned_fill(client, pinned_data(staged), staged->memory, staged->bytes);
        return GPUREDUCE_OK;
    }
    TRY(gr_stream_in(client, staged));
    /* An output keeps its window, so that no limit can come between a job and its result. */
    if (!staged->written)
        gr_lease_end(&staged->lease);
    return GPUREDUCE_OK;
}

gpureduce_status gr_staging_begin(gpureduce_client *client, gr_job *job, gr_staging **staging)
{
    GR_EACH_OPERAND (operand, job) {
        if (!needs_staging(job, operand))
            continue;
        if (!*staging)
            *staging = calloc(1, sizeof **staging + job->operands.count * sizeof(gr_staged_array));
        if (!*staging)
            return FAIL_MEMORY();
        gpureduce_array *array = gr_operand_array(job, operand);
        if (gr_operand_is_written(operand) || !reuse(*staging, array))
            TRY(stage(client, array, operand->access, &(*staging)->arrays[(*staging)->count++]));
    }
    return GPUREDUCE_OK;
}

static gpureduce_status deliver(gpureduce_client *client, gr_staged_array *staged,
                                int64_t patience_ms)
{
    const gpureduce_buffer *buffer = staged->whole ? staged->whole : staged->lease.block->buffer;
    if (buffer->fork_count != client->fork_count)
        return FAIL(GPUREDUCE_STALE,
                    "the request was sent before a fork, so its result goes to the parent process");
    if (!is_streamed(staged)) {
        memcpy(staged->memory, pinned_data(staged), staged->bytes);
        staged->delivered = staged->bytes;
        return GPUREDUCE_OK;
    }
    if (buffer->session != client->session)
        return FAIL(GPUREDUCE_DISCONNECTED, "the daemon was lost before the result was read");
    return gr_stream_out(client, staged, patience_ms);
}

gpureduce_status gr_staging_deliver(gpureduce_client *client, gr_staging *staging,
                                    int64_t timeout_ms)
{
    bool brief = timeout_ms >= 0 && timeout_ms < MIN_PATIENCE_MS;
    for (size_t i = 0; i < staging->count; i++) {
        gr_staged_array *staged = &staging->arrays[i];
        if (staged->written && staged->delivered < staged->bytes)
            TRY(deliver(client, staged, brief ? MIN_PATIENCE_MS : timeout_ms));
    }
    return GPUREDUCE_OK;
}

void gr_staging_free_buffers(gr_staging *staging)
{
    for (size_t i = 0; staging && i < staging->count; i++) {
        gr_buffer_free(staging->arrays[i].whole);
        staging->arrays[i].whole = NULL;
    }
}
