#include "server/rpc/connection.h"

#include "proto/base/utf8.h"
#include "proto/transport/socket.h"
#include "server/base/log.h"
#include "server/rpc/methods.h"
#include "server/rpc/pending.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    FRAMES_PER_TURN = 16, /* from one channel, so that a flood starves no one */
    STOP_POLLING_AFTER_NS =
        1000000,              /* a look at a quiet ring costs nanoseconds, a wake-up microseconds */
    PACKET_DESCRIPTORS = 253, /* the kernel's SCM_MAX_FD */
};

typedef struct unsent {
    gr_list link;
    size_t size;
    char frame[];
} unsent;

static void on_poll(uv_poll_t *poll, int status, int events);

void gr_connection_drop(gr_connection *connection, const char *reason)
{
    if (connection->closed)
        return;
    connection->reading_stopped = connection->closed = true;
    gr_list_append(&connection->server->closing, &connection->closing_link);
    if (!reason)
        return;
    connection->server->counters.dropped++;
    gr_log_limited("dropped client %" PRIu64 " (\"%s\", pid %d, uid %u): %s", connection->serial,
                   connection->label, (int)connection->pid, (unsigned)connection->account->uid,
                   reason);
}

/* A connection may always have one call, so its own progress is all that it ever waits for. */
static bool may_read(const gr_connection *connection, gr_channel channel)
{
    return !connection->reading_stopped && gr_list_empty(&connection->unsent[channel]) &&
           (gr_list_empty(&connection->pending) ||
            !gr_account_full(connection->account, GR_REQUESTS, 1));
}

static void update_poll(gr_connection *connection)
{
    int events = UV_DISCONNECT | (may_read(connection, GR_SOCKET) ? UV_READABLE : 0) |
                 (gr_list_empty(&connection->unsent[GR_SOCKET]) ? 0 : UV_WRITABLE);
    if (events == connection->events || connection->closed)
        return;
    connection->events = events;
    if (uv_poll_start(&connection->poll, events, on_poll) != 0)
        gr_connection_drop(connection, "its socket could not be watched");
}

static void start_polling_rings(gr_connection *connection)
{
    gr_server *server = connection->server;
    connection->ring_active_at = server->now;
    if (gr_list_linked(&connection->polled_link) || !connection->rings.memory || connection->closed)
        return;
    gr_rings_awake(&connection->rings);
    gr_list_append(&server->polled, &connection->polled_link);
}

/* ---- Replies ---- */

static void on_deadline(uv_timer_t *deadline)
{
    gr_connection *connection = GR_CONTAINER(deadline, gr_connection, deadline);
    gr_connection_drop(connection, connection->greeted
                                       ? "it read no replies for the time that --unread-ms allows"
                                       : "it did not say hello in the time that --hello-ms allows");
    uv_stop(deadline->loop);
}

static void start_deadline(gr_connection *connection, int64_t ms)
{
    uv_update_time(&connection->server->loop);
    uv_timer_start(&connection->deadline, on_deadline, (uint64_t)ms, 0);
}

static bool backed_up(const gr_connection *connection)
{
    return !gr_list_empty(&connection->unsent[GR_SOCKET]) ||
           !gr_list_empty(&connection->unsent[GR_RING]);
}

/* Gives the client its time afresh. Until hello, the first deadline stands. */
static void watch_backlog(gr_connection *connection)
{
    if (!connection->greeted)
        return;
    if (backed_up(connection))
        start_deadline(connection, connection->server->config.unread_ms);
    else
        uv_timer_stop(&connection->deadline);
}

void gr_connection_greet(gr_connection *connection)
{
    connection->greeted = true;
    watch_backlog(connection);
}

/* False if the channel has no room. */
static bool transmit(gr_connection *connection, gr_channel channel, const void *frame, size_t size)
{
    gr_server *server = connection->server;
    if (channel == GR_RING)
        return gr_rings_write(&connection->rings, frame, size);
    int result = gr_packet_send(connection->fd, frame, size, -1);
    if (result == -EAGAIN)
        return false;
    server->socket_active_at = server->now;
    if (result < 0)
        gr_connection_drop(connection, result == -EPIPE || result == -ECONNRESET
                                           ? NULL
                                           : "a reply could not be sent");
    return true;
}

