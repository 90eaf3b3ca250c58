/* Infers the separator of a table's fields. */
#ifndef GR_CLIENT_CLI_FORMATS_SEPARATOR_H
#define GR_CLIENT_CLI_FORMATS_SEPARATOR_H

#include "client/cli/formats/search.h"

/* The separators that need no option, from the least likely to occur inside a cell. */
#define GR_SEPARATORS "\t;,| "

/* Sets the separator of the search's text, and takes the sample that it gives. */
bool gr_choose_separator(gr_search *s);

#endif
