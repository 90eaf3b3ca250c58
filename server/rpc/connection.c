#include "server/rpc/connection.h"

#include "proto/base/utf8.h"
#include "proto/transport/socket.h"
#include "server/base/log.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    /* At most this many frames are read from one channel in a turn, so that a client that floods
     * the daemon cannot starve the others. */
    FRAMES_PER_TURN = 16,
    /* Polling a quiet ring costs nanoseconds and a wake-up costs microseconds, so a ring is polled
     * for this long after its last frame. */
    STOP_POLLING_AFTER_NS = 1000000,
    /* The most descriptors that one packet can carry. The kernel calls it SCM_MAX_FD. */
    PACKET_DESCRIPTORS = 253,
    /* No reply to a job takes more memory than this while it waits to be sent. */
    JOB_REPLY_BYTES = GPUREDUCE_MAX_INLINE + 128
};

/* A reply that waits for room in its channel. */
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
    gr_list_append(&connection->set->closing, &connection->closing_link);
    if (!reason)
        return;
    connection->set->counters->dropped++;
    gr_log_limited("dropped client %" PRIu64 " (\"%s\", pid %d, uid %u): %s", connection->serial,
                   connection->label, (int)connection->pid, (unsigned)connection->account->uid,
                   reason);
}

/* A backlog has room for a reply to every request that the quota and the channel can hold. */
static size_t backlog_limit(const gr_connection *connection)
{
    return (connection->account->limits[GR_REQUESTS] + GR_RING_CELLS) * JOB_REPLY_BYTES;
}

/* A connection with no unanswered request is read even if its uid's or the daemon's quota of
 * requests is full. A connection is thus resumed by the end of its own request, and never waits for
 * another's. */
static bool may_read(const gr_connection *connection, gr_channel channel)
{
    return !connection->reading_stopped &&
           connection->unsent_bytes[channel] < backlog_limit(connection) &&
           (!connection->unanswered || !gr_account_full(connection->account, GR_REQUESTS, 1));
}

/* Makes libuv watch the socket for the events that the connection can handle at present. */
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
    gr_connection_set *set = connection->set;
    connection->ring_active_at = set->loop->now;
    if (gr_list_linked(&connection->polled_link) || !connection->rings.memory || connection->closed)
        return;
    gr_rings_awake(&connection->rings);
    gr_list_append(&set->polled, &connection->polled_link);
}

/* ---- Replies ---- */

static void on_deadline(uv_timer_t *deadline)
{
    gr_connection *connection = GR_CONTAINER(deadline, gr_connection, deadline);
    gr_connection_drop(connection, connection->greeted
                                       ? "it read no replies for the time that --unread-ms allows"
                                       : "it did not say hello in the time that --hello-ms allows");
    /* Return from libuv without sleeping, so that the end of this turn closes the connection. */
    uv_stop(deadline->loop);
}

static void start_deadline(gr_connection *connection, uint64_t ms)
{
    uv_update_time(&connection->set->loop->uv);
    uv_timer_start(&connection->deadline, on_deadline, ms, 0);
}

static bool backed_up(const gr_connection *connection)
{
    return !gr_list_empty(&connection->unsent[GR_SOCKET]) ||
           !gr_list_empty(&connection->unsent[GR_RING]);
}

/* Returns whether a whole backlog has built up since the client last read. A full backlog alone is
 * no fault: a client that reads what is ready before each request also fills it, if the channel
 * holds more requests than replies, and that client may collect the rest much later. */
static bool ignores_replies(const gr_connection *connection)
{
    return connection->ignored_bytes[GR_SOCKET] >= backlog_limit(connection) ||
           connection->ignored_bytes[GR_RING] >= backlog_limit(connection);
}

/* Restarts the deadline for reading replies, or stops it if the client does not ignore them. Before
 * hello the timer holds the deadline for hello, which must not be extended. */
static void watch_backlog(gr_connection *connection)
{
    if (!connection->greeted)
        return;
    if (ignores_replies(connection))
        start_deadline(connection, connection->set->unread_ms);
    else
        uv_timer_stop(&connection->deadline);
}

gpureduce_status gr_connection_greet(gr_connection *connection, gr_error *error)
{
    TRY(gr_charge_take(&connection->connection_charge, connection->account, GR_CONNECTIONS, 1,
                       error));
    connection->greeted = true;
    watch_backlog(connection);
    return GPUREDUCE_OK;
}

