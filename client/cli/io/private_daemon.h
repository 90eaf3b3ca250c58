/* A daemon that serves a single command. It holds the read end of a pipe from the command and exits
 * when the pipe closes, so it cannot outlive the command, however the command ends. */
#ifndef GR_CLIENT_CLI_IO_PRIVATE_DAEMON_H
#define GR_CLIENT_CLI_IO_PRIVATE_DAEMON_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct gr_private_daemon {
    pid_t pid; /* This is 0 if no daemon was started. */
    int exit_pipe;
    char socket[PATH_MAX];
} gr_private_daemon;

/* Starts the daemon and waits until it listens. Call gr_private_daemon_stop() even if this
 * fails. */
bool gr_private_daemon_start(gr_private_daemon *daemon);

/* Removes the socket and its folder, which are not needed once the command has connected. */
void gr_private_daemon_unlink(gr_private_daemon *daemon);
void gr_private_daemon_stop(gr_private_daemon *daemon);

#endif
