#include "server/rpc/create.h"

#include "server/rpc/pending_state.h"
#include "server/schedule/own_jobs.h"
#include "server/store/tables.h"

#include <stdio.h>
#include <stdlib.h>

/* What a request keeps until its buffer can be named. */
typedef struct gr_new_name {
    gr_name_shape shape;
    uint32_t flags;
    char text[GR_TEXT_MAX + 1];
} new_name;

/* Called when the buffer that a task fills is ready, or has failed. The task has been held in the
 * scheduler until now. */
static void start_filling(gr_pending *pending, const gr_error *error)
{
    gr_error refusal;
    if (!error && gr_bind_new_output(&pending->chain, pending->buffer, &refusal) != GPUREDUCE_OK)
        error = &refusal;
    gr_pending_resume(pending, error);
}

/* Publishes a buffer, and answers the request. A new table is opened too. */
static gpureduce_status publish(const gr_reply_to *reply_to, const new_name *name,
                                gr_buffer *buffer, gr_error *error)
{
    gr_peer *peer = gr_peer_of(reply_to->connection);
    gr_reply reply = {0};
    uint64_t written_at = 0;
    TRY(gr_registry_publish(gr_peer_registry(peer), peer->connection.account, name->text,
                            name->flags, &name->shape, buffer, &written_at, error));
    if (reply_to->method == GR_METHOD_CREATE_TABLE)
        TRY(gr_peer_open(peer, name->text, &reply, error));
    reply.written_at = gr_peer_written_at(peer, written_at);
    gr_connection_reply(reply_to, &reply);
    return GPUREDUCE_OK;
}

static void answer_with_name(gr_pending *pending)
{
    gr_error error;
    if (publish(&pending->reply_to, pending->new_name, pending->buffer, &error) != GPUREDUCE_OK)
        gr_connection_refuse(&pending->reply_to, &error, 0, NULL);
}

static void answer_and_free(gr_pending *pending)
{
    pending->answer(pending);
    gr_pending_free(pending);
}

static void on_first_block(gr_growth_waiter *waiter, const gr_error *error)
{
    gr_pending *pending = GR_CONTAINER(waiter, gr_pending, waiter);
    if (error)
        gr_pending_refuse(pending, error);
    else
        answer_and_free(pending);
}

/* A keyed table gets its first block as it gets any later one. */
static void start_keyed_table(gr_pending *pending)
{
    gr_error error;
    pending->buffer->table.shape = pending->new_name->shape;
    gr_buffer_charge_to_user(pending->buffer);
    pending->waiter.done = on_first_block;
    if (gr_grower_request(&gr_pending_peer(pending)->service->engine->grower, pending->buffer,
                          &pending->waiter, &error))
        gr_pending_refuse(pending, &error);
}

static void on_buffer_created(void *context, const gr_error *error)
{
    gr_pending *pending = context;
    gr_service *service = gr_pending_peer(pending)->service;
    gr_loop_mark_active(service->loop);
    if (error)
        gr_engine_note_error(service->engine, error);
    if (pending->scheduled)
        start_filling(pending, error);
    else if (error)
        gr_pending_refuse(pending, error);
    else if (pending->buffer->spec.kind == GR_BUFFER_KEYED)
        start_keyed_table(pending);
    else
        answer_and_free(pending);
}

static gpureduce_status make_buffer(gr_pending *pending, gr_buffer_spec *spec, gr_error *error)
{
    gr_peer *peer = gr_pending_peer(pending);
    spec->on_created = on_buffer_created;
    spec->context = pending;
    pending->answer = pending->new_name ? answer_with_name : gr_pending_answer_with_buffer;
    return gr_buffer_new(&peer->service->store->allocator, peer->connection.account, spec,
                         &pending->buffer, error);
}

gpureduce_status gr_create_buffer(const gr_reply_to *reply_to, gr_buffer_spec *spec,
                                  gr_error *error)
{
    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = make_buffer(pending, spec, error);
    if (status != GPUREDUCE_OK)
        gr_pending_free(pending);
    return status;
}

static gpureduce_status describe_name(new_name *name, const gr_reply_to *reply_to,
                                      const gr_request *request, bool is_table, gr_error *error)
{
    name->flags = request->flags;
    snprintf(name->text, sizeof name->text, "%s", request->name);
    return gr_registry_resolve_flags(gr_peer_registry(gr_peer_of(reply_to->connection)),
                                     reply_to->connection->account->uid, name->text, is_table,
                                     &name->flags, error);
}