/* Returns false if the channel has no room for the frame yet. */
static bool transmit(gr_connection *connection, gr_channel channel, const void *frame, size_t size)
{
    gr_connection_set *set = connection->set;
    if (channel == GR_RING)
        return gr_rings_write(&connection->rings, frame, size);
    int result = gr_packet_send(connection->fd, frame, size, -1);
    if (result == -EAGAIN)
        return false;
    set->socket_active_at = set->loop->now;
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
        connection->unsent_bytes[channel] -= sizeof *reply + reply->size;
        gr_list_remove(at);
        free(reply);
        moved = true;
    }
    if (moved) {
        connection->ignored_bytes[channel] = 0;
        watch_backlog(connection);
    }
}

static void keep_unsent(gr_connection *connection, gr_channel channel, const void *frame,
                        size_t size)
{
    unsent *reply = malloc(sizeof *reply + size);
    if (!reply) {
        gr_connection_drop(connection, "there was no memory to keep its reply");
        return;
    }
    bool was_ignoring = ignores_replies(connection);
    reply->size = size;
    memcpy(reply->frame, frame, size);
    gr_list_append(&connection->unsent[channel], &reply->link);
    connection->unsent_bytes[channel] += sizeof *reply + size;
    connection->ignored_bytes[channel] += sizeof *reply + size;
    if (!was_ignoring)
        watch_backlog(connection);
    update_poll(connection);
}

void gr_connection_reply(const gr_reply_to *reply_to, gr_reply *reply)
{
    gr_connection *connection = reply_to->connection;
    char *frame = connection->set->reply_frame;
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
    /* The message may quote the client's text, and may have been cut inside a UTF-8 character. */
    gr_error shown = *error;
    gr_make_printable(shown.message, strlen(shown.message));
    connection->errors++;
    connection->set->counters->errors[shown.status]++;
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

/* A received descriptor counts against the quota until it is closed, so none may be received while
 * the quota is full. In that case the packet is only peeked at. If it carries a descriptor, the
 * request is refused, and the socket is closed with the packet still in it. */
static bool may_receive(gr_connection *connection)
{
    gr_error error;
    if (gr_account_check(connection->account, GR_DESCRIPTORS, 1, &error) == GPUREDUCE_OK)
        return true;
    struct iovec part = {connection->set->request_frame, GR_FRAME_MAX};
    struct msghdr packet = {.msg_iov = &part, .msg_iovlen = 1};
    ssize_t size = recvmsg(connection->fd, &packet, MSG_DONTWAIT | MSG_PEEK);
    if (size < 0) {
        read_failed(connection);
        return false;
    }
    if (!(packet.msg_flags & MSG_CTRUNC))
        return true;
    gr_received frame = {connection->set->request_frame, (size_t)size, GR_SOCKET, -1};
    connection->callbacks->refuse(connection, &frame, &error);
    gr_connection_drop(connection, NULL);
    return false;
}

/* Receives a packet into the request frame, and returns its size, or 0 if there is nothing to
 * serve. Its descriptor, if it has one, is left in `*fd`.
 *
 * Only one descriptor is allowed, but there is room for as many as a packet can carry. The kernel
 * would close any that did not fit on this thread, and a client can make that block. */
static size_t receive(gr_connection *connection, int *fd)
{
    gr_connection_set *set = connection->set;
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(PACKET_DESCRIPTORS * sizeof(int))];
    } control;
    struct iovec part = {set->request_frame, GR_FRAME_MAX};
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
        gr_closer_add_received(set->closer, fds[--count], connection->account);
    *fd = count ? fds[0] : -1;
    return connection->closed ? 0 : (size_t)size;
}

/* What one read found. After a costly frame, the channel is not read again in this turn. */
typedef enum read_result { NO_FRAME, CHEAP_FRAME, COSTLY_FRAME } read_result;

