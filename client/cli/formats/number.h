/* Parses numbers as people write them: 12, -1.5e3, 1,234.5, 1.234,5, nan and inf.
 *
 * Either a point or a comma is the decimal mark. The other may group thousands, and so may an
 * apostrophe or a space. A group has exactly three digits, so few numbers are valid under both
 * marks with different values.
 */
#ifndef GR_CLIENT_CLI_FORMATS_NUMBER_H
#define GR_CLIENT_CLI_FORMATS_NUMBER_H

#include "client/cli/base/unicode.h"
#include "client/cli/formats/element.h"

typedef enum gr_number_form {
    GR_NOT_A_NUMBER,
    GR_DIGITS,   /* A whole number that is the same under either decimal mark. */
    GR_GROUPED,  /* A whole number with a point or a comma between its thousands. */
    GR_UNMARKED, /* A float that has no decimal mark, such as nan or 1e3. */
    GR_DECIMAL   /* A float whose value depends on the decimal mark. */
} gr_number_form;

/* Classifies the text under the decimal mark `mark`, which is '.' or ','. */
gr_number_form gr_number_form_of(gr_string_view text, char mark);

/* Returns whether the text is a number under at least one of the two marks. */
bool gr_is_number(gr_string_view text);

bool gr_is_nan(gr_string_view text);

/* Parses a number. Returns false if the text is not one, or is too large for an f64. A whole number
 * that is too large for an i64 is returned as a float. */
bool gr_number_read(gr_string_view text, char mark, gr_value *value);

/* Parses a key, which is a sign and digits, from -2^63 to 2^64 - 1. One above 2^63 - 1 gives the
 * i64 that has the same bits. Thousands are never grouped, since "100,200" is more likely two keys.
 */
bool gr_key_read(gr_string_view text, int64_t *key);

/* Parses a count, which is digits alone and at most 2^63 - 1. */
bool gr_count_read(gr_string_view text, uint64_t *count);

#endif
