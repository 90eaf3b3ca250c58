/* Views of untrusted text, and functions that compare it and print it safely. */
#ifndef GR_CLIENT_CLI_BASE_UNICODE_H
#define GR_CLIENT_CLI_BASE_UNICODE_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* A view of text that is stored elsewhere, and need not end in NUL. */
typedef struct gr_string_view {
    const char *at;
    size_t length;
} gr_string_view;

static inline gr_string_view gr_string_view_of(const char *text)
{
    return (gr_string_view){text, strlen(text)};
}

enum { GR_MAX_SHOWN = 60 };

/* Expands to the arguments of a "%.*s" that shows a view in a message, truncated to a readable
 * length. */
#define GR_SHOWN(span) (int)((span).length < GR_MAX_SHOWN ? (span).length : GR_MAX_SHOWN), (span).at

/* Removes `prefix` from the front of `text` if it is there, and returns whether it was. */
static inline bool gr_string_view_take(gr_string_view *text, const char *prefix)
{
    size_t length = strlen(prefix);
    if (text->length < length || memcmp(text->at, prefix, length) != 0)
        return false;
    text->at += length;
    text->length -= length;
    return true;
}

static inline bool gr_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Returns the text without the blanks at its ends. */
static inline gr_string_view gr_string_view_trim(gr_string_view text)
{
    while (text.length && gr_is_blank(text.at[text.length - 1]))
        text.length--;
    for (; text.length && gr_is_blank(*text.at); text.length--)
        text.at++;
    return text;
}

/* Consumes and returns the text before the next `separator`. After the last item, the list's `at`
 * is NULL. */
gr_string_view gr_string_view_split(gr_string_view *list, char separator);

/* Orders two texts by their bytes, as strcmp() does. */
static inline int gr_compare_bytes(gr_string_view a, gr_string_view b)
{
    int order = memcmp(a.at, b.at, a.length < b.length ? a.length : b.length);
    return order ? (order > 0) - (order < 0) : (a.length > b.length) - (a.length < b.length);
}

/* Compares two names, ignoring letter case. A byte that is not valid UTF-8 is read as Latin-1. */
bool gr_same_name(gr_string_view a, gr_string_view b);

/* Orders two names as strcmp() does, such that those which gr_same_name() equates are equal. */
int gr_compare_names(gr_string_view a, gr_string_view b);

/* Returns whether `text` equals one of the NULL-terminated `names`, ignoring letter case. */
bool gr_among_names(gr_string_view text, const char *const *names);

typedef enum gr_medium { GR_FOR_TERMINAL, GR_FOR_JSON, GR_FOR_PROMETHEUS } gr_medium;

/* Writes the text as valid UTF-8 with its control characters escaped. For JSON and Prometheus, the
 * result can be put between quotes. */
void gr_escape(FILE *stream, gr_string_view text, gr_medium medium);

/* Returns how many cells of a terminal the text takes when gr_escape() writes it. */
size_t gr_terminal_width(gr_string_view text);

#endif
