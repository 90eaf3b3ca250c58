/* The bytes of an input. A regular file is mapped, and its pages are let go as a reader passes
 * them, so the only lasting copy is the one in shared memory. Anything else is read whole. */
#ifndef GR_CLIENT_CLI_FORMATS_FILE_SOURCE_H
#define GR_CLIENT_CLI_FORMATS_FILE_SOURCE_H

#include "client/cli/formats/unicode.h"

typedef struct gr_file_source {
    const char *name; /* for messages */
    gr_span bytes;
    void *memory; /* what `bytes` lies in, if the source owns it */
    size_t mapped_size;
    size_t passed; /* where progress was last reported */
} gr_file_source;

/* "-" is standard input. */
bool gr_file_source_open(gr_file_source *source, const char *path);
void gr_file_source_close(gr_file_source *source);

/* Makes `bytes` UTF-8 without a byte-order mark, and refuses what is plainly not text. */
bool gr_file_source_decode(gr_file_source *source);

void gr_file_source_report(gr_file_source *source, const char *verb, size_t position);

/* Tells the source where its reader is. Cheap enough to call for each value. */
static inline void gr_file_source_advance(gr_file_source *source, const char *verb, const char *at)
{
    size_t position = (size_t)(at - source->bytes.at);
    /* A step back wraps, and so starts a new pass. */
    if (position - source->passed >= (size_t)4 << 20)
        gr_file_source_report(source, verb, position);
}

#endif
