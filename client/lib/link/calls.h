/* Pending calls: sending requests, matching replies to them, and waiting.
 *
 * Every function that waits also receives replies, so the client and the daemon cannot deadlock on
 * full rings or sockets. No request is ever sent twice: when the connection ends, each call that
 * has no reply yet fails.
 */
#ifndef GR_CLIENT_LIB_LINK_CALLS_H
#define GR_CLIENT_LIB_LINK_CALLS_H

#include "client/lib/link/state.h"

static inline gpureduce_ticket gr_call_ticket(const gr_pending_call *call)
{
    return (uint64_t)call->serial << 32 | call->id;
}

/* Returns the call that a ticket refers to. If there is none, returns NULL and sets the thread's
 * error. */
gr_pending_call *gr_call_find(const gpureduce_client *client, gpureduce_ticket ticket);

/* Sends a request, and waits until the deadline if there is no room for it. `fd` is a descriptor to
 * pass with the request, or -1. */
gpureduce_status gr_call_start(gpureduce_client *client, gr_request *request, int fd,
                               const gr_delivery *delivery, gr_pending_call **started);

/* Waits for the call's reply. Returns false if the deadline passes first. */
bool gr_call_await(gpureduce_client *client, const gr_pending_call *call);

/* Waits for one more reply, if any is outstanding. Returns false if the deadline passes first. */
bool gr_calls_await_any(gpureduce_client *client);

/* Frees a call that has been sent, now or when its reply arrives. */
void gr_call_abandon(gpureduce_client *client, gr_pending_call *call);

/* Frees an answered call and returns its status. If it failed, its error becomes the thread's. */
gpureduce_status gr_call_finish(gpureduce_client *client, gr_pending_call *call);

/* Sends a request and waits for its reply, which is left in `client->reply`. */
gpureduce_status gr_round_trip(gpureduce_client *client, gr_request *request, int fd);

/* Sends a cleanup request: a `release`, `unprepare` or `cancel` of `target`, whose reply is
 * discarded. This never blocks. If there is no room, the request is queued and goes out before the
 * next ordinary request. Returns false if memory ran out. */
bool gr_cleanup_send(gpureduce_client *client, gr_method method, uint64_t target);

/* Handles every reply that has arrived, and detects whether the daemon has closed the
 * connection. */
void gr_calls_drain(gpureduce_client *client);

/* Drains replies only if the daemon has not been heard from recently, or if many are
 * outstanding. */
void gr_calls_drain_if_due(gpureduce_client *client);

/* Closes the link, and fails every unanswered call with `client->disconnect_cause`. */
void gr_calls_disconnect(gpureduce_client *client);

void gr_calls_free(gpureduce_client *client);

#endif