static void send_unsent(gr_connection *connection, gr_channel channel)
{
    bool moved = false;
    GR_LIST_EACH (at, &connection->unsent[channel]) {
        unsent *reply = GR_CONTAINER(at, unsent, link);
        if (connection->closed || !transmit(connection, channel, reply->frame, reply->size))
            break;
        gr_list_remove(at);
        free(reply);
        moved = true;
    }
    if (moved)
        watch_backlog(connection);
}

static void keep_unsent(gr_connection *connection, gr_channel channel, const void *frame,
                        size_t size)
{
    unsent *reply = malloc(sizeof *reply + size);
    if (!reply) {
        gr_connection_drop(connection, "there was no memory to keep its reply");
        return;
    }
    bool first = !backed_up(connection);
    reply->size = size;
    memcpy(reply->frame, frame, size);
    gr_list_append(&connection->unsent[channel], &reply->link);
    if (first)
        watch_backlog(connection);
    update_poll(connection);
}

void gr_connection_reply(const gr_reply_to *reply_to, gr_reply *reply)
{
    gr_connection *connection = reply_to->connection;
    char *frame = connection->server->reply_frame;
    if (connection->closed)
        return;
    reply->id = reply_to->id;
    size_t size = gr_reply_encode(reply_to->method, reply, frame, GR_FRAME_MAX);
    if (size == 0) {
        gr_connection_drop(connection, "its reply did not fit a frame");
        return;
    }
    if (reply_to->channel == GR_RING)
        start_polling_rings(connection);
    if (!gr_list_empty(&connection->unsent[reply_to->channel]) ||
        !transmit(connection, reply_to->channel, frame, size))
        keep_unsent(connection, reply_to->channel, frame, size);
}

void gr_connection_refuse(const gr_reply_to *reply_to, const gr_error *error, uint32_t step,
                          const gpureduce_fault *fault)
{
    gr_connection *connection = reply_to->connection;
    /* A message can quote the client, cut off in the middle of a character. */
    gr_error shown = *error;
    gr_make_printable(shown.message, strlen(shown.message));
    connection->errors++;
    connection->server->counters.errors[shown.status]++;
    if (shown.status == GPUREDUCE_LIMIT || shown.status == GPUREDUCE_NO_MEMORY)
        gr_log_limited("refused client %" PRIu64 " (\"%s\", pid %d, uid %u): %s",
                       connection->serial, connection->label, (int)connection->pid,
                       (unsigned)connection->account->uid, shown.message);
    gr_reply reply = {.status = shown.status, .message = shown.message, .step = step};
    if (fault)
        reply.fault = *fault;
    gr_connection_reply(reply_to, &reply);
}

/* ---- Requests ---- */

static void read_failed(gr_connection *connection)
{
    if (errno != EAGAIN && errno != EINTR)
        gr_connection_drop(connection, errno == ECONNRESET ? NULL : "it could not be read");
}

/* Descriptors that are taken in have to be closed, and count until then. So a client with no room
 * for one is told so, and loses its socket with the packet still in it. */
static bool may_receive(gr_connection *connection)
{
    gr_error error;
    if (gr_account_check(connection->account, GR_DESCRIPTORS, 1, &error) == GPUREDUCE_OK)
        return true;
    struct iovec part = {connection->server->request_frame, GR_FRAME_MAX};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    ssize_t size = recvmsg(connection->fd, &packet, MSG_DONTWAIT | MSG_PEEK);
    if (size < 0) {
        read_failed(connection);
        return false;
    }
    if (!(packet.msg_flags & MSG_CTRUNC))
        return true;
    gr_methods_refuse(connection, (size_t)size, &error);
    gr_connection_drop(connection, NULL);
    return false;
}

/* Leaves in `*fd` the descriptor of a packet that has one. There is room for as many as a packet
 * can carry, because those that do not fit are closed by the kernel on this thread, and a client
 * can make that block. Gives the packet's size, or 0. */
