#include "server/rpc/pending.h"

#include "server/rpc/pending_state.h"

#include <stdlib.h>

enum {
    /* The structs of ended requests are kept for reuse, so that a job needs no allocation. This
     * many take about 18 MiB. */
    MAX_SPARES = 4096,
    /* A peer keeps as many bound ones as it can start jobs in one turn of the loop. They take about
     * as much memory as its rings. */
    MAX_BOUND_SPARES = 16
};

static gr_scheduler *scheduler_of(const gr_pending *pending)
{
    return &gr_pending_peer(pending)->service->engine->scheduler;
}

/* The newest spare is the one most likely to be in the cache. */
static gr_pending *newest_spare(const gr_spares *spares)
{
    return GR_CONTAINER(spares->list.prev, gr_pending, link);
}

static gr_pending *take_spare(gr_spares *spares)
{
    gr_pending *spare = newest_spare(spares);
    gr_list_remove(&spare->link);
    spares->count--;
    return spare;
}

/* Returns false if there are `limit` spares already. */
static bool keep_spare(gr_spares *spares, size_t limit, gr_pending *ended)
{
    if (spares->count == limit)
        return false;
    gr_list_append(&spares->list, &ended->link);
    spares->count++;
    return true;
}

static void recycle(gr_service *service, gr_pending *ended)
{
    if (!keep_spare(&service->spares, MAX_SPARES, ended))
        free(ended);
}

/* Sets up all of a request but its chain and its `binding_serial`. */
static void begin(gr_pending *pending, const gr_reply_to *reply_to)
{
    gr_peer *peer = gr_peer_of(reply_to->connection);
    pending->reply_to = *reply_to;
    pending->arrived_at = peer->service->loop->now;
    pending->scheduled = false;
    pending->buffer = NULL;
    pending->prepared = NULL;
    pending->new_name = NULL;
    pending->persist = NULL;
    gr_list_init(&pending->waiter.link);
    /* The connection checked the quota before it read this request. */
    gr_charge_force(&pending->charge, peer->connection.account, GR_REQUESTS, 1);
    gr_list_append(&peer->pending, &pending->link);
    gr_connection_begin_request(&peer->connection);
}

gr_pending *gr_pending_new(const gr_reply_to *reply_to, gr_error *error)
{
    gr_spares *spares = &gr_peer_of(reply_to->connection)->service->spares;
    gr_pending *pending = spares->count ? take_spare(spares) : malloc(sizeof *pending);
    if (!pending) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another request");
        return NULL;
    }
    pending->chain = (gr_chain){.steps = &pending->step, .locks = pending->locks};
    pending->binding_serial = 0;
    begin(pending, reply_to);
    return pending;
}

void gr_pending_free(gr_pending *pending)
{
    gr_peer *peer = gr_pending_peer(pending);
    gr_service *service = peer->service;
    if (pending->scheduled)
        gr_chain_unref_buffers(pending->queued.chain);
    gr_reply_slots_put(&service->store->reply_slots, pending->chain.reply_slot);
    if (pending->prepared)
        gr_prepared_unref(pending->prepared);
    gr_buffer_unref(pending->buffer);
    if (pending->chain.locks != pending->locks)
        free(pending->chain.locks);
    free(pending->new_name);
    free(pending->persist);
    gr_list_remove(&pending->waiter.link);
    gr_charge_refund(&pending->charge);
    gr_list_remove(&pending->link);
    if (pending->binding_serial != peer->binding_serial ||
        !keep_spare(&peer->bound_spares, MAX_BOUND_SPARES, pending))
        recycle(service, pending);
    gr_connection_end_request(&peer->connection);
}

void gr_pending_forget_bindings(gr_peer *peer)
{
    peer->binding_serial++;
    for (gr_list *at; (at = gr_list_pop(&peer->bound_spares.list));)
        recycle(peer->service, GR_CONTAINER(at, gr_pending, link));
    peer->bound_spares.count = 0;
}

void gr_pending_free_spares(gr_service *service)
{
    for (gr_list *at; (at = gr_list_pop(&service->spares.list));)
        free(GR_CONTAINER(at, gr_pending, link));
    service->spares.count = 0;
}

