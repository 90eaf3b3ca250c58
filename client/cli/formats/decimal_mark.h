/* Infers a table's decimal mark from the numbers in it. */
#ifndef GR_CLIENT_CLI_FORMATS_DECIMAL_MARK_H
#define GR_CLIENT_CLI_FORMATS_DECIMAL_MARK_H

#include "client/cli/formats/number.h"
#include "client/cli/formats/walk.h"

/* How many rows of the unpicked columns are searched for evidence. */
enum { GR_MARK_SEARCH_ROWS = 10000 };

typedef struct gr_mark_evidence {
    gr_kept_cell only_point;   /* A number that needs a decimal point, like 1.5 or 1,234,567. */
    gr_kept_cell only_comma;   /* A number that needs a decimal comma, like 1,5. */
    gr_kept_cell either_point; /* A number like 1.234, which is valid under both marks. */
    gr_kept_cell either_comma; /* A number like 1,234, which is valid under both marks. */
} gr_mark_evidence;

/* What a cell is under each mark that the table may still turn out to have. */
typedef struct gr_cell_forms {
    gr_number_form point, comma;
} gr_cell_forms;

/* Classifies a cell that should hold a number, and records what it shows about the mark. A missing
 * value, if the table allows those, is a number under neither mark. */
bool gr_survey_cell(gr_walk *w, const gr_cell *c, gr_mark_evidence *seen, gr_cell_forms *forms);

/* What decides the type of some cells, once the mark is known. */
typedef struct gr_tally {
    bool real_by_point, real_by_comma; /* Whether some value is a float under that mark. */
    uint64_t missing;
} gr_tally;

void gr_tally_add(gr_tally *tally, gr_cell_forms forms);

/* Returns i64 if the cells are whole numbers, and otherwise f64. */
gpureduce_dtype gr_tally_dtype(const gr_tally *tally, const gr_text *text);

/* Sets `text->mark`, or refuses a table that contradicts itself or is ambiguous. */
bool gr_choose_mark(gr_text *text, const gr_mark_evidence *seen);

#endif
