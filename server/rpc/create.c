#include "server/rpc/create.h"

#include "server/rpc/pending_state.h"
#include "server/store/tables.h"

#include <stdio.h>
#include <stdlib.h>

/* What a `create_table` request keeps until its table can be named. */
typedef struct gr_new_table {
    gr_name_shape shape;
    uint32_t flags;
    char name[GR_TEXT_MAX + 1];
} new_table;

/* Called when the plan's buffer is ready, or has failed. The task that sorts the index has been
 * held in the scheduler until now. */
static void start_plan(gr_pending *pending, const gr_error *error)
{
    gr_error refusal;
    if (!error && gr_bind_plan_output(&pending->chain, pending->buffer, &refusal) != GPUREDUCE_OK)
        error = &refusal;
    gr_pending_resume(pending, error);
}

static void publish_table(gr_pending *pending)
{
    gr_peer *peer = gr_pending_peer(pending);
    const new_table *table = pending->table;
    gr_reply reply;
    gr_error error;
    if (gr_names_publish(&peer->service->store->names, peer->connection.account, table->name,
                         table->flags, &table->shape, pending->buffer, &error) ||
        gr_peer_open(peer, table->name, &reply, &error)) {
        gr_pending_refuse(pending, &error);
        return;
    }
    gr_connection_reply(&pending->reply_to, &reply);
    gr_pending_free(pending);
}

static void on_first_block(gr_growth_waiter *waiter, const gr_error *error)
{
    gr_pending *pending = GR_CONTAINER(waiter, gr_pending, waiter);
    if (error)
        gr_pending_refuse(pending, error);
    else
        publish_table(pending);
}

/* A keyed table gets its first block as it gets any later one. */
static void start_keyed_table(gr_pending *pending)
{
    gr_error error;
    pending->buffer->table.shape = pending->table->shape;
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
    if (pending->scheduled) {
        start_plan(pending, error);
    } else if (error) {
        gr_pending_refuse(pending, error);
    } else if (!pending->table) {
        gr_pending_answer_with_buffer(pending);
        gr_pending_free(pending);
    } else if (pending->table->shape.flags & GPUREDUCE_KEYED) {
        start_keyed_table(pending);
    } else {
        publish_table(pending);
    }
}

static gpureduce_status make_buffer(gr_pending *pending, gr_buffer_spec *spec, gr_error *error)
{
    gr_peer *peer = gr_pending_peer(pending);
    spec->on_created = on_buffer_created;
    spec->context = pending;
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

gpureduce_status gr_create_table(const gr_reply_to *reply_to, const gr_request *request,
                                 gr_error *error)
{
    gr_peer *peer = gr_peer_of(reply_to->connection);
    gr_service *service = peer->service;
    new_table table = {.flags = request->flags};
    gr_buffer_spec spec;
    TRY(gr_table_describe(service->engine->backend, request, &table.shape, &spec, error));
    TRY(gr_names_check_free(&service->store->names, peer->connection.account->uid, request->name,
                            request->flags, error));
    snprintf(table.name, sizeof table.name, "%s", request->name);

    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return error->status;
    pending->waiter.keys = request->rows;
    pending->table = malloc(sizeof table);
    if (pending->table)
        *pending->table = table;
    gpureduce_status status =
        pending->table
            ? make_buffer(pending, &spec, error)
            : gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another table");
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
        gr_buffer_spec spec = {.kind = GR_BUFFER_PLAN,
                               .bytes = gr_array_bytes(plan),
                               .fd = -1,
                               .entries = plan->rows,
                               .groups = plan->cols};
        status = make_buffer(pending, &spec, error);
    }
    if (status == GPUREDUCE_OK)
        gr_pending_schedule(pending, &pending->chain, true);
    else
        gr_pending_free(pending);
    return status;
}
