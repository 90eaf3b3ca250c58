#include "server/rpc/pending.h"

#include <stdlib.h>

/* Ended calls are kept for reuse, up to about 10 MiB of them. */
enum { MAX_SPARES = 4096 };

typedef struct gr_pending {
    gr_list link;
    gr_reply_to reply_to;
    gr_charge charge;
    uint64_t arrived_at;
    bool scheduled;
    gr_buffer *buffer;     /* that it is making */
    gr_prepared *prepared; /* that it runs; otherwise it has a chain of its own */
    gr_chain chain;
    gr_queued_task queued;
    gr_job step;
    gr_claim claims[GR_MAX_OPERANDS];
} gr_pending;

static gr_pending *pending_new(const gr_reply_to *reply_to, gr_error *error)
{
    gr_connection *connection = reply_to->connection;
    gr_server *server = connection->server;
    gr_pending *pending = NULL;
    if (server->spare_pending_count) {
        /* The newest spare is the one most likely to be in the cache. */
        pending = GR_CONTAINER(server->spare_pending.prev, gr_pending, link);
        gr_list_remove(&pending->link);
        server->spare_pending_count--;
    } else {
        pending = malloc(sizeof *pending);
    }
    if (!pending) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another request");
        return NULL;
    }
    pending->reply_to = *reply_to;
    pending->arrived_at = server->now;
    pending->scheduled = false;
    pending->buffer = NULL;
    pending->prepared = NULL;
    pending->chain = (gr_chain){.steps = &pending->step, .claims = pending->claims};
    /* The connection is not read unless there is room. */
    gr_charge_force(&pending->charge, connection->account, GR_REQUESTS, 1);
    gr_list_append(&connection->pending, &pending->link);
    return pending;
}

static void pending_free(gr_pending *pending)
{
    gr_connection *connection = pending->reply_to.connection;
    gr_server *server = connection->server;
    if (pending->scheduled)
        gr_chain_let_go(pending->queued.chain);
    gr_slots_give(&server->slots, pending->chain.slot);
    if (pending->prepared)
        gr_prepared_unref(pending->prepared);
    gr_buffer_unref(pending->buffer);
    gr_charge_refund(&pending->charge);
    gr_list_remove(&pending->link);
    if (server->spare_pending_count < MAX_SPARES) {
        gr_list_append(&server->spare_pending, &pending->link);
        server->spare_pending_count++;
    } else {
        free(pending);
    }
    gr_connection_resume(connection);
}

void gr_pending_free_spares(gr_server *server)
{
    GR_LIST_EACH (at, &server->spare_pending)
        free(GR_CONTAINER(at, gr_pending, link));
    gr_list_init(&server->spare_pending);
    server->spare_pending_count = 0;
}

static void schedule(gr_pending *pending, gr_chain *chain, bool held)
{
    gr_connection *connection = pending->reply_to.connection;
    pending->scheduled = true;
    gr_chain_hold(chain);
    gr_scheduler_add(&connection->server->scheduler, &connection->queue, &pending->queued, chain,
                     held);
}

/* Gives the call's new buffer a handle. */
static void answer_with_buffer(gr_pending *pending)
{
    gr_connection *connection = pending->reply_to.connection;
    gr_error error;
    if (connection->closed)
        return;
    gr_handle *handle = gr_handles_add(&connection->handles, &error);
    if (!handle) {
        gr_connection_refuse(&pending->reply_to, &error, 0, NULL);
        return;
    }
    handle->buffer = gr_buffer_ref(pending->buffer);
    gr_connection_reply(&pending->reply_to,
                        &(gr_reply){.buffer = handle->number, .bytes = pending->buffer->bytes});
}

void gr_pending_task_ended(gr_queued_task *queued)
{
    gr_pending *pending = GR_CONTAINER(queued, gr_pending, queued);
    gr_connection *connection = pending->reply_to.connection;
    gr_server *server = connection->server;
    const gr_task *task = &queued->task;
    gr_operation_counters *counters =
        &server->counters.operations[pending->prepared ? GR_CHAIN : pending->step.fields.operation];
    gr_histogram_add(&counters->nanoseconds, server->now - pending->arrived_at);
    connection->jobs++;
    if (task->error.status) {
        counters->errors++;
        gr_connection_refuse(&pending->reply_to, &task->error, (uint32_t)task->failed_step,
                             &task->fault);
    } else if (pending->buffer) {
        answer_with_buffer(pending);
    } else {
        gr_connection_reply(&pending->reply_to, &(gr_reply){.data = {queued->chain->slot,
                                                                     queued->chain->inline_bytes}});
    }
    pending_free(pending);
}

