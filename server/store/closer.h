/* Closes descriptors away from the loop thread, because a client can make close() block on any
 * descriptor that it has had access to. A descriptor counts against its account until it is closed.
 *
 * A signal interrupts most such waits, such as that of a socket with SO_LINGER. It does not
 * interrupt the flush of a file on a FUSE mount that the client controls. The descriptors that one
 * uid has sent are therefore closed one at a time, on a thread outside libuv's pool, where they
 * delay no other uid. Closing a connection's socket also discards the descriptors that are still
 * unread in it, but the kernel does not flush those, so all sockets can share one work queue. */
#ifndef GR_SERVER_STORE_CLOSER_H
#define GR_SERVER_STORE_CLOSER_H

#include "proto/transport/ring.h"
#include "server/store/quota.h"
#include "server/store/work_queue.h"

typedef struct gr_closer {
    uv_async_t thread_finished;
    gr_list received; /* descriptors that clients sent; the oldest of each uid is being closed */
    gr_work_queue sockets;
    size_t socket_count; /* sockets that are not closed yet */
} gr_closer;

/* Returns libuv's error code. Call gr_closer_destroy() after a failure too. */
int gr_closer_init(gr_closer *closer, uv_loop_t *loop);

/* The closer must be idle. */
void gr_closer_destroy(gr_closer *closer);

/* Takes ownership of a descriptor that a client sent. */
void gr_closer_add_received(gr_closer *closer, int fd, gr_account *account);

/* Takes ownership of a connection's socket and rings. The client sees the connection end at once.
 * The rings are unmapped off the loop too, since the client may have grown their memfd, which makes
 * it slow to free. `account` is NULL if there was no memory for one. */
void gr_closer_add_socket(gr_closer *closer, int fd, gr_rings rings, gr_account *account);

static inline bool gr_closer_idle(const gr_closer *closer)
{
    return gr_list_empty(&closer->received) && gr_work_queue_idle(&closer->sockets);
}

#endif
