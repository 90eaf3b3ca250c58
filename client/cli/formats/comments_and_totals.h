/* Lines within a table that may not be what they seem: comments that are rows, and rows that are
 * totals of the others. */
#ifndef GR_CLIENT_CLI_FORMATS_COMMENTS_AND_TOTALS_H
#define GR_CLIENT_CLI_FORMATS_COMMENTS_AND_TOTALS_H

#include "client/cli/formats/layout.h"

typedef enum gr_comment_kind {
    GR_PLAIN_COMMENT,
    GR_LIKELY_COMMENT, /* "#12,5" among rows that open with a number */
    GR_COMMENT_OR_ROW, /* the same among rows that open with a label */
    GR_ERROR_ROW       /* "#NV;5", whose first cell is a spreadsheet's error */
} gr_comment_kind;

/* What a line of the table that opens with # is. `text` is the start of the file. */
gr_comment_kind gr_comment_kind_of(const gr_layout *layout, const char *text, gr_cursor line);

/* Whether a row's first cell is like "Total". */
bool gr_labels_total(gr_span label);

/* Whether a row, whose first cell is `label`, could follow the totals at the end of a table. */
bool gr_follows_totals(gr_span label, gr_cursor row);

bool gr_row_has_number(gr_cursor row);

#endif
