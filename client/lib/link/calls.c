/* The table of pending calls, and the loops that send requests and receive replies. */
#include "client/lib/link/calls.h"

#include "client/lib/link/events.h"
#include "client/lib/link/fork_lock.h"
#include "proto/wire/tokens.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* Writing to a ring succeeds even if the daemon has died. So if the daemon has not been heard
     * from for this long, the socket is checked before the next request. No daemon restarts in less
     * time, and a busy client never pays for the check. */
    LIVENESS_CHECK_NS = 250000,
    /* The daemon disconnects a client that leaves too many replies unread, so replies are read once
     * this many are outstanding. */
    MAX_UNREAD_REPLIES = 32
};

/* ---- The table of calls ---- */

static gr_pending_call *grow_table(gpureduce_client *client)
{
    if (client->call_count == client->call_capacity) {
        uint32_t capacity = client->call_capacity ? 2 * client->call_capacity : 16;
        gr_pending_call **calls =
            capacity ? realloc(client->calls, capacity * sizeof(gr_pending_call *)) : NULL;
        if (!calls)
            return NULL;
        client->calls = calls;
        client->call_capacity = capacity;
    }
    gr_pending_call *call = calloc(1, sizeof *call);
    if (call) {
        call->id = client->call_count;
        client->calls[client->call_count++] = call;
    }
    return call;
}

static gr_pending_call *call_new(gpureduce_client *client, gr_method method)
{
    gr_pending_call *call = TAILQ_FIRST(&client->free_calls);
    if (call)
        TAILQ_REMOVE(&client->free_calls, call, queue);
    else
        call = grow_table(client);
    if (!call)
        return NULL;
    call->serial = call->serial == UINT32_MAX ? 1 : call->serial + 1;
    call->state = GR_CALL_UNSENT;
    call->method = method;
    call->abandoned = false;
    call->created_at = client->entered_at;
    call->delivery = (gr_delivery){0};
    return call;
}

static void call_free(gpureduce_client *client, gr_pending_call *call)
{
    gr_staging_end(call->delivery.staging);
    gr_lease_end(&call->delivery.piece);
    call->delivery.staging = NULL;
    call->state = GR_CALL_FREE;
    TAILQ_INSERT_HEAD(&client->free_calls, call, queue);
}

gr_pending_call *gr_call_find(const gpureduce_client *client, gpureduce_ticket ticket)
{
    gr_pending_call *call =
        (uint32_t)ticket < client->call_count ? client->calls[(uint32_t)ticket] : NULL;
    if (call && gr_call_ticket(call) == ticket && call->state != GR_CALL_FREE && !call->abandoned)
        return call;
    gr_error_set(gr_thread_error(), GPUREDUCE_NOT_FOUND,
                 "ticket %" PRIu64 " is not this client's, or its result was taken already",
                 ticket);
    return NULL;
}

void gr_calls_free(gpureduce_client *client)
{
    for (uint32_t id = 0; id < client->call_count; id++) {
        gr_staging_end(client->calls[id]->delivery.staging);
        gr_lease_end(&client->calls[id]->delivery.piece);
        free(client->calls[id]);
    }
    free(client->calls);
}

/* ---- Cleanup requests ---- */

static bool is_cleanup(gr_method method)
{
    return method == GR_METHOD_RELEASE || method == GR_METHOD_UNPREPARE ||
           method == GR_METHOD_CANCEL;
}

static bool queue_cleanup(gpureduce_client *client, gr_method method, uint64_t target)
{
    gr_pending_call *call = call_new(client, method);
    if (!call)
        return false;
    call->abandoned = true;
    call->target = target;
    client->unanswered_cleanups++;
    TAILQ_INSERT_TAIL(&client->cleanups, call, queue);
    return true;
}

static void mark_sent(gpureduce_client *client, gr_pending_call *call)
{
    call->state = GR_CALL_SENT;
    client->unanswered++;
}

