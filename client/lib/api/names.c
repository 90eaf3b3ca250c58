/* Named arrays, and copies between them and any memory of the caller.
 *
 * The daemon can reach only buffers, so other memory is copied through a temporary host buffer,
 * called a staging buffer. A put fills a device buffer that has no name yet, so it may copy in
 * pieces. A get must be a single job, or it could see half of another client's accumulation.
 */
#include "client/lib/api/buffers.h"
#include "client/lib/api/jobs.h"
#include "client/lib/api/tickets.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/session.h"
#include "proto/job/check.h"

enum { STAGING_BYTES = 16 << 20 };

static gpureduce_status check_name(const gpureduce_client *client, const char *name)
{
    REQUIRE(client);
    REQUIRE(name);
    if (strlen(name) > GR_TEXT_MAX)
        return FAIL(GPUREDUCE_INVALID, "the name has %zu bytes, but the most is %d", strlen(name),
                    GR_TEXT_MAX);
    return GPUREDUCE_OK;
}

/* Returns a job that copies `source` to an array of the same shape, which has no memory yet. */
static gr_job copy_of(gpureduce_array source, uint32_t flags)
{
    gpureduce_job fields = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    fields.flags = flags;
    fields.x = source;
    fields.out = gpureduce_array_at(NULL, source.dtype, source.rows, source.cols);
    gr_job job;
    gr_job_init(&job, &fields);
    return job;
}

static gpureduce_status copy_into(gpureduce_client *client, gpureduce_array source,
                                  gpureduce_buffer *target, uint64_t offset)
{
    gr_job job = copy_of(source, 0);
    job.fields.out.buffer = target;
    job.fields.out.offset = offset;
    TRY(gr_job_to_wire(client, &job, NULL));
    return gr_round_trip(
        client, &(gr_request){.method = GR_METHOD_JOB, .jobs = &job.fields, .job_count = 1}, -1);
}

static gpureduce_status copy_staged(gpureduce_client *client, const gpureduce_array *source,
                                    gpureduce_buffer *target)
{
    uint64_t bytes = gr_array_bytes(source);
    uint64_t piece_bytes = bytes < STAGING_BYTES ? bytes : STAGING_BYTES;
    gpureduce_buffer *staging = NULL;
    gpureduce_status status = gr_buffer_make(client, GPUREDUCE_HOST, piece_bytes, &staging);
    for (uint64_t at = 0; at < bytes && status == GPUREDUCE_OK; at += piece_bytes) {
        uint64_t piece = bytes - at < piece_bytes ? bytes - at : piece_bytes;
        uint64_t elements = piece / gr_dtype_size(source->dtype);
        memcpy(staging->data, (const char *)source->data + source->offset + at, piece);
        status = copy_into(client, gpureduce_array_in(staging, 0, source->dtype, elements, 1),
                           target, at);
    }
    gr_buffer_free(staging);
    return status;
}

static gpureduce_status publish(gpureduce_client *client, const char *name, gpureduce_array array,
                                uint32_t flags)
{
    TRY(gr_array_to_wire(client, &array, "source"));
    gr_request request = {.method = GR_METHOD_PUBLISH,
                          .buffer = gr_array_handle(&array),
                          .name = name,
                          .dtype = array.dtype,
                          .rows = array.rows,
                          .cols = array.cols,
                          .flags = flags};
    return gr_round_trip(client, &request, -1);
}

static gpureduce_status put(gpureduce_client *client, const char *name, gpureduce_array source,
                            uint32_t flags)
{
    if (source.dtype == GPUREDUCE_PLAN)
        return publish(client, name, source, flags);
    uint64_t bytes = gr_array_bytes(&source);
    gpureduce_array copy = gpureduce_array_at(NULL, source.dtype, source.rows, source.cols);
    TRY(gr_buffer_make(client, GPUREDUCE_DEVICE, bytes, &copy.buffer));
    gr_array_locate(client, &source);
    gpureduce_status status = GPUREDUCE_OK;
    if (bytes && source.buffer)
        status = copy_into(client, source, copy.buffer, 0);
    else if (bytes && source.data)
        status = copy_staged(client, &source, copy.buffer);
    if (status == GPUREDUCE_OK)
        status = publish(client, name, copy, flags);
    gr_buffer_free(copy.buffer);
    return status;
}

