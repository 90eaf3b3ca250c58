/* Allocations and system calls that can be made to fail. CMakeLists.txt finds each WRAP here. */
#include "tests/faults/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

static void *hold(void *block)
{
    gr_own_injector->held[GR_BLOCKS] += block != NULL;
    return block;
}

WRAP(void *, malloc, (size_t size))
{
    return gr_inject(GR_ALLOCATION, "malloc") ? NULL : hold(malloc(size));
}

WRAP(void *, calloc, (size_t count, size_t size))
{
    return gr_inject(GR_ALLOCATION, "calloc") ? NULL : hold(calloc(count, size));
}

WRAP(void *, realloc, (void *block, size_t size))
{
    if (gr_inject(GR_ALLOCATION, "realloc"))
        return NULL;
    return block ? realloc(block, size) : hold(realloc(NULL, size));
}

WRAP(void, free, (void *block))
{
    gr_own_injector->held[GR_BLOCKS] -= block != NULL;
    free(block);
}

WRAP(void *, tsearch, (const void *key, void **root, int (*compare)(const void *, const void *)))
{
    return gr_inject(GR_ALLOCATION, "tsearch") ? NULL : tsearch(key, root, compare);
}

static long pages(size_t bytes)
{
    long page = sysconf(_SC_PAGESIZE);
    return ((long)bytes + page - 1) / page;
}

WRAP(void *, mmap, (void *at, size_t bytes, int protection, int flags, int fd, off_t offset))
{
    if (gr_inject(GR_SYSTEM_CALL, "mmap"))
        return MAP_FAILED;
    void *memory = mmap(at, bytes, protection, flags, fd, offset);
    gr_own_injector->held[GR_MAPPED_PAGES] += memory == MAP_FAILED ? 0 : pages(bytes);
    return memory;
}

WRAP(int, munmap, (void *at, size_t bytes))
{
    gr_own_injector->held[GR_MAPPED_PAGES] -= pages(bytes);
    return munmap(at, bytes);
}

WRAP(int, fcntl, (int fd, int command, ...))
{
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    return gr_inject(GR_SYSTEM_CALL, "fcntl") ? -1 : fcntl(fd, command, argument);
}

/* clang-format off */
/* The product creates no file, and so passes no mode. */
WRAP_FAILING(int, open, (const char *path, int flags, ...), (path, flags), -1)
WRAP_FAILING(FILE *, fopen, (const char *path, const char *mode), (path, mode), NULL)
WRAP_FAILING(ssize_t, read, (int fd, void *to, size_t size), (fd, to, size), -1)
WRAP_FAILING(int, flock, (int fd, int action), (fd, action), -1)
WRAP_FAILING(int, access, (const char *path, int mode), (path, mode), -1)
WRAP_FAILING(int, lstat, (const char *path, struct stat *status), (path, status), -1)
WRAP_FAILING(int, unlink, (const char *path), (path), -1)
WRAP_FAILING(int, getrlimit, (int resource, struct rlimit *limit), (resource, limit), -1)
WRAP_FAILING(int, setrlimit, (int resource, const struct rlimit *limit), (resource, limit), -1)
WRAP_FAILING(int, sysinfo, (struct sysinfo *facts), (facts), -1)
WRAP_FAILING(int, sched_getaffinity, (pid_t pid, size_t size, cpu_set_t *set), (pid, size, set), -1)
WRAP_FAILING(int, timer_create, (clockid_t clock, struct sigevent *event, timer_t *timer),
             (clock, event, timer), -1)
WRAP_FAILING(int, timer_settime, (timer_t timer, int flags, const void *times, void *old),
             (timer, flags, times, old), -1)
WRAP_FAILING(int, socket, (int domain, int type, int protocol), (domain, type, protocol), -1)
WRAP_FAILING(int, bind, (int fd, const struct sockaddr *to, socklen_t size), (fd, to, size), -1)
WRAP_FAILING(int, listen, (int fd, int backlog), (fd, backlog), -1)
WRAP_FAILING(int, connect, (int fd, const struct sockaddr *to, socklen_t size), (fd, to, size), -1)
WRAP_FAILING(int, accept4, (int fd, struct sockaddr *from, socklen_t *size, int flags),
             (fd, from, size, flags), -1)
WRAP_FAILING(int, getsockopt, (int fd, int level, int name, void *value, socklen_t *size),
             (fd, level, name, value, size), -1)
WRAP_FAILING(int, getsockname, (int fd, struct sockaddr *name, socklen_t *size),
             (fd, name, size), -1)
WRAP_FAILING(int, shutdown, (int fd, int how), (fd, how), -1)
WRAP_FAILING(ssize_t, sendmsg, (int fd, const struct msghdr *packet, int flags),
             (fd, packet, flags), -1)
WRAP_FAILING(ssize_t, recvmsg, (int fd, struct msghdr *packet, int flags), (fd, packet, flags), -1)
WRAP_FAILING(int, memfd_create, (const char *name, unsigned flags), (name, flags), -1)
WRAP_FAILING(int, ftruncate, (int fd, off_t size), (fd, size), -1)
WRAP_FAILING(int, fallocate, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size), -1)
WRAP_FAILING(int, fstat, (int fd, struct stat *status), (fd, status), -1)
WRAP_FAILING(int, fstatfs, (int fd, struct statfs *status), (fd, status), -1)
WRAP_FAILING(int, madvise, (void *at, size_t bytes, int advice), (at, bytes, advice), -1)
WRAP_FAILING(int, poll, (struct pollfd *fds, nfds_t count, int ms), (fds, count, ms), -1)
WRAP_FAILING(int, ppoll, (void *fds, size_t count, const void *timeout, const void *mask),
             (fds, count, timeout, mask), -1)
WRAP_FAILING(int, eventfd, (unsigned count, int flags), (count, flags), -1)
WRAP_FAILING(int, eventfd_read, (int fd, eventfd_t *count), (fd, count), -1)
WRAP_FAILING(int, eventfd_write, (int fd, eventfd_t count), (fd, count), -1)
WRAP_FAILING(int, epoll_create1, (int flags), (flags), -1)
WRAP_FAILING(int, epoll_ctl, (int fd, int action, int other, struct epoll_event *event),
             (fd, action, other, event), -1)
WRAP_FAILING(int, pthread_create,
             (pthread_t *thread, const pthread_attr_t *settings, void *(*run)(void *), void *with),
             (thread, settings, run, with), EAGAIN)
/* clang-format on */
