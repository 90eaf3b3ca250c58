/* The fixed rules for finding a table that has keys.
 *
 * The search for a layout tells data from titles and headers by its numbers. A key may be any text,
 * so where that evidence is lacking, the user's options decide, or else the file is refused.
 */
#ifndef GR_CLIENT_CLI_FORMATS_KEY_RULES_H
#define GR_CLIENT_CLI_FORMATS_KEY_RULES_H

#include "client/cli/formats/search.h"

/* Takes the place of gr_choose_separator(), and settles whether a first row of words is a header.
 * `dialect` must be that of the search, and gains whatever a picked name implies. */
bool gr_apply_key_rules(gr_search *s, gr_dialect *dialect);

#endif
