/* Finds the word that the user most likely meant, for a "Did you mean" hint. */
#ifndef GR_CLIENT_CLI_ARGS_SUGGEST_H
#define GR_CLIENT_CLI_ARGS_SUGGEST_H

#include "client/cli/base/unicode.h"

typedef struct gr_suggestion {
    gr_string_view typed;
    const char *best; /* The closest candidate so far, or NULL if none is close enough. */
    size_t distance;
} gr_suggestion;

/* Considers one candidate, and keeps it if it is the closest so far. A NULL candidate is
 * ignored. */
void gr_suggest(gr_suggestion *suggestion, const char *candidate);

#endif
