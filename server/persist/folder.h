/* The state folder, which holds the snapshots of persistent names. Any thread may use it.
 *
 * The files of one name share a stem: the owner's uid, the start of the name in safe characters,
 * and a hash of the whole name. */
#ifndef GR_SERVER_PERSIST_FOLDER_H
#define GR_SERVER_PERSIST_FOLDER_H

#include "proto/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

enum { GR_STEM_SIZE = 56, GR_FILE_NAME_SIZE = GR_STEM_SIZE + 24 };

typedef enum gr_file_kind {
    GR_LATEST,   /* the name's snapshot */
    GR_PREVIOUS, /* the one before that */
    GR_UNFINISHED
} gr_file_kind;

typedef struct gr_folder {
    const char *path; /* NULL if the daemon has no state folder */
    int fd;
} gr_folder;

typedef struct gr_file {
    const gr_folder *folder;
    int fd;
    char name[GR_FILE_NAME_SIZE];
} gr_file;

/* Makes the folder if it is absent, and locks it. `path` is not copied. */
gpureduce_status gr_folder_open(gr_folder *folder, const char *path, gr_error *error);
void gr_folder_close(gr_folder *folder);

void gr_stem_of(uid_t uid, const char *name, char stem[GR_STEM_SIZE]);

/* Visits the stem of each snapshot, perhaps twice, and deletes unfinished files. */
typedef gpureduce_status gr_stem_fn(void *context, uid_t uid, const char *stem, gr_error *error);
gpureduce_status gr_folder_scan(const gr_folder *folder, gr_stem_fn *visit, void *context,
                                gr_error *error);

/* Returns the size of a file, or 0 if there is none. */
uint64_t gr_folder_file_bytes(const gr_folder *folder, const char *stem, gr_file_kind kind);

/* Deletes a name's snapshots for good. */
gpureduce_status gr_folder_remove(const gr_folder *folder, const char *stem, gr_error *error);

/* A GR_UNFINISHED file is made anew for writing, and any other is opened for reading. The errors of
 * these functions do not name the file; gr_file_blame() does. Close the file even on failure. */
gpureduce_status gr_file_open(gr_file *file, const gr_folder *folder, const char *stem,
                              gr_file_kind kind, gr_error *error);
gpureduce_status gr_file_size(const gr_file *file, uint64_t *bytes, gr_error *error);
gpureduce_status gr_file_read(const gr_file *file, void *data, size_t size, uint64_t offset,
                              gr_error *error);
gpureduce_status gr_file_write(const gr_file *file, const void *data, size_t size, uint64_t offset,
                               gr_error *error);

/* Makes an unfinished file the latest in one step, once it is on the disk. With `keep_latest`, the
 * file that it replaces becomes the previous one. */
gpureduce_status gr_file_finish(const gr_file *file, const char *stem, bool keep_latest,
                                gr_error *error);

/* A file that is still unfinished is deleted. */
void gr_file_close(gr_file *file);

/* Makes the error's message say "cannot VERB PATH: ...". */
void gr_file_blame(const gr_folder *folder, const char *stem, gr_file_kind kind, const char *verb,
                   gr_error *error);

#endif
