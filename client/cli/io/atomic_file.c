/* Writes to a temporary file beside the target, syncs it, and renames it over the target. */
#include "client/cli/io/atomic_file.h"

#include "client/cli/base/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_DESCRIPTORS "/proc/self/fd/"

static bool refuse(const gr_atomic_file *file)
{
    return gr_refuse("cannot write %s: %s", file->name, strerror(errno));
}

/* Returns whether the path names an open descriptor. It may resolve to a regular file, but the
 * shell holds that file open, so it must not be replaced. */
static bool names_descriptor(const char *path)
{
    return strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

static int create_beside_target(gr_atomic_file *file)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(file->target, '/');
    unsigned nonce = 0;
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - file->target) : 0,
             file->target);
    if (getrandom(&nonce, sizeof nonce, 0) < 0)
        nonce = (unsigned)getpid();
    if (snprintf(file->temporary, PATH_MAX, "%sgpureduce-%08x", folder, nonce) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = access(OWN_DESCRIPTORS, X_OK) == 0
                 ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
                 : -1;
    if (fd < 0) {
        fd = open(file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        file->linked = fd >= 0;
    }
    return fd;
}

static int create(gr_atomic_file *file, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT)
        return -1;
    if (names_descriptor(path) || (exists && !S_ISREG(old.st_mode)))
        return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    /* If the path is a symbolic link, the file that it points to is replaced and the link is
     * kept. */
    if (exists && (access(path, W_OK) != 0 || !realpath(path, file->target)))
        return -1;
    if (!exists)
        snprintf(file->target, sizeof file->target, "%s", path);
    int fd = create_beside_target(file);
    if (fd >= 0 && exists) {
        /* If the old file's group cannot be kept, its permissions must not pass to a different
         * group. */
        bool kept = fchown(fd, old.st_uid, old.st_gid) == 0 || fchown(fd, -1U, old.st_gid) == 0;
        fchmod(fd, old.st_mode & (kept ? 0777 : 0707));
    }
    return fd;
}

bool gr_atomic_file_open(gr_atomic_file *file, const char *path)
{
    if (strcmp(path, "-") == 0) {
        *file = (gr_atomic_file){.stream = stdout, .name = "standard output"};
        return true;
    }
    *file = (gr_atomic_file){.name = path};
    int fd = create(file, path);
    if (fd < 0)
        return refuse(file);
    file->stream = fdopen(fd, "w");
    if (!file->stream)
        close(fd);
    return file->stream || refuse(file);
}

bool gr_atomic_file_flush(gr_atomic_file *file)
{
    return (fflush(file->stream) == 0 && !ferror(file->stream) &&
            (!file->target[0] || fsync(fileno(file->stream)) == 0)) ||
           refuse(file);
}

bool gr_atomic_file_commit(gr_atomic_file *file)
{
    if (!file->target[0])
        return true;
    char descriptor[sizeof OWN_DESCRIPTORS + 16];
    snprintf(descriptor, sizeof descriptor, OWN_DESCRIPTORS "%d", fileno(file->stream));
    /* linkat() cannot replace a file, so an unnamed file first gets the temporary name, and is then
     * renamed. */
    file->linked = file->linked ||
                   linkat(AT_FDCWD, descriptor, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
    if (!file->linked || rename(file->temporary, file->target) != 0)
        return refuse(file);
    file->linked = false;
    return true;
}

void gr_atomic_file_close(gr_atomic_file *file)
{
    if (file->stream && file->stream != stdout)
        fclose(file->stream);
    if (file->linked)
        unlink(file->temporary);
    file->stream = NULL;
    file->linked = false;
}