/* Returns a pending request that has a copy of `name`, or NULL. */
static gr_pending *pending_with_name(const gr_reply_to *reply_to, const new_name *name,
                                     gr_error *error)
{
    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return NULL;
    pending->new_name = malloc(sizeof *name);
    if (pending->new_name) {
        *pending->new_name = *name;
        return pending;
    }
    gr_pending_free(pending);
    gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another name");
    return NULL;
}

gpureduce_status gr_create_table(const gr_reply_to *reply_to, const gr_request *request,
                                 gr_error *error)
{
    new_name name;
    gr_buffer_spec spec;
    TRY(gr_table_check(request, error));
    TRY(describe_name(&name, reply_to, request, true, error));
    gr_table_describe(gr_peer_of(reply_to->connection)->service->engine->backend, request,
                      name.flags & GPUREDUCE_PERSIST, &name.shape, &spec);
    gr_pending *pending = pending_with_name(reply_to, &name, error);
    if (!pending)
        return error->status;
    pending->waiter.keys = request->rows;
    gpureduce_status status = make_buffer(pending, &spec, error);
    if (status != GPUREDUCE_OK)
        gr_pending_free(pending);
    return status;
}

/* Schedules a task that locks `source`, and copies `from` to an address that is given later. */
static void schedule_copy(gr_pending *pending, gr_buffer *source, gpureduce_array from, bool writes,
                          bool held)
{
    pending->step = gr_copy_job(NULL, from);
    pending->locks[0] = (gr_range_lock){.buffer = source, .end = source->bytes, .writes = writes};
    pending->chain.step_count = pending->chain.lock_count = 1;
    pending->chain.bytes_moved = 2 * gr_array_bytes(&from);
    gr_pending_schedule(pending, &pending->chain, held);
}

/* The journal protects only the writes that begin once a buffer has its name. An empty task
 * therefore waits for those that came before. */
static void name_in_place(gr_pending *pending, gr_buffer *buffer)
{
    buffer->spoken_for = true;
    pending->buffer = gr_buffer_ref(buffer);
    pending->answer = answer_with_name;
    schedule_copy(pending, buffer, gr_words_at(NULL, 0), true, false);
}

static gpureduce_status name_a_copy(gr_pending *pending, gr_buffer *source, gr_error *error)
{
    const gr_name_shape *shape = &pending->new_name->shape;
    gr_buffer_spec spec = gr_spec_of_shape(shape);
    spec.lasting = true;
    TRY(make_buffer(pending, &spec, error));
    schedule_copy(pending, source,
                  spec.kind == GR_BUFFER_PLAN ? gr_words_at(source->address, spec.bytes)
                                              : gr_whole_array(source, shape),
                  false, true);
    return GPUREDUCE_OK;
}

gpureduce_status gr_create_name(const gr_reply_to *reply_to, const gr_request *request,
                                gr_buffer *buffer, gr_error *error)
{
    new_name name;
    TRY(gr_names_check_buffer(request, buffer, &name.shape, error));
    TRY(describe_name(&name, reply_to, request, name.shape.flags & GPUREDUCE_TABLE, error));
    if (!(name.flags & GPUREDUCE_PERSIST))
        return publish(reply_to, &name, buffer, error);
    gr_pending *pending = pending_with_name(reply_to, &name, error);
    if (!pending)
        return error->status;
    if (buffer->spec.lasting && !buffer->spoken_for) {
        name_in_place(pending, buffer);
        return GPUREDUCE_OK;
    }
    gpureduce_status status = name_a_copy(pending, buffer, error);
    if (status != GPUREDUCE_OK)
        gr_pending_free(pending);
    return status;
}

/* The task is queued at once, and held until the plan has its buffer. It thus sorts the index as it
 * is at this point in the connection's order, even if a later job overwrites the index. */
gpureduce_status gr_create_plan(const gr_reply_to *reply_to, const gr_request *request,
                                gr_error *error)
{
    gr_bind_context bind_context = gr_peer_bind_context(gr_peer_of(reply_to->connection));
    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return error->status;
    gpureduce_status status = gr_bind_plan(&pending->chain, &bind_context, request, error);
    if (status == GPUREDUCE_OK) {
        const gpureduce_array *plan = &pending->step.fields.out;
        gr_buffer_spec spec = gr_spec_of_shape(
            &(gr_name_shape){.dtype = plan->dtype, .rows = plan->rows, .cols = plan->cols});
        status = make_buffer(pending, &spec, error);
    }
    if (status == GPUREDUCE_OK)
        gr_pending_schedule(pending, &pending->chain, true);
    else
        gr_pending_free(pending);
    return status;
}
