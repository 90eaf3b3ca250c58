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
    gr_repeat_cache last_job;  /* it has a frame only if its job passed gr_bind_check_job() */
    gr_spares bound_spares;    /* ended repeats of `last_job`, whose chains are still bound */
    uint64_t binding_serial;   /* rises whenever its bindings are forgotten, and is never 0 */
} gr_peer;

static inline gr_peer *gr_peer_of(const gr_connection *connection)
{
    return GR_CONTAINER(connection, gr_peer, connection);
}

static inline gr_registry *gr_peer_registry(const gr_peer *peer)
{
    return &peer->service->persistence->registry;
}

/* The time of a write as the peer is told it. One that lacks the feature is told none. */
static inline uint64_t gr_peer_written_at(const gr_peer *peer, uint64_t written_at)
{
    return peer->features & GR_FEATURE_PERSIST ? written_at : 0;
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
