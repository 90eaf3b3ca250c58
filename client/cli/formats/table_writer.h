/* Writes a table whose columns have names, and hold text or numbers. The caller detects a failed
 * write with ferror(). */
#ifndef GR_CLIENT_CLI_FORMATS_TABLE_WRITER_H
#define GR_CLIENT_CLI_FORMATS_TABLE_WRITER_H

#include "client/cli/base/unicode.h"
#include "client/cli/formats/element.h"

/* Returns the text of a cell, for which it may use `room`. An empty number is one that is absent.
 */
typedef gr_string_view gr_table_cell_fn(const void *context, uint64_t row,
                                        char room[GR_VALUE_TEXT_MAX]);

typedef struct gr_table_column {
    const char *name;
    bool is_text;
    gr_table_cell_fn *cell;
    const void *context;
    size_t width; /* This is for gr_write_aligned() alone. */
} gr_table_column;

typedef struct gr_named_table {
    gr_table_column *columns;
    size_t column_count;
    uint64_t rows;
} gr_named_table;

/* These two put an apostrophe before any text that a spreadsheet would run as a formula. The first
 * quotes as RFC 4180 does, and the second lines the columns up for a terminal. */
void gr_write_delimited(FILE *stream, const gr_named_table *table, char separator);
void gr_write_aligned(FILE *stream, const gr_named_table *table);

/* Writes one line like {"columns": ["city", "count"], "data": [["Oslo", 2], ["Rome", 1]]}. */
void gr_write_json_table(FILE *stream, const gr_named_table *table);

#endif
