/* Joins connections to methods. It creates a peer for each new socket, decodes the peer's frames,
 * passes them to their methods, and decides which failures end the connection. */
#ifndef GR_SERVER_RPC_DISPATCH_H
#define GR_SERVER_RPC_DISPATCH_H

#include "server/rpc/service.h"

/* Serves the connected socket `fd` on behalf of `uid`. It takes ownership of `fd`, even if the
 * connection is refused. */
void gr_dispatch_adopt(gr_service *service, int fd, uid_t uid, pid_t pid);

#endif
