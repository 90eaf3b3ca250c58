/* Cuts the margins from a text. */
#include "client/cli/formats/margins.h"

#include "client/cli/base/report.h"

#include <ctype.h>
#include <inttypes.h>

/* Shortens the text so that it ends before its last line that is not blank. */
static void cut_last_line(gr_cursor *text)
{
    while (text->at < text->end &&
           (isspace((unsigned char)text->end[-1]) || text->end[-1] == ',' || text->end[-1] == ';'))
        text->end--;
    while (text->at < text->end && text->end[-1] != '\n' && text->end[-1] != '\r')
        text->end--;
}

uint64_t gr_footer_from(const gr_file_source *source, const char *row)
{
    gr_cursor rest = {.at = row, .end = source->bytes.at + source->bytes.length};
    uint64_t lines = 0;
    for (; rest.at < rest.end; lines++)
        cut_last_line(&rest);
    return lines;
}

void gr_cut_footer(gr_cursor *text, const gr_file_source *source, const gr_dialect *dialect)
{
    text->end = source->bytes.at + source->bytes.length;
    uint64_t lines = dialect->footer + (source->stream != NULL);
    for (; lines && text->at < text->end; lines--)
        cut_last_line(text);
}

/* A Matrix Market file has a banner, comments that start with %, a line with the matrix's size, and
 * then the entries. The size line has the form of an entry, so only the banner tells them apart. */
static void apply_matrix_market(const gr_file_source *source, gr_cursor text, gr_dialect *dialect)
{
    static const char *const names[] = {"%%MatrixMarket", "%MatrixMarket", NULL};
    static const char *const symmetries[] = {"symmetric", "skew-symmetric", "hermitian", NULL};
    enum { SYMMETRY_FIELD = 4 };
    if (text.at == text.end || *text.at != '%')
        return;
    text.separator = ' ';
    text.comment = '%';
    gr_cursor_row(&text);
    if (!gr_among_names(gr_row_field(text, 0), names))
        return;
    gr_string_view symmetry = gr_row_field(text, SYMMETRY_FIELD);
    while (gr_cursor_row(&text) == GR_COMMENT)
        gr_cursor_line(&text);
    if (dialect->skip >= text.line)
        return;
    if (gr_among_names(symmetry, symmetries))
        gr_note("%s holds one triangle of a %.*s matrix, and only that is read; --skip %" PRIu64
                " says that is meant",
                source->name, GR_SHOWN(symmetry), text.line);
    /* --header can only mean the size line, which is skipped already. */
    dialect->header = false;
    dialect->has_skip = dialect->no_header = true;
    dialect->skip = text.line;
    if (!dialect->separator)
        dialect->separator = ' ';
}

gr_cursor gr_between_margins(const gr_file_source *source, gr_dialect *dialect)
{
    gr_cursor text = {.at = source->bytes.at,
                      .end = source->bytes.at + source->bytes.length,
                      .line = 1,
                      .comment = (char)(dialect->has_comment ? dialect->comment : '#')};
    apply_matrix_market(source, text, dialect);
    while (text.line <= dialect->skip && text.at < text.end)
        gr_cursor_line(&text);
    gr_cut_footer(&text, source, dialect);
    return text;
}