static size_t receive(gr_connection *connection, int *fd)
{
    gr_server *server = connection->server;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(PACKET_DESCRIPTORS * sizeof(int))];
    } control;
    struct iovec part = {server->request_frame, GR_FRAME_MAX};
    struct msghdr packet = {.msg_iov = &part,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size = recvmsg(connection->fd, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0) {
        read_failed(connection);
        return 0;
    }
    int fds[PACKET_DESCRIPTORS + 1];
    size_t count = 0;
    if (packet.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS) {
        count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, control.bytes + CMSG_LEN(0), count * sizeof(int));
    }
    if (count > 1)
        gr_connection_drop(connection, "it sent several descriptors in one packet");
    else if (packet.msg_flags & MSG_CTRUNC)
        gr_connection_drop(connection, "the daemon has no room for its descriptor");
    else if (packet.msg_flags & MSG_TRUNC)
        gr_connection_drop(connection, "it sent a packet that is longer than a frame may be");
    else if (size == 0)
        gr_connection_drop(connection, NULL);
    while (connection->closed && count)
        gr_closer_add_received(&server->allocator.closer, fds[--count], connection->account);
    *fd = count ? fds[0] : -1;
    return connection->closed ? 0 : (size_t)size;
}

/* What a read found. Any request but a job can be dear, and so ends its client's turn. */
typedef enum found { NOTHING, A_JOB, ANOTHER_FRAME } found;

static found read_packet(gr_connection *connection)
{
    gr_server *server = connection->server;
    int fd = -1;
    size_t size = may_receive(connection) ? receive(connection, &fd) : 0;
    if (size == 0)
        return NOTHING;
    if (fd < 0 && gr_is_wake(server->request_frame, size)) {
        start_polling_rings(connection);
        return ANOTHER_FRAME;
    }
    server->socket_active_at = server->now;
    bool job = gr_methods_serve(connection, GR_SOCKET, size, &fd);
    if (fd >= 0)
        gr_closer_add_received(&server->allocator.closer, fd, connection->account);
    return job ? A_JOB : ANOTHER_FRAME;
}

static found read_ring(gr_connection *connection)
{
    gr_server *server = connection->server;
    ssize_t size = gr_rings_read(&connection->rings, server->request_frame);
    if (size == GR_RING_BROKEN)
        gr_connection_drop(connection, "its ring is corrupt");
    if (size <= 0)
        return NOTHING;
    int fd = -1;
    connection->ring_active_at = server->active_at = server->now;
    return gr_methods_serve(connection, GR_RING, (size_t)size, &fd) ? A_JOB : ANOTHER_FRAME;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    gr_connection *connection = GR_CONTAINER(poll, gr_connection, poll);
    gr_server_mark_active(connection->server);
    if (status < 0 || ((events & UV_DISCONNECT) && !may_read(connection, GR_SOCKET)))
        gr_connection_drop(connection, NULL);
    if (events & UV_WRITABLE)
        send_unsent(connection, GR_SOCKET);
    /* A client with nothing in flight has most likely sent one packet. Looking for a second would
     * delay its launch by a system call, and the next poll finds it if it is there. */
    int packets = gr_list_empty(&connection->pending) ? 1 : FRAMES_PER_TURN;
    if (events & (UV_READABLE | UV_DISCONNECT))
        while (packets-- && may_read(connection, GR_SOCKET) && read_packet(connection) == A_JOB) {
        }
    update_poll(connection);
}

void gr_connection_poll_rings(gr_connection *connection)
{
    if (!gr_list_empty(&connection->unsent[GR_RING]))
        send_unsent(connection, GR_RING);
    int frames = FRAMES_PER_TURN;
    while (frames-- && may_read(connection, GR_RING) && read_ring(connection) == A_JOB) {
    }
    if (connection->server->now - connection->ring_active_at > STOP_POLLING_AFTER_NS)
        gr_connection_stop_polling_rings(connection);
}

void gr_connection_wake_client(gr_connection *connection)
{
    if (connection->rings.news && gr_rings_should_wake(&connection->rings))
        gr_wake_send(connection->fd);
}

void gr_connection_stop_polling_rings(gr_connection *connection)
{
    gr_connection_wake_client(connection);
    uint32_t wants = !gr_list_empty(&connection->unsent[GR_RING]) ? GR_WANT_ROOM
                     : may_read(connection, GR_RING)              ? GR_WANT_FRAME
                                                                  : 0;
    if (gr_rings_sleep(&connection->rings, wants))
        gr_list_remove(&connection->polled_link);
}

void gr_connection_resume(gr_connection *connection)
{
    if (connection->fd >= 0) {
        start_polling_rings(connection);
        if (!(connection->events & UV_READABLE))
            update_poll(connection);
    } else if (gr_list_empty(&connection->pending)) {
        gr_connection_close(connection);
    }
}

