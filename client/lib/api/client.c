/* Creates and closes a client, and describes its connection. */
#include "client/lib/api/buffers.h"
#include "client/lib/api/prepared.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/events.h"
#include "client/lib/link/fork.h"
#include "client/lib/link/fork_lock.h"
#include "client/lib/link/session.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* The sizes that these structs had in the first release. No caller's struct may be smaller. */
enum {
    FIRST_OPTIONS_SIZE = offsetof(gpureduce_options, timeout_ms) + sizeof(int64_t),
    FIRST_INFO_SIZE = offsetof(gpureduce_info, device_bytes) + sizeof(uint64_t)
};

static gpureduce_status configure(gpureduce_client *client, const gpureduce_options *given)
{
    gpureduce_options options = {0};
    if (given)
        TRY(gr_struct_import(&options, sizeof options, given, FIRST_OPTIONS_SIZE, "options",
                             gr_thread_error()));
    TRY(gr_check_flags(options.flags,
                       GPUREDUCE_NO_RINGS | GPUREDUCE_NO_SPIN | GPUREDUCE_NO_RECONNECT));
    client->flags = options.flags;
    client->timeout_ms = options.timeout_ms;
    client->contention.sleep_until = options.flags & GPUREDUCE_NO_SPIN ? GR_NEVER : 0;
    snprintf(client->label, sizeof client->label, "%s",
             options.label ? options.label : program_invocation_short_name);
    return gr_socket_address(options.socket, &client->address, gr_thread_error());
}

static gpureduce_status start(gpureduce_client *client, const gpureduce_options *options)
{
    client->link.socket = client->events.epoll = client->events.signal = -1;
    TAILQ_INIT(&client->free_calls);
    TAILQ_INIT(&client->cleanups);
    TAILQ_INIT(&client->answered);
    TRY(gr_fork_register(client));
    TRY(configure(client, options));
    client->decoder = gr_decoder_new();
    return client->decoder ? gr_connect(client) : FAIL_MEMORY();
}

gpureduce_status gpureduce_connect_with(const gpureduce_options *options, gpureduce_poll_fn *poll,
                                        void *context, gpureduce_client **client)
{
    REQUIRE(client);
    *client = calloc(1, sizeof **client);
    if (!*client)
        return FAIL_MEMORY();
    (*client)->poller = (gr_poller){.poll = poll, .context = context};
    gpureduce_status status = start(*client, options);
    if (status != GPUREDUCE_OK) {
        gpureduce_close(*client);
        *client = NULL;
    }
    return status;
}

gpureduce_status gpureduce_connect(const gpureduce_options *options, gpureduce_client **client)
{
    return gpureduce_connect_with(options, NULL, NULL, client);
}

void gpureduce_allow_staging(gpureduce_client *client)
{
    if (client)
        client->stages_jobs = true;
}

void gpureduce_close(gpureduce_client *client)
{
    if (!client)
        return;
    /* The connection is closed first. The daemon then releases all its handles, so freeing the
     * buffers and prepared jobs below sends no requests. */
    gr_fork_lock();
    gr_events_close(&client->events);
    gr_link_close(&client->link);
    gr_fork_unlock();
    gr_prepared_free_all(client);
    gr_calls_free(client);
    gr_buffers_free_all(client);
    gr_writes_free(&client->writes);
    gr_fork_unregister(client);
    gr_decoder_free(client->decoder);
    free(client);
}

static gpureduce_status describe(const gpureduce_client *client, gpureduce_info *info)
{
    gpureduce_info ours = {.size = info->size < sizeof ours ? info->size : sizeof ours,
                           .rings = client->link.rings.memory != NULL,
                           .epoch = client->epoch,
                           .socket = client->address.sun_path,
                           .version = client->software,
                           .backend = client->backend,
                           .reason = client->reason,
                           .device = client->device,
                           .device_bytes = client->device_bytes,
                           .pinned_limit = client->pinned_limit};
    /* A caller built with newer headers reads zeros in the fields that this library lacks, and can
     * tell from `size` which fields those are. */
    memset(info, 0, info->size);
    memcpy(info, &ours, ours.size);
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_get_info(gpureduce_client *client, gpureduce_info *info)
{
    REQUIRE(client);
    REQUIRE(info);
    if (info->size < FIRST_INFO_SIZE)
        return FAIL(GPUREDUCE_INVALID,
                    "info.size is %" PRIu32 ", but it must be the struct's size, %zu", info->size,
                    sizeof *info);
    return GR_CONNECTED(client, describe(client, info));
}
