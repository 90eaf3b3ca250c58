/* Wraps the client library's functions, so that their failures become the command's. */
#include "client/cli/io/remote.h"

#include "client/cli/base/report.h"
#include "proto/job/operations.h"
#include "proto/transport/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { PROGRESS_MS = 200 };

static gpureduce_status last_status;

bool gr_remote_is_named(const gr_remote *remote)
{
    const char *variable = getenv("GPUREDUCE_SOCKET");
    return remote->socket || (variable && *variable);
}

bool gr_remote_address(const gr_remote *remote, struct sockaddr_un *address)
{
    gr_error error;
    return gr_socket_address(remote->socket, address, &error) == GPUREDUCE_OK ||
           gr_no_daemon("%s", error.message);
}

/* Returns true only if the socket certainly does not exist. One that cannot be examined may
 * exist. */
static bool is_absent(const gr_remote *remote)
{
    struct sockaddr_un address;
    return gr_remote_address(remote, &address) && access(address.sun_path, F_OK) != 0 &&
           errno == ENOENT;
}

bool gr_remote_lacked_memory(void)
{
    return last_status == GPUREDUCE_LIMIT || last_status == GPUREDUCE_NO_MEMORY;
}

bool gr_remote_met_fault(gpureduce_fault_code code)
{
    return last_status == GPUREDUCE_BAD_DATA && gpureduce_last_fault()->code == code;
}

bool gr_succeeded(gpureduce_status status)
{
    last_status = status;
    switch (status) {
    case GPUREDUCE_OK:
        return true;
    case GPUREDUCE_TIMEOUT:
    case GPUREDUCE_UNREACHABLE:
    case GPUREDUCE_DISCONNECTED:
    case GPUREDUCE_OUTCOME_UNKNOWN:
    case GPUREDUCE_RESTARTED:
    case GPUREDUCE_DEVICE_FAULT:
        return gr_no_daemon("%s", gpureduce_last_error());
    default:
        return gr_refuse("%s", gpureduce_last_error());
    }
}

static bool connect_to(gr_remote *remote, const char *socket)
{
    gpureduce_options options = {.size = sizeof options,
                                 .flags = remote->flags,
                                 .socket = socket,
                                 .timeout_ms = remote->timeout_ms};
    gpureduce_status status = gpureduce_connect(&options, &remote->client);
    return status == GPUREDUCE_OK || status == GPUREDUCE_LIMIT
               ? gr_succeeded(status)
               : gr_no_daemon("%s", gpureduce_last_error());
}

bool gr_remote_open(gr_remote *remote)
{
    return connect_to(remote, remote->socket) ||
           gr_hint("To find out why, run: gpureduce %s%s%sinfo", remote->socket ? "--socket " : "",
                   remote->socket ? remote->socket : "", remote->socket ? " " : "");
}

bool gr_remote_open_or_start(gr_remote *remote)
{
    if (gr_remote_is_named(remote) || !is_absent(remote))
        return gr_remote_open(remote);

    gpureduce_info info = {.size = sizeof info};
    remote->flags |= GPUREDUCE_NO_RECONNECT;
    if (!gr_private_daemon_start(&remote->daemon) || !connect_to(remote, remote->daemon.socket))
        return false;
    gr_private_daemon_unlink(&remote->daemon);
    if (!gr_succeeded(gpureduce_get_info(remote->client, &info)))
        return false;
    gr_note("no daemon is running, so this command started a private one (%s back end)",
            info.backend);
    return true;
}

void gr_remote_close(gr_remote *remote)
{
    if (remote->client)
        gpureduce_close(remote->client);
    remote->client = NULL;
    gr_private_daemon_stop(&remote->daemon);
}

bool gr_remote_call(const gr_remote *remote, const gpureduce_job *job)
{
    gpureduce_ticket ticket = 0;
    gpureduce_status status = gpureduce_submit(remote->client, job, &ticket);
    if (status == GPUREDUCE_OK)
        while ((status = gpureduce_wait(remote->client, ticket, PROGRESS_MS)) == GPUREDUCE_TIMEOUT)
            gr_progress("running", gr_operation((int)job->operation)->name, 0, 0);
    gr_progress_clear();
    return gr_succeeded(status);
}

bool gr_remote_allocate(const gr_remote *remote, gpureduce_memory memory, gpureduce_array *array)
{
    return gr_succeeded(
        gpureduce_array_new(remote->client, memory, array->dtype, array->rows, array->cols, array));
}

bool gr_remote_find(const gr_remote *remote, const char *name, gpureduce_array *array)
{
    gpureduce_status status = gpureduce_open(remote->client, name, array);
    return gr_succeeded(status) ||
           (status == GPUREDUCE_NOT_FOUND &&
            gr_hint("gpureduce ls lists the names, and gpureduce put or table makes one."));
}

bool gr_refuse_keyed(const char *name)
{
    return gr_refuse("%s is a keyed table, whose rows are found only by key", name) ||
           gr_hint("To read them all: gpureduce get %s --keys | gpureduce lookup %s --ids -", name,
                   name);
}

bool gr_remote_fetch(const gr_remote *remote, const gpureduce_array *array, gpureduce_array *copy)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = job.out = *array;
    if (!gr_remote_allocate(remote, GPUREDUCE_HOST, &job.out) || !gr_remote_call(remote, &job))
        return false;
    *copy = job.out;
    return true;
}
