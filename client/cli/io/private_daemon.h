/* A daemon for one command. It holds a pipe from us and exits when that closes, so it cannot
 * outlive the command however that ends. */
#ifndef GR_CLIENT_CLI_IO_PRIVATE_DAEMON_H
#define GR_CLIENT_CLI_IO_PRIVATE_DAEMON_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct gr_private_daemon {
    pid_t pid; /* 0 if none was started */
    int exit_pipe;
    char socket[PATH_MAX];
} gr_private_daemon;

/* Returns once it listens. Stop it even after a failure. */
bool gr_private_daemon_start(gr_private_daemon *daemon);

/* Removes the socket and its folder, which a connection no longer needs. */
void gr_private_daemon_unlink(gr_private_daemon *daemon);
void gr_private_daemon_stop(gr_private_daemon *daemon);

#endif
