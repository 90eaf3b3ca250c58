/* The list of the process's clients, and the pthread_atfork() handler that walks it in the
 * child. */
#include "client/lib/link/fork.h"

#include "client/lib/link/events.h"
#include "client/lib/link/fork_lock.h"

#include <pthread.h>
#include <unistd.h>

static LIST_HEAD(, gpureduce_client) clients;
static int handler_error;

/* Closes the child's copies of a client's descriptors. Host buffers stay mapped, because the child
 * may want to read what its parent wrote to them. */
static void close_inherited(gpureduce_client *client)
{
    gr_link_close(&client->link);
    gr_events_close(&client->events);
    for (gpureduce_buffer *buffer = LIST_FIRST(&client->buffers); buffer;
         buffer = LIST_NEXT(buffer, siblings)) {
        if (buffer->fd >= 0)
            close(buffer->fd);
        buffer->fd = -1;
    }
    client->fork_count++;
    client->forked = true;
}

static void in_child(void)
{
    for (gpureduce_client *client = LIST_FIRST(&clients); client;
         client = LIST_NEXT(client, siblings))
        close_inherited(client);
    gr_fork_unlock();
}

static void install_handlers(void)
{
    handler_error = pthread_atfork(gr_fork_lock, gr_fork_unlock, in_child);
}

gpureduce_status gr_fork_register(gpureduce_client *client)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    gr_fork_lock();
    LIST_INSERT_HEAD(&clients, client, siblings);
    gr_fork_unlock();
    if (handler_error)
        return gr_fail_errno(gr_thread_error(), handler_error, "cannot watch for forks");
    return GPUREDUCE_OK;
}

void gr_fork_unregister(gpureduce_client *client)
{
    gr_fork_lock();
    LIST_REMOVE(client, siblings);
    gr_fork_unlock();
}
