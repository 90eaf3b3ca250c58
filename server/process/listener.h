/* The listening socket: inherited from systemd, or bound at a path.
 *
 * A socket that something answers on is never taken over, a stale one is replaced, and a file of
 * any other kind is left alone. */
#ifndef GR_SERVER_PROCESS_LISTENER_H
#define GR_SERVER_PROCESS_LISTENER_H

#include "server/process/config.h"

#include <sys/un.h>

typedef struct gr_listener {
    int fd;
    struct sockaddr_un address;
    bool bound; /* the path is ours to remove, while it still leads to this inode */
    dev_t device;
    ino_t inode;
} gr_listener;

/* Changes the umask for a moment, so call it before any thread starts. */
gpureduce_status gr_listener_open(gr_listener *listener, const gr_config *config, gr_error *error);

/* May be called again. */
void gr_listener_close(gr_listener *listener);

#endif
