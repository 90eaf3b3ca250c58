/* Requests in flight: sending them, matching replies, and waiting.
 *
 * Whatever waits here also receives, so a full ring or socket in either direction always drains.
 * Nothing is ever sent twice: when the connection ends, each unanswered request fails.
 */
#ifndef GR_CLIENT_LIB_LINK_CALLS_H
#define GR_CLIENT_LIB_LINK_CALLS_H

#include "client/lib/link/state.h"

static inline gpureduce_ticket gr_call_ticket(const gr_pending_call *call)
{
    return (uint64_t)call->serial << 32 | call->id;
}

/* NULL, with the error set, unless the ticket is live. */
gr_pending_call *gr_call_find(const gpureduce_client *client, gpureduce_ticket ticket);

/* Sends a request, waiting for room until the deadline. `fd` is -1 for none. */
gpureduce_status gr_call_start(gpureduce_client *client, gr_request *request, int fd,
                               const gr_delivery *delivery, gr_pending_call **started);

/* Waits for the answer until the deadline. False if that came first. */
bool gr_call_await(gpureduce_client *client, const gr_pending_call *call);

/* Ends an answered call, and makes its status the thread's. */
gpureduce_status gr_call_finish(gpureduce_client *client, gr_pending_call *call);

/* Sends a request and leaves its result in `client->reply`. */
gpureduce_status gr_round_trip(gpureduce_client *client, gr_request *request, int fd);

/* A `release`, `unprepare` or `cancel` of `subject`, whose reply nobody needs. It never waits: what
 * finds no room goes ahead of the next request. False if memory ran out. */
bool gr_cleanup_send(gpureduce_client *client, gr_method method, uint64_t target);

/* Takes in every reply that waits, and notices if the daemon has gone. */
void gr_calls_drain(gpureduce_client *client);

/* The same, if there is reason to: the daemon has been silent, or many replies are due. */
void gr_calls_drain_if_due(gpureduce_client *client);

/* Closes the link, and fails all that is unanswered with `client->loss`. */
void gr_calls_disconnect(gpureduce_client *client);

void gr_calls_free(gpureduce_client *client);

#endif
