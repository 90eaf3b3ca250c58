/* Reads delimited text in two passes. The first checks every row and finds the shape, the type and
 * the decimal mark; the second converts straight into the caller's array. */
#ifndef GR_CLIENT_CLI_FORMATS_TEXT_H
#define GR_CLIENT_CLI_FORMATS_TEXT_H

#include "client/cli/formats/element.h"
#include "client/cli/formats/layout.h"
#include "client/cli/formats/pick.h"

/* What becomes of a cell that is empty or no number. */
typedef struct gr_missing {
    bool allowed;
    gr_value value;
    const char *hint;  /* how to allow it, or NULL */
    bool among_values; /* as opposed to indices, offsets and lengths, which must be whole */
} gr_missing;

typedef struct gr_text {
    gr_shape shape;
    gpureduce_dtype dtype; /* i64 or f64 */

    gr_file_source *source;
    gr_dialect dialect;
    gr_missing missing;
    gr_layout layout;
    gr_pick pick;
    uint64_t rows;
    char mark;
} gr_text;

/* The source is decoded already, and outlives the reader. Close the reader even after a failure. */
bool gr_text_open(gr_text *text, gr_file_source *source, const char *pick,
                  const gr_dialect *dialect, const gr_missing *missing);

/* For commands that tell rows from columns: says so if a single row, whose columns have names or
 * were picked, became a vector. It may be a table that is short today. */
void gr_text_note_lost_columns(const gr_text *text);

bool gr_text_read(const gr_text *text, void *data, gpureduce_dtype dtype);
void gr_text_close(gr_text *text);

#endif
