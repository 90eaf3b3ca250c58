/* A column of keys from text, held as integers that sort as the keys do.
 *
 * A column of whole numbers holds them as they are. At its first other cell it changes to codes in
 * a dictionary. A whole number counts as one only in the form in which it would be printed, so that
 * "007" and "7" stay two keys, and the change loses nothing.
 */
#ifndef GR_CLIENT_CLI_FORMATS_KEY_COLUMN_H
#define GR_CLIENT_CLI_FORMATS_KEY_COLUMN_H

#include "client/cli/formats/dictionary.h"

/* One that is all zero is empty. */
typedef struct gr_key_column {
    gr_vector cells; /* An int64_t for each row. */
    gr_dictionary dictionary;
    gr_vector sorted;   /* The dictionary's codes, as uint32_t, in the order of their texts. */
    gr_vector unquoted; /* Room for a cell whose doubled quotes are made single. */
    bool has_words;     /* Some key is neither empty nor a whole number, of whatever size. */
} gr_key_column;

bool gr_key_column_add(gr_key_column *column, gr_string_view cell, bool quoted);

/* Returns whether the integers are not the keys themselves, but their ranks. */
static inline bool gr_key_column_is_ranked(const gr_key_column *column)
{
    return gr_dictionary_size(&column->dictionary) > 0;
}

/* Moves the cells to `data`, as i32 ranks or else as i64 keys. Words are ranked by their bytes, and
 * a column without any by value, with an empty key first. */
bool gr_key_column_take(gr_key_column *column, void *data);

/* Returns the key that has this rank. */
gr_string_view gr_key_column_text(const gr_key_column *column, uint32_t rank);

void gr_key_column_free(gr_key_column *column);

#endif
