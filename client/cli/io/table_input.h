/* The columns that groupby and unique read from one input. Text is read in a single pass, and each
 * column of any other input is an array. */
#ifndef GR_CLIENT_CLI_IO_TABLE_INPUT_H
#define GR_CLIENT_CLI_IO_TABLE_INPUT_H

#include "client/cli/formats/columns.h"
#include "client/cli/io/input.h"

typedef struct gr_input_column {
    char *name;
    gr_column *text; /* This is NULL unless the input is text. */
    gr_input array;
} gr_input_column;

typedef struct gr_table_input {
    gr_input file;
    const char *pick; /* What follows the colon of FILE:PICK, or NULL. */
    gr_columns reader;
    gr_vector columns; /* A pointer to each picked gr_input_column, in order. */
} gr_table_input;

static inline gr_input_column *gr_table_input_column(const gr_table_input *table, size_t number)
{
    return ((gr_input_column **)table->columns.items)[number];
}

/* Opens an input. `used` lists the columns that will be picked, or is NULL if `spec` says. The
 * input must start as all zero, and be closed even if this fails. */
bool gr_table_input_open(gr_table_input *table, const char *spec, const char *used,
                         const gr_dialect *dialect, const gr_missing *missing);

/* Adds the columns that a pick selects. A NULL pick adds one column of keys with every value. */
bool gr_table_input_pick(gr_table_input *table, const char *pick, bool as_keys);

/* Reads the text, if the input is that, and then connects as gr_inputs_connect() does. */
bool gr_table_input_read(gr_table_input *table, gr_remote *remote, bool needs_persistence);

/* Loads a column of keys, which can be done only once. */
bool gr_table_input_keys(gr_input_column *column, const gr_remote *remote, gpureduce_input *keys);

/* These describe a column of values: its type, and whether it has cells that are to be skipped. */
gpureduce_dtype gr_table_input_dtype(const gr_table_input *table, const gr_input_column *column);
bool gr_table_input_has_gaps(const gr_table_input *table, const gr_input_column *column);

/* Loads a column as the type that `values` has, with `missing` for the cells that have none. */
bool gr_table_input_values(const gr_table_input *table, const gr_input_column *column,
                           const gr_remote *remote, gr_value missing, gpureduce_array *values);

void gr_table_input_close(gr_table_input *table);

#endif
