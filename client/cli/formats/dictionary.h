/* A set of texts, each of which has a code: the number of texts that were added before it. */
#ifndef GR_CLIENT_CLI_FORMATS_DICTIONARY_H
#define GR_CLIENT_CLI_FORMATS_DICTIONARY_H

#include "client/cli/base/unicode.h"
#include "client/cli/base/vector.h"

#include <stdint.h>

/* One that is all zero is empty. */
typedef struct gr_dictionary {
    gr_vector bytes; /* The texts, one after another. */
    gr_vector ends;  /* For each code, the size_t at which its text ends. */
    uint32_t *slots; /* An open-addressed hash table of codes + 1, which is at most half full. */
    size_t slot_count;
} gr_dictionary;

/* Finds the text's code, and adds the text if it is new. */
bool gr_dictionary_add(gr_dictionary *dictionary, gr_string_view text, uint32_t *code);
gr_string_view gr_dictionary_text(const gr_dictionary *dictionary, uint32_t code);
void gr_dictionary_free(gr_dictionary *dictionary);

static inline uint32_t gr_dictionary_size(const gr_dictionary *dictionary)
{
    return (uint32_t)dictionary->ends.count;
}

#endif