gpureduce_status gr_pending_start_job(const gr_reply_to *reply_to, const gpureduce_job *job,
                                      gr_error *error)
{
    gr_view view = gr_view_of(reply_to->connection);
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = gr_chain_append(&pending->chain, &view, job, true, error);
    if (status == GPUREDUCE_OK)
        schedule(pending, &pending->chain, false);
    else
        pending_free(pending);
    return status;
}

gpureduce_status gr_pending_start_run(const gr_reply_to *reply_to, gr_prepared *prepared,
                                      gr_error *error)
{
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gr_prepared_touch(prepared, pending->arrived_at);
    prepared->refs++;
    pending->prepared = prepared;
    schedule(pending, &prepared->chain, false);
    return GPUREDUCE_OK;
}

/* Sets the sorting going, now that the plan has its memory. */
static void start_plan(gr_pending *pending, const gr_error *error)
{
    gr_scheduler *scheduler = &pending->reply_to.connection->server->scheduler;
    gr_error *result = &pending->queued.task.error;
    if (error)
        *result = *error;
    if (error || gr_chain_aim_plan(&pending->chain, pending->buffer, result) != GPUREDUCE_OK)
        gr_scheduler_end(scheduler, &pending->queued);
    else
        gr_scheduler_release(scheduler, &pending->queued);
}

static void on_buffer_created(void *context, const gr_error *error)
{
    gr_pending *pending = context;
    gr_server *server = pending->reply_to.connection->server;
    gr_server_mark_active(server);
    if (error && error->status == GPUREDUCE_DEVICE_FAULT && !server->failure.status)
        server->failure = *error;
    if (pending->scheduled) {
        start_plan(pending, error);
        return;
    }
    if (error)
        gr_connection_refuse(&pending->reply_to, error, 0, NULL);
    else
        answer_with_buffer(pending);
    pending_free(pending);
}

static gpureduce_status make_buffer(gr_pending *pending, gr_buffer_source *source, gr_error *error)
{
    gr_connection *connection = pending->reply_to.connection;
    source->on_created = on_buffer_created;
    source->context = pending;
    return gr_buffer_new(&connection->server->allocator, connection->account, source,
                         &pending->buffer, error);
}

gpureduce_status gr_pending_start_buffer(const gr_reply_to *reply_to, gr_buffer_source *source,
                                         gr_error *error)
{
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = make_buffer(pending, source, error);
    if (status != GPUREDUCE_OK)
        pending_free(pending);
    return status;
}

/* The call takes its place in the queue at once, so that it sees the index as of now. */
gpureduce_status gr_pending_start_plan(const gr_reply_to *reply_to, const gr_request *request,
                                       gr_error *error)
{
    gr_view view = gr_view_of(reply_to->connection);
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = gr_chain_plan(&pending->chain, &view, request, error);
    if (status == GPUREDUCE_OK) {
        const gpureduce_array *plan = &pending->step.fields.out;
        gr_buffer_source source = {.kind = GR_BUFFER_PLAN,
                                   .bytes = gr_array_bytes(plan),
                                   .fd = -1,
                                   .entries = plan->rows,
                                   .groups = plan->cols};
        status = make_buffer(pending, &source, error);
    }
    if (status == GPUREDUCE_OK)
        schedule(pending, &pending->chain, true);
    else
        pending_free(pending);
    return status;
}

static void cancel(gr_pending *pending)
{
    if (pending->scheduled) {
        gr_scheduler_cancel(&pending->reply_to.connection->server->scheduler, &pending->queued);
        return;
    }
    gr_error error;
    gr_error_set(&error, GPUREDUCE_CANCELLED, "the request was cancelled");
    gr_connection_refuse(&pending->reply_to, &error, 0, NULL);
    pending_free(pending);
}

void gr_pending_cancel(gr_connection *connection, uint32_t id)
{
    GR_LIST_EACH (at, &connection->pending) {
        gr_pending *pending = GR_CONTAINER(at, gr_pending, link);
        if (pending->reply_to.id == id) {
            cancel(pending);
            return;
        }
    }
}

void gr_pending_cancel_all(gr_connection *connection)
{
    GR_LIST_EACH (at, &connection->pending)
        cancel(GR_CONTAINER(at, gr_pending, link));
}

void gr_pending_fail_all(gr_connection *connection, const gr_error *error)
{
    GR_LIST_EACH (at, &connection->pending)
        gr_connection_refuse(&GR_CONTAINER(at, gr_pending, link)->reply_to, error, 0, NULL);
    gr_connection_wake_client(connection);
    gr_connection_drop(connection, NULL);
}
