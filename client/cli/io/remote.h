/* The command's connection to a daemon, and the mapping from the library's errors to exit
 * statuses. */
#ifndef GR_CLIENT_CLI_IO_REMOTE_H
#define GR_CLIENT_CLI_IO_REMOTE_H

#include "client/cli/io/private_daemon.h"

#include <gpureduce/client.h>
#include <sys/un.h>

typedef struct gr_remote {
    const char *socket; /* The value of --socket, or NULL. */
    uint32_t flags;
    int64_t timeout_ms;
    gpureduce_client *client;
    gr_private_daemon daemon;
} gr_remote;

/* Returns whether the user named a socket, with --socket or $GPUREDUCE_SOCKET. */
bool gr_remote_is_named(const gr_remote *remote);
/* Finds the address that the library will try to connect to. */
bool gr_remote_address(const gr_remote *remote, struct sockaddr_un *address);

bool gr_remote_open(gr_remote *remote);

/* Connects as gr_remote_open() does, but starts a private daemon if no socket is named and none
 * exists. */
bool gr_remote_open_or_start(gr_remote *remote);

/* Closes the connection, which frees every buffer, and stops any private daemon. */
void gr_remote_close(gr_remote *remote);

/* Returns true for GPUREDUCE_OK. Otherwise it records the library's last error as the command's
 * failure. */
bool gr_succeeded(gpureduce_status status);

/* Returns whether the last status given to gr_succeeded() was a limit or a lack of memory. */
bool gr_remote_lacked_memory(void);

/* Returns whether that status was bad data with this fault code. */
bool gr_remote_met_fault(gpureduce_fault_code code);

/* Runs a job, and shows a progress line if it takes long. */
bool gr_remote_call(const gr_remote *remote, const gpureduce_job *job);

/* Allocates a new buffer for `array`, whose type and shape must be set. */
bool gr_remote_allocate(const gr_remote *remote, gpureduce_memory memory, gpureduce_array *array);

/* Opens a named array. */
bool gr_remote_find(const gr_remote *remote, const char *name, gpureduce_array *array);

static inline bool gr_is_keyed(const gpureduce_array *array)
{
    return gpureduce_buffer_flags(array->buffer) & GPUREDUCE_KEYED;
}

/* Refuses to read the keyed table `name` as an array, and says how to read it. */
bool gr_refuse_keyed(const char *name);

/* Copies an array to new host memory. */
bool gr_remote_fetch(const gr_remote *remote, const gpureduce_array *array, gpureduce_array *copy);

#endif
