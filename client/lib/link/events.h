/* The descriptor that gpureduce_fd() returns. It is an epoll set, so its number stays the same when
 * a reconnection replaces the socket.
 *
 * The set holds the socket and an eventfd. The socket becomes readable when a reply or a wake-up
 * arrives. The eventfd is signalled for replies that the library has already read while it was
 * waiting for something else, since the socket will not report those again.
 */
#ifndef GR_CLIENT_LIB_LINK_EVENTS_H
#define GR_CLIENT_LIB_LINK_EVENTS_H

#include "client/lib/link/state.h"

/* Creates the descriptor, unless it exists already. */
gpureduce_status gr_events_open(gpureduce_client *client);

/* Closes the descriptor. This is safe to call in the child of a fork. */
void gr_events_close(gr_events *events);

/* The functions below do nothing until the descriptor exists. */

/* These add the link's socket to the epoll set, and remove it. */
gpureduce_status gr_events_watch(gpureduce_client *client);
void gr_events_unwatch(gpureduce_client *client);

/* Makes the descriptor readable now if an answered call is waiting, and otherwise when the next
 * reply arrives. It must be called before each return to the library's caller. */
void gr_events_arm(gpureduce_client *client);

#endif
