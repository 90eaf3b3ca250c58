/* Creates the pollable descriptor, and keeps its readiness in step with the answered calls. */
#include "client/lib/link/events.h"

#include "client/lib/link/fork_lock.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static bool add(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0;
}

static gpureduce_status make(gpureduce_client *client)
{
    gr_events *events = &client->events;
    events->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (events->epoll >= 0)
        events->signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (events->signal < 0 || !add(events->epoll, events->signal))
        return FAIL_ERRNO("cannot make a pollable descriptor");
    return gr_events_watch(client);
}

gpureduce_status gr_events_open(gpureduce_client *client)
{
    if (client->events.epoll >= 0)
        return GPUREDUCE_OK;
    gr_fork_lock();
    gpureduce_status status = make(client);
    if (status != GPUREDUCE_OK)
        gr_events_close(&client->events);
    gr_fork_unlock();
    return status;
}

void gr_events_close(gr_events *events)
{
    if (events->epoll >= 0)
        close(events->epoll);
    if (events->signal >= 0)
        close(events->signal);
    *events = (gr_events){.epoll = -1, .signal = -1};
}

static bool has_socket(const gpureduce_client *client)
{
    return client->events.epoll >= 0 && gr_link_is_open(&client->link);
}

gpureduce_status gr_events_watch(gpureduce_client *client)
{
    if (has_socket(client) && !add(client->events.epoll, client->link.socket))
        return FAIL_ERRNO("cannot watch the socket");
    return GPUREDUCE_OK;
}

/* Closing the socket is not enough to remove it from the epoll set, because a child process that
 * has not yet called exec may hold a duplicate of it. */
void gr_events_unwatch(gpureduce_client *client)
{
    if (has_socket(client))
        epoll_ctl(client->events.epoll, EPOLL_CTL_DEL, client->link.socket, NULL);
}

void gr_events_arm(gpureduce_client *client)
{
    gr_events *events = &client->events;
    gr_rings *rings = &client->link.rings;
    if (events->epoll < 0)
        return;
    bool ready = !TAILQ_EMPTY(&client->answered) ||
                 (client->unanswered && rings->memory && !gr_rings_sleep(rings, GR_WANT_FRAME));
    eventfd_t count = 0;
    if (ready != events->signalled &&
        (ready ? eventfd_write(events->signal, 1) : eventfd_read(events->signal, &count)) == 0)
        events->signalled = ready;
}
