/* An output file that replaces its target atomically, so a failure leaves the old file as it was.
 *
 * Where the file system supports O_TMPFILE, the new file has no name until it is complete, so even
 * a killed command leaves nothing behind. Pipes and devices cannot be replaced, and are written
 * directly.
 */
#ifndef GR_CLIENT_CLI_IO_ATOMIC_FILE_H
#define GR_CLIENT_CLI_IO_ATOMIC_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct gr_atomic_file {
    FILE *stream;
    const char *name;      /* The name to use in messages. */
    char target[PATH_MAX]; /* The file to replace. It is empty if the output is written directly. */
    char temporary[PATH_MAX]; /* The name that the new file has just before it is renamed. */
    bool linked;              /* A file called `temporary` exists. */
} gr_atomic_file;

/* Opens the file for writing. The path "-" means standard output. */
bool gr_atomic_file_open(gr_atomic_file *file, const char *path);

/* Flushes and syncs the file, and checks that every write succeeded. */
bool gr_atomic_file_flush(gr_atomic_file *file);
/* Renames the file into place. With several files, flush them all before committing any. */
bool gr_atomic_file_commit(gr_atomic_file *file);

/* Closes the file, and discards it unless it was committed. A zeroed struct may be closed. */
void gr_atomic_file_close(gr_atomic_file *file);

#endif
