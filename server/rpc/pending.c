#include "server/rpc/pending.h"

#include <stdlib.h>

/* Ended calls are kept for reuse, up to about 10 MiB of them. */
enum { MOST_SPARES = 4096 };

typedef struct gr_call {
    gr_list link;
    gr_origin origin;
    gr_charge charge;
    uint64_t arrived_at;
    bool scheduled;
    gr_buffer *buffer;     /* that it is making */
    gr_prepared *prepared; /* that it runs; otherwise it has a chain of its own */
    gr_chain chain;
    gr_errand errand;
    gr_step step;
    gr_claim claims[GR_ROLE_COUNT];
} gr_call;

static gr_call *call_new(const gr_origin *origin, gr_error *error)
{
    gr_connection *connection = origin->connection;
    gr_server *server = connection->server;
    gr_call *call = NULL;
    if (server->spare_call_count) {
        /* The newest spare is the one most likely to be in the cache. */
        call = GR_CONTAINER(server->spare_calls.prev, gr_call, link);
        gr_list_remove(&call->link);
        server->spare_call_count--;
    } else {
        call = malloc(sizeof *call);
    }
    if (!call) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another request");
        return NULL;
    }
    call->origin = *origin;
    call->arrived_at = server->now;
    call->scheduled = false;
    call->buffer = NULL;
    call->prepared = NULL;
    call->chain = (gr_chain){.steps = &call->step, .claims = call->claims};
    /* The connection is not read unless there is room. */
    gr_charge_force(&call->charge, connection->account, GR_REQUESTS, 1);
    gr_list_append(&connection->calls, &call->link);
    return call;
}

static void call_free(gr_call *call)
{
    gr_connection *connection = call->origin.connection;
    gr_server *server = connection->server;
    if (call->scheduled)
        gr_chain_let_go(call->errand.chain);
    gr_slots_give(&server->slots, call->chain.slot);
    if (call->prepared)
        gr_prepared_unref(call->prepared);
    gr_buffer_unref(call->buffer);
    gr_charge_refund(&call->charge);
    gr_list_remove(&call->link);
    if (server->spare_call_count < MOST_SPARES) {
        gr_list_append(&server->spare_calls, &call->link);
        server->spare_call_count++;
    } else {
        free(call);
    }
    gr_connection_resume(connection);
}

void gr_calls_free_spares(gr_server *server)
{
    GR_LIST_EACH (at, &server->spare_calls)
        free(GR_CONTAINER(at, gr_call, link));
    gr_list_init(&server->spare_calls);
    server->spare_call_count = 0;
}

static void schedule(gr_call *call, gr_chain *chain, bool held)
{
    gr_connection *connection = call->origin.connection;
    call->scheduled = true;
    gr_chain_hold(chain);
    gr_scheduler_add(&connection->server->scheduler, &connection->queue, &call->errand, chain,
                     held);
}

/* Gives the call's new buffer a handle. */
static void answer_with_buffer(gr_call *call)
{
    gr_connection *connection = call->origin.connection;
    gr_error error;
    if (connection->closed)
        return;
    gr_handle *handle = gr_handles_add(&connection->handles, &error);
    if (!handle) {
        gr_connection_refuse(&call->origin, &error, 0, NULL);
        return;
    }
    handle->buffer = gr_buffer_ref(call->buffer);
    gr_connection_reply(&call->origin,
                        &(gr_reply){.buffer = handle->number, .bytes = call->buffer->bytes});
}

void gr_call_ended(gr_errand *errand)
{
    gr_call *call = GR_CONTAINER(errand, gr_call, errand);
    gr_connection *connection = call->origin.connection;
    gr_server *server = connection->server;
    const gr_task *task = &errand->task;
    gr_operation_counters *counters =
        &server->counters.operations[call->prepared ? GR_CHAIN : call->step.job.operation];
    gr_histogram_add(&counters->nanoseconds, server->now - call->arrived_at);
    connection->jobs++;
    if (task->error.status) {
        counters->errors++;
        gr_connection_refuse(&call->origin, &task->error, (uint32_t)task->failed_step,
                             &task->fault);
    } else if (call->buffer) {
        answer_with_buffer(call);
    } else {
        gr_connection_reply(
            &call->origin, &(gr_reply){.data = {errand->chain->slot, errand->chain->inline_bytes}});
    }
    call_free(call);
}

