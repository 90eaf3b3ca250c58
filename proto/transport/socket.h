/* The socket: where it is, and packets with a descriptor. No call here blocks or raises SIGPIPE. */
#ifndef GR_PROTO_TRANSPORT_SOCKET_H
#define GR_PROTO_TRANSPORT_SOCKET_H

#include "proto/base/error.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#define GR_SYSTEM_SOCKET "/run/gpureduce.sock"

/* The path is `given`, else $GPUREDUCE_SOCKET, else $XDG_RUNTIME_DIR/gpureduce.sock if that exists,
 * else GR_SYSTEM_SOCKET. Fails if it is too long for an address. */
gpureduce_status gr_socket_address(const char *given, struct sockaddr_un *address, gr_error *error);

/* Sends one packet, with `fd` unless that is -1. Gives 0 or -errno: -EAGAIN when there is no room.
 */
int gr_packet_send(int socket, const void *frame, size_t size, int fd);

/* Receives one packet and gives its size, 0 at the end of the stream, or -errno: -EAGAIN when none
 * waits, -EMSGSIZE for one longer than `capacity`, -ETOOMANYREFS for one with several descriptors,
 * and -EMFILE if its descriptor could not be received. `*fd` is the caller's to close, and is -1
 * unless a size is returned and the packet had one. */
ssize_t gr_packet_receive(int socket, void *frame, size_t capacity, int *fd);

/* The wake-up packet, for a peer that sleeps on its rings. It has no reply, so test for it before
 * decoding. Sending needs no retry: a full socket wakes its reader anyway. */
void gr_wake_send(int socket);
bool gr_is_wake(const void *frame, size_t size);

#endif
