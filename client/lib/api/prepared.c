/* Prepares chains of jobs in the daemon, runs them, and prepares them again after a
 * reconnection. */
#include "client/lib/api/prepared.h"

#include "client/lib/api/buffers.h"
#include "client/lib/api/jobs.h"
#include "client/lib/api/tickets.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/session.h"
#include "proto/job/check.h"

#include <stdlib.h>

struct gpureduce_prepared {
    gpureduce_client *client;
    LIST_ENTRY(gpureduce_prepared) siblings;
    uint64_t handle, session;
    gr_delivery delivery;
    bool writes_persistent_names;
    size_t count;
    gr_job jobs[]; /* Each is located, owns its list of tables, and holds its buffers. */
};

static gpureduce_status name_failed_job(const gpureduce_prepared *prepared, size_t step,
                                        gpureduce_status status)
{
    if (prepared->delivery.chain)
        gr_error_name_job(gr_thread_error(), step);
    return status;
}

static bool overlap(const gpureduce_array *a, const gpureduce_array *b)
{
    return a->buffer && a->buffer == b->buffer && a->offset < b->offset + gr_array_bytes(b) &&
           b->offset < a->offset + gr_array_bytes(a);
}

/* Returns whether a later job writes to an input of an earlier one. Such a chain gives a different
 * result when it is run a second time. */
static bool overwrites_input(const gr_job *later, const gr_job *earlier)
{
    GR_EACH_OPERAND (output, later)
        for (size_t i = 0; i < gr_job_array_count(earlier); i++)
            if (gr_operand_is_written(output) && gr_job_operand(earlier, i).access == GR_READ &&
                overlap(gr_operand_array(later, output), gr_job_array(earlier, i)))
                return true;
    return false;
}

static gpureduce_status append_job(gpureduce_prepared *prepared, const void *given, bool last)
{
    gr_job *job = &prepared->jobs[prepared->count];
    TRY(gr_job_import(job, given, gr_thread_error()));
    TRY(gr_job_check(&job->fields, gr_thread_error()));
    TRY(gr_tables_copy(&job->fields));
    gpureduce_status status = gr_job_locate(prepared->client, job, last, &prepared->delivery);
    for (size_t step = 0; step < prepared->count; step++)
        prepared->delivery.unrepeatable |= overwrites_input(job, &prepared->jobs[step]);
    for (size_t i = 0; i < gr_job_array_count(job); i++) {
        gpureduce_buffer *buffer = gr_job_array(job, i)->buffer;
        if (buffer)
            buffer->references++;
    }
    gr_name_history *written[GR_MAX_OPERANDS];
    prepared->writes_persistent_names |= gr_job_list_written(job, written) > 0;
    prepared->count++;
    return status;
}

/* Makes the wire form of one step, whose list of tables the caller must free in any case. */
static gpureduce_status step_to_wire(gpureduce_prepared *prepared, size_t step, gpureduce_job *wire)
{
    gr_job job = prepared->jobs[step];
    const gr_delivery *delivery = step + 1 == prepared->count ? &prepared->delivery : NULL;
    gpureduce_status status = gr_tables_copy(&job.fields);
    if (status == GPUREDUCE_OK)
        status = gr_job_to_wire(prepared->client, &job, delivery);
    *wire = job.fields;
    return status == GPUREDUCE_OK ? status : name_failed_job(prepared, step, status);
}

static gpureduce_status get_handle(gpureduce_prepared *prepared)
{
    gpureduce_client *client = prepared->client;
    gpureduce_job jobs[GPUREDUCE_MAX_CHAIN];
    gr_request request = {.method = GR_METHOD_PREPARE, .jobs = jobs};
    gpureduce_status status = GPUREDUCE_OK;
    for (; status == GPUREDUCE_OK && request.job_count < prepared->count; request.job_count++)
        status = step_to_wire(prepared, request.job_count, &jobs[request.job_count]);
    if (status == GPUREDUCE_OK)
        status = gr_round_trip(client, &request, -1);
    for (size_t step = 0; step < request.job_count; step++)
        gr_tables_free(&jobs[step]);
    TRY(status);
    prepared->handle = client->reply.prepared;
    prepared->session = client->session;
    return GPUREDUCE_OK;
}

