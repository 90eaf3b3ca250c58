/* A connection moves frames to and from one client, over its socket and its optional shared-memory
 * rings. It does not know what a request means: it hands each frame to its owner's callbacks.
 *
 * A connection is read only while its quota has room for another request, and its backlog of unsent
 * replies is not full. This back pressure keeps every queue here bounded.
 *
 * The loop polls the rings of busy connections on every turn. Once a connection's rings have been
 * quiet for a while, the loop stops, and asks the client for a wake-up packet on the socket.
 *
 * A connection ends in three steps, so that it is never freed under a function that is using it:
 * 1. It is dropped, which can happen anywhere. No more frames are read or sent.
 * 2. At the end of the turn it is disconnected. Its socket is closed, and its owner is told.
 * 3. When its last unanswered request has ended, it is released. */
#ifndef GR_SERVER_RPC_CONNECTION_H
#define GR_SERVER_RPC_CONNECTION_H

#include "proto/transport/ring.h"
#include "proto/wire/message.h"
#include "server/base/loop.h"
#include "server/rpc/counters.h"
#include "server/store/closer.h"

typedef enum gr_channel { GR_SOCKET, GR_RING, GR_CHANNEL_COUNT } gr_channel;

enum { GR_LABEL_MAX = 64 };

/* All connections, and what they share. */
typedef struct gr_connection_set {
    gr_loop *loop;
    gr_closer *closer;
    gr_counters *counters;
    uint64_t hello_ms, unread_ms;
    gr_list all;               /* oldest first */
    gr_list polled;            /* those whose rings are polled on every turn */
    gr_list closing;           /* those that were dropped in this turn */
    uint64_t socket_active_at; /* when a request or a reply last went over any socket */
    /* One thread serves all connections, so one buffer for each direction is enough. */
    char request_frame[GR_FRAME_MAX];
    char reply_frame[GR_FRAME_MAX];
} gr_connection_set;

/* A frame as it was received. Its bytes are valid only during the callback. */
typedef struct gr_received {
    const char *bytes;
    size_t size;
    gr_channel channel;
    int fd; /* the descriptor that came with it, or -1; whoever takes ownership sets it to -1 */
} gr_received;

typedef struct gr_connection gr_connection;

typedef struct gr_connection_callbacks {
    /* Serves a frame. Returns true if that was cheap, so that the connection may be read again in
     * the same turn. */
    bool (*serve)(gr_connection *connection, gr_received *frame);
    /* Answers a frame with `error`, because it cannot be served. The connection is then dropped. */
    void (*refuse)(gr_connection *connection, const gr_received *frame, const gr_error *error);
    /* The client is gone, so the owner should cancel its requests and free what it held. */
    void (*disconnected)(gr_connection *connection);
    /* The connection is no longer in use, so the owner may free the memory that it lies in. */
    void (*released)(gr_connection *connection);
} gr_connection_callbacks;

struct gr_connection {
    /* A job over the rings touches these. */
    gr_connection_set *set;
    const gr_connection_callbacks *callbacks;
    gr_account *account;
    gr_rings rings;
    gr_list polled_link; /* in set->polled */
    uint64_t ring_active_at;
    gr_list unsent[GR_CHANNEL_COUNT];       /* replies for which the channel had no room */
    size_t unsent_bytes[GR_CHANNEL_COUNT];  /* the memory that they take: the channel's backlog */
    size_t ignored_bytes[GR_CHANNEL_COUNT]; /* how much of it came since the client last read */
    size_t unanswered;                      /* requests that have begun and not ended */
    bool greeted;                           /* the client has said hello */
    bool reading_stopped;                   /* no more requests are read */
    bool closed;                            /* it was dropped, so no more replies are sent either */
    int fd;                                 /* -1 once it is disconnected */
    int events;                             /* the libuv events that `poll` waits for */

    uv_poll_t poll;
    uv_timer_t deadline; /* for hello, and later for a client that ignores replies */
    int open_handles;    /* how many of those two libuv has yet to close */
    gr_charge descriptor, connection_charge;
    gr_list link;         /* in set->all */
    gr_list closing_link; /* in set->closing */

    /* These describe the client in the log and in the statistics. */
    uint64_t serial;
    pid_t pid;
    char label[GR_LABEL_MAX + 1];
    uint64_t errors;
};

/* Where a request's reply goes. It returns on the channel that the request came by. */
typedef struct gr_reply_to {
    gr_connection *connection;
    uint32_t id;
    gr_method method;
    gr_channel channel;
} gr_reply_to;

/* ---- For the owner ---- */

/* Starts to serve the socket `fd`. On success it takes ownership of `fd` and of the reference to
 * `account`. */
gpureduce_status gr_connection_open(gr_connection *connection, gr_connection_set *set,
                                    const gr_connection_callbacks *callbacks, int fd,
                                    gr_account *account, pid_t pid, gr_error *error);

/* Accepts the client's hello, if the quota has room for another connection. */
gpureduce_status gr_connection_greet(gr_connection *connection, gr_error *error);

/* Maps the rings in the memfd `fd`, and starts to poll them. The caller keeps `fd`. */
gpureduce_status gr_connection_attach_rings(gr_connection *connection, int fd, gr_error *error);

/* These two bracket a request that is not answered at once. The connection stays in memory between
 * them. Ending a request makes room for another, so it also resumes reading. */
static inline void gr_connection_begin_request(gr_connection *connection)
{
    connection->unanswered++;
}
void gr_connection_end_request(gr_connection *connection);

/* Sends a reply, or queues it if the channel is full. It does nothing on a closed connection. */
void gr_connection_reply(const gr_reply_to *reply_to, gr_reply *reply);

/* Counts an error, and sends it as the reply. `fault` may be NULL. */
void gr_connection_refuse(const gr_reply_to *reply_to, const gr_error *error, uint32_t step,
                          const gpureduce_fault *fault);

/* Stops all traffic, and has the connection disconnected at the end of the turn. If `reason` is not
 * NULL, the drop is logged and counted. */
void gr_connection_drop(gr_connection *connection, const char *reason);

/* ---- For the loop ---- */

/* Sends queued replies and reads new requests on the rings. */
void gr_connection_poll_rings(gr_connection *connection);

/* Sends a wake-up packet if the client is asleep and the rings have what it waits for. */
void gr_connection_wake_client(gr_connection *connection);

/* Asks the client for a wake-up packet, and takes the connection out of set->polled. If the rings
 * already have work for the daemon, it stays there. */
void gr_connection_stop_polling_rings(gr_connection *connection);

/* Takes one step of a graceful shutdown. Requests are read until none is waiting, or until
 * `stop_reading` is true. The connection is dropped when all of them have been answered. */
void gr_connection_drain(gr_connection *connection, bool stop_reading);

void gr_connection_set_init(gr_connection_set *set, gr_loop *loop, gr_closer *closer,
                            gr_counters *counters, uint64_t hello_ms, uint64_t unread_ms);

/* Sends `error` to a socket for which no connection could be opened, and closes it. `account` is
 * NULL if there was no memory for one. */
void gr_connection_set_refuse(gr_connection_set *set, int fd, gr_account *account,
                              const gr_error *error);

/* These disconnect the connections that were dropped, or all of them. Neither may be called from a
 * connection's callback. */
void gr_connection_set_close_dropped(gr_connection_set *set);
void gr_connection_set_close_all(gr_connection_set *set);

#endif
