/* The bytes of an input file. A regular file is memory-mapped, and its pages are released as a
 * reader passes them, so the only lasting copy of the data is the reader's. Any other file, such as
 * a pipe, is read whole into memory. */
#ifndef GR_CLIENT_CLI_FORMATS_FILE_SOURCE_H
#define GR_CLIENT_CLI_FORMATS_FILE_SOURCE_H

#include "client/cli/base/unicode.h"

typedef struct gr_file_source {
    const char *name; /* The name to use in messages. */
    gr_string_view bytes;
    void *memory; /* The mapping or allocation that holds `bytes`, if the source owns it. */
    size_t mapped_size;
    size_t passed; /* The position at which progress was last reported. */
} gr_file_source;

/* Opens a file. The path "-" means standard input. */
bool gr_file_source_open(gr_file_source *source, const char *path);
void gr_file_source_close(gr_file_source *source);

/* Converts UTF-16 and UTF-32 to UTF-8, and removes any byte-order mark. It refuses malformed UTF-16
 * and UTF-32, and the common binary formats. */
bool gr_file_source_decode(gr_file_source *source);

/* Releases the mapped pages that have been read, and updates the progress line. */
void gr_file_source_report(gr_file_source *source, const char *verb, size_t position);

/* Tells the source how far its reader has got. It is cheap enough to call for every value. */
static inline void gr_file_source_advance(gr_file_source *source, const char *verb, const char *at)
{
    size_t position = (size_t)(at - source->bytes.at);
    /* If the reader has gone back for another pass, the subtraction wraps around and triggers a
     * report. */
    if (position - source->passed >= (size_t)4 << 20)
        gr_file_source_report(source, verb, position);
}

#endif
