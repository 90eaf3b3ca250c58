/* Where the table lies in a text: its separator, its header and its first row of data.
 *
 * No row that could be data is passed over in silence. Where two readings are both likely, the
 * file is refused with the option that settles it; where one is far likelier, a note says so.
 */
#ifndef GR_CLIENT_CLI_FORMATS_LAYOUT_H
#define GR_CLIENT_CLI_FORMATS_LAYOUT_H

#include "client/cli/formats/fields.h"
#include "client/cli/formats/file_source.h"

/* How a table of one row is read. Unsaid, it is a vector. */
typedef enum gr_one_row { GR_ONE_ROW_DEFAULT, GR_ONE_ROW_VECTOR, GR_ONE_ROW_TABLE } gr_one_row;

/* What the user has settled. Zero leaves a matter to be found out. */
typedef struct gr_dialect {
    char separator;
    char decimal;
    bool header, no_header;
    bool has_skip, has_footer, has_comment;
    char comment;
    gr_one_row one_row;
    uint64_t skip;   /* lines above the table */
    uint64_t footer; /* lines below it, not counting blank ones */
} gr_dialect;

typedef struct gr_layout {
    gr_cursor data;
    gr_cursor header; /* `in_row` is false if there is none */
    size_t width;     /* the fields of each row */
    size_t columns;   /* the width, less the empty fields that end every row */
    bool labelled;    /* the first column is not numbers */
} gr_layout;

/* `pick` is what follows the colon in FILE:PICK, or NULL. A name in it shows which row is the
 * header. */
bool gr_layout_find(gr_layout *layout, const gr_file_source *source, const gr_dialect *dialect,
                    const char *pick);

/* The --footer that leaves out the row that starts at `row`, and all below it. */
uint64_t gr_footer_from(const gr_file_source *source, const char *row);

#endif
