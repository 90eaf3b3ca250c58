#include "server/rpc/pending.h"

#include <stdlib.h>

/* The structs of ended requests are kept for reuse, so that a job needs no allocation. This many
 * take about 10 MiB. */
enum { MAX_SPARES = 4096 };

typedef struct gr_pending {
    gr_list link; /* in peer->pending, or in service->spare_pending */
    gr_reply_to reply_to;
    gr_charge charge;
    uint64_t arrived_at;
    bool scheduled;        /* `queued` was given to the scheduler */
    gr_buffer *buffer;     /* the buffer or plan that the request creates, or NULL */
    gr_prepared *prepared; /* the prepared chain that the request runs, or NULL */
    gr_queued_task queued;
    /* A single job or a plan has a chain of one step, which is stored here. */
    gr_chain chain;
    gr_job step;
    gr_range_lock locks[GR_MAX_OPERANDS];
} gr_pending;

static gr_peer *peer_of(const gr_pending *pending)
{
    return gr_peer_of(pending->reply_to.connection);
}

static gr_scheduler *scheduler_of(const gr_pending *pending)
{
    return &peer_of(pending)->service->engine->scheduler;
}

static gr_pending *pending_new(const gr_reply_to *reply_to, gr_error *error)
{
    gr_peer *peer = gr_peer_of(reply_to->connection);
    gr_service *service = peer->service;
    gr_pending *pending = NULL;
    if (service->spare_pending_count) {
        /* The newest spare is the one most likely to be in the cache. */
        pending = GR_CONTAINER(service->spare_pending.prev, gr_pending, link);
        gr_list_remove(&pending->link);
        service->spare_pending_count--;
    } else {
        pending = malloc(sizeof *pending);
    }
    if (!pending) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another request");
        return NULL;
    }
    pending->reply_to = *reply_to;
    pending->arrived_at = service->loop->now;
    pending->scheduled = false;
    pending->buffer = NULL;
    pending->prepared = NULL;
    pending->chain = (gr_chain){.steps = &pending->step, .locks = pending->locks};
    /* The connection checked the quota before it read this request. */
    gr_charge_force(&pending->charge, peer->connection.account, GR_REQUESTS, 1);
    gr_list_append(&peer->pending, &pending->link);
    gr_connection_begin_request(&peer->connection);
    return pending;
}

static void pending_free(gr_pending *pending)
{
    gr_peer *peer = peer_of(pending);
    gr_service *service = peer->service;
    if (pending->scheduled)
        gr_chain_unref_buffers(pending->queued.chain);
    gr_reply_slots_put(&service->store->reply_slots, pending->chain.reply_slot);
    if (pending->prepared)
        gr_prepared_unref(pending->prepared);
    gr_buffer_unref(pending->buffer);
    gr_charge_refund(&pending->charge);
    gr_list_remove(&pending->link);
    if (service->spare_pending_count < MAX_SPARES) {
        gr_list_append(&service->spare_pending, &pending->link);
        service->spare_pending_count++;
    } else {
        free(pending);
    }
    gr_connection_end_request(&peer->connection);
}

void gr_pending_free_spares(gr_service *service)
{
    GR_LIST_EACH (at, &service->spare_pending)
        free(GR_CONTAINER(at, gr_pending, link));
    gr_list_init(&service->spare_pending);
    service->spare_pending_count = 0;
}

/* The request keeps the chain's buffers alive until it ends, even if their handles are released. */
static void schedule(gr_pending *pending, gr_chain *chain, bool held)
{
    gr_peer *peer = peer_of(pending);
    pending->scheduled = true;
    gr_chain_ref_buffers(chain);
    gr_scheduler_add(scheduler_of(pending), &peer->queue, &pending->queued, chain, held);
}

/* Gives the new buffer a handle, and replies with its number. A closed connection gets no handle,
 * because its table may have been cleared already. */
static void answer_with_buffer(gr_pending *pending)
{
    gr_peer *peer = peer_of(pending);
    gr_error error;
    if (peer->connection.closed)
        return;
    gr_handle *handle = gr_handles_add(&peer->handles, &error);
    if (!handle) {
        gr_connection_refuse(&pending->reply_to, &error, 0, NULL);
        return;
    }
    gr_handle_set_buffer(handle, gr_buffer_ref(pending->buffer));
    gr_connection_reply(&pending->reply_to,
                        &(gr_reply){.buffer = handle->number, .bytes = pending->buffer->bytes});
}