void gr_pending_schedule(gr_pending *pending, gr_chain *chain, bool held)
{
    gr_peer *peer = gr_pending_peer(pending);
    pending->scheduled = true;
    gr_chain_ref_buffers(chain);
    gr_scheduler_add(scheduler_of(pending), &peer->queue, &pending->queued, chain, held);
}

void gr_pending_refuse(gr_pending *pending, const gr_error *error)
{
    gr_connection_refuse(&pending->reply_to, error, 0, NULL);
    gr_pending_free(pending);
}

/* A closed connection gets no handle, because its table may have been cleared already. */
void gr_pending_answer_with_buffer(gr_pending *pending)
{
    gr_peer *peer = gr_pending_peer(pending);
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

void gr_pending_resume(gr_pending *pending, const gr_error *error)
{
    if (error) {
        pending->queued.task.error = *error;
        gr_scheduler_end(scheduler_of(pending), &pending->queued);
    } else {
        gr_scheduler_release(scheduler_of(pending), &pending->queued);
    }
}

/* A small write that is refused a large block must be told what the block was for. */
static const gr_error *blame_growth(const gr_error *cause, gr_error *error)
{
    gr_error_set(error, cause->status, "cannot grow the table: %s", cause->message);
    return error;
}

static void on_table_grown(gr_growth_waiter *waiter, const gr_error *error)
{
    gr_pending *pending = GR_CONTAINER(waiter, gr_pending, waiter);
    gr_error refusal;
    if (error)
        gr_engine_note_error(gr_pending_peer(pending)->service->engine, error);
    gr_pending_resume(pending, error ? blame_growth(error, &refusal) : NULL);
}

/* If the task has found a keyed table full, this has the table grow, or else makes the reason why
 * it cannot the task's error. Returns true if the task is to run again. */
static bool await_growth(gr_pending *pending)
{
    gr_task *task = &pending->queued.task;
    if (task->fault.code != GPUREDUCE_FAULT_CAPACITY ||
        !gr_array_is_keyed(&task->steps[task->failed_step].fields.out))
        return false;
    gr_buffer *anchor =
        gr_bind_find_lock(pending->queued.chain, task->failed_step, GR_OUT, 0)->buffer;
    pending->waiter.keys = (uint64_t)task->fault.value;
    pending->waiter.done = on_table_grown;
    task->fault = (gpureduce_fault){0};
    if (pending->queued.cancelled) {
        gr_error_set(&task->error, GPUREDUCE_CANCELLED, "the request was cancelled");
        return false;
    }
    gr_error cause;
    if (gr_grower_request(&gr_pending_peer(pending)->service->engine->grower, anchor,
                          &pending->waiter, &cause) == GPUREDUCE_OK)
        return true;
    blame_growth(&cause, &task->error);
    return false;
}

/* A write that queued its lock behind a growth would hold up every later lookup until the table had
 * been copied, so it waits for the growth with no lock. */
bool gr_pending_join_growth(gr_queued_task *queued)
{
    gr_pending *pending = GR_CONTAINER(queued, gr_pending, queued);
    const gr_chain *chain = queued->chain;
    gr_grower *grower = &gr_pending_peer(pending)->service->engine->grower;
    for (size_t i = 0; grower->growing && i < chain->lock_count; i++) {
        const gr_range_lock *lock = &chain->locks[i];
        if (lock->writes && lock->buffer->table.growth) {
            pending->waiter.keys = 0;
            pending->waiter.done = on_table_grown;
            gr_grower_join(lock->buffer, &pending->waiter);
            return true;
        }
    }
    return false;
}

/* A kernel knows the table that lacks an id only by its number, but a client knows it by name. */
static void name_the_table(gr_pending *pending)
{
    gr_peer *peer = gr_pending_peer(pending);
    gr_task *task = &pending->queued.task;
    gr_role role = task->steps[task->failed_step].fields.table_count ? GR_TABLES : GR_OUT;
    const gr_range_lock *lock = gr_bind_find_lock(pending->queued.chain, task->failed_step, role,
                                                  (unsigned)task->fault.bound);
    const gr_handle *handle = lock ? gr_handles_find(&peer->handles, lock->handle) : NULL;
    if (!handle || handle->kind != GR_HANDLE_NAME)
        return;
    const gr_name *name = handle->object;
    gr_error_set(&task->error, GPUREDUCE_BAD_DATA,
                 "index[%" PRIu64 "] is %" PRId64 ", but %s \"%.120s\" has no such id",
                 task->fault.position, task->fault.value,
                 lock->end - lock->begin < name->bytes ? "this view of" : "the table",
                 gr_name_text(name, peer->connection.account->uid));
}

bool gr_pending_task_ended(gr_queued_task *queued)
{
    gr_pending *pending = GR_CONTAINER(queued, gr_pending, queued);
    if (await_growth(pending))
        return true;
    if (queued->task.fault.code == GPUREDUCE_FAULT_ABSENT)
        name_the_table(pending);
    gr_peer *peer = gr_pending_peer(pending);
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
        pending->answer(pending);
    } else {
        gr_connection_reply(
            &pending->reply_to,
            &(gr_reply){.data = {queued->chain->reply_slot, queued->chain->inline_bytes},
                        .written_at = gr_peer_written_at(peer, queued->write.written_at)});
    }
    gr_pending_free(pending);
    return false;
}

