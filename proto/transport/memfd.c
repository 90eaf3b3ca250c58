#include "proto/transport/memfd.h"

#include "proto/base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A memfd has no size limit of its own: filling one that is too large calls the OOM killer. */
static uint64_t host_bytes(void)
{
    struct sysinfo host;
    return sysinfo(&host) == 0 ? (uint64_t)host.totalram * host.mem_unit : INT64_MAX;
}

/* Allocates the pages in pieces, since a signal undoes all the work of one call. */
static bool populate(int fd, uint64_t bytes)
{
    enum { PIECE = 2 << 20 };
    for (uint64_t at = 0; at < bytes;) {
        uint64_t piece = bytes - at < PIECE ? bytes - at : PIECE;
        if (fallocate(fd, 0, (off_t)at, (off_t)piece) == 0)
            at += piece;
        else if (errno != EINTR)
            return errno == EOPNOTSUPP;
    }
    return true;
}

gpureduce_status gr_memfd_check_size(uint64_t bytes, gr_error *error)
{
    if (bytes > host_bytes())
        return gr_fail(error, GPUREDUCE_NO_MEMORY,
                       "the buffer needs %" PRIu64 " bytes, but this host has %" PRIu64, bytes,
                       host_bytes());
    return GPUREDUCE_OK;
}

gpureduce_status gr_memfd_new(const char *name, uint64_t bytes, int *fd, gr_error *error)
{
    *fd = -1;
    TRY(gr_memfd_check_size(bytes, error));
    int made = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (made >= 0 && ftruncate(made, (off_t)bytes) == 0 && populate(made, bytes) &&
        fcntl(made, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        *fd = made;
        return GPUREDUCE_OK;
    }
    gpureduce_status status = gr_fail_errno(error, errno, "cannot make shared memory");
    if (made >= 0)
        close(made);
    return status;
}

gpureduce_status gr_memfd_check(int fd, uint64_t *bytes, gr_error *error)
{
    /* The seals come first: unlike the calls after it, asking for them cannot block on a file from
     * a FUSE or network file system. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0)
        return gr_fail(error, GPUREDUCE_INVALID, "the descriptor is not a memfd");
    if (!(seals & F_SEAL_SHRINK))
        return gr_fail(error, GPUREDUCE_INVALID, "the memfd is not sealed with F_SEAL_SHRINK");
    if ((seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) ||
        (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDWR)
        return gr_fail(error, GPUREDUCE_INVALID, "the memfd is not writable");

    struct statfs system;
    struct stat file;
    if (fstatfs(fd, &system) != 0 || fstat(fd, &file) != 0)
        return gr_fail_errno(error, errno, "cannot examine the memfd");
    if (system.f_type != TMPFS_MAGIC)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "the memfd is of huge pages, which can vanish under a mapping");
    *bytes = (uint64_t)file.st_size;
    return GPUREDUCE_OK;
}
