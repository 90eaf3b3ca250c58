/* Connects to the daemon, negotiates features, and sets the deadline of each public function. */
#include "client/lib/link/session.h"

#include "client/lib/link/calls.h"
#include "client/lib/link/events.h"
#include "client/lib/link/fork_lock.h"
#include "proto/transport/memfd.h"

#include <stdio.h>
#include <unistd.h>

#define KEEP_TEXT(member) snprintf(client->member, sizeof client->member, "%s", text(hello->member))

static const char *text(const char *given)
{
    return given ? given : "";
}

static gpureduce_status say_hello(gpureduce_client *client)
{
    uint32_t declined = client->flags & GPUREDUCE_NO_RINGS ? GR_FEATURE_RINGS : 0;
    gr_request request = {.method = GR_METHOD_HELLO,
                          .version = GR_PROTOCOL_VERSION,
                          .features = GR_ALL_FEATURES & ~declined,
                          .label = client->label};
    TRY(gr_round_trip(client, &request, -1));
    const gr_hello *hello = client->reply.hello;
    if (!hello || hello->version != GR_PROTOCOL_VERSION)
        return FAIL(GPUREDUCE_UNSUPPORTED,
                    "the daemon speaks protocol version %u, but this library speaks %d",
                    hello ? hello->version : 0, GR_PROTOCOL_VERSION);
    client->features = hello->features & request.features;
    client->epoch = hello->epoch;
    client->device_bytes = hello->device_bytes;
    client->pinned_limit = UINT64_MAX;
    for (size_t i = 0; i < hello->limit_count; i++)
        if (strcmp(text(hello->limits[i].name), "pinned_bytes") == 0)
            client->pinned_limit = hello->limits[i].value;
    KEEP_TEXT(software);
    KEEP_TEXT(backend);
    KEEP_TEXT(reason);
    KEEP_TEXT(device);
    return GPUREDUCE_OK;
}

/* Sets up the shared-memory rings. They only make requests faster, so if they cannot be set up the
 * client continues on the socket alone. */
static gpureduce_status offer_rings(gpureduce_client *client)
{
    gr_error ignored;
    gr_rings rings = {0};
    int fd = -1;
    if (gr_memfd_new("gpureduce-rings", GR_RINGS_BYTES, &fd, &ignored) != GPUREDUCE_OK)
        return GPUREDUCE_OK;
    gpureduce_status status = gr_rings_map(&rings, fd, GR_CLIENT_SIDE, &ignored);
    if (status == GPUREDUCE_OK)
        status = gr_round_trip(client, &(gr_request){.method = GR_METHOD_RINGS}, fd);
    close(fd);
    if (status != GPUREDUCE_OK) {
        gr_rings_unmap(&rings);
        bool fatal = status == GPUREDUCE_TIMEOUT || !gr_link_is_open(&client->link);
        return fatal ? status : GPUREDUCE_OK;
    }
    gr_fork_lock();
    client->link.rings = rings;
    gr_fork_unlock();
    return GPUREDUCE_OK;
}

static gpureduce_status open_session(gpureduce_client *client)
{
    client->session++;
    TRY(gr_link_open(&client->link, &client->address, &client->poller, client->deadline));
    TRY(gr_events_watch(client));
    TRY(say_hello(client));
    return client->features & GR_FEATURE_RINGS ? offer_rings(client) : GPUREDUCE_OK;
}

/* When a daemon dies, systemd drops the connections that wait on its socket, although a new daemon
 * is about to serve them. Opening a session has no effect to repeat, so it is tried again. The
 * attempts are few, because systemd drops them in the same way if the daemon cannot start. */
static gpureduce_status open_session_retrying(gpureduce_client *client)
{
    enum { MAX_ATTEMPTS = 4, FIRST_PAUSE_MS = 10 };
    for (int attempt = 1, pause_ms = FIRST_PAUSE_MS;; attempt++, pause_ms *= 4) {
        gpureduce_status status = open_session(client);
        if (status != GPUREDUCE_OK)
            gr_calls_disconnect(client);
        if (status != GPUREDUCE_DISCONNECTED)
            return status;
        if (attempt == MAX_ATTEMPTS || (client->deadline - gr_now()) / 1000000 <= pause_ms ||
            !gr_poll(&client->poller, -1, 0, gr_now() + pause_ms * INT64_C(1000000)))
            return FAIL(status, "%s while it was being set up; the daemon's log may say why",
                        client->disconnect_cause.message);
    }
}

static void drop_parents_calls(gpureduce_client *client)
{
    gr_error_set(&client->disconnect_cause, GPUREDUCE_STALE,
                 "the request was sent before a fork, so its result goes to the parent process");
    gr_calls_disconnect(client);
    /* A fork does not count as losing the daemon. */
    client->disconnect_cause.status = GPUREDUCE_OK;
    client->forked = false;
}

void gr_set_deadline(gpureduce_client *client, int64_t timeout_ms)
{
    client->entered_at = gr_now();
    bool endless = timeout_ms < 0 || timeout_ms > (GR_NEVER - client->entered_at) / 1000000;
    client->deadline = endless ? GR_NEVER : client->entered_at + timeout_ms * 1000000;
}

void gr_enter(gpureduce_client *client, int64_t timeout_ms)
{
    gr_set_deadline(client, timeout_ms);
    client->poller.interrupted = false;
    if (client->forked)
        drop_parents_calls(client);
}

gpureduce_status gr_connect(gpureduce_client *client)
{
    gr_enter(client, client->timeout_ms ? client->timeout_ms : GPUREDUCE_FOREVER);
    client->last_ticket = 0;
    gr_calls_drain_if_due(client);
    if (gr_link_is_open(&client->link))
        return GPUREDUCE_OK;
    if (client->disconnect_cause.status != GPUREDUCE_OK && (client->flags & GPUREDUCE_NO_RECONNECT))
        return FAIL(GPUREDUCE_DISCONNECTED, "%s, and this client does not reconnect",
                    client->disconnect_cause.message);
    return open_session_retrying(client);
}

gpureduce_status gr_require_tables(const gpureduce_client *client, const char *what)
{
    if (client->features & GR_FEATURE_TABLES)
        return GPUREDUCE_OK;
    return gr_fail_feature(what, GR_NUMBER_OF_FEATURE_TABLES, client->software, gr_thread_error());
}

gpureduce_status gr_leave(gpureduce_client *client, gpureduce_status status)
{
    gr_events_arm(client);
    return status;
}
