#include "server/persist/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define FAIL_SYSTEM(...) gr_fail(error, GPUREDUCE_SYSTEM, __VA_ARGS__)

enum { NAME_BYTES_SHOWN = 24, HASH_DIGITS = 16 };

static const char *const suffixes[] = {[GR_LATEST] = ".safetensors",
                                       [GR_PREVIOUS] = ".safetensors.previous",
                                       [GR_UNFINISHED] = ".unfinished"};

static gr_file file_of(const gr_folder *folder, const char *stem, gr_file_kind kind)
{
    gr_file file = {.folder = folder, .fd = -1};
    snprintf(file.name, sizeof file.name, "%s%s", stem, suffixes[kind]);
    return file;
}

/* ---- The folder ---- */

/* A failure shows when the folder is opened. */
static void make_parents(const char *path)
{
    char parent[PATH_MAX];
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdir(parent, S_IRWXU);
    }
}

gpureduce_status gr_folder_open(gr_folder *folder, const char *path, gr_error *error)
{
    make_parents(path);
    if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST)
        return FAIL_SYSTEM("cannot make the state folder %.150s: %m", path);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return FAIL_SYSTEM("cannot open the state folder %.150s: %m", path);
    if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
        *folder = (gr_folder){path, fd};
        return GPUREDUCE_OK;
    }
    if (errno == EWOULDBLOCK)
        gr_error_set(error, GPUREDUCE_EXISTS, "another daemon is using the state folder %.150s",
                     path);
    else
        gr_error_set(error, GPUREDUCE_SYSTEM, "cannot lock the state folder %.150s: %m", path);
    close(fd);
    return error->status;
}

void gr_folder_close(gr_folder *folder)
{
    if (folder->path)
        close(folder->fd);
    folder->path = NULL;
}

void gr_stem_of(uid_t uid, const char *name, char stem[GR_STEM_SIZE])
{
    char shown[NAME_BYTES_SHOWN + 1] = "";
    for (size_t at = 0; at < NAME_BYTES_SHOWN && name[at]; at++)
        shown[at] = isalnum((unsigned char)name[at]) ? name[at] : '_';
    snprintf(stem, GR_STEM_SIZE, "%u-%s-%016" PRIx64, (unsigned)uid, shown,
             (uint64_t)XXH3_64bits(name, strlen(name)));
}

/* Returns the suffix of a file that gr_stem_of() has named, or NULL. */
static const char *parse_file_name(const char *name, uid_t *uid)
{
    char digits[11];
    int hash_at = 0;
    int end = 0;
    if (sscanf(name, "%10[0-9]-%*24[A-Za-z0-9_]-%n%*16[0-9a-f]%n", digits, &hash_at, &end) != 1 ||
        end - hash_at != HASH_DIGITS)
        return NULL;
    unsigned long long number = strtoull(digits, NULL, 10);
    *uid = (uid_t)number;
    return number < (uid_t)-1 ? name + end : NULL;
}

static gpureduce_status visit_file(const gr_folder *folder, const char *name, gr_stem_fn *visit,
                                   void *context, gr_error *error)
{
    uid_t uid = 0;
    const char *suffix = parse_file_name(name, &uid);
    if (suffix && strcmp(suffix, suffixes[GR_UNFINISHED]) == 0)
        unlinkat(folder->fd, name, 0);
    if (!suffix ||
        (strcmp(suffix, suffixes[GR_LATEST]) != 0 && strcmp(suffix, suffixes[GR_PREVIOUS]) != 0))
        return GPUREDUCE_OK;
    char stem[GR_STEM_SIZE];
    snprintf(stem, sizeof stem, "%.*s", (int)(suffix - name), name);
    return visit(context, uid, stem, error);
}

gpureduce_status gr_folder_scan(const gr_folder *folder, gr_stem_fn *visit, void *context,
                                gr_error *error)
{
    struct dirent **files = NULL;
    int count = scandirat(folder->fd, ".", &files, NULL, alphasort);
    if (count < 0)
        return FAIL_SYSTEM("cannot list the state folder %.150s: %m", folder->path);
    gpureduce_status status = GPUREDUCE_OK;
    for (int i = 0; i < count; i++) {
        if (status == GPUREDUCE_OK)
            status = visit_file(folder, files[i]->d_name, visit, context, error);
        free(files[i]);
    }
    free(files);
    return status;
}

uint64_t gr_folder_file_bytes(const gr_folder *folder, const char *stem, gr_file_kind kind)
{
    gr_file file = file_of(folder, stem, kind);
    struct stat status;
    return fstatat(folder->fd, file.name, &status, 0) == 0 ? (uint64_t)status.st_size : 0;
}

