/* Checks and sends single jobs, and makes plans. */
#include "client/lib/api/jobs.h"

#include "client/lib/api/blocks.h"
#include "client/lib/api/buffers.h"
#include "client/lib/api/staging.h"
#include "client/lib/api/tickets.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/session.h"
#include "proto/job/check.h"

#include <inttypes.h>
#include <stdlib.h>

gpureduce_status gr_tables_copy(gpureduce_job *job)
{
    size_t bytes = job->table_count * sizeof *job->tables;
    gpureduce_array *copy = bytes ? malloc(bytes) : NULL;
    if (copy)
        memcpy(copy, job->tables, bytes);
    job->tables = copy;
    return copy || !bytes ? GPUREDUCE_OK : FAIL_MEMORY();
}

void gr_tables_free(const gpureduce_job *job)
{
    if (job->tables)
        free((gpureduce_array *)job->tables);
}

/* Arranges for a small result outside any buffer to come back inside the reply. */
static gpureduce_status make_inline(gpureduce_job *job, gr_delivery *delivery)
{
    uint64_t bytes = gr_array_bytes(&job->out);
    if (bytes > GPUREDUCE_MAX_INLINE)
        return FAIL(GPUREDUCE_INVALID,
                    "out has %" PRIu64 " bytes, but a result outside any buffer has at most %d; "
                    "make it with gpureduce_array_new()",
                    bytes, GPUREDUCE_MAX_INLINE);
    if (job->flags & GPUREDUCE_ACCUMULATE)
        return FAIL(GPUREDUCE_INVALID, "out is in no buffer, but accumulate needs it in one");
    if (gr_job_is(job, GR_CHANGES_ROWS))
        return FAIL(GPUREDUCE_INVALID, "out is in no buffer, but %s needs it in one",
                    gr_operation((int)job->operation)->name);
    delivery->destination = (char *)job->out.data + job->out.offset;
    delivery->bytes = bytes;
    return GPUREDUCE_OK;
}

static void locate(const gpureduce_client *client, gr_job *job, gr_delivery *delivery)
{
    for (size_t i = 0; i < gr_job_array_count(job); i++) {
        gr_array_locate(client, gr_job_array(job, i));
        delivery->unrepeatable |= gr_job_operand(job, i).access == GR_READ_WRITE;
    }
}

static gpureduce_status place_result(gr_job *job, bool may_be_inline, gr_delivery *delivery)
{
    const gpureduce_array *out = &job->fields.out;
    if (!out->dtype || out->buffer || !out->data || !gr_array_bytes(out))
        return GPUREDUCE_OK;
    if (!may_be_inline)
        return FAIL(GPUREDUCE_INVALID, "out is in no buffer, which only the last job's may be");
    return make_inline(&job->fields, delivery);
}

gpureduce_status gr_job_locate(const gpureduce_client *client, gr_job *job, bool may_be_inline,
                               gr_delivery *delivery)
{
    locate(client, job, delivery);
    return place_result(job, may_be_inline, delivery);
}

gpureduce_status gr_job_to_wire(gpureduce_client *client, gr_job *job, const gr_delivery *delivery)
{
    bool is_inline = delivery && delivery->destination;
    TRY(gr_features_check(&job->fields, client->features, client->software, gr_thread_error()));
    for (size_t i = 0; i < gr_job_array_count(job); i++) {
        gr_operand operand = gr_job_operand(job, i);
        gpureduce_array *array = gr_operand_array(job, &operand);
        if (is_inline && operand.role == GR_OUT)
            array->offset = 0;
        else
            TRY(gr_array_to_wire(client, array, gr_operand_name(&operand)));
    }
    return GPUREDUCE_OK;
}

size_t gr_job_list_written(const gr_job *job, gr_name_history *written[GR_MAX_OPERANDS])
{
    size_t count = 0;
    GR_EACH_OPERAND (operand, job) {
        const gpureduce_buffer *buffer = gr_operand_array(job, operand)->buffer;
        if (gr_operand_is_written(operand) && buffer && buffer->history)
            written[count++] = buffer->history;
    }
    return count;
}

static void drop_staging(gpureduce_client *client, gr_staging *staging)
{
    gr_staging_free_buffers(staging);
    gr_staging_end(staging);
    gr_blocks_trim(client);
}