static gpureduce_status make_room_for_tables(gr_chain *chain, size_t count, gr_error *error)
{
    size_t lock_count = GR_MAX_OPERANDS + count;
    gr_range_lock *locks = malloc(lock_count * sizeof *locks + count * sizeof *chain->tables);
    if (!locks)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another request");
    chain->locks = locks;
    chain->tables = (gpureduce_array *)(locks + lock_count);
    return GPUREDUCE_OK;
}

static gpureduce_status bind_and_start(const gr_reply_to *reply_to, uint64_t binding_serial,
                                       gr_error *error)
{
    gr_peer *peer = gr_peer_of(reply_to->connection);
    gr_bind_context bind_context = gr_peer_bind_context(peer);
    const gr_job *job = &peer->last_job.job;
    size_t tables = job->fields.table_count;
    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return error->status;
    if ((tables && make_room_for_tables(&pending->chain, tables, error)) ||
        gr_bind_job(&pending->chain, &bind_context, job, true, error)) {
        gr_pending_free(pending);
        return error->status;
    }
    pending->binding_serial = binding_serial;
    gr_pending_schedule(pending, &pending->chain, false);
    return GPUREDUCE_OK;
}

gpureduce_status gr_pending_start_job(const gr_reply_to *reply_to, gr_error *error)
{
    return bind_and_start(reply_to, 0, error);
}

gpureduce_status gr_pending_repeat_job(const gr_reply_to *reply_to, gr_error *error)
{
    gr_peer *peer = gr_peer_of(reply_to->connection);
    gr_bind_context bind_context = gr_peer_bind_context(peer);
    gr_spares *spares = &peer->bound_spares;
    if (spares->count && !gr_bind_is_current(&newest_spare(spares)->chain, &bind_context))
        gr_pending_forget_bindings(peer);
    if (!spares->count)
        return bind_and_start(reply_to, peer->binding_serial, error);
    gr_pending *pending = newest_spare(spares);
    TRY(gr_bind_reply_slot(&pending->chain, &bind_context, &pending->step, error));
    begin(take_spare(spares), reply_to);
    gr_pending_schedule(pending, &pending->chain, false);
    return GPUREDUCE_OK;
}

gpureduce_status gr_pending_start_run(const gr_reply_to *reply_to, gr_prepared *prepared,
                                      gr_error *error)
{
    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gr_graph_entry_touch(&prepared->graph_entry, pending->arrived_at);
    pending->prepared = gr_prepared_ref(prepared);
    gr_pending_schedule(pending, &prepared->chain, false);
    return GPUREDUCE_OK;
}

static void cancel(gr_pending *pending)
{
    if (pending->scheduled) {
        gr_scheduler_cancel(scheduler_of(pending), &pending->queued);
        return;
    }
    if (pending->persist) {
        pending->persist->cancelled = true;
        return;
    }
    gr_error error;
    gr_error_set(&error, GPUREDUCE_CANCELLED, "the request was cancelled");
    gr_pending_refuse(pending, &error);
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