static void destroy(gpureduce_prepared *prepared)
{
    if (prepared->session == prepared->client->session)
        gr_cleanup_send(prepared->client, GR_METHOD_UNPREPARE, prepared->handle);
    for (size_t step = 0; step < prepared->count; step++) {
        const gr_job *job = &prepared->jobs[step];
        for (size_t i = 0; i < gr_job_array_count(job); i++) {
            gpureduce_buffer *buffer = gr_job_array(job, i)->buffer;
            if (buffer)
                gr_buffer_unref(buffer);
        }
        gr_tables_free(&job->fields);
    }
    LIST_REMOVE(prepared, siblings);
    free(prepared);
}

void gr_prepared_free_all(gpureduce_client *client)
{
    for (gpureduce_prepared *prepared = LIST_FIRST(&client->prepared), *next; prepared;
         prepared = next) {
        next = LIST_NEXT(prepared, siblings);
        destroy(prepared);
    }
}

static gpureduce_status fill(gpureduce_prepared *prepared, const gpureduce_job *jobs, size_t count)
{
    for (size_t step = 0; step < count; step++) {
        /* The caller may have been built with other headers, so its own `size` is the array's
         * stride. */
        gpureduce_status status =
            append_job(prepared, (const char *)jobs + step * jobs->size, step + 1 == count);
        if (status != GPUREDUCE_OK)
            return name_failed_job(prepared, step, status);
    }
    return get_handle(prepared);
}

static gpureduce_status prepare(gpureduce_client *client, const gpureduce_job *jobs, size_t count,
                                gpureduce_prepared **prepared)
{
    gpureduce_prepared *made = calloc(1, sizeof *made + count * sizeof *made->jobs);
    if (!made)
        return FAIL_MEMORY();
    made->client = client;
    made->delivery.chain = count > 1;
    LIST_INSERT_HEAD(&client->prepared, made, siblings);
    gpureduce_status status = fill(made, jobs, count);
    if (status == GPUREDUCE_OK)
        *prepared = made;
    else
        destroy(made);
    return status;
}

gpureduce_status gpureduce_prepare(gpureduce_client *client, const gpureduce_job *jobs,
                                   size_t count, gpureduce_prepared **prepared)
{
    REQUIRE(prepared);
    *prepared = NULL;
    REQUIRE(client);
    REQUIRE(jobs);
    if (count == 0 || count > GPUREDUCE_MAX_CHAIN)
        return FAIL(GPUREDUCE_INVALID, "the chain has %zu jobs, but it must have 1 to %d", count,
                    GPUREDUCE_MAX_CHAIN);
    return GR_CONNECTED(client, prepare(client, jobs, count, prepared));
}

static void note_writes(const gpureduce_prepared *prepared)
{
    for (size_t step = 0; step < prepared->count; step++) {
        gr_name_history *written[GR_MAX_OPERANDS];
        size_t count = gr_job_list_written(&prepared->jobs[step], written);
        gr_writes_note_sent(&prepared->client->writes, written, count);
    }
}

static gpureduce_status run(gpureduce_prepared *prepared, gpureduce_ticket *ticket)
{
    gpureduce_client *client = prepared->client;
    gr_pending_call *call = NULL;
    if (prepared->session != client->session)
        TRY(get_handle(prepared));
    gr_request request = {.method = GR_METHOD_RUN, .prepared = prepared->handle};
    TRY(gr_call_start(client, &request, -1, &prepared->delivery, &call));
    if (prepared->writes_persistent_names)
        note_writes(prepared);
    return gr_ticket_issue(client, call, ticket);
}

gpureduce_status gpureduce_run(gpureduce_prepared *prepared)
{
    REQUIRE(prepared);
    return GR_CONNECTED(prepared->client, run(prepared, NULL));
}

gpureduce_status gpureduce_submit_run(gpureduce_prepared *prepared, gpureduce_ticket *ticket)
{
    REQUIRE(ticket);
    *ticket = 0;
    REQUIRE(prepared);
    return GR_CONNECTED(prepared->client, run(prepared, ticket));
}

void gpureduce_prepared_free(gpureduce_prepared *prepared)
{
    if (!prepared)
        return;
    gpureduce_client *client = prepared->client;
    gr_enter(client, 0);
    destroy(prepared);
    gr_leave(client, GPUREDUCE_OK);
}
