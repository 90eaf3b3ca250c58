#include "proto/transport/socket.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* [2, "wake", []] */
static const unsigned char wake[] = {0x93, 0x02, 0xa4, 'w', 'a', 'k', 'e', 0x90};

/* Room for two descriptors, so that a surplus one shows. The kernel closes any beyond those. */
typedef union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(2 * sizeof(int))];
} control;

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool set_path(struct sockaddr_un *address, const char *start, const char *end)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s%s", start, end);
    return length > 0 && (size_t)length < sizeof address->sun_path;
}

gpureduce_status gr_socket_address(const char *given, struct sockaddr_un *address, gr_error *error)
{
    const char *path = given ? given : variable("GPUREDUCE_SOCKET");
    const char *runtime = variable("XDG_RUNTIME_DIR");
    if (!path && runtime && set_path(address, runtime, "/gpureduce.sock") &&
        access(address->sun_path, F_OK) == 0)
        return GPUREDUCE_OK;
    path = path ? path : GR_SYSTEM_SOCKET;
    if (set_path(address, path, ""))
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_INVALID,
                   "the socket's path has %zu bytes, but it must have 1 to %zu: %s", strlen(path),
                   sizeof address->sun_path - 1, path);
}

int gr_packet_send(int socket, const void *frame, size_t size, int fd)
{
    control rights = {.bytes = {0}};
    struct iovec part = {(void *)frame, size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        rights.header.cmsg_len = CMSG_LEN(sizeof fd);
        memcpy(rights.bytes + CMSG_LEN(0), &fd, sizeof fd);
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(sizeof fd);
    }
    while (sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return -errno;
    return 0;
}

/* Keeps the first descriptor that came, closes the others, and gives how many there were. */
static size_t take_descriptors(struct msghdr *message, int *first)
{
    size_t count = 0;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
            continue;
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len; at += sizeof(int)) {
            int fd = -1;
            memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
            if (count++ == 0)
                *first = fd;
            else
                close(fd);
        }
    }
    return count;
}

ssize_t gr_packet_receive(int socket, void *frame, size_t capacity, int *fd)
{
    control rights;
    struct iovec part = {frame, capacity};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t size = 0;
    *fd = -1;
    while ((size = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR)
            return -errno;

    if (take_descriptors(&message, fd) > 1)
        size = -ETOOMANYREFS;
    else if (message.msg_flags & MSG_CTRUNC)
        size = -EMFILE;
    else if (message.msg_flags & MSG_TRUNC)
        size = -EMSGSIZE;
    if (size <= 0 && *fd >= 0) {
        close(*fd);
        *fd = -1;
    }
    return size;
}

void gr_wake_send(int socket)
{
    int result = gr_packet_send(socket, wake, sizeof wake, -1);
    /* Without the packet the peer would sleep for ever. The end of the connection wakes it too. */
    if (result != 0 && result != -EAGAIN && result != -EPIPE && result != -ECONNRESET)
        shutdown(socket, SHUT_RDWR);
}

bool gr_is_wake(const void *frame, size_t size)
{
    return size == sizeof wake && memcmp(frame, wake, size) == 0;
}
