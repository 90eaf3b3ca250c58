/* Waits for submitted jobs, cancels them, and reports finished ones to an event loop. */
#include "client/lib/api/tickets.h"

#include "client/lib/api/blocks.h"
#include "client/lib/api/staging.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/events.h"
#include "client/lib/link/session.h"

#include <inttypes.h>

/* Fails only with GPUREDUCE_TIMEOUT. Any other failure becomes the call's own. */
static gpureduce_status deliver_staged(gpureduce_client *client, gr_pending_call *call,
                                       int64_t timeout_ms)
{
    gpureduce_status status = gr_staging_deliver(client, call->delivery.staging, timeout_ms);
    if (status == GPUREDUCE_OK || status == GPUREDUCE_TIMEOUT)
        return status;
    call->error = *gr_thread_error();
    if (call->delivery.unrepeatable && status != GPUREDUCE_STALE)
        gr_error_set(&call->error, GPUREDUCE_OUTCOME_UNKNOWN,
                     "%s; the request took effect, but its result is lost",
                     gr_thread_error()->message);
    return GPUREDUCE_OK;
}

/* Waits for a call, copies an inline or staged result to its destination, and frees the call. After
 * a timeout the call stays pending. */
static gpureduce_status take_result(gpureduce_client *client, gr_pending_call *call,
                                    int64_t timeout_ms)
{
    if (!gr_call_await(client, call))
        return FAIL(GPUREDUCE_TIMEOUT, "the job did not end within %" PRId64 " ms, and goes on",
                    timeout_ms);
    const gr_delivery *delivery = &call->delivery;
    if (call->error.status == GPUREDUCE_OK && delivery->staging)
        TRY(deliver_staged(client, call, timeout_ms));
    if (call->error.status == GPUREDUCE_OK && delivery->bytes)
        memcpy(delivery->destination, call->data, delivery->bytes);
    gr_staging_free_buffers(delivery->staging);
    gpureduce_status status = gr_call_finish(client, call);
    gr_blocks_trim(client);
    return status;
}

gpureduce_status gr_ticket_issue(gpureduce_client *client, gr_pending_call *call,
                                 gpureduce_ticket *ticket)
{
    client->last_ticket = gr_call_ticket(call);
    if (!ticket)
        return take_result(client, call,
                           client->timeout_ms ? client->timeout_ms : GPUREDUCE_FOREVER);
    *ticket = client->last_ticket;
    return GPUREDUCE_OK;
}

gpureduce_ticket gpureduce_last_ticket(const gpureduce_client *client)
{
    return client ? client->last_ticket : 0;
}

gpureduce_status gpureduce_wait(gpureduce_client *client, gpureduce_ticket ticket,
                                int64_t timeout_ms)
{
    REQUIRE(client);
    gr_enter(client, timeout_ms);
    gr_pending_call *call = gr_call_find(client, ticket);
    return gr_leave(client, call ? take_result(client, call, timeout_ms) : GPUREDUCE_NOT_FOUND);
}

static gpureduce_status cancel(gpureduce_client *client, gpureduce_ticket ticket)
{
    const gr_pending_call *call = gr_call_find(client, ticket);
    if (!call)
        return GPUREDUCE_NOT_FOUND;
    if (call->state == GR_CALL_SENT && !gr_cleanup_send(client, GR_METHOD_CANCEL, call->id))
        return FAIL_MEMORY();
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_cancel(gpureduce_client *client, gpureduce_ticket ticket)
{
    REQUIRE(client);
    gr_enter(client, 0);
    return gr_leave(client, cancel(client, ticket));
}

void gpureduce_abandon(gpureduce_client *client, gpureduce_ticket ticket)
{
    if (!client)
        return;
    gr_enter(client, 0);
    gr_pending_call *call = gr_call_find(client, ticket);
    if (call) {
        gr_staging_free_buffers(call->delivery.staging);
        gr_call_abandon(client, call);
        gr_blocks_trim(client);
    }
    gr_leave(client, GPUREDUCE_OK);
}

static gpureduce_status open_events(gpureduce_client *client)
{
    REQUIRE(client);
    gr_enter(client, 0);
    return gr_leave(client, gr_events_open(client));
}

int gpureduce_fd(gpureduce_client *client)
{
    return open_events(client) == GPUREDUCE_OK ? client->events.epoll : -1;
}

gpureduce_ticket gpureduce_next(gpureduce_client *client)
{
    if (!client)
        return 0;
    gr_enter(client, 0);
    if (TAILQ_EMPTY(&client->answered))
        gr_calls_drain(client);
    gr_pending_call *call = TAILQ_FIRST(&client->answered);
    if (call) {
        TAILQ_REMOVE(&client->answered, call, queue);
        call->state = GR_CALL_ANNOUNCED;
    }
    gr_leave(client, GPUREDUCE_OK);
    return call ? gr_call_ticket(call) : 0;
}
