/* What happens to clients at a fork.
 *
 * The child closes every descriptor of theirs at once, not on first use. Otherwise a child that
 * never uses a client would keep its parent's connection, and all that the daemon holds for it,
 * alive after the parent's death. It also means that no call has to ask for the process's id.
 */
#ifndef GR_CLIENT_LIB_LINK_FORK_H
#define GR_CLIENT_LIB_LINK_FORK_H

#include "client/lib/link/state.h"

gpureduce_status gr_fork_register(gpureduce_client *client);
void gr_fork_unregister(gpureduce_client *client);

#endif
