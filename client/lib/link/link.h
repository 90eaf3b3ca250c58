/* The transport of one connection: its socket, and its shared-memory rings if it has them. When
 * there are rings, only requests that carry a descriptor are sent on the socket. */
#ifndef GR_CLIENT_LIB_LINK_LINK_H
#define GR_CLIENT_LIB_LINK_LINK_H

#include "client/lib/link/poller.h"
#include "proto/transport/ring.h"
#include "proto/transport/socket.h"

typedef struct gr_link {
    int socket; /* This is -1 while the link is closed. */
    gr_rings rings;
    unsigned socket_replies;     /* The number of replies still expected on the socket. */
    bool ring_full, socket_full; /* A send has found no room since the last sleep. */
} gr_link;

static inline bool gr_link_is_open(const gr_link *link)
{
    return link->socket >= 0;
}

gpureduce_status gr_link_open(gr_link *link, const struct sockaddr_un *address, gr_poller *poller,
                              int64_t deadline);

/* Closes the link. This is safe in the child of a fork, and does not affect the parent's
 * connection. */
void gr_link_close(gr_link *link);

/* Sends one frame without blocking. Returns 0, or -errno as gr_packet_send() does. */
int gr_link_send(gr_link *link, const void *frame, size_t size, int fd);

/* Receives one reply into `frame`, which holds GR_FRAME_MAX bytes, without blocking. Returns its
 * size, 0 if none has arrived, or -errno if the connection has ended. Only a read of the socket can
 * detect that end. It costs a system call, so it is made only if `check_socket` is set or a reply
 * is expected there. */
ssize_t gr_link_receive(gr_link *link, void *frame, bool check_socket);

/* Sleeps until a reply may have arrived, there is room for a send that found none, the connection
 * ends, or the deadline passes. */
void gr_link_sleep(gr_link *link, gr_poller *poller, int64_t deadline);

#endif