gpureduce_status gr_call_job(const gr_origin *origin, const gpureduce_job *job, gr_error *error)
{
    gr_view view = gr_view_of(origin->connection);
    gr_call *call = call_new(origin, error);
    if (!call)
        return error->status;
    gpureduce_status status = gr_chain_append(&call->chain, &view, job, true, error);
    if (status == GPUREDUCE_OK)
        schedule(call, &call->chain, false);
    else
        call_free(call);
    return status;
}

gpureduce_status gr_call_run(const gr_origin *origin, gr_prepared *prepared, gr_error *error)
{
    gr_call *call = call_new(origin, error);
    if (!call)
        return error->status;
    gr_prepared_touch(prepared, call->arrived_at);
    prepared->refs++;
    call->prepared = prepared;
    schedule(call, &prepared->chain, false);
    return GPUREDUCE_OK;
}

/* Sets the sorting going, now that the plan has its memory. */
static void start_plan(gr_call *call, const gr_error *error)
{
    gr_scheduler *scheduler = &call->origin.connection->server->scheduler;
    gr_error *result = &call->errand.task.error;
    if (error)
        *result = *error;
    if (error || gr_chain_aim_plan(&call->chain, call->buffer, result) != GPUREDUCE_OK)
        gr_scheduler_end(scheduler, &call->errand);
    else
        gr_scheduler_unhold(scheduler, &call->errand);
}

static void buffer_settled(void *context, const gr_error *error)
{
    gr_call *call = context;
    gr_server *server = call->origin.connection->server;
    gr_server_stir(server);
    if (error && error->status == GPUREDUCE_DEVICE_FAULT && !server->failure.status)
        server->failure = *error;
    if (call->scheduled) {
        start_plan(call, error);
        return;
    }
    if (error)
        gr_connection_refuse(&call->origin, error, 0, NULL);
    else
        answer_with_buffer(call);
    call_free(call);
}

static gpureduce_status make_buffer(gr_call *call, gr_buffer_source *source, gr_error *error)
{
    gr_connection *connection = call->origin.connection;
    source->settled = buffer_settled;
    source->context = call;
    return gr_buffer_new(&connection->server->memory, connection->account, source, &call->buffer,
                         error);
}

gpureduce_status gr_call_buffer(const gr_origin *origin, gr_buffer_source *source, gr_error *error)
{
    gr_call *call = call_new(origin, error);
    if (!call)
        return error->status;
    gpureduce_status status = make_buffer(call, source, error);
    if (status != GPUREDUCE_OK)
        call_free(call);
    return status;
}

/* The call takes its place in the queue at once, so that it sees the index as of now. */
gpureduce_status gr_call_plan(const gr_origin *origin, const gr_request *request, gr_error *error)
{
    gr_view view = gr_view_of(origin->connection);
    gr_call *call = call_new(origin, error);
    if (!call)
        return error->status;
    gpureduce_status status = gr_chain_plan(&call->chain, &view, request, error);
    if (status == GPUREDUCE_OK) {
        const gpureduce_array *plan = &call->step.job.out;
        gr_buffer_source source = {.kind = GR_BUFFER_PLAN,
                                   .bytes = gr_array_bytes(plan),
                                   .fd = -1,
                                   .entries = plan->rows,
                                   .groups = plan->cols};
        status = make_buffer(call, &source, error);
    }
    if (status == GPUREDUCE_OK)
        schedule(call, &call->chain, true);
    else
        call_free(call);
    return status;
}

static void cancel(gr_call *call)
{
    if (call->scheduled) {
        gr_scheduler_cancel(&call->origin.connection->server->scheduler, &call->errand);
        return;
    }
    gr_error error;
    gr_error_set(&error, GPUREDUCE_CANCELLED, "the request was cancelled");
    gr_connection_refuse(&call->origin, &error, 0, NULL);
    call_free(call);
}

void gr_calls_cancel(gr_connection *connection, uint32_t id)
{
    GR_LIST_EACH (at, &connection->calls) {
        gr_call *call = GR_CONTAINER(at, gr_call, link);
        if (call->origin.id == id) {
            cancel(call);
            return;
        }
    }
}

void gr_calls_cancel_all(gr_connection *connection)
{
    GR_LIST_EACH (at, &connection->calls)
        cancel(GR_CONTAINER(at, gr_call, link));
}

void gr_calls_fail(gr_connection *connection, const gr_error *error)
{
    GR_LIST_EACH (at, &connection->calls)
        gr_connection_refuse(&GR_CONTAINER(at, gr_call, link)->origin, error, 0, NULL);
    gr_connection_signal(connection);
    gr_connection_drop(connection, NULL);
}