void gr_pending_task_ended(gr_queued_task *queued)
{
    gr_pending *pending = GR_CONTAINER(queued, gr_pending, queued);
    gr_peer *peer = peer_of(pending);
    gr_service *service = peer->service;
    const gr_task *task = &queued->task;
    gr_operation_counters *counters =
        &service->counters
             .operations[pending->prepared ? GR_CHAIN : pending->step.fields.operation];
    gr_distribution_add(&counters->nanoseconds, service->loop->now - pending->arrived_at);
    peer->jobs++;
    if (task->error.status) {
        counters->errors++;
        gr_connection_refuse(&pending->reply_to, &task->error, (uint32_t)task->failed_step,
                             &task->fault);
    } else if (pending->buffer) {
        answer_with_buffer(pending);
    } else {
        gr_connection_reply(&pending->reply_to, &(gr_reply){.data = {queued->chain->reply_slot,
                                                                     queued->chain->inline_bytes}});
    }
    pending_free(pending);
}

gpureduce_status gr_pending_start_job(const gr_reply_to *reply_to, const gpureduce_job *job,
                                      gr_error *error)
{
    gr_bind_context bind_context = gr_peer_bind_context(gr_peer_of(reply_to->connection));
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = gr_bind_job(&pending->chain, &bind_context, job, true, error);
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
    gr_graph_entry_touch(&prepared->graph_entry, pending->arrived_at);
    pending->prepared = gr_prepared_ref(prepared);
    schedule(pending, &prepared->chain, false);
    return GPUREDUCE_OK;
}

/* Called when the plan's buffer is ready, or has failed. The task that sorts the index has been
 * held in the scheduler until now. */
static void start_plan(gr_pending *pending, const gr_error *error)
{
    gr_scheduler *scheduler = scheduler_of(pending);
    gr_error *result = &pending->queued.task.error;
    if (error)
        *result = *error;
    if (error || gr_bind_plan_output(&pending->chain, pending->buffer, result) != GPUREDUCE_OK)
        gr_scheduler_end(scheduler, &pending->queued);
    else
        gr_scheduler_release(scheduler, &pending->queued);
}

static void on_buffer_created(void *context, const gr_error *error)
{
    gr_pending *pending = context;
    gr_service *service = peer_of(pending)->service;
    gr_loop_mark_active(service->loop);
    if (error)
        gr_engine_note_error(service->engine, error);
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

static gpureduce_status make_buffer(gr_pending *pending, gr_buffer_spec *spec, gr_error *error)
{
    gr_peer *peer = peer_of(pending);
    spec->on_created = on_buffer_created;
    spec->context = pending;
    return gr_buffer_new(&peer->service->store->allocator, peer->connection.account, spec,
                         &pending->buffer, error);
}

gpureduce_status gr_pending_start_buffer(const gr_reply_to *reply_to, gr_buffer_spec *spec,
                                         gr_error *error)
{
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = make_buffer(pending, spec, error);
    if (status != GPUREDUCE_OK)
        pending_free(pending);
    return status;
}

/* The task is queued at once, and held until the plan has its buffer. It thus sorts the index as it
 * is at this point in the connection's order, even if a later job overwrites the index. */
gpureduce_status gr_pending_start_plan(const gr_reply_to *reply_to, const gr_request *request,
                                       gr_error *error)
{
    gr_bind_context bind_context = gr_peer_bind_context(gr_peer_of(reply_to->connection));
    gr_pending *pending = pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = gr_bind_plan(&pending->chain, &bind_context, request, error);
    if (status == GPUREDUCE_OK) {
        const gpureduce_array *plan = &pending->step.fields.out;
        gr_buffer_spec spec = {.kind = GR_BUFFER_PLAN,
                               .bytes = gr_array_bytes(plan),
                               .fd = -1,
                               .entries = plan->rows,
                               .groups = plan->cols};
        status = make_buffer(pending, &spec, error);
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
        gr_scheduler_cancel(scheduler_of(pending), &pending->queued);
        return;
    }
    gr_error error;
    gr_error_set(&error, GPUREDUCE_CANCELLED, "the request was cancelled");
    gr_connection_refuse(&pending->reply_to, &error, 0, NULL);
    pending_free(pending);
}

void gr_pending_cancel(gr_peer *peer, uint32_t id)
{
    GR_LIST_EACH (at, &peer->pending) {
        gr_pending *pending = GR_CONTAINER(at, gr_pending, link);
        if (pending->reply_to.id == id) {
            cancel(pending);
            return;
        }
    }
}

void gr_pending_cancel_all(gr_peer *peer)
{
    GR_LIST_EACH (at, &peer->pending)
        cancel(GR_CONTAINER(at, gr_pending, link));
}

void gr_pending_fail_all(gr_peer *peer, const gr_error *error)
{
    GR_LIST_EACH (at, &peer->pending)
        gr_connection_refuse(&GR_CONTAINER(at, gr_pending, link)->reply_to, error, 0, NULL);
    gr_connection_wake_client(&peer->connection);
    gr_connection_drop(&peer->connection, NULL);
}
