/* Finds where the table is in a text: its separator, its header and its first row of data.
 *
 * A row that could be data is never skipped silently. If two readings are both likely, the file is
 * refused, and the error names the option that chooses between them. If one is far more likely, it
 * is taken and a note says so.
 */
#ifndef GR_CLIENT_CLI_FORMATS_LAYOUT_H
#define GR_CLIENT_CLI_FORMATS_LAYOUT_H

#include "client/cli/formats/dialect.h"
#include "client/cli/formats/fields.h"
#include "client/cli/formats/file_source.h"

typedef struct gr_layout {
    gr_cursor data;
    gr_cursor header; /* Its `in_row` is false if the table has no header. */
    size_t width;     /* The number of fields in each row. */
    size_t columns;   /* The width without the empty fields that end every row. */
    bool labelled;    /* The first column holds labels rather than numbers. */
} gr_layout;

/* Finds the layout. `pick` is the text after the colon in FILE:PICK, or NULL. A column name in it
 * identifies the header row. With `has_keys`, the rules of key_rules.h apply. */
bool gr_layout_find(gr_layout *layout, const gr_file_source *source, const gr_dialect *dialect,
                    const char *pick, bool has_keys);

#endif
