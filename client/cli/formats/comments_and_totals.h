/* Recognises two kinds of misleading line in a table: rows of data that look like comments, and
 * rows that hold the totals of the others. */
#ifndef GR_CLIENT_CLI_FORMATS_COMMENTS_AND_TOTALS_H
#define GR_CLIENT_CLI_FORMATS_COMMENTS_AND_TOTALS_H

#include "client/cli/formats/layout.h"

typedef enum gr_comment_kind {
    GR_PLAIN_COMMENT,
    GR_LIKELY_COMMENT, /* A line like "#12,5", among rows that start with a number. */
    GR_COMMENT_OR_ROW, /* A line like "#12,5", among rows that start with a label. */
    GR_ERROR_ROW       /* A row like "#NV;5", whose first cell is a spreadsheet's error. */
} gr_comment_kind;

/* Classifies a line of the table that starts with #. `text` is the start of the file. */
gr_comment_kind gr_comment_kind_of(const gr_layout *layout, const char *text, gr_cursor line);

/* Classifies a line that starts with the character that --comment names. */
gr_comment_kind gr_declared_comment_kind(const gr_layout *layout, gr_cursor line);

/* A key may start with #, so in a table that has keys any line of its width may be a row. Only
 * above the table does a blank after the # make it a comment. */
gr_comment_kind gr_comment_kind_among_keys(const gr_layout *layout, gr_cursor line,
                                           uint64_t rows_above);

/* Returns whether a row's first cell is a label like "Total". */
bool gr_labels_total(gr_string_view label);

/* Returns whether a row could belong to the footer below a table's totals, as a row labelled
 * "Average" or one with no numbers could. `label` is its first cell. */
bool gr_follows_totals(gr_string_view label, gr_cursor row);

bool gr_row_has_number(gr_cursor row);

#endif