/* Sends the queued cleanup requests. Returns 0 if all were sent, or else -errno. */
static int send_cleanups(gpureduce_client *client)
{
    for (gr_pending_call *call; (call = TAILQ_FIRST(&client->cleanups));) {
        char frame[64];
        /* The target is put in all three fields, and the encoder writes the one that the method
         * uses. */
        gr_request request = {.id = call->id,
                              .method = call->method,
                              .buffer = call->target,
                              .prepared = call->target,
                              .target = (uint32_t)call->target};
        int result = gr_link_send(&client->link, frame,
                                  gr_request_encode(&request, frame, sizeof frame), -1);
        if (result)
            return result;
        TAILQ_REMOVE(&client->cleanups, call, queue);
        mark_sent(client, call);
    }
    return 0;
}

bool gr_cleanup_send(gpureduce_client *client, gr_method method, uint64_t target)
{
    if (!gr_link_is_open(&client->link))
        return true;
    if (!queue_cleanup(client, method, target))
        return false;
    send_cleanups(client);
    if (client->unanswered >= MAX_UNREAD_REPLIES)
        gr_calls_drain(client);
    return true;
}

/* ---- Replies ---- */

static void mark_answered(gpureduce_client *client, gr_pending_call *call)
{
    gr_staging_end_inputs(call->delivery.staging);
    call->state = GR_CALL_ANSWERED;
    TAILQ_INSERT_TAIL(&client->answered, call, queue);
}

static void fail_unanswered(gpureduce_client *client, gr_pending_call *call)
{
    if (call->delivery.unrepeatable && !client->forked)
        gr_error_set(&call->error, GPUREDUCE_OUTCOME_UNKNOWN,
                     "%s; it is unknown whether the request took effect, so it was not repeated",
                     client->disconnect_cause.message);
    else
        call->error = client->disconnect_cause;
    mark_answered(client, call);
}

void gr_calls_disconnect(gpureduce_client *client)
{
    gr_events_unwatch(client);
    gr_fork_lock();
    gr_link_close(&client->link);
    gr_fork_unlock();
    TAILQ_INIT(&client->cleanups);
    client->unanswered = client->unanswered_cleanups = 0;
    gr_writes_settle(&client->writes);
    for (uint32_t id = 0; id < client->call_count; id++) {
        gr_pending_call *call = client->calls[id];
        if (call->abandoned && call->state != GR_CALL_FREE)
            call_free(client, call);
        else if (call->state == GR_CALL_SENT)
            fail_unanswered(client, call);
    }
}

static void keep_error(gr_pending_call *call, const gr_reply *reply)
{
    bool unknown = reply->status == GPUREDUCE_DEVICE_FAULT && call->delivery.unrepeatable;
    gr_error_set(&call->error, reply->status, "%s%s", reply->message,
                 unknown ? "; it is unknown whether the request took effect" : "");
    call->fault = reply->fault;
    /* The wire format omits a step of 0, so an error in the first job looks like an error that
     * concerns no job. These two statuses always concern a job. */
    if (call->delivery.chain &&
        (reply->step || reply->status == GPUREDUCE_BAD_DATA || reply->status == GPUREDUCE_INVALID))
        gr_error_name_job(&call->error, reply->step);
}

static void keep_result(gr_pending_call *call, const gr_reply *reply)
{
    call->error.status = GPUREDUCE_OK;
    size_t wanted = call->delivery.bytes;
    if (reply->data.size != wanted)
        gr_error_set(&call->error, GPUREDUCE_PROTOCOL,
                     "the daemon sent a result of %zu bytes, but the job has one of %zu",
                     reply->data.size, wanted);
    else if (wanted)
        memcpy(call->data, reply->data.data, wanted);
}

/* Handles the reply to an abandoned call. The request may still have created a buffer or a prepared
 * chain. The caller never learns of that handle, so it is released here. */
static void discard_result(gpureduce_client *client, gr_pending_call *call, const gr_reply *reply)
{
    client->unanswered_cleanups -= is_cleanup(call->method);
    call_free(client, call);
    if (reply->buffer)
        queue_cleanup(client, GR_METHOD_RELEASE, reply->buffer);
    if (reply->prepared)
        queue_cleanup(client, GR_METHOD_UNPREPARE, reply->prepared);
}

/* Decodes the frame just received and completes its call. If the connection cannot be used any
 * further, returns false and sets `client->disconnect_cause`. */
