/* Finds the word that a mistyped one was most likely meant to be. */
#ifndef GR_CLIENT_CLI_ARGS_SUGGEST_H
#define GR_CLIENT_CLI_ARGS_SUGGEST_H

#include "client/cli/formats/unicode.h"

typedef struct gr_suggestion {
    gr_span typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
} gr_suggestion;

/* Offers a candidate. Takes NULL. */
void gr_suggest(gr_suggestion *suggestion, const char *candidate);

#endif