void gr_connection_drain(gr_connection *connection, bool late)
{
    bool rings = connection->rings.memory != NULL;
    bool quiet = may_read(connection, GR_SOCKET) && read_packet(connection) == NOTHING;
    if (rings)
        quiet = may_read(connection, GR_RING) && read_ring(connection) == NOTHING && quiet;
    connection->reading_stopped |= quiet || late;
    if (rings && backed_up(connection))
        start_polling_rings(connection);
    if (connection->reading_stopped && gr_list_empty(&connection->pending) &&
        !backed_up(connection))
        gr_connection_drop(connection, NULL);
    update_poll(connection);
}

/* ---- Starting and ending ---- */

static void on_closed(uv_handle_t *handle)
{
    gr_connection *connection = handle->data;
    if (--connection->open_handles)
        return;
    gr_account_unref(connection->account);
    free(connection);
}

static void disconnect(gr_connection *connection)
{
    connection->reading_stopped = connection->closed = true;
    gr_list_remove(&connection->link);
    gr_list_remove(&connection->polled_link);
    gr_list_remove(&connection->closing_link);
    gr_pending_cancel_all(connection);
    gr_handles_clear(&connection->handles);
    for (int channel = 0; channel < GR_CHANNEL_COUNT; channel++)
        for (gr_list *at; (at = gr_list_pop(&connection->unsent[channel]));)
            free(GR_CONTAINER(at, unsent, link));
    uv_timer_stop(&connection->deadline);
    uv_close((uv_handle_t *)&connection->poll, on_closed);
    gr_charge_refund(&connection->connection_charge);
    gr_charge_refund(&connection->descriptor);
    gr_closer_add_socket(&connection->server->allocator.closer, connection->fd, connection->rings,
                         connection->account);
    connection->rings = (gr_rings){0};
    connection->fd = -1;
}

void gr_connection_close(gr_connection *connection)
{
    if (connection->fd >= 0)
        disconnect(connection);
    if (gr_list_empty(&connection->pending))
        uv_close((uv_handle_t *)&connection->deadline, on_closed);
}

/* There is no waiting for its hello, so the refusal has id 0. */
static void refuse_connection(gr_server *server, int fd, gr_account *account, const gr_error *error)
{
    gr_reply reply = {.status = error->status, .message = error->message};
    size_t size = gr_reply_encode(GR_METHOD_HELLO, &reply, server->reply_frame, GR_FRAME_MAX);
    gr_packet_send(fd, server->reply_frame, size, -1);
    gr_closer_add_socket(&server->allocator.closer, fd, (gr_rings){0}, account);
    server->counters.errors[error->status]++;
    gr_log_limited("refused a connection: %s", error->message);
}

static gpureduce_status connection_init(gr_connection *self, gr_error *error)
{
    gr_server *server = self->server;
    if (gr_charge_take(&self->descriptor, self->account, GR_DESCRIPTORS, 1, error) != GPUREDUCE_OK)
        return error->status;
    int code = uv_poll_init(&server->loop, &self->poll, self->fd);
    if (code) {
        gr_charge_refund(&self->descriptor);
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot watch the socket: %s", uv_strerror(code));
    }
    uv_timer_init(&server->loop, &self->deadline);
    self->poll.data = self->deadline.data = self;
    self->open_handles = 2;
    self->serial = ++server->counters.accepted;
    gr_list_init(&self->polled_link);
    gr_list_init(&self->closing_link);
    gr_list_init(&self->pending);
    for (int channel = 0; channel < GR_CHANNEL_COUNT; channel++)
        gr_list_init(&self->unsent[channel]);
    gr_connection_queue_init(&self->queue);
    gr_list_append(&server->connections, &self->link);
    start_deadline(self, server->config.hello_ms);
    update_poll(self);
    return GPUREDUCE_OK;
}

void gr_server_adopt(gr_server *server, int fd, uid_t uid, pid_t pid)
{
    gr_error error;
    gr_account *account = gr_account_new(&server->quotas, uid);
    gr_connection *self = account ? malloc(sizeof *self) : NULL;
    gr_server_mark_active(server);
    if (self) {
        *self = (gr_connection){.server = server, .account = account, .fd = fd, .pid = pid};
        if (connection_init(self, &error) == GPUREDUCE_OK)
            return;
    } else {
        gr_error_set(&error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for a connection");
    }
    refuse_connection(server, fd, account, &error);
    gr_account_unref(account);
    free(self);
}
