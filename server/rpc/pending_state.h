/* The state of a pending request, for the files that start and end one. */
#ifndef GR_SERVER_RPC_PENDING_STATE_H
#define GR_SERVER_RPC_PENDING_STATE_H

#include "server/rpc/peer.h"
#include "server/schedule/prepared.h"

typedef struct gr_pending {
    gr_list link;            /* in peer->pending, or among the peer's or the service's spares */
    uint64_t binding_serial; /* the peer's when a repeat bound `chain`, or else 0 */
    gr_reply_to reply_to;
    gr_charge charge;
    uint64_t arrived_at;
    bool scheduled;               /* `queued` was given to the scheduler */
    gr_buffer *buffer;            /* the buffer, plan or table that the request creates, or NULL */
    gr_prepared *prepared;        /* the prepared chain that the request runs, or NULL */
    struct gr_new_name *new_name; /* the name that `buffer` is to get, or NULL */
    gr_persist_request *persist;  /* or NULL */
    /* Answers a request that has `buffer`, once its task has succeeded. */
    void (*answer)(struct gr_pending *pending);
    gr_growth_waiter waiter;
    gr_queued_task queued;
    /* A single job or a plan has a chain of one step, which is stored here. The locks of a job with
     * tables do not fit, and share an allocation with its list of tables. */
    gr_chain chain;
    gr_job step;
    gr_range_lock locks[GR_MAX_OPERANDS];
} gr_pending;

static inline gr_peer *gr_pending_peer(const gr_pending *pending)
{
    return gr_peer_of(pending->reply_to.connection);
}

/* Returns NULL on failure. */
gr_pending *gr_pending_new(const gr_reply_to *reply_to, gr_error *error);

/* The request must have been answered, unless its start has failed. */
void gr_pending_free(gr_pending *pending);

/* Answers with `error`, and frees the request. */
void gr_pending_refuse(gr_pending *pending, const gr_error *error);

/* Gives the request's new buffer a handle, and answers with its number. */
void gr_pending_answer_with_buffer(gr_pending *pending);

/* The request keeps the chain's buffers alive until it ends, even if their handles are released. */
void gr_pending_schedule(gr_pending *pending, gr_chain *chain, bool held);

/* Ends a held task with `error`, or lets it run if that is NULL. */
void gr_pending_resume(gr_pending *pending, const gr_error *error);

#endif
