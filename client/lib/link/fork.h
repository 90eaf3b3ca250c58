/* Detaches every client from its connection in the child of a fork.
 *
 * The child closes the clients' descriptors immediately, rather than on first use. Otherwise a
 * child that never uses a client would keep its parent's connection open after the parent's death,
 * and with it everything that the daemon holds for that connection. It also spares every public
 * function a call of getpid() to detect a fork.
 */
#ifndef GR_CLIENT_LIB_LINK_FORK_H
#define GR_CLIENT_LIB_LINK_FORK_H

#include "client/lib/link/state.h"

gpureduce_status gr_fork_register(gpureduce_client *client);
void gr_fork_unregister(gpureduce_client *client);

#endif