static read_result read_packet(gr_connection *connection)
{
    gr_connection_set *set = connection->set;
    gr_received frame = {.bytes = set->request_frame, .channel = GR_SOCKET, .fd = -1};
    frame.size = may_receive(connection) ? receive(connection, &frame.fd) : 0;
    if (frame.size == 0)
        return NO_FRAME;
    if (frame.fd < 0 && gr_is_wake(frame.bytes, frame.size)) {
        start_polling_rings(connection);
        return COSTLY_FRAME;
    }
    set->socket_active_at = set->loop->now;
    bool cheap = connection->callbacks->serve(connection, &frame);
    if (frame.fd >= 0)
        gr_closer_add_received(set->closer, frame.fd, connection->account);
    return cheap ? CHEAP_FRAME : COSTLY_FRAME;
}

static read_result read_ring(gr_connection *connection)
{
    gr_connection_set *set = connection->set;
    ssize_t size = gr_rings_read(&connection->rings, set->request_frame);
    if (size == GR_RING_BROKEN)
        gr_connection_drop(connection, "its ring is corrupt");
    if (size <= 0)
        return NO_FRAME;
    connection->ring_active_at = set->loop->active_at = set->loop->now;
    gr_received frame = {set->request_frame, (size_t)size, GR_RING, -1};
    return connection->callbacks->serve(connection, &frame) ? CHEAP_FRAME : COSTLY_FRAME;
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    gr_connection *connection = GR_CONTAINER(poll, gr_connection, poll);
    gr_loop_mark_active(connection->set->loop);
    if (status < 0 || ((events & UV_DISCONNECT) && !may_read(connection, GR_SOCKET)))
        gr_connection_drop(connection, NULL);
    if (events & UV_WRITABLE)
        send_unsent(connection, GR_SOCKET);
    /* A client with no unanswered request has most likely sent only one packet. Trying to read a
     * second would delay its launch by a system call, and the next poll will find any that exists.
     */
    int packets = connection->unanswered ? FRAMES_PER_TURN : 1;
    if (events & (UV_READABLE | UV_DISCONNECT))
        while (packets-- && may_read(connection, GR_SOCKET) &&
               read_packet(connection) == CHEAP_FRAME) {
        }
    update_poll(connection);
}

void gr_connection_poll_rings(gr_connection *connection)
{
    if (!gr_list_empty(&connection->unsent[GR_RING]))
        send_unsent(connection, GR_RING);
    int frames = FRAMES_PER_TURN;
    while (frames-- && may_read(connection, GR_RING) && read_ring(connection) == CHEAP_FRAME) {
    }
    if (connection->set->loop->now - connection->ring_active_at > STOP_POLLING_AFTER_NS)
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
    uint32_t wants = (gr_list_empty(&connection->unsent[GR_RING]) ? 0 : GR_WANT_ROOM) |
                     (may_read(connection, GR_RING) ? GR_WANT_FRAME : 0);
    if (gr_rings_sleep(&connection->rings, wants))
        gr_list_remove(&connection->polled_link);
}

static void resume_reading(gr_connection *connection)
{
    start_polling_rings(connection);
    if (!(connection->events & UV_READABLE))
        update_poll(connection);
}

gpureduce_status gr_connection_attach_rings(gr_connection *connection, int fd, gr_error *error)
{
    if (connection->rings.memory)
        return gr_fail(error, GPUREDUCE_INVALID, "this connection has rings already");
    TRY(gr_rings_map(&connection->rings, fd, GR_DAEMON_SIDE, error));
    resume_reading(connection);
    return GPUREDUCE_OK;
}

void gr_connection_drain(gr_connection *connection, bool stop_reading)
{
    bool rings = connection->rings.memory != NULL;
    bool quiet = may_read(connection, GR_SOCKET) && read_packet(connection) == NO_FRAME;
    if (rings)
        quiet = may_read(connection, GR_RING) && read_ring(connection) == NO_FRAME && quiet;
    connection->reading_stopped |= quiet || stop_reading;
    if (rings && backed_up(connection))
        start_polling_rings(connection);
    if (connection->reading_stopped && !connection->unanswered && !backed_up(connection))
        gr_connection_drop(connection, NULL);
    update_poll(connection);
}

/* ---- Opening and closing ---- */

