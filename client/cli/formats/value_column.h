/* A column of numbers from text, held until the end of the table has settled its decimal mark, and
 * with that the column's type. */
#ifndef GR_CLIENT_CLI_FORMATS_VALUE_COLUMN_H
#define GR_CLIENT_CLI_FORMATS_VALUE_COLUMN_H

#include "client/cli/base/vector.h"
#include "client/cli/formats/decimal_mark.h"

/* One that is all zero is empty. */
typedef struct gr_value_column {
    gr_vector cells;
    gr_tally tally;
    gr_kept_cell inexact; /* The first whole number that an f64 cannot hold. */
} gr_value_column;

/* Adds a cell that gr_survey_cell() has accepted. */
bool gr_value_column_add(gr_value_column *column, const gr_text *text, const gr_cell *c,
                         gr_cell_forms forms);

/* Returns a row's value under the table's mark, or `missing` if it has none. */
gr_value gr_value_column_at(const gr_value_column *column, const gr_text *text, uint64_t row,
                            gr_value missing);

#endif
