/* One pass over the picked cells of a table. It checks the rows, handles comments and totals, and
 * leaves the meaning of each cell to a visitor. */
#ifndef GR_CLIENT_CLI_FORMATS_WALK_H
#define GR_CLIENT_CLI_FORMATS_WALK_H

#include "client/cli/formats/cell.h"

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
    gr_kept_cell joined; /* The first of some lines that quotes join, though each could be a row. */
    gr_kept_cell unparsed; /* Text that counts as missing, but is no usual marker like "n/a". */
    uint64_t unparsed_count;

    gr_kept_cell closing;   /* A label like "Total" that has no row of data below it. */
    const char *closing_at; /* That label, or the window's start if it was in an earlier one. */
    uint64_t closing_lines; /* The lines from that label to `closing_at`. */
};

/* Visits up to `max_rows` rows of the bytes that the source holds. */
bool gr_walk_rows(gr_walk *w, uint64_t max_rows);

/* Visits every row, through all the windows of a stream, and refuses a closing row of totals. */
bool gr_walk_table(gr_walk *w);

/* Prints a note for each thing that a whole pass may have read in another way than was meant. */
void gr_walk_note_doubts(const gr_walk *w);

/* Suggests --footer, --header or --skip if a bad row is near the end or the start of the table.
 * `below` is at the line after it. Returns false. */
bool gr_walk_hint_at_margins(const gr_walk *w, gr_cursor below);

#endif
