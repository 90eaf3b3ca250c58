/* One client: its socket, its rings, and the replies that it has not taken yet.
 *
 * A connection is read only while its requests can be admitted and its replies are going out, so
 * nothing here grows without bound. Rings that have been quiet for a while go cold: the client is
 * asked for a wake-up packet, and the loop stops looking at them. */
#ifndef GR_SERVER_RPC_CONNECTION_H
#define GR_SERVER_RPC_CONNECTION_H

#include "proto/transport/ring.h"
#include "server/server.h"

typedef enum gr_channel { GR_SOCKET, GR_RING, GR_CHANNEL_COUNT } gr_channel;

enum { GR_LABEL_MAX = 64 };

typedef struct gr_connection {
    gr_server *server;
    gr_rings rings;
    gr_list polled_link; /* in server->hot */
    uint64_t ring_active_at;
    gr_list unsent[GR_CHANNEL_COUNT];
    bool greeted;
    bool reading_stopped; /* no more requests are read */
    bool closed;          /* and no more replies are sent */

    gr_account *account;
    gr_handles handles;
    gr_connection_queue queue;
    gr_list pending; /* unanswered, oldest first */
    uint64_t jobs, errors;

    int fd;
    int events; /* that `poll` waits for */
    uv_poll_t poll;
    uv_timer_t deadline;
    int open_handles;
    gr_charge descriptor, connection_charge;
    gr_list link, closing_link;
    uint64_t serial;
    pid_t pid;
    char label[GR_LABEL_MAX + 1];
    gr_job_memo last_job; /* that passed gr_chain_check() */
} gr_connection;

/* Where a reply goes. */
typedef struct gr_reply_to {
    gr_connection *connection;
    uint32_t id;
    gr_method method;
    gr_channel channel;
} gr_reply_to;

void gr_connection_reply(const gr_reply_to *reply_to, gr_reply *reply);

/* Counts and sends an error. `fault` may be NULL. */
void gr_connection_refuse(const gr_reply_to *reply_to, const gr_error *error, uint32_t step,
                          const gpureduce_fault *fault);

/* The client has said hello in time. */
void gr_connection_greet(gr_connection *connection);

/* To be called when a call has ended, since there may be room for another. */
void gr_connection_resume(gr_connection *connection);

/* Has the connection closed at the end of the turn. A `reason` is logged. */
void gr_connection_drop(gr_connection *connection, const char *reason);

/* The rest is for the loop. */

/* Cancels its calls and frees its handles. The struct lasts until the last call has ended. */
void gr_connection_close(gr_connection *connection);
/* Moves frames in and out of the rings. */
void gr_connection_poll_rings(gr_connection *connection);
/* Wakes the client if it sleeps on rings that have moved. */
void gr_connection_wake_client(gr_connection *connection);
/* Takes it out of server->hot, unless its rings have something to do. */
void gr_connection_stop_polling_rings(gr_connection *connection);
/* Reads what was sent before the drain, unless it is `late`, and ends once all is answered. */
void gr_connection_drain(gr_connection *connection, bool late);

#endif