gpureduce_status gpureduce_put(gpureduce_client *client, const char *name,
                               const gpureduce_array *source, uint32_t flags)
{
    TRY(check_name(client, name));
    REQUIRE(source);
    TRY(gr_array_check(source, "source", gr_thread_error()));
    TRY(gr_check_flags(flags,
                       GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE | GPUREDUCE_IF_ABSENT));
    return GR_CONNECTED(client, put(client, name, *source, flags));
}

static gpureduce_status open_name(gpureduce_client *client, const char *name,
                                  gpureduce_array *array)
{
    const gr_reply *reply = &client->reply;
    gpureduce_buffer *buffer = NULL;
    TRY(gr_buffer_request(client, &(gr_request){.method = GR_METHOD_OPEN, .name = name}, &buffer));
    *array = gpureduce_array_in(buffer, 0, reply->dtype, reply->rows, reply->cols);
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_open(gpureduce_client *client, const char *name, gpureduce_array *array)
{
    REQUIRE(array);
    *array = (gpureduce_array){0};
    TRY(check_name(client, name));
    return GR_CONNECTED(client, open_name(client, name, array));
}

/* Runs the copy job of a get. After a timeout the pending call still owns the staging buffer, so
 * values that were reset can be collected by waiting for the ticket. */
static gpureduce_status get(gpureduce_client *client, gr_job *job)
{
    gr_delivery delivery = {0};
    uint64_t bytes = gr_array_bytes(&job->fields.out);
    gr_array_locate(client, &job->fields.out);
    if (!job->fields.out.buffer && bytes > GPUREDUCE_MAX_INLINE) {
        delivery = (gr_delivery){.destination = job->fields.out.data, .bytes = bytes};
        TRY(gr_buffer_make(client, GPUREDUCE_HOST, bytes, &delivery.staging));
        job->fields.out.buffer = delivery.staging;
    }
    gr_pending_call *call = NULL;
    gpureduce_status status = gr_job_start(client, job, &delivery, &call);
    if (status == GPUREDUCE_OK)
        return gr_ticket_issue(client, call, NULL);
    gr_buffer_free(delivery.staging);
    return status;
}

static gpureduce_status check_and_get(gpureduce_client *client, const gpureduce_array *source,
                                      void *destination, uint32_t flags, double fill)
{
    REQUIRE(client);
    REQUIRE(source);
    TRY(gr_check_flags(flags, GPUREDUCE_RESET));
    gr_job job = copy_of(*source, flags);
    job.fields.out.data = destination;
    job.fields.fill = fill;
    TRY(gr_job_check(&job.fields, gr_thread_error()));
    if (gr_array_bytes(source))
        REQUIRE(destination);
    return GR_CONNECTED(client, get(client, &job));
}

gpureduce_status gpureduce_get(gpureduce_client *client, const gpureduce_array *source,
                               void *destination, uint32_t flags)
{
    return check_and_get(client, source, destination, flags, 0);
}

gpureduce_status gpureduce_get_and_fill(gpureduce_client *client, const gpureduce_array *source,
                                        void *destination, double fill)
{
    return check_and_get(client, source, destination, GPUREDUCE_RESET, fill);
}

gpureduce_status gpureduce_remove_with(gpureduce_client *client, const char *name, uint32_t flags)
{
    TRY(check_name(client, name));
    TRY(gr_check_flags(flags, GPUREDUCE_ALL_USERS));
    gr_request request = {.method = GR_METHOD_REMOVE, .name = name, .flags = flags};
    return GR_CONNECTED(client, gr_round_trip(client, &request, -1));
}

gpureduce_status gpureduce_remove(gpureduce_client *client, const char *name)
{
    return gpureduce_remove_with(client, name, 0);
}