static gpureduce_status start_job(gpureduce_client *client, gr_job *job, bool staged,
                                  gr_delivery *delivery, gr_pending_call **call)
{
    TRY(gr_tables_copy(&job->fields));
    locate(client, job, delivery);
    if (staged)
        TRY(gr_staging_begin(client, job, &delivery->staging));
    TRY(place_result(job, true, delivery));
    gr_name_history *written[GR_MAX_OPERANDS];
    size_t count = gr_job_list_written(job, written);
    TRY(gr_job_to_wire(client, job, delivery));
    gr_request request = {.method = GR_METHOD_JOB, .jobs = &job->fields, .job_count = 1};
    TRY(gr_call_start(client, &request, -1, delivery, call));
    gr_writes_note_sent(&client->writes, written, count);
    return GPUREDUCE_OK;
}

gpureduce_status gr_job_run(gpureduce_client *client, gr_job *job, bool staged,
                            gpureduce_ticket *ticket)
{
    gr_delivery delivery = {0};
    gr_pending_call *call = NULL;
    TRY(gr_job_check_listed(&job->fields, &job->operands, gr_thread_error()));
    gpureduce_status status = start_job(client, job, staged, &delivery, &call);
    gr_tables_free(&job->fields);
    if (status == GPUREDUCE_OK)
        return gr_ticket_issue(client, call, ticket);
    drop_staging(client, delivery.staging);
    return status;
}

static gpureduce_status run_job(gpureduce_client *client, const gpureduce_job *given,
                                gpureduce_ticket *ticket)
{
    gr_job job;
    TRY(gr_job_import(&job, given, gr_thread_error()));
    return gr_job_run(client, &job, client->stages_jobs, ticket);
}

gpureduce_status gpureduce_call(gpureduce_client *client, const gpureduce_job *job)
{
    REQUIRE(client);
    return GR_CONNECTED(client, run_job(client, job, NULL));
}

gpureduce_status gpureduce_submit(gpureduce_client *client, const gpureduce_job *job,
                                  gpureduce_ticket *ticket)
{
    REQUIRE(ticket);
    *ticket = 0;
    REQUIRE(client);
    return GR_CONNECTED(client, run_job(client, job, ticket));
}

gpureduce_status gpureduce_job_output(const gpureduce_job *job, uint64_t groups,
                                      gpureduce_array *out)
{
    gr_job ours;
    REQUIRE(out);
    TRY(gr_job_import(&ours, job, gr_thread_error()));
    return gr_job_output(&ours.fields, groups, out, gr_thread_error());
}

static gpureduce_status make_plan(gpureduce_client *client, gr_request *request,
                                  gr_staging **staging, gpureduce_array *plan)
{
    gpureduce_job fields = gpureduce_job_of(GPUREDUCE_MAKE_PLAN, GPUREDUCE_SUM);
    gpureduce_array made = {0};
    fields.index = request->index;
    TRY(gr_job_output(&fields, request->groups, &made, gr_thread_error()));
    gr_array_locate(client, &fields.index);
    gr_job job;
    gr_job_init(&job, &fields);
    if (client->stages_jobs)
        TRY(gr_staging_begin(client, &job, staging));
    request->index = job.fields.index;
    TRY(gr_array_to_wire(client, &request->index, "index"));
    TRY(gr_buffer_request(client, request, &made.buffer));
    *plan = made;
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_plan_new(gpureduce_client *client, const gpureduce_array *index,
                                    uint64_t groups, uint32_t flags, gpureduce_array *plan)
{
    REQUIRE(client);
    REQUIRE(index);
    REQUIRE(plan);
    TRY(gr_check_flags(flags, GPUREDUCE_SKIP_INVALID));
    gr_request request = {
        .method = GR_METHOD_PLAN, .index = *index, .groups = groups, .flags = flags};
    gr_staging *staging = NULL;
    gpureduce_status status = gr_connect(client);
    if (status == GPUREDUCE_OK)
        status = make_plan(client, &request, &staging, plan);
    /* After a timeout the daemon may still read the staged index, but that plan is discarded. */
    drop_staging(client, staging);
    return gr_leave(client, status);
}
