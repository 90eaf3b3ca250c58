/* The lines above and below a table that are known to be no part of it: those that --skip and
 * --footer name, and the preamble of a Matrix Market file. */
#ifndef GR_CLIENT_CLI_FORMATS_MARGINS_H
#define GR_CLIENT_CLI_FORMATS_MARGINS_H

#include "client/cli/formats/dialect.h"
#include "client/cli/formats/fields.h"
#include "client/cli/formats/file_source.h"

/* Returns a cursor over the text between the margins. If the file declares its own format,
 * `dialect` is changed to describe that format. */
gr_cursor gr_between_margins(const gr_file_source *source, gr_dialect *dialect);

/* Ends the cursor above the footer. Until a stream has ended, its last line so far may be
 * incomplete and those before it may be the footer, so all of them are held back. */
void gr_cut_footer(gr_cursor *text, const gr_file_source *source, const gr_dialect *dialect);

/* Returns the value of --footer that would leave out the row starting at `row`, and all below
 * it. */
uint64_t gr_footer_from(const gr_file_source *source, const char *row);

#endif