static bool delete_file(const gr_folder *folder, const char *stem, gr_file_kind kind)
{
    gr_file file = file_of(folder, stem, kind);
    return unlinkat(folder->fd, file.name, 0) == 0 || errno == ENOENT;
}

gpureduce_status gr_folder_remove(const gr_folder *folder, const char *stem, gr_error *error)
{
    if (delete_file(folder, stem, GR_PREVIOUS) && delete_file(folder, stem, GR_LATEST) &&
        fsync(folder->fd) == 0)
        return GPUREDUCE_OK;
    gr_error_set(error, GPUREDUCE_SYSTEM, "%m");
    gr_file_blame(folder, stem, GR_LATEST, "delete", error);
    return error->status;
}

/* ---- Files ---- */

/* With O_NONBLOCK, a pipe in a snapshot's place gives an error rather than a wait. */
gpureduce_status gr_file_open(gr_file *file, const gr_folder *folder, const char *stem,
                              gr_file_kind kind, gr_error *error)
{
    int flags = kind == GR_UNFINISHED ? O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW : O_RDONLY;
    *file = file_of(folder, stem, kind);
    file->fd = openat(folder->fd, file->name, flags | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file->fd < 0)
        return gr_fail(error, errno == ENOENT ? GPUREDUCE_NOT_FOUND : GPUREDUCE_SYSTEM, "%m");
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_SEQUENTIAL);
    return GPUREDUCE_OK;
}

gpureduce_status gr_file_size(const gr_file *file, uint64_t *bytes, gr_error *error)
{
    struct stat status;
    if (fstat(file->fd, &status) != 0)
        return FAIL_SYSTEM("%m");
    *bytes = (uint64_t)status.st_size;
    return GPUREDUCE_OK;
}

gpureduce_status gr_file_read(const gr_file *file, void *data, size_t size, uint64_t offset,
                              gr_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return gr_fail(error, GPUREDUCE_DAMAGED, "it was truncated while it was being read");
        if (count < 0 && errno != EINTR)
            return FAIL_SYSTEM("%m");
        done += count > 0 ? (size_t)count : 0;
    }
    return GPUREDUCE_OK;
}

gpureduce_status gr_file_write(const gr_file *file, const void *data, size_t size, uint64_t offset,
                               gr_error *error)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(file->fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return FAIL_SYSTEM("%m");
        done += count > 0 ? (size_t)count : 0;
    }
    /* The disk then works while the next piece is fetched. fsync() reports any failure. */
    sync_file_range(file->fd, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return GPUREDUCE_OK;
}

/* A second link leaves the latest file in place. A file system that has no links keeps no previous
 * file. */
static bool keep_as_previous(const gr_file *latest, const char *stem)
{
    const gr_folder *folder = latest->folder;
    gr_file previous = file_of(folder, stem, GR_PREVIOUS);
    if (faccessat(folder->fd, latest->name, F_OK, 0) != 0)
        return true;
    return delete_file(folder, stem, GR_PREVIOUS) &&
           (linkat(folder->fd, latest->name, folder->fd, previous.name, 0) == 0 || errno == EPERM ||
            errno == EOPNOTSUPP);
}

gpureduce_status gr_file_finish(const gr_file *file, const char *stem, bool keep_latest,
                                gr_error *error)
{
    int folder = file->folder->fd;
    gr_file latest = file_of(file->folder, stem, GR_LATEST);
    if (fsync(file->fd) != 0 || (keep_latest && !keep_as_previous(&latest, stem)) ||
        renameat(folder, file->name, folder, latest.name) != 0 || fsync(folder) != 0)
        return FAIL_SYSTEM("%m");
    return GPUREDUCE_OK;
}

void gr_file_close(gr_file *file)
{
    if (file->fd < 0)
        return;
    if (strcmp(strchr(file->name, '.'), suffixes[GR_UNFINISHED]) == 0)
        unlinkat(file->folder->fd, file->name, 0);
    close(file->fd);
    file->fd = -1;
}

void gr_file_blame(const gr_folder *folder, const char *stem, gr_file_kind kind, const char *verb,
                   gr_error *error)
{
    enum { MAX_PATH_SHOWN = 60 }; /* of the folder's, so that the reason still fits the message */
    gr_error cause = *error;
    size_t length = strlen(folder->path);
    size_t hidden = length > MAX_PATH_SHOWN ? length - MAX_PATH_SHOWN : 0;
    gr_error_set(error, cause.status, "cannot %s %s%s/%s%s: %s", verb, hidden ? "..." : "",
                 folder->path + hidden, stem, suffixes[kind], cause.message);
}
