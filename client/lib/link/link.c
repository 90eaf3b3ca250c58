/* Sends and receives frames on the socket or the rings, and sleeps until either is ready. */
#include "client/lib/link/link.h"

#include "client/lib/link/errors.h"
#include "proto/transport/spin.h"
#include "proto/wire/message.h"

#include <poll.h>
#include <unistd.h>

static gpureduce_status unreachable(const char *path, int number)
{
    char words[64];
    const char *advice = "";
    if (number == ENOENT || number == ECONNREFUSED)
        advice = "; start gpureduced, or name its socket in GPUREDUCE_SOCKET";
    else if (number == EACCES)
        advice = "; join the group that owns the socket";
    return FAIL(GPUREDUCE_UNREACHABLE, "no daemon answers at %s: %s%s", path,
                strerror_r(number, words, sizeof words), advice);
}

gpureduce_status gr_link_open(gr_link *link, const struct sockaddr_un *address, gr_poller *poller,
                              int64_t deadline)
{
    link->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (link->socket < 0)
        return FAIL_ERRNO("cannot make a socket");
    while (connect(link->socket, (const struct sockaddr *)address, sizeof *address) != 0) {
        if ((errno != EAGAIN && errno != EINTR) || gr_now() >= deadline)
            return unreachable(address->sun_path, errno);
        /* The listen backlog is full. A Unix socket cannot be polled for room in it, so this sleeps
         * for a millisecond and tries again. */
        if (!gr_poll(poller, -1, 0, gr_now() + 1000000))
            return unreachable(address->sun_path, EAGAIN);
    }
    return GPUREDUCE_OK;
}

void gr_link_close(gr_link *link)
{
    if (gr_link_is_open(link))
        close(link->socket);
    gr_rings_unmap(&link->rings);
    *link = (gr_link){.socket = -1};
}

static void wake_daemon(gr_link *link)
{
    if (gr_rings_should_wake(&link->rings))
        gr_wake_send(link->socket);
}

int gr_link_send(gr_link *link, const void *frame, size_t size, int fd)
{
    if (link->rings.memory && fd < 0) {
        link->ring_full = !gr_rings_write(&link->rings, frame, size);
        wake_daemon(link);
        return link->ring_full ? -EAGAIN : 0;
    }
    int result = gr_packet_send(link->socket, frame, size, fd);
    link->socket_full = result == -EAGAIN;
    link->socket_replies += result == 0;
    return result;
}

static ssize_t receive_from_ring(gr_link *link, void *frame)
{
    if (!link->rings.memory)
        return 0;
    ssize_t size = gr_rings_read(&link->rings, frame);
    wake_daemon(link);
    return size == GR_RING_BROKEN ? -EBADMSG : size;
}

static ssize_t receive_from_socket(gr_link *link, void *frame)
{
    for (;;) {
        int fd = -1;
        ssize_t size = gr_packet_receive(link->socket, frame, GR_FRAME_MAX, &fd);
        if (fd >= 0)
            close(fd);
        /* The kernel reports a reset once, before the packets that the daemon had already sent, so
         * reading continues after it. */
        if (size == -ECONNRESET || (size > 0 && gr_is_wake(frame, (size_t)size)))
            continue;
        if (size > 0 && link->socket_replies)
            link->socket_replies--;
        if (size == 0)
            return -EPIPE;
        return size == -EAGAIN ? 0 : size;
    }
}

ssize_t gr_link_receive(gr_link *link, void *frame, bool check_socket)
{
    ssize_t size = receive_from_ring(link, frame);
    if (size || !(check_socket || link->socket_replies))
        return size;
    size = receive_from_socket(link, frame);
    if (size > 0)
        return size;
    /* The daemon may have written to the ring after the first read above, and then sent a wake-up
     * or exited. Reading the ring again makes sure that such a reply is not missed. */
    ssize_t last = receive_from_ring(link, frame);
    return last ? last : size;
}

void gr_link_sleep(gr_link *link, gr_poller *poller, int64_t deadline)
{
    short events = link->socket_full ? POLLIN | POLLOUT : POLLIN;
    uint32_t wants = link->ring_full ? GR_WANT_FRAME | GR_WANT_ROOM : GR_WANT_FRAME;
    link->ring_full = link->socket_full = false;
    if (link->rings.memory && !gr_rings_sleep(&link->rings, wants))
        return;
    gr_poll(poller, link->socket, events, deadline);
    if (link->rings.memory)
        gr_rings_awake(&link->rings);
}
