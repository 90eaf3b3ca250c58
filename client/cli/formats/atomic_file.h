/* A file that takes its name only once it is whole, so a failure leaves the old one as it was.
 *
 * Where the file system allows, the draft has no name until then, and even a kill leaves nothing
 * behind. Pipes and devices cannot be replaced, and are written directly.
 */
#ifndef GR_CLIENT_CLI_FORMATS_ATOMIC_FILE_H
#define GR_CLIENT_CLI_FORMATS_ATOMIC_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct gr_draft {
    FILE *stream;
    const char *name;         /* for messages */
    char target[PATH_MAX];    /* empty if written directly */
    char temporary[PATH_MAX]; /* the name that the draft has, or will have, before the last step */
    bool linked;              /* `temporary` exists */
} gr_draft;

/* "-" is standard output. */
bool gr_draft_open(gr_draft *draft, const char *path);

/* Checks that all was written. Commit several drafts only after each has been flushed. */
bool gr_draft_flush(gr_draft *draft);
bool gr_draft_commit(gr_draft *draft);

/* Drops what was not committed. Takes a draft that is all zero. */
void gr_draft_close(gr_draft *draft);

#endif
