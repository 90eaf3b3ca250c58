/* The pollable descriptor. It is an epoll set, so that its number outlives any one socket.
 *
 * The socket makes it readable for replies and wake-ups. An eventfd does so for answers that the
 * library took in during some other call, and which the socket will therefore never announce.
 */
#ifndef GR_CLIENT_LIB_LINK_EVENTS_H
#define GR_CLIENT_LIB_LINK_EVENTS_H

#include "client/lib/link/state.h"

/* Makes the descriptor, unless it exists. */
gpureduce_status gr_events_open(gpureduce_client *client);

/* Safe in the child of a fork. */
void gr_events_close(gr_events *events);

/* The rest do nothing until the descriptor exists. */

/* Adds the link's socket to the set, or takes it out. */
gpureduce_status gr_events_watch(gpureduce_client *client);
void gr_events_unwatch(gpureduce_client *client);

/* Before control returns to the caller: makes the descriptor readable now if an answer waits, and
 * otherwise when one comes. */
void gr_events_arm(gpureduce_client *client);

#endif
