/* The bytes of an input file. A regular file is memory-mapped, and its pages are released as a
 * reader passes them, so the only lasting copy of the data is the reader's. A pipe or a gzip file
 * is a stream, which a reader takes either whole or a window at a time. */
#ifndef GR_CLIENT_CLI_FORMATS_FILE_SOURCE_H
#define GR_CLIENT_CLI_FORMATS_FILE_SOURCE_H

#include "client/cli/base/unicode.h"

typedef struct gr_file_source {
    const char *name; /* The name to use in messages. */
    gr_string_view bytes;
    void *memory; /* The mapping or allocation that holds `bytes`, if the source owns it. */
    size_t mapped_size;
    size_t passed;           /* The position at which progress was last reported. */
    struct gzFile_s *stream; /* What follows `bytes`, or NULL if they reach the end of the file. */
} gr_file_source;

/* Opens a file, and reads the first window of a stream. The path "-" means standard input. The
 * source must be closed even if this fails. */
bool gr_file_source_open(gr_file_source *source, const char *path);
void gr_file_source_close(gr_file_source *source);

/* These read more of a stream: as much again as `bytes` holds, or all of it. `bytes` may move. */
bool gr_file_source_extend(gr_file_source *source);
bool gr_file_source_complete(gr_file_source *source);

/* Hands the stream on to `next`, a window that starts with a copy of the bytes from `from` on. The
 * source keeps its own bytes. */
bool gr_file_source_slide(gr_file_source *source, const char *from, gr_file_source *next);

/* Converts UTF-16 and UTF-32 to UTF-8, for which it reads a stream whole, and removes any
 * byte-order mark. It refuses malformed UTF-16 and UTF-32, and the common binary formats. */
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
