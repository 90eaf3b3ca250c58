/* A cell of a table in text, and the messages that point at one. */
#ifndef GR_CLIENT_CLI_FORMATS_CELL_H
#define GR_CLIENT_CLI_FORMATS_CELL_H

#include "client/cli/formats/text_table.h"

enum { GR_PLACE_MAX = 1024 };

typedef struct gr_cell {
    gr_string_view text;
    bool quoted;
    uint64_t line;
    uint64_t row;
    size_t column;
} gr_cell;

/* The first cell of some kind, kept for a message. It has its own copy of the text that a message
 * shows, since a stream's window moves on, and so it must not be copied itself. */
typedef struct gr_kept_cell {
    bool found;
    gr_cell cell;
    char shown[GR_MAX_SHOWN];
} gr_kept_cell;

void gr_keep_first(gr_kept_cell *kept, const gr_cell *c);

/* Formats the cell's position and text, as the subject of a message. */
const char *gr_format_cell(char place[GR_PLACE_MAX], const gr_text *text, const gr_cell *c);
bool gr_refuse_cell(const gr_text *text, const gr_cell *c, const char *problem);

/* Notes that a whole number does not keep its value as `dtype`. */
void gr_note_rounded_cell(const gr_text *text, const gr_cell *c, gpureduce_dtype dtype);

#endif