static bool accept_reply(gpureduce_client *client)
{
    gr_reply *reply = &client->reply;
    if (gr_reply_decode(client->decoder, client->received, client->received_size, reply,
                        &client->disconnect_cause) != GPUREDUCE_OK)
        return false;
    gr_pending_call *call = reply->id < client->call_count ? client->calls[reply->id] : NULL;
    if (!call || call->state != GR_CALL_SENT) {
        /* An error that answers no request is the daemon's reason for closing the connection. */
        if (reply->status != GPUREDUCE_OK)
            gr_error_set(&client->disconnect_cause, reply->status, "%s", reply->message);
        else
            gr_error_set(&client->disconnect_cause, GPUREDUCE_PROTOCOL,
                         "the daemon answered request %" PRIu32 ", which was never sent",
                         reply->id);
        return false;
    }
    gr_writes_note_reply(&client->writes, reply);
    if (--client->unanswered == 0 && client->writes.latest)
        gr_writes_settle(&client->writes);
    if (call->created_at > client->alive_at)
        client->alive_at = call->created_at;
    if (call->abandoned) {
        discard_result(client, call, reply);
        return true;
    }
    if (reply->status == GPUREDUCE_OK)
        keep_result(call, reply);
    else
        keep_error(call, reply);
    mark_answered(client, call);
    return true;
}

static void record_disconnect(gpureduce_client *client, int number)
{
    if (number == EBADMSG || number == EMSGSIZE)
        gr_error_set(&client->disconnect_cause, GPUREDUCE_PROTOCOL,
                     "the daemon sent a frame of over %d bytes", GR_FRAME_MAX);
    else
        gr_error_set(&client->disconnect_cause, GPUREDUCE_DISCONNECTED,
                     "the connection to the daemon at %s was lost", client->address.sun_path);
}

/* Handles one reply, or the end of the connection. Returns false if there was neither. */
static bool receive(gpureduce_client *client, bool check_socket)
{
    ssize_t size = gr_link_receive(&client->link, client->received, check_socket);
    if (size == 0)
        return false;
    if (size > 0) {
        client->received_size = (size_t)size;
        if (accept_reply(client))
            return true;
    } else {
        record_disconnect(client, (int)-size);
    }
    gr_calls_disconnect(client);
    return true;
}

void gr_calls_drain(gpureduce_client *client)
{
    while (gr_link_is_open(&client->link) && receive(client, true))
        continue;
    send_cleanups(client);
}

static bool liveness_check_due(const gpureduce_client *client)
{
    return client->entered_at - client->alive_at > LIVENESS_CHECK_NS;
}

void gr_calls_drain_if_due(gpureduce_client *client)
{
    if (liveness_check_due(client)) {
        gr_calls_drain(client);
        client->alive_at = client->entered_at;
    }
    while (client->unanswered >= MAX_UNREAD_REPLIES && receive(client, false))
        continue;
}

/* ---- Waiting ---- */

typedef struct waiter {
    gr_spin spin;
    bool slept; /* The thread has slept, so the socket must be read for wake-ups or a hang-up. */
} waiter;

/* Handles one reply if there is one, and otherwise spins briefly or sleeps. Returns false once the
 * deadline has passed. */
static bool wait_once(gpureduce_client *client, waiter *wait)
{
    if (receive(client, wait->slept))
        return true;
    int64_t now = gr_now();
    if (now >= client->deadline || client->poller.interrupted)
        return !wait->slept && liveness_check_due(client) && receive(client, true);
    if (!wait->spin.start)
        wait->spin.start = now;
    wait->slept = gr_spin_should_sleep(&wait->spin, now) ||
                  !gr_spin_once(&wait->spin, &client->contention, now);
    if (wait->slept)
        gr_link_sleep(&client->link, &client->poller, client->deadline);
    return true;
}

bool gr_call_await(gpureduce_client *client, const gr_pending_call *call)
{
    waiter wait = {0};
    while (call->state == GR_CALL_SENT) {
        send_cleanups(client);
        if (!wait_once(client, &wait))
            return false;
    }
    return true;
}

