/* The heuristics that classify lines starting with #, and that recognise the labels of totals. */
#include "client/cli/formats/comments_and_totals.h"

#include "client/cli/formats/number.h"

#include <ctype.h>
#include <strings.h>

/* A spreadsheet shows a run of # in a cell that is too narrow for its number. A run longer than
 * this is taken for a horizontal rule instead. */
enum { MAX_ERROR_LENGTH = 24 };

bool gr_row_has_number(gr_cursor row)
{
    for (gr_string_view field; gr_cursor_field(&row, &field);)
        if (gr_is_number(field))
            return true;
    return false;
}

static bool ends_in_mark(gr_string_view field)
{
    return field.at[field.length - 1] == '!' || field.at[field.length - 1] == '?';
}

/* Returns whether a field looks like a spreadsheet's error. The test is by form, because
 * spreadsheets translate their errors: #NV, #WERT!, #N/D, #NOM?. */
static bool resembles_error(gr_string_view field)
{
    if (field.length < 3 || field.length > MAX_ERROR_LENGTH || *field.at != '#')
        return false;
    bool marked = ends_in_mark(field);
    for (size_t i = 1; i < field.length - marked; i++) {
        unsigned char c = (unsigned char)field.at[i];
        bool in_word = isupper(c) || c == '/' || (marked && (c == '0' || c >= 0x80));
        if (field.at[1] == '#' ? c != '#' : !in_word)
            return false;
    }
    return true;
}

/* Returns whether the line above or below is a comment in words. A run of # next to such a line is
 * a decoration, not a cell. */
static bool borders_on_prose(const char *text, gr_cursor line)
{
    const char *above = line.at;
    while (above > text && isspace((unsigned char)above[-1]))
        above--;
    while (above > text && above[-1] != '\n' && above[-1] != '\r')
        above--;
    gr_cursor_line(&line);
    return gr_string_view_take(&(gr_string_view){above, (size_t)(line.end - above)}, "# ") ||
           gr_string_view_take(&(gr_string_view){line.at, (size_t)(line.end - line.at)}, "# ");
}

gr_comment_kind gr_comment_kind_of(const gr_layout *layout, const char *text, gr_cursor line)
{
    gr_cursor row = line;
    gr_cursor below = line;
    row.end = line.at + gr_cursor_line(&below).length;
    gr_string_view first = gr_row_field(row, 0);
    if (first.length < 2 || isblank((unsigned char)first.at[1]) ||
        gr_row_width(row) != layout->width)
        return GR_PLAIN_COMMENT;
    bool has_number = gr_row_has_number(row);
    if (layout->labelled && has_number)
        return GR_COMMENT_OR_ROW;

    /* With blanks as the separator, any sentence splits into fields, so having fields proves
     * nothing. A comment directly above the first row may be the header. */
    bool has_cells = row.separator != ' ';
    bool on_top = layout->header.line == line.line;
    if (!resembles_error(first))
        return gr_is_number((gr_string_view){first.at + 1, first.length - 1}) ||
                       (has_number && has_cells)
                   ? GR_LIKELY_COMMENT
                   : GR_PLAIN_COMMENT;
    if (layout->width == 1 && first.at[1] == '#' && borders_on_prose(text, line))
        return GR_PLAIN_COMMENT;
    if (on_top && !ends_in_mark(first))
        return has_number || layout->width == 1 ? GR_LIKELY_COMMENT : GR_PLAIN_COMMENT;
    return has_number || has_cells || layout->width == 1 || resembles_error(gr_row_field(row, 1))
               ? GR_ERROR_ROW
               : GR_PLAIN_COMMENT;
}

/* If the character also separates fields, a row whose first cell is empty starts with it too. */
gr_comment_kind gr_declared_comment_kind(const gr_layout *layout, gr_cursor line)
{
    return line.comment == line.separator && gr_row_width(line) == layout->width &&
                   gr_row_has_number(line)
               ? GR_LIKELY_COMMENT
               : GR_PLAIN_COMMENT;
}

gr_comment_kind gr_comment_kind_among_keys(const gr_layout *layout, gr_cursor line,
                                           uint64_t rows_above)
{
    bool in_table = rows_above || (layout->header.in_row && layout->header.line < line.line);
    bool fits = gr_row_width(line) == layout->width;
    gr_string_view text = gr_string_view_trim(gr_cursor_line(&line));
    bool spaced = text.length < 2 || gr_is_blank(text.at[1]);
    return fits && (in_table || !spaced) ? GR_COMMENT_OR_ROW : GR_PLAIN_COMMENT;
}

/* Compares a label with a list, ignoring case and a final colon. It runs for every row and the
 * labels are ASCII, so it avoids the UTF-8 decoding of gr_among_names(). */
static bool is_among(gr_string_view label, const char *const *labels)
{
    label.length -= label.length && label.at[label.length - 1] == ':';
    for (; label.length && *labels; labels++)
        if (**labels == (*label.at | 0x20) && strlen(*labels) == label.length &&
            strncasecmp(*labels, label.at, label.length) == 0)
            return true;
    return false;
}

bool gr_labels_total(gr_string_view label)
{
    static const char *const labels[] = {"total", "totals", "grand total", "subtotal", "sum",
                                         "summe", "gesamt", "totale",      "totaal",   NULL};
    return is_among(label, labels);
}

bool gr_follows_totals(gr_string_view label, gr_cursor row)
{
    static const char *const labels[] = {"average", "avg", "mean", "median", "count", NULL};
    return is_among(label, labels) || !gr_row_has_number(row);
}
