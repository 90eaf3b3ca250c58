#include "server/process/listener.h"

#include "server/store/fd_store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum { SOCKET_TYPE = SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC };

/* Counts the descriptors from systemd that are not from its store, and gives one of them. */
static int find_inherited(int *fd)
{
    char **names = NULL;
    int passed = sd_listen_fds_with_names(0, &names);
    int count = 0;
    for (int i = 0; i < passed; i++) {
        if (!gr_fd_store_named(names[i])) {
            *fd = SD_LISTEN_FDS_START + i;
            count++;
        }
        free(names[i]);
    }
    free(names);
    return count;
}

static gpureduce_status inherit(gr_listener *listener, int fd, int count, gr_error *error)
{
    socklen_t size = sizeof listener->address - 1;
    if (count != 1 || sd_is_socket_unix(fd, SOCK_SEQPACKET, 1, NULL, 0) <= 0)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "systemd passed %d sockets, but the daemon takes exactly one, made by "
                       "ListenSequentialPacket=",
                       count);
    if (fcntl(fd, F_SETFL, O_NONBLOCK) != 0 ||
        getsockname(fd, (struct sockaddr *)&listener->address, &size) != 0)
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot use systemd's socket: %m");
    listener->fd = fd;
    return GPUREDUCE_OK;
}

static gpureduce_status choose_path(struct sockaddr_un *address, const gr_config *config,
                                    gr_error *error)
{
    const char *folder = getenv("XDG_RUNTIME_DIR");
    size_t room = sizeof address->sun_path;
    char suffix[24] = "";
    if (config->device >= 0)
        snprintf(suffix, sizeof suffix, "-%" PRId64, config->device);
    if (!folder || !*folder)
        folder = "/run";
    int length = config->socket
                     ? snprintf(address->sun_path, room, "%s", config->socket)
                     : snprintf(address->sun_path, room, "%s/gpureduce%s.sock", folder, suffix);
    if (length < 0 || (size_t)length >= room)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "the socket's path is %d bytes long, but the most is %zu", length, room - 1);
    address->sun_family = AF_UNIX;
    return GPUREDUCE_OK;
}

/* Locks the socket's folder, so that two daemons that start together do not both find the socket
 * stale and replace it. Any user can hold such a lock, so after a second the daemon goes on without
 * it. Returns a descriptor whose closing releases the lock, or -1. */
static int lock_folder(struct sockaddr_un address)
{
    enum { TRIES = 100, PAUSE_US = 10000 };
    int fd = open(dirname(address.sun_path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int i = 0; fd >= 0 && i < TRIES; i++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        usleep(PAUSE_US);
    }
    return fd;
}

/* Removes a socket that a dead daemon left behind, which shows by refusing connections. */
static gpureduce_status remove_stale(const struct sockaddr_un *address, gr_error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return GPUREDUCE_OK;
    if (!S_ISSOCK(status.st_mode))
        return gr_fail(error, GPUREDUCE_EXISTS, "%s exists and is not a socket", path);
    int probe = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (probe < 0)
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot make a socket: %m");
    int cause = connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ? 0 : errno;
    close(probe);
    if (cause == 0 || cause == EAGAIN || cause == EPROTOTYPE)
        return gr_fail(error, GPUREDUCE_EXISTS, "another daemon is already listening on %s", path);
    errno = cause;
    if (cause != ECONNREFUSED || unlink(path) != 0)
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot replace the socket %s: %m", path);
    return GPUREDUCE_OK;
}

static gpureduce_status bind_path(gr_listener *listener, mode_t mode, gr_error *error)
{
    const char *path = listener->address.sun_path;
    struct stat status;
    listener->fd = socket(AF_UNIX, SOCKET_TYPE, 0);
    if (listener->fd < 0)
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot make a socket: %m");
    /* The umask gives the socket its mode as it is created. With a chmod() afterwards, the wrong
     * users could connect in between. */
    mode_t mask = umask(~mode & 0777);
    int result =
        bind(listener->fd, (struct sockaddr *)&listener->address, sizeof listener->address);
    umask(mask);
    if (result != 0)
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot listen on %s: %m; --socket picks the path",
                       path);
    if (lstat(path, &status) != 0) {
        gr_error_set(error, GPUREDUCE_SYSTEM, "cannot look at the new socket %s: %m", path);
        unlink(path);
        return error->status;
    }
    listener->bound = true;
    listener->device = status.st_dev;
    listener->inode = status.st_ino;
    if (listen(listener->fd, SOMAXCONN) != 0)
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot listen on %s: %m", path);
    return GPUREDUCE_OK;
}

gpureduce_status gr_listener_open(gr_listener *listener, const gr_config *config, gr_error *error)
{
    *listener = (gr_listener){.fd = -1};
    int fd = -1;
    int inherited = find_inherited(&fd);
    if (inherited > 0)
        return inherit(listener, fd, inherited, error);
    if (choose_path(&listener->address, config, error) != GPUREDUCE_OK)
        return error->status;

    int lock = lock_folder(listener->address);
    gpureduce_status status = remove_stale(&listener->address, error);
    if (status == GPUREDUCE_OK)
        status = bind_path(listener, (mode_t)config->socket_mode, error);
    if (status != GPUREDUCE_OK)
        gr_listener_close(listener);
    if (lock >= 0)
        close(lock);
    return status;
}

void gr_listener_close(gr_listener *listener)
{
    const char *path = listener->address.sun_path;
    struct stat status;
    if (listener->bound && lstat(path, &status) == 0 && status.st_dev == listener->device &&
        status.st_ino == listener->inode)
        unlink(path);
    if (listener->fd >= 0)
        close(listener->fd);
    listener->bound = false;
    listener->fd = -1;
}
