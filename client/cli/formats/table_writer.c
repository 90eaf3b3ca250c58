#include "client/cli/formats/table_writer.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/writer.h"

#include <ctype.h>
#include <sys/param.h>

enum { COLUMN_GAP = 2 };

typedef struct shown_cell {
    gr_string_view text;
    bool is_text;
    char room[GR_VALUE_TEXT_MAX];
} shown_cell;

/* Line 0 is the header, and the rows follow it. */
static void find_cell(shown_cell *cell, const gr_table_column *column, uint64_t line)
{
    cell->is_text = column->is_text || !line;
    cell->text = line ? column->cell(column->context, line - 1, cell->room)
                      : gr_string_view_of(column->name);
}

static bool is_one_of(char c, const char *characters)
{
    return c && strchr(characters, c);
}

static bool has_any(gr_string_view text, const char *characters)
{
    for (size_t at = 0; at < text.length; at++)
        if (is_one_of(text.at[at], characters))
            return true;
    return false;
}

static bool is_negative_number(gr_string_view text)
{
    return *text.at == '-' && isdigit((unsigned char)text.at[text.length - 1]) &&
           !has_any(text, " '") && gr_is_number(text);
}

static bool is_formula(const shown_cell *cell)
{
    return cell->is_text && cell->text.length && is_one_of(*cell->text.at, "=+-@\t\r\n") &&
           !is_negative_number(cell->text);
}

/* A spreadsheet may split at any of the usual separators, and # may open a comment. */
static bool needs_quotes(const shown_cell *cell)
{
    return cell->is_text && has_any(cell->text, "\",;\t\r\n#");
}

static void write_delimited_cell(FILE *stream, const shown_cell *cell)
{
    const char *quote = needs_quotes(cell) ? "\"" : "";
    fputs_unlocked(quote, stream);
    if (is_formula(cell))
        fputc_unlocked('\'', stream);
    for (size_t at = 0; at < cell->text.length; at++) {
        if (cell->text.at[at] == '"')
            fputc_unlocked('"', stream);
        fputc_unlocked(cell->text.at[at], stream);
    }
    fputs_unlocked(quote, stream);
}

void gr_write_delimited(FILE *stream, const gr_named_table *table, char separator)
{
    for (uint64_t line = 0; line <= table->rows && gr_keep_writing(stream, line, table->rows);
         line++) {
        for (size_t at = 0; at < table->column_count; at++) {
            shown_cell cell;
            find_cell(&cell, &table->columns[at], line);
            write_delimited_cell(stream, &cell);
            fputc_unlocked(at + 1 < table->column_count ? separator : '\n', stream);
        }
    }
}

static size_t width_of(const shown_cell *cell)
{
    return is_formula(cell) + gr_terminal_width(cell->text);
}

static void measure(gr_table_column *column, uint64_t rows)
{
    column->width = 0;
    for (uint64_t line = 0; line <= rows; line++) {
        shown_cell cell;
        find_cell(&cell, column, line);
        size_t width = width_of(&cell);
        column->width = MAX(column->width, width);
    }
}

/* Text stands on the left of its column, and numbers on the right. */
static void write_aligned_line(FILE *stream, const gr_named_table *table, uint64_t line)
{
    size_t blanks = 0;
    for (size_t at = 0; at < table->column_count; at++) {
        const gr_table_column *column = &table->columns[at];
        shown_cell cell;
        find_cell(&cell, column, line);
        size_t padding = column->width - width_of(&cell);
        blanks += column->is_text ? 0 : padding;
        fprintf(stream, "%*s%s", (int)blanks, "", is_formula(&cell) ? "'" : "");
        gr_escape(stream, cell.text, GR_FOR_TERMINAL);
        blanks = (column->is_text ? padding : 0) + COLUMN_GAP;
    }
    fputc('\n', stream);
}

void gr_write_aligned(FILE *stream, const gr_named_table *table)
{
    for (size_t at = 0; at < table->column_count; at++)
        measure(&table->columns[at], table->rows);
    for (uint64_t line = 0; line <= table->rows && !ferror(stream); line++)
        write_aligned_line(stream, table, line);
}

/* JSON has no nan or inf, so a number that does not end in a digit becomes a string. */
static void write_json_cell(FILE *stream, const shown_cell *cell)
{
    gr_string_view text = cell->text;
    if (!cell->is_text && !text.length) {
        fputs("null", stream);
        return;
    }
    const char *quote =
        cell->is_text || !isdigit((unsigned char)text.at[text.length - 1]) ? "\"" : "";
    fputs(quote, stream);
    gr_escape(stream, text, GR_FOR_JSON);
    fputs(quote, stream);
}

static void write_json_line(FILE *stream, const gr_named_table *table, uint64_t line)
{
    for (size_t at = 0; at < table->column_count; at++) {
        shown_cell cell;
        find_cell(&cell, &table->columns[at], line);
        fputs(at ? ", " : "[", stream);
        write_json_cell(stream, &cell);
    }
    fputc(']', stream);
}

void gr_write_json_table(FILE *stream, const gr_named_table *table)
{
    fputs("{\"columns\": ", stream);
    write_json_line(stream, table, 0);
    fputs(", \"data\": [", stream);
    for (uint64_t row = 0; row < table->rows && gr_keep_writing(stream, row, table->rows); row++) {
        fputs(row ? ", " : "", stream);
        write_json_line(stream, table, row + 1);
    }
    fputs("]}\n", stream);
}
