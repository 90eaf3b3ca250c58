/* Numbers as people write them: 12, -1.5e3, 1,234.5, 1.234,5, nan, inf.
 *
 * Whichever of point and comma is not the decimal mark may group thousands, and so may an
 * apostrophe or a no-break space. Groups have exactly three digits, so few texts can be read both
 * ways.
 */
#ifndef GR_CLIENT_CLI_FORMATS_NUMBER_H
#define GR_CLIENT_CLI_FORMATS_NUMBER_H

#include "client/cli/formats/element.h"
#include "client/cli/formats/unicode.h"

typedef enum gr_number_form {
    GR_NOT_A_NUMBER,
    GR_DIGITS,   /* whole, and the same under either decimal mark */
    GR_GROUPED,  /* whole, with a point or comma between thousands */
    GR_UNMARKED, /* not whole, but the same under either mark: nan, 1e3 */
    GR_DECIMAL   /* not whole, and it depends on the mark */
} gr_number_form;

/* `mark` is '.' or ','. */
gr_number_form gr_number_form_of(gr_span text, char mark);

/* Whether it is a number under either mark. */
bool gr_is_number(gr_span text);

/* False if it is no number, or too large for an f64. A whole number past i64 gives a real. */
bool gr_number_read(gr_span text, char mark, gr_value *value);

/* Reads digits alone, up to 2^63 - 1. */
bool gr_count_read(gr_span text, uint64_t *count);

#endif
