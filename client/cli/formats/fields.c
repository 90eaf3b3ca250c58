/* The tokeniser of delimited text. */
#include "client/cli/formats/fields.h"

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static bool ends_line(const gr_cursor *cursor, const char *at)
{
    return at == cursor->end || is_line_end(*at);
}

static bool ends_field(const gr_cursor *cursor, const char *at)
{
    return ends_line(cursor, at) || *at == cursor->separator ||
           (*at == '\t' && cursor->separator == ' ');
}

static const char *skip_padding(const gr_cursor *cursor, const char *at)
{
    while (at < cursor->end && gr_is_blank(*at) && !(*at == '\t' && cursor->separator == '\t'))
        at++;
    return at;
}

gr_string_view gr_cursor_line(gr_cursor *cursor)
{
    const char *at = cursor->at;
    while (!ends_line(cursor, at))
        at++;
    gr_string_view line = {cursor->at, (size_t)(at - cursor->at)};
    if (at < cursor->end)
        at += *at == '\r' && at + 1 < cursor->end && at[1] == '\n' ? 2 : 1;
    cursor->at = at;
    cursor->line++;
    cursor->in_row = false;
    return line;
}

bool gr_is_formula_error(gr_string_view text)
{
    static const char *const errors[] = {"#N/A",  "#DIV/0!", "#VALUE!", "#REF!",  "#NAME?",
                                         "#NUM!", "#NULL!",  "#SPILL!", "#CALC!", "#ERROR!"};
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (gr_string_view_take(&text, errors[i]))
            return true;
    return false;
}

/* A line of nothing but separators and empty fields is blank, but a lone "" is a row with one empty
 * cell. */
static bool is_blank_row(const gr_cursor *cursor)
{
    bool separated = false;
    bool quoted = false;
    for (const char *at = cursor->at; !ends_line(cursor, at); at++) {
        if (*at == cursor->separator) {
            separated = true;
        } else if (*at == '"' && at + 1 < cursor->end && at[1] == '"') {
            quoted = true;
            at++;
        } else if (!gr_is_blank(*at)) {
            return false;
        }
    }
    return separated || !quoted;
}

static bool opens_comment(const gr_cursor *cursor, const char *at)
{
    return cursor->comment && at < cursor->end && *at == cursor->comment &&
           !gr_is_formula_error((gr_string_view){at, (size_t)(cursor->end - at)});
}

gr_row_kind gr_cursor_row(gr_cursor *cursor)
{
    while (cursor->at < cursor->end && is_blank_row(cursor))
        gr_cursor_line(cursor);
    if (cursor->at == cursor->end)
        return GR_NO_ROW;
    cursor->in_row = true;
    return opens_comment(cursor, skip_padding(cursor, cursor->at)) ? GR_COMMENT : GR_FIELDS;
}

/* A comment at the end of a row must have a blank on both sides of its mark. Otherwise the cell
 * "Flat 4 #2" would contain one. */
static bool opens_trailing_comment(const gr_cursor *cursor, const char *at)
{
    return opens_comment(cursor, at) && gr_is_blank(at[-1]) &&
           (ends_line(cursor, at + 1) || gr_is_blank(at[1]));
}

bool gr_comment_ends_field(const gr_cursor *row, gr_string_view field)
{
    return row->separator != ' ' &&
           opens_trailing_comment(row, skip_padding(row, field.at + field.length));
}

/* Consumes a quoted field. If the closing quote is not at the end of a field, this returns false
 * and the field is read as plain text. */
static bool take_quoted(gr_cursor *cursor, gr_string_view *field)
{
    const char *open = cursor->at;
    uint64_t lines = 0;
    if (open == cursor->end || *open != '"')
        return false;
    for (const char *at = open + 1; at < cursor->end; at++) {
        lines += *at == '\r' || (*at == '\n' && at[-1] != '\r');
        if (*at != '"')
            continue;
        if (at + 1 < cursor->end && at[1] == '"') {
            at++;
            continue;
        }
        const char *next = cursor->separator == ' ' ? at + 1 : skip_padding(cursor, at + 1);
        if (!ends_field(cursor, next))
            return false;
        *field = (gr_string_view){open + 1, (size_t)(at - open - 1)};
        cursor->at = next;
        cursor->line += lines;
        return true;
    }
    cursor->unclosed = true;
    return false;
}

static void take_plain(gr_cursor *cursor, gr_string_view *field)
{
    const char *at = cursor->at;
    for (; !ends_field(cursor, at); at++)
        if (*at == cursor->comment && at - cursor->at >= 2 && at[-2] >= '0' && at[-2] <= '9' &&
            opens_trailing_comment(cursor, at))
            break;
    *field = (gr_string_view){cursor->at, (size_t)(at - cursor->at)};
    cursor->at = at;
}

bool gr_cursor_field(gr_cursor *cursor, gr_string_view *field)
{
    if (!cursor->in_row)
        return false;
    cursor->at = skip_padding(cursor, cursor->at);
    cursor->quoted = take_quoted(cursor, field);
    if (!cursor->quoted)
        take_plain(cursor, field);
    *field = gr_string_view_trim(*field);

    if (cursor->separator == ' ')
        cursor->at = skip_padding(cursor, cursor->at);
    if (ends_line(cursor, cursor->at) || opens_trailing_comment(cursor, cursor->at))
        gr_cursor_line(cursor);
    else if (cursor->separator != ' ')
        cursor->at++;
    return true;
}

gr_string_view gr_row_field(gr_cursor row, size_t column)
{
    gr_string_view field;
    for (size_t at = 0; gr_cursor_field(&row, &field); at++)
        if (at == column)
            return field;
    return gr_string_view_of("");
}

size_t gr_row_width(gr_cursor row)
{
    size_t width = 0;
    for (gr_string_view field; gr_cursor_field(&row, &field);)
        width++;
    return width;
}

bool gr_row_is_unclosed(gr_cursor row)
{
    row.unclosed = false;
    for (gr_string_view field; gr_cursor_field(&row, &field);)
        ;
    return row.unclosed;
}

size_t gr_field_copy(char *copy, gr_string_view field, bool quoted)
{
    size_t length = 0;
    for (size_t at = 0; at < field.length; at += quoted && field.at[at] == '"' ? 2 : 1)
        copy[length++] = field.at[at];
    return length;
}
