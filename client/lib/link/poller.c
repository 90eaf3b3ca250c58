#include "client/lib/link/poller.h"

#include "proto/transport/spin.h"

#include <poll.h>

bool gr_poll(gr_poller *poller, int fd, short events, int64_t deadline)
{
    if (poller->interrupted)
        return false;
    int64_t left = deadline - gr_now();
    if (poller->poll) {
        int64_t timeout_ms = left > 0 ? (left - 1) / 1000000 + 1 : 0;
        poller->interrupted = poller->poll(poller->context, fd, events,
                                           deadline == GR_NEVER ? GPUREDUCE_FOREVER : timeout_ms);
    } else if (left > 0) {
        struct pollfd watch = {fd, events, 0};
        struct timespec timeout = {left / 1000000000, left % 1000000000};
        ppoll(&watch, 1, deadline == GR_NEVER ? NULL : &timeout, NULL);
    }
    return !poller->interrupted;
}
