/* Writes to a temporary file beside the target, syncs it, and renames it over the target. */
#include "client/cli/formats/atomic_file.h"

#include "client/cli/formats/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_DESCRIPTORS "/proc/self/fd/"

static bool refuse(const gr_draft *draft)
{
    return gr_refuse("cannot write %s: %s", draft->name, strerror(errno));
}

/* Returns whether the path names an open descriptor. It may resolve to a regular file, but the
 * shell holds that file open, so it must not be replaced. */
static bool names_descriptor(const char *path)
{
    return strcmp(path, "/dev/stdout") == 0 || strcmp(path, "/dev/stderr") == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

static int create_beside_target(gr_draft *draft)
{
    char folder[PATH_MAX];
    const char *slash = strrchr(draft->target, '/');
    unsigned nonce = 0;
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - draft->target) : 0,
             draft->target);
    if (getrandom(&nonce, sizeof nonce, 0) < 0)
        nonce = (unsigned)getpid();
    if (snprintf(draft->temporary, PATH_MAX, "%sgpureduce-%08x", folder, nonce) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = access(OWN_DESCRIPTORS, X_OK) == 0
                 ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
                 : -1;
    if (fd < 0) {
        fd = open(draft->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        draft->linked = fd >= 0;
    }
    return fd;
}

static int create(gr_draft *draft, const char *path)
{
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!exists && errno != ENOENT)
        return -1;
    if (names_descriptor(path) || (exists && !S_ISREG(old.st_mode)))
        return open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    /* If the path is a symbolic link, the file that it points to is replaced and the link is
     * kept. */
    if (exists && (access(path, W_OK) != 0 || !realpath(path, draft->target)))
        return -1;
    if (!exists)
        snprintf(draft->target, sizeof draft->target, "%s", path);
    int fd = create_beside_target(draft);
    if (fd >= 0 && exists) {
        /* If the old file's group cannot be kept, its permissions must not pass to a different
         * group. */
        bool kept = fchown(fd, old.st_uid, old.st_gid) == 0 || fchown(fd, -1U, old.st_gid) == 0;
        fchmod(fd, old.st_mode & (kept ? 0777 : 0707));
    }
    return fd;
}

bool gr_draft_open(gr_draft *draft, const char *path)
{
    if (strcmp(path, "-") == 0) {
        *draft = (gr_draft){.stream = stdout, .name = "standard output"};
        return true;
    }
    *draft = (gr_draft){.name = path};
    int fd = create(draft, path);
    if (fd < 0)
        return refuse(draft);
    draft->stream = fdopen(fd, "w");
    if (!draft->stream)
        close(fd);
    return draft->stream || refuse(draft);
}

bool gr_draft_flush(gr_draft *draft)
{
    return (fflush(draft->stream) == 0 && !ferror(draft->stream) &&
            (!draft->target[0] || fsync(fileno(draft->stream)) == 0)) ||
           refuse(draft);
}

bool gr_draft_commit(gr_draft *draft)
{
    if (!draft->target[0])
        return true;
    char descriptor[sizeof OWN_DESCRIPTORS + 16];
    snprintf(descriptor, sizeof descriptor, OWN_DESCRIPTORS "%d", fileno(draft->stream));
    /* linkat() cannot replace a file, so an unnamed file first gets the temporary name, and is then
     * renamed. */
    draft->linked = draft->linked || linkat(AT_FDCWD, descriptor, AT_FDCWD, draft->temporary,
                                            AT_SYMLINK_FOLLOW) == 0;
    if (!draft->linked || rename(draft->temporary, draft->target) != 0)
        return refuse(draft);
    draft->linked = false;
    return true;
}

void gr_draft_close(gr_draft *draft)
{
    if (draft->stream && draft->stream != stdout)
        fclose(draft->stream);
    if (draft->linked)
        unlink(draft->temporary);
    draft->stream = NULL;
    draft->linked = false;
}
