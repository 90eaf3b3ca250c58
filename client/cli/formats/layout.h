/* Finds where the table is in a text: its separator, its header and its first row of data.
 *
 * A row that could be data is never skipped silently. If two readings are both likely, the file is
 * refused, and the error names the option that chooses between them. If one is far more likely, it
 * is taken and a note says so.
 */
#ifndef GR_CLIENT_CLI_FORMATS_LAYOUT_H
#define GR_CLIENT_CLI_FORMATS_LAYOUT_H

#include "client/cli/formats/fields.h"
#include "client/cli/formats/file_source.h"

/* How a table with a single row is read. By default it is a vector. */
typedef enum gr_one_row { GR_ONE_ROW_DEFAULT, GR_ONE_ROW_VECTOR, GR_ONE_ROW_TABLE } gr_one_row;

/* What the user's options say about the text. Whatever is left zero is inferred. */
typedef struct gr_dialect {
    char separator;
    char decimal;
    bool header, no_header;
    bool has_skip, has_footer, has_comment;
    char comment;
    gr_one_row one_row;
    uint64_t skip;   /* The number of lines above the table. */
    uint64_t footer; /* The number of lines below the table, not counting blank ones. */
} gr_dialect;

typedef struct gr_layout {
    gr_cursor data;
    gr_cursor header; /* Its `in_row` is false if the table has no header. */
    size_t width;     /* The number of fields in each row. */
    size_t columns;   /* The width without the empty fields that end every row. */
    bool labelled;    /* The first column holds labels rather than numbers. */
} gr_layout;

/* Finds the layout. `pick` is the text after the colon in FILE:PICK, or NULL. A column name in it
 * identifies the header row. */
bool gr_layout_find(gr_layout *layout, const gr_file_source *source, const gr_dialect *dialect,
                    const char *pick);

/* Returns the value of --footer that would leave out the row starting at `row`, and all below
 * it. */
uint64_t gr_footer_from(const gr_file_source *source, const char *row);

#endif
