/* Reads some columns of delimited text in one pass, as keys or as values. Nothing else of the text
 * is kept, so a stream needs memory only for those columns. Each column has a type of its own. */
#ifndef GR_CLIENT_CLI_FORMATS_COLUMNS_H
#define GR_CLIENT_CLI_FORMATS_COLUMNS_H

#include "client/cli/formats/key_column.h"
#include "client/cli/formats/value_column.h"

typedef struct gr_column {
    char *name; /* Its heading, or else its number. This is NULL until the column is used. */
    bool has_keys, has_values;
    gr_key_column keys;
    gr_value_column values;
} gr_column;

typedef struct gr_columns {
    gr_text text;
    gr_column *of; /* One for each column of the table. */
    gr_mark_evidence marks;
} gr_columns;

/* Finds the table in a decoded source, which must outlive the reader. `pick` lists the columns that
 * will be used, and may identify the header. If it is NULL, every cell is a key of the first
 * column. The reader must be closed even if this fails. */
bool gr_columns_open(gr_columns *columns, gr_file_source *source, const char *pick,
                     const gr_dialect *dialect, const gr_missing *missing);

/* Has the reader keep a column, which is counted from 0. Returns NULL on failure. */
gr_column *gr_columns_use(gr_columns *columns, size_t number, bool as_keys);

bool gr_columns_read(gr_columns *columns);

/* Stores a column's values in `data` as `dtype`, with `missing` for the cells that have none. */
bool gr_columns_store(const gr_columns *columns, const gr_column *column, gr_value missing,
                      void *data, gpureduce_dtype dtype);

/* Frees the values of every column, which cannot be stored afterwards. */
void gr_columns_drop_values(gr_columns *columns);

void gr_columns_close(gr_columns *columns);

#endif
