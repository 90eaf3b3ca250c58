/* One connection as a carrier of frames: the socket, and the rings once it has them. With rings,
 * only a request with a descriptor takes the socket. */
#ifndef GR_CLIENT_LIB_LINK_LINK_H
#define GR_CLIENT_LIB_LINK_LINK_H

#include "proto/transport/ring.h"
#include "proto/transport/socket.h"

typedef struct gr_link {
    int socket; /* -1 when closed */
    gr_rings rings;
    unsigned socket_replies;     /* awaited on the socket */
    bool ring_full, socket_full; /* a send was refused since the last sleep */
} gr_link;

static inline bool gr_link_is_open(const gr_link *link)
{
    return link->socket >= 0;
}

gpureduce_status gr_link_open(gr_link *link, const struct sockaddr_un *address, int64_t deadline);

/* Safe in the child of a fork, and leaves the parent's connection alone. */
void gr_link_close(gr_link *link);

/* Gives 0 or -errno, as gr_packet_send() does. */
int gr_link_send(gr_link *link, const void *frame, size_t size, int fd);

/* Gives the size of a reply put in GR_FRAME_MAX bytes at `frame`, 0 if none waits, or -errno once
 * the connection has ended. Only a `thorough` look, which is a system call, is sure to see that. */
ssize_t gr_link_receive(gr_link *link, void *frame, bool check_socket);

/* Sleeps until there may be a reply, room for what was refused, or an end; or until the deadline.
 */
void gr_link_sleep(gr_link *link, int64_t deadline);

#endif
