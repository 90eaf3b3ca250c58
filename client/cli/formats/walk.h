/* One pass over the picked cells of a table. It checks the rows, handles comments and totals, and
 * leaves the meaning of each cell to a visitor. */
#ifndef GR_CLIENT_CLI_FORMATS_WALK_H
#define GR_CLIENT_CLI_FORMATS_WALK_H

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

typedef struct gr_walk gr_walk;
typedef bool gr_cell_fn(gr_walk *w, const gr_cell *c);

/* The caller sets the first four fields, and zeroes the others. */
struct gr_walk {
    const gr_text *text;
    const char *verb;
    gr_cell_fn *visit;
    void *context;

    uint64_t rows;
    gr_cursor last_row;
    gr_cursor rest;

    gr_kept_cell comment; /* A comment that has the shape of a row. */
    gr_kept_cell total;   /* A label like "Total". */
    gr_kept_cell
        joined; /* The first of several lines that quotes join, though each could be a row. */
    gr_kept_cell
        unparsed; /* Text that counts as missing, but is not a usual marker such as "n/a". */
    uint64_t unparsed_count;

    gr_kept_cell closing; /* A label like "Total" that has no row of data below it. */
    const char
        *closing_at; /* Where that label is, or the window's start if it was in an earlier one. */
    uint64_t closing_lines; /* The lines from that label to `closing_at`. */
};

/* Visits up to `max_rows` rows of the bytes that the source holds. */
bool gr_walk_rows(gr_walk *w, uint64_t max_rows);

/* Visits every row, through all the windows of a stream, and refuses a closing row of totals. */
bool gr_walk_table(gr_walk *w);

/* Prints a note for each thing that a whole pass may have read in another way than was meant. */
void gr_walk_note_doubts(const gr_walk *w);

/* Accepts a cell that holds no number if the table's rule allows that, and otherwise refuses it. */
bool gr_accept_missing(gr_walk *w, const gr_cell *c);
bool gr_refuse_missing(const gr_walk *w, const gr_cell *c);

/* An index without numbers would drop every entry, so no option allows it. */
bool gr_check_index(const gr_text *text);

/* Formats the cell's position and text, as the subject of a message. */
const char *gr_format_cell(char place[GR_PLACE_MAX], const gr_text *text, const gr_cell *c);
bool gr_refuse_cell(const gr_text *text, const gr_cell *c, const char *problem);

/* Notes that a whole number does not keep its value as `dtype`. */
void gr_note_rounded_cell(const gr_text *text, const gr_cell *c, gpureduce_dtype dtype);

#endif
