/* The way into and out of every public call, where a client notices a fork or a lost daemon and
 * connects anew. Nothing reconnects in the middle of a call, so a handle that was good at its start
 * is never sent on another connection. */
#ifndef GR_CLIENT_LIB_LINK_SESSION_H
#define GR_CLIENT_LIB_LINK_SESSION_H

#include "client/lib/link/state.h"

/* Starts a call that needs no connection. A negative timeout never ends. */
void gr_enter(gpureduce_client *client, int64_t timeout_ms);

/* Starts a call under the client's own timeout, and connects if need be. */
gpureduce_status gr_connect(gpureduce_client *client);

/* Ends either, and gives `status`. */
gpureduce_status gr_leave(gpureduce_client *client, gpureduce_status status);

/* A whole public call: evaluates `work`, which gives a status, only once connected. */
#define GR_CONNECTED(client, work)                                                                 \
    gr_leave((client), gr_connect(client) == GPUREDUCE_OK ? (work) : gr_thread_error()->status)

#endif