bool gr_calls_await_any(gpureduce_client *client)
{
    waiter wait = {0};
    for (uint32_t before = client->unanswered; before && client->unanswered == before;)
        if (!wait_once(client, &wait))
            return false;
    return true;
}

/* Tries once to send the outgoing frame. Returns 0 or -errno.
 *
 * Queued cleanup requests are sent first, so that a `cancel` cannot hit a later request that reuses
 * its target's id. A request with a descriptor also waits for their replies: it travels on the
 * socket, where it could overtake a `release` on the ring that makes room for it in a quota. */
static int try_send(gpureduce_client *client, size_t size, int fd)
{
    int result = send_cleanups(client);
    if (result)
        return result;
    if (fd >= 0 && client->unanswered_cleanups)
        return -EAGAIN;
    return gr_link_send(&client->link, client->outgoing, size, fd);
}

static gpureduce_status send_outgoing(gpureduce_client *client, size_t size, int fd)
{
    waiter wait = {0};
    while (gr_link_is_open(&client->link)) {
        int result = try_send(client, size, fd);
        if (result == 0)
            return GPUREDUCE_OK;
        if (result == -EPIPE || result == -ECONNRESET)
            wait.slept = true;
        else if (result != -EAGAIN)
            return gr_fail_errno(gr_thread_error(), -result, "cannot send a request");
        if (!wait_once(client, &wait))
            return FAIL(GPUREDUCE_TIMEOUT,
                        "the daemon had no room for %" PRId64 " ms, so the request was not sent",
                        client->timeout_ms);
    }
    *gr_thread_error() = client->disconnect_cause;
    return client->disconnect_cause.status;
}

gpureduce_status gr_call_start(gpureduce_client *client, gr_request *request, int fd,
                               const gr_delivery *delivery, gr_pending_call **started)
{
    gr_pending_call *call = call_new(client, request->method);
    if (!call)
        return FAIL_MEMORY();
    request->id = call->id;
    size_t size = gr_request_encode(request, client->outgoing, sizeof client->outgoing);
    gpureduce_status status =
        size ? send_outgoing(client, size, fd)
             : FAIL(GPUREDUCE_INVALID,
                    "the request needs over %d bytes or %d values; split a chain that has "
                    "hundreds of tables",
                    GR_FRAME_MAX, GR_TOKENS_MAX);
    if (status != GPUREDUCE_OK) {
        call_free(client, call);
        return status;
    }
    call->delivery = *delivery;
    mark_sent(client, call);
    *started = call;
    return GPUREDUCE_OK;
}

void gr_call_abandon(gpureduce_client *client, gr_pending_call *call)
{
    if (call->state == GR_CALL_SENT) {
        call->abandoned = true;
        return;
    }
    if (call->state == GR_CALL_ANSWERED)
        TAILQ_REMOVE(&client->answered, call, queue);
    call_free(client, call);
}

gpureduce_status gr_call_finish(gpureduce_client *client, gr_pending_call *call)
{
    gpureduce_status status = call->error.status;
    if (status != GPUREDUCE_OK)
        *gr_thread_error() = call->error;
    if (status == GPUREDUCE_BAD_DATA)
        *gr_thread_fault() = call->fault;
    gr_call_abandon(client, call);
    return status;
}

gpureduce_status gr_round_trip(gpureduce_client *client, gr_request *request, int fd)
{
    gr_delivery delivery = {.unrepeatable = request->method == GR_METHOD_PUBLISH ||
                                            request->method == GR_METHOD_CREATE_TABLE ||
                                            request->method == GR_METHOD_RESTORE ||
                                            request->method == GR_METHOD_REMOVE,
                            .chain = request->job_count > 1};
    gr_pending_call *call = NULL;
    TRY(gr_call_start(client, request, fd, &delivery, &call));
    /* The wait stops at the reply to this call, so `client->reply` still holds that reply. */
    if (gr_call_await(client, call))
        return gr_call_finish(client, call);
    gr_call_abandon(client, call);
    return FAIL(GPUREDUCE_TIMEOUT, "the daemon did not answer `%s` within %" PRId64 " ms%s",
                gr_word(&gr_method_words, (int)request->method), client->timeout_ms,
                delivery.unrepeatable ? "; the request may still take effect" : "");
}
