#include "server/rpc/dispatch.h"

#include "server/rpc/methods.h"
#include "server/rpc/pending.h"

#include <stdlib.h>

/* A failed request normally leaves the connection open. The exceptions are a breach of the
 * protocol, a first request that is not hello, and a hello for which the quota has no room. Any
 * other failed hello may be tried again, for example with an older version. */
static void drop_if_fatal(gr_connection *connection, gr_method method, const gr_error *error)
{
    bool skipped_hello = !connection->greeted && method != GR_METHOD_HELLO;
    if (skipped_hello || error->status == GPUREDUCE_PROTOCOL)
        gr_connection_drop(connection, error->message);
    else if (error->status == GPUREDUCE_LIMIT && !connection->greeted)
        gr_connection_drop(connection, NULL);
}

/* Only starting a job or a run counts as cheap. Any other request can be expensive, so the client
 * has to wait for the next turn before more of its frames are read. */
static bool serve_frame(gr_connection *connection, gr_received *frame)
{
    gr_peer *peer = gr_peer_of(connection);
    gr_request_context context; /* too large to zero for every request */
    gr_request *request = &context.request;
    context.peer = peer;
    context.frame = frame;
    context.step = 0;
    gpureduce_status status = GPUREDUCE_OK;
    if (!gr_repeat_cache_match(&peer->last_job, frame->bytes, frame->size, request))
        status = gr_request_decode(peer->service->decoder, frame->bytes, frame->size, request,
                                   &context.error);
    if (status == GPUREDUCE_PROTOCOL) {
        gr_connection_drop(connection, context.error.message);
        return false;
    }
    /* A request that did not decode may have no method. An error is encoded alike for all. */
    gr_method method = status == GPUREDUCE_OK ? request->method : GR_METHOD_JOB;
    context.reply_to = (gr_reply_to){connection, request->id, method, frame->channel};
    if (status == GPUREDUCE_OK && gr_methods_serve(&context) == GPUREDUCE_OK)
        return method == GR_METHOD_JOB || method == GR_METHOD_RUN;
    gr_connection_refuse(&context.reply_to, &context.error, context.step, NULL);
    drop_if_fatal(connection, request->method, &context.error);
    return false;
}

/* The frame is decoded only to learn its id. If it is no request at all, it gets no reply. */
static void refuse_frame(gr_connection *connection, const gr_received *frame, const gr_error *error)
{
    gr_decoder *decoder = gr_peer_of(connection)->service->decoder;
    gr_request request;
    gr_error ignored;
    if (gr_request_decode(decoder, frame->bytes, frame->size, &request, &ignored) ==
        GPUREDUCE_PROTOCOL)
        return;
    gr_reply_to reply_to = {connection, request.id, GR_METHOD_JOB, frame->channel};
    gr_connection_refuse(&reply_to, error, 0, NULL);
}

static void on_disconnected(gr_connection *connection)
{
    gr_peer *peer = gr_peer_of(connection);
    gr_pending_forget_bindings(peer);
    gr_pending_cancel_all(peer);
    gr_handles_clear(&peer->handles);
}

static void on_released(gr_connection *connection)
{
    free(gr_peer_of(connection));
}

static const gr_connection_callbacks callbacks = {.serve = serve_frame,
                                                  .refuse = refuse_frame,
                                                  .disconnected = on_disconnected,
                                                  .released = on_released};

void gr_dispatch_adopt(gr_service *service, int fd, uid_t uid, pid_t pid)
{
    gr_error error;
    gr_account *account = gr_account_new(&service->store->quotas, uid);
    gr_peer *peer = account ? malloc(sizeof *peer) : NULL;
    gr_loop_mark_active(service->loop);
    if (peer) {
        *peer = (gr_peer){.service = service, .binding_serial = 1};
        gr_connection_queue_init(&peer->queue, gr_pending_task_ended);
        peer->queue.holds_back = gr_pending_join_growth;
        gr_list_init(&peer->pending);
        gr_list_init(&peer->bound_spares.list);
        if (gr_connection_open(&peer->connection, &service->connections, &callbacks, fd, account,
                               pid, &error) == GPUREDUCE_OK)
            return;
    } else {
        gr_error_set(&error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for a connection");
    }
    gr_connection_set_refuse(&service->connections, fd, account, &error);
    gr_account_unref(account);
    free(peer);
}
