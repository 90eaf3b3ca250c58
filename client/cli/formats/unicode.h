/* Slices of untrusted text, and functions that compare it and print it safely. */
#ifndef GR_CLIENT_CLI_FORMATS_UNICODE_H
#define GR_CLIENT_CLI_FORMATS_UNICODE_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* A slice of text, which need not end in NUL. */
typedef struct gr_span {
    const char *at;
    size_t length;
} gr_span;

static inline gr_span gr_span_of(const char *text)
{
    return (gr_span){text, strlen(text)};
}

/* Expands to the arguments of a "%.*s" that shows a span in a message, truncated to a readable
 * length. */
#define GR_SHOWN(span) (int)((span).length < 60 ? (span).length : 60), (span).at

/* Removes `prefix` from the front of `text` if it is there, and returns whether it was. */
static inline bool gr_span_take(gr_span *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->at, prefix, length) != 0)
        return false;
    text->at += length;
    text->length -= length;
    return true;
}

/* Consumes and returns the text before the next `separator`. After the last item, the list's `at`
 * is NULL. */
gr_span gr_span_split(gr_span *list, char separator);

/* Compares two names, ignoring letter case. A byte that is not valid UTF-8 is read as Latin-1. */
bool gr_same_name(gr_span a, gr_span b);

/* Returns whether `text` equals one of the NULL-terminated `names`, ignoring letter case. */
bool gr_among_names(gr_span text, const char *const *names);

typedef enum gr_medium { GR_FOR_TERMINAL, GR_FOR_JSON, GR_FOR_PROMETHEUS } gr_medium;

/* Writes the text as valid UTF-8 with its control characters escaped. For JSON and Prometheus, the
 * result can be put between quotes. */
void gr_escape(FILE *stream, gr_span text, gr_medium medium);

#endif
