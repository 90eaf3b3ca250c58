/* The command's connection to a daemon, and the exit status that each failure of it earns. */
#ifndef GR_CLIENT_CLI_IO_REMOTE_H
#define GR_CLIENT_CLI_IO_REMOTE_H

#include "client/cli/io/private_daemon.h"

#include <gpureduce/client.h>
#include <sys/un.h>

typedef struct gr_remote {
    const char *socket; /* from --socket */
    uint32_t flags;
    int64_t timeout_ms;
    gpureduce_client *client;
    gr_private_daemon daemon;
} gr_remote;

/* Whether the user named a socket, and the address that the library will try. */
bool gr_remote_is_named(const gr_remote *remote);
bool gr_remote_address(const gr_remote *remote, struct sockaddr_un *address);

bool gr_remote_open(gr_remote *remote);

/* The same, but where no socket is named and none exists, starts a private daemon. */
bool gr_remote_open_or_start(gr_remote *remote);

/* Frees every buffer too. */
void gr_remote_close(gr_remote *remote);

/* Records the library's last error unless `status` is GPUREDUCE_OK. */
bool gr_succeeded(gpureduce_status status);

/* Runs a job, with a progress line if it takes long. */
bool gr_remote_call(const gr_remote *remote, const gpureduce_job *job);

/* Gives `array` memory of its own, for its type and shape. */
bool gr_remote_allocate(const gr_remote *remote, gpureduce_memory memory, gpureduce_array *array);

/* Opens a named array. */
bool gr_remote_find(const gr_remote *remote, const char *name, gpureduce_array *array);

/* Copies an array to new host memory. `flags` may hold GPUREDUCE_RESET. */
bool gr_remote_fetch(const gr_remote *remote, const gpureduce_array *array, uint32_t flags,
                     gpureduce_array *copy);

#endif
