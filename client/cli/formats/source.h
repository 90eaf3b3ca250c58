/* The bytes of an input. A regular file is mapped, and its pages are let go as a reader passes
 * them, so the only lasting copy is the one in shared memory. Anything else is read whole. */
#ifndef GR_CLI_SOURCE_H
#define GR_CLI_SOURCE_H

#include "client/cli/formats/unicode.h"

typedef struct gr_source {
    const char *name; /* for messages */
    gr_span bytes;
    void *memory; /* what `bytes` lies in, if the source owns it */
    size_t mapped_size;
    size_t passed; /* where progress was last reported */
} gr_source;

/* "-" is standard input. */
bool gr_source_open(gr_source *source, const char *path);
void gr_source_close(gr_source *source);

/* Makes `bytes` UTF-8 without a byte-order mark, and refuses what is plainly not text. */
bool gr_source_decode(gr_source *source);

void gr_source_report(gr_source *source, const char *verb, size_t position);

/* Tells the source where its reader is. Cheap enough to call for each value. */
static inline void gr_source_advance(gr_source *source, const char *verb, const char *at)
{
    size_t position = (size_t)(at - source->bytes.at);
    /* A step back wraps, and so starts a new pass. */
    if (position - source->passed >= (size_t)4 << 20)
        gr_source_report(source, verb, position);
}

#endif
