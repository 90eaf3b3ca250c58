/* Reads delimited text in two passes. The first checks every row, and finds the shape, the type and
 * the decimal mark. The second converts the values directly into the caller's array. */
#ifndef GR_CLIENT_CLI_FORMATS_TEXT_H
#define GR_CLIENT_CLI_FORMATS_TEXT_H

#include "client/cli/formats/text_table.h"

/* Makes the first pass. The source must be complete and decoded, and must outlive the reader. The
 * reader must be closed even if this fails. */
bool gr_text_open(gr_text *text, gr_file_source *source, const char *pick,
                  const gr_dialect *dialect, const gr_missing *missing);

/* Prints a note if a single row, whose columns have names or were picked, was read as a vector. It
 * may really be a table that happens to have one row. Only commands that treat rows and columns
 * differently call this. */
void gr_text_note_lost_columns(const gr_text *text);

/* Prints a note if the options left out a line that has the form of the table's rows. */
void gr_text_note_lost_row(const gr_text *text);

/* Makes the second pass, which stores the values in `data` as `dtype`. Keys need i64. */
bool gr_text_read(const gr_text *text, void *data, gpureduce_dtype dtype);
void gr_text_close(gr_text *text);

#endif