gpureduce_status gr_connection_open(gr_connection *connection, gr_connection_set *set,
                                    const gr_connection_callbacks *callbacks, int fd,
                                    gr_account *account, pid_t pid, gr_error *error)
{
    *connection = (gr_connection){
        .set = set, .callbacks = callbacks, .account = account, .fd = fd, .pid = pid};
    TRY(gr_charge_take(&connection->descriptor, account, GR_DESCRIPTORS, 1, error));
    int code = uv_poll_init(&set->loop->uv, &connection->poll, fd);
    if (code) {
        gr_charge_refund(&connection->descriptor);
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot watch the socket: %s", uv_strerror(code));
    }
    uv_timer_init(&set->loop->uv, &connection->deadline);
    connection->poll.data = connection->deadline.data = connection;
    connection->open_handles = 2;
    connection->serial = ++set->counters->accepted;
    gr_list_init(&connection->polled_link);
    gr_list_init(&connection->closing_link);
    for (int channel = 0; channel < GR_CHANNEL_COUNT; channel++)
        gr_list_init(&connection->unsent[channel]);
    gr_list_append(&set->all, &connection->link);
    start_deadline(connection, set->hello_ms);
    update_poll(connection);
    return GPUREDUCE_OK;
}

static void on_handle_closed(uv_handle_t *handle)
{
    gr_connection *connection = handle->data;
    if (--connection->open_handles)
        return;
    gr_account_unref(connection->account);
    connection->callbacks->released(connection);
}

/* The timer is the last of the connection's libuv handles, so closing it leads to the release. */
static void release_if_unused(gr_connection *connection)
{
    if (!connection->unanswered)
        uv_close((uv_handle_t *)&connection->deadline, on_handle_closed);
}

/* `fd` is cleared only after the callback, so that the requests which the owner ends there do not
 * release the connection a second time. */
static void disconnect(gr_connection *connection)
{
    connection->reading_stopped = connection->closed = true;
    gr_list_remove(&connection->link);
    gr_list_remove(&connection->polled_link);
    gr_list_remove(&connection->closing_link);
    connection->callbacks->disconnected(connection);
    for (int channel = 0; channel < GR_CHANNEL_COUNT; channel++)
        for (gr_list *at; (at = gr_list_pop(&connection->unsent[channel]));)
            free(GR_CONTAINER(at, unsent, link));
    uv_timer_stop(&connection->deadline);
    uv_close((uv_handle_t *)&connection->poll, on_handle_closed);
    gr_charge_refund(&connection->connection_charge);
    gr_charge_refund(&connection->descriptor);
    gr_closer_add_socket(connection->set->closer, connection->fd, connection->rings,
                         connection->account);
    connection->rings = (gr_rings){0};
    connection->fd = -1;
    release_if_unused(connection);
}

void gr_connection_end_request(gr_connection *connection)
{
    connection->unanswered--;
    if (connection->fd >= 0)
        resume_reading(connection);
    else
        release_if_unused(connection);
}

/* ---- The set of connections ---- */

void gr_connection_set_init(gr_connection_set *set, gr_loop *loop, gr_closer *closer,
                            gr_counters *counters, uint64_t hello_ms, uint64_t unread_ms)
{
    *set = (gr_connection_set){.loop = loop,
                               .closer = closer,
                               .counters = counters,
                               .hello_ms = hello_ms,
                               .unread_ms = unread_ms};
    gr_list_init(&set->all);
    gr_list_init(&set->polled);
    gr_list_init(&set->closing);
}

/* The daemon does not wait for the client's hello, so the refusal has the id 0. */
void gr_connection_set_refuse(gr_connection_set *set, int fd, gr_account *account,
                              const gr_error *error)
{
    gr_reply reply = {.status = error->status, .message = error->message};
    size_t size = gr_reply_encode(GR_METHOD_HELLO, &reply, set->reply_frame, GR_FRAME_MAX);
    gr_packet_send(fd, set->reply_frame, size, -1);
    gr_closer_add_socket(set->closer, fd, (gr_rings){0}, account);
    set->counters->errors[error->status]++;
    gr_log_limited("refused a connection: %s", error->message);
}

void gr_connection_set_close_dropped(gr_connection_set *set)
{
    while (!gr_list_empty(&set->closing))
        disconnect(GR_CONTAINER(set->closing.next, gr_connection, closing_link));
}

void gr_connection_set_close_all(gr_connection_set *set)
{
    while (!gr_list_empty(&set->all))
        disconnect(GR_CONTAINER(set->all.next, gr_connection, link));
}
