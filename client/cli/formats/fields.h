/* Splits delimited text into rows and fields, in place. It knows quotes, comments, blank rows and
 * three kinds of line end, and nothing of what a field means. A cursor is a value: a copy reads the
 * same text again. That, runs of blanks as one separator, and comments are why it is not libcsv,
 * which copies each field out to a callback. */
#ifndef GR_CLIENT_CLI_FORMATS_FIELDS_H
#define GR_CLIENT_CLI_FORMATS_FIELDS_H

#include "client/cli/formats/unicode.h"

#include <stdint.h>

/* The separator of text that has a single column. */
#define GR_NO_SEPARATOR '\n'

typedef struct gr_cursor {
    const char *at, *end;
    uint64_t line;  /* counted from 1 */
    char separator; /* ' ' stands for any run of spaces and tabs */
    char comment;   /* '\0' if there are no comments */
    bool in_row;    /* another field follows */
} gr_cursor;

typedef enum gr_row_kind { GR_NO_ROW, GR_FIELDS, GR_COMMENT } gr_row_kind;

/* From the start of a line, moves to the next one that is not blank. */
gr_row_kind gr_cursor_row(gr_cursor *cursor);

/* Takes the row's next field, without its quotes and padding. False after the last. */
bool gr_cursor_field(gr_cursor *cursor, gr_span *field);

/* Takes the rest of the line, whatever it holds. */
gr_span gr_cursor_line(gr_cursor *cursor);

/* Field `column` of the row, counted from 0; empty if there is none. */
gr_span gr_row_field(gr_cursor row, size_t column);
size_t gr_row_width(gr_cursor row);

/* Whether the text opens with what a spreadsheet shows for a failed formula, such as #N/A. */
bool gr_is_formula_error(gr_span text);

#endif
