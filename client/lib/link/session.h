/* The entry to and exit from every public function that uses a client.
 *
 * On entry, the client notices a fork or a lost daemon and reconnects. It never reconnects in the
 * middle of a public function, so a handle that was checked on one connection is never sent on
 * another.
 */
#ifndef GR_CLIENT_LIB_LINK_SESSION_H
#define GR_CLIENT_LIB_LINK_SESSION_H

#include "client/lib/link/state.h"

/* Enters a public function that needs no connection. A negative timeout never expires. */
void gr_enter(gpureduce_client *client, int64_t timeout_ms);

/* Gives the public function in progress this much time from now. */
void gr_set_deadline(gpureduce_client *client, int64_t timeout_ms);

/* Enters a public function with the client's own timeout, and connects if necessary. */
gpureduce_status gr_connect(gpureduce_client *client);

/* Refuses `what` if the connected daemon is too old to have tables and their types. */
gpureduce_status gr_require_tables(const gpureduce_client *client, const char *what);

/* Leaves a public function that was entered in either way, and returns `status`. */
gpureduce_status gr_leave(gpureduce_client *client, gpureduce_status status);

/* The body of a public function: connects, evaluates the status expression `work` if that
 * succeeded, and leaves. */
#define GR_CONNECTED(client, work)                                                                 \
    gr_leave((client), gr_connect(client) == GPUREDUCE_OK ? (work) : gr_thread_error()->status)

#endif
