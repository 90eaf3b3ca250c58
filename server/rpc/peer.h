/* A peer is the daemon's record of one connected client: its connection, and everything that its
 * requests have created. */
#ifndef GR_SERVER_RPC_PEER_H
#define GR_SERVER_RPC_PEER_H

#include "server/rpc/service.h"
#include "server/schedule/bind.h"

typedef struct gr_peer {
    gr_connection connection;
    gr_service *service;
    gr_handles handles;
    gr_connection_queue queue; /* its tasks in the scheduler */
    gr_list pending;           /* its unanswered requests, oldest first */
    uint32_t features;         /* those that its hello agreed on */
    uint64_t jobs;             /* how many of its tasks have ended */
    gr_repeat_cache last_job;  /* the last job that passed gr_bind_check_job() */
} gr_peer;

static inline gr_peer *gr_peer_of(const gr_connection *connection)
{
    return GR_CONTAINER(connection, gr_peer, connection);
}

/* Adds an empty handle, which is charged as one unit of `resource`. Returns NULL on failure. */
gr_handle *gr_peer_add_handle(gr_peer *peer, gr_resource resource, gr_error *error);

/* Gives the peer a handle to a name, and describes that in `reply`. */
gpureduce_status gr_peer_open(gr_peer *peer, const char *text, gr_reply *reply, gr_error *error);

/* Returns what is needed to bind the peer's jobs to memory. */
static inline gr_bind_context gr_peer_bind_context(gr_peer *peer)
{
    gr_service *service = peer->service;
    return (gr_bind_context){.handles = &peer->handles,
                             .names = &service->store->names,
                             .reply_slots = &service->store->reply_slots,
                             .uid = peer->connection.account->uid};
}

#endif
