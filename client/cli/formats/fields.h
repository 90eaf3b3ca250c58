/* Splits delimited text into rows and fields, without copying it. It handles quotes, comments,
 * blank rows and LF, CRLF and CR line endings, and does not interpret the fields.
 *
 * A cursor is a plain value, so a copy of it reads the same text again. libcsv is not used because
 * it cannot do that: it copies each field to a callback. It also lacks comments, and runs of blanks
 * as one separator.
 */
#ifndef GR_CLIENT_CLI_FORMATS_FIELDS_H
#define GR_CLIENT_CLI_FORMATS_FIELDS_H

#include "client/cli/base/unicode.h"

#include <stdint.h>

/* Use this as the separator for text that has a single column. */
#define GR_NO_SEPARATOR '\n'

typedef struct gr_cursor {
    const char *at, *end;
    uint64_t line;  /* The line number, counted from 1. */
    char separator; /* A space stands for any run of spaces and tabs. */
    char comment;   /* The character that starts a comment, or '\0' if there is none. */
    bool in_row;    /* Another field of the current row follows. */
    bool quoted;    /* The last field was in quotes, so each of its own quotes is doubled. */
    bool unclosed;  /* Some field has opened a quote that does not close before `end`. */
} gr_cursor;

typedef enum gr_row_kind { GR_NO_ROW, GR_FIELDS, GR_COMMENT } gr_row_kind;

/* Skips blank lines, and returns the kind of the next line. The cursor must be at the start of a
 * line. */
gr_row_kind gr_cursor_row(gr_cursor *cursor);

/* Consumes the row's next field, and returns it without quotes or padding. Returns false after the
 * last field. */
bool gr_cursor_field(gr_cursor *cursor, gr_string_view *field);

/* Consumes and returns the rest of the line, without splitting it. */
gr_string_view gr_cursor_line(gr_cursor *cursor);

/* Returns the row's field at `column`, counted from 0, or an empty view if there is none. */
gr_string_view gr_row_field(gr_cursor row, size_t column);
size_t gr_row_width(gr_cursor row);

/* Returns whether one of the row's fields would have gone on, had a comment not ended it. */
bool gr_comment_ends_field(const gr_cursor *row, gr_string_view field);

/* Returns whether the row opens a quote that text beyond the cursor's end might close. */
bool gr_row_is_unclosed(gr_cursor row);

/* Copies a field as its writer meant it, with single quotes for doubled ones if it is `quoted`.
 * Returns the length of the copy, which is at most that of the field. */
size_t gr_field_copy(char *copy, gr_string_view field, bool quoted);

/* Returns whether the text starts with a spreadsheet's error value, such as #N/A. */
bool gr_is_formula_error(gr_string_view text);

#endif
