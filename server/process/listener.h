/* The listening socket, which is either inherited from systemd or bound to a path.
 *
 * If a socket is at that path already, it is replaced only when nothing listens on it. A file of
 * any other kind is left alone, and is an error. */
#ifndef GR_SERVER_PROCESS_LISTENER_H
#define GR_SERVER_PROCESS_LISTENER_H

#include "server/process/config.h"

#include <sys/un.h>

typedef struct gr_listener {
    int fd;
    struct sockaddr_un address;
    /* This process created the path. It removes it at the end, provided that the path still leads
     * to the device and inode below. */
    bool bound;
    dev_t device;
    ino_t inode;
} gr_listener;

/* This changes the process's umask for a moment, so call it before any thread starts. */
gpureduce_status gr_listener_open(gr_listener *listener, const gr_config *config, gr_error *error);

/* Calling this a second time does nothing. */
void gr_listener_close(gr_listener *listener);

#endif
