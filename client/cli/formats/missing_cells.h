/* Applies a table's rule to the cells that hold no number. */
#ifndef GR_CLIENT_CLI_FORMATS_MISSING_CELLS_H
#define GR_CLIENT_CLI_FORMATS_MISSING_CELLS_H

#include "client/cli/formats/walk.h"

/* Accepts a cell that holds no number if the table's rule allows that, and otherwise refuses it. */
bool gr_accept_missing(gr_walk *w, const gr_cell *c);
bool gr_refuse_missing(const gr_walk *w, const gr_cell *c);

/* An index without numbers would drop every entry, so no option allows it. */
bool gr_check_index(const gr_text *text);

#endif
