/* What each method of the protocol does. */
#ifndef GR_SERVER_RPC_METHODS_H
#define GR_SERVER_RPC_METHODS_H

#include "server/rpc/connection.h"

/* Decodes the `size` bytes of server->request_frame, and answers or starts a call. `*fd` is the
 * descriptor that came with them, or -1; it becomes -1 if the method took it. True if it started a
 * job or a run. */
bool gr_methods_serve(gr_connection *connection, gr_channel channel, size_t size, int *fd);

/* Answers the packet in server->request_frame with `error`, if it is a request at all. */
void gr_methods_refuse(gr_connection *connection, size_t size, const gr_error *error);

#endif
