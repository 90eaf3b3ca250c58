/* Text that others wrote: decoding it, comparing it, and printing it so that it stays text. */
#ifndef GR_CLIENT_CLI_FORMATS_UNICODE_H
#define GR_CLIENT_CLI_FORMATS_UNICODE_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Bytes that need not end in NUL. */
typedef struct gr_span {
    const char *at;
    size_t length;
} gr_span;

static inline gr_span gr_span_of(const char *text)
{
    return (gr_span){text, strlen(text)};
}

/* The arguments of "%.*s" for a span in a message, cut to a readable length. */
#define GR_SHOWN(span) (int)((span).length < 60 ? (span).length : 60), (span).at

/* Drops `prefix` from the front of `text`, if it is there. */
static inline bool gr_span_take(gr_span *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->at, prefix, length) != 0)
        return false;
    text->at += length;
    text->length -= length;
    return true;
}

/* Takes the text before the next `separator`. The list's `at` is NULL after its last item. */
gr_span gr_span_split(gr_span *list, char separator);

/* Equal but for letter case. A byte that is not UTF-8 counts as Latin-1. */
bool gr_same_name(gr_span a, gr_span b);

/* Whether `text` is the same name as one of the NULL-terminated `names`. */
bool gr_among_names(gr_span text, const char *const *names);

typedef enum gr_medium { GR_FOR_TERMINAL, GR_FOR_JSON, GR_FOR_PROMETHEUS } gr_medium;

/* Writes valid UTF-8 with no control character, fit to stand between the medium's quotes. */
void gr_escape(FILE *stream, gr_span text, gr_medium medium);

#endif
