/* Infers a table's layout from samples of its first rows. It chooses the separator first, and then
 * finds the header and the first row of data. */
#include "client/cli/formats/layout.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/number.h"
#include "client/cli/formats/sample.h"

#include <ctype.h>
#include <inttypes.h>

typedef struct search {
    const char *file;
    const gr_dialect *dialect;
    const char *pick;
    gr_cursor text;
    gr_sample sample;
} search;

#define LINE "%s: line %" PRIu64
/* Expands to the arguments of LINE, followed by those of a "%.*s" that shows the row. */
#define ABOUT(search, row) (search)->file, (row)->start.line, GR_SHOWN(text_of(row))

static gr_string_view text_of(const gr_sample_row *row)
{
    gr_cursor cursor = row->start;
    return gr_cursor_line(&cursor);
}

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

/* Returns a cursor over the text that remains after --skip and --footer. */
static gr_cursor between_margins(const gr_file_source *source, const gr_dialect *dialect)
{
    gr_cursor text = {.at = source->bytes.at,
                      .end = source->bytes.at + source->bytes.length,
                      .line = 1,
                      .comment = (char)(dialect->has_comment ? dialect->comment : '#')};
    while (text.line <= dialect->skip && text.at < text.end)
        gr_cursor_line(&text);
    for (uint64_t i = 0; i < dialect->footer && text.at < text.end; i++)
        cut_last_line(&text);
    return text;
}

/* Returns the sample row that contains the picked name, or the first of a list of names; or else
 * -1. */
static int picked_row(const search *s)
{
    if (!s->pick)
        return -1;
    gr_string_view list = gr_string_view_of(s->pick);
    int row = gr_sample_find_name(&s->sample, list);
    return row >= 0 ? row : gr_sample_find_name(&s->sample, gr_string_view_split(&list, ','));
}

static int data_rows(const gr_sample *sample)
{
    return sample->count - sample->first_data;
}

static bool has_header_above_data(const gr_sample *sample)
{
    return sample->first_data > 0 && gr_sample_names_columns(sample, sample->first_data - 1);
}

/* How well a separator splits the sample into a table, from worst to best. */
typedef enum fit { NO_FIT, WITHOUT_NUMBERS, REGULAR, CONVINCING } fit;

static fit fit_of(const gr_sample *sample)
{
    if (sample->width < 2)
        return NO_FIT;
    if (!data_rows(sample))
        return WITHOUT_NUMBERS;
    if (has_header_above_data(sample) || gr_sample_numeric_rows(sample) == data_rows(sample))
        return CONVINCING;
    return 2 * gr_sample_regular_rows(sample) >= data_rows(sample) ? REGULAR : NO_FIT;
}

/* Returns the separator that fits best. Ties go to the one that is least likely to occur inside a
 * cell. */
static char likeliest_separator(search *s)
{
    gr_sample_take(&s->sample, s->text, GR_NO_SEPARATOR);
    fit best = data_rows(&s->sample) ? WITHOUT_NUMBERS : NO_FIT;
    char chosen = GR_NO_SEPARATOR;
    bool tabular = false;
    for (const char *candidate = "\t;,| "; *candidate && best != CONVINCING; candidate++) {
        /* If tabs fit, blanks are not tried: they would merge the empty cells between tabs. */
        if (*candidate == ' ' && tabular)
            break;
        gr_sample_take(&s->sample, s->text, *candidate);
        if (fit_of(&s->sample) > best) {
            best = fit_of(&s->sample);
            chosen = *candidate;
            tabular = chosen == '\t' && gr_sample_regular_rows(&s->sample) == data_rows(&s->sample);
        }
    }
    return chosen;
}

/* Returns whether every row has the same number of fields, and none is like "05", which would more
 * likely be the tail of a longer number. */
static bool splits_cleanly(const gr_sample *sample)
{
    for (int i = sample->first_data; i < sample->count; i++)
        if (sample->rows[i].zero_padded)
            return false;
    return gr_sample_regular_rows(sample) == data_rows(sample);
}

static const gr_sample_row *first_split_row(const gr_sample *sample)
{
    for (int i = sample->first_data; i < sample->count; i++)
        if (sample->rows[i].width > 1)
            return &sample->rows[i];
    return NULL;
}

/* Decides how to read lines like "tea 1,5". They split equally well at the blank and at the comma,
 * unless a header shows which is meant. */
static bool disambiguate_commas_after_blanks(search *s, char *separator)
{
    gr_sample *sample = &s->sample;
    gr_sample_take(sample, s->text, ',');
    if (fit_of(sample) == CONVINCING || picked_row(s) >= 0 || s->dialect->decimal == '.')
        return true;
    gr_sample_take(sample, s->text, ' ');
    if (fit_of(sample) < REGULAR || gr_sample_regular_rows(sample) != data_rows(sample))
        return true;
    const gr_sample_row *row = &sample->rows[sample->first_data];
    gr_cursor cursor = row->start;
    bool has_comma = false;
    for (gr_string_view field; gr_cursor_field(&cursor, &field);)
        has_comma |= gr_is_number(field) && memchr(field.at, ',', field.length);
    if (has_comma && s->dialect->decimal)
        *separator = ' ';
    return !has_comma || s->dialect->decimal ||
           gr_refuse(LINE ": \"%.*s\" may split at blanks or at commas", ABOUT(s, row)) ||
           gr_hint("Use --separator space or --separator comma.");
}

/* Decides whether lines like "1,5" are two columns, or one column whose numbers contain a comma. */
static bool disambiguate_commas(search *s, char *separator)
{
    gr_sample *sample = &s->sample;
    gr_sample_take(sample, s->text, GR_NO_SEPARATOR);
    if (gr_sample_numeric_rows(sample) != data_rows(sample) || !data_rows(sample))
        return *separator != ',' || disambiguate_commas_after_blanks(s, separator);
    bool named = picked_row(s) >= 0;
    int above = has_header_above_data(sample) ? sample->first_data - 1 : -1;
    gr_cursor title = above >= 0 ? sample->rows[above].start : (gr_cursor){0};
    title.separator = ',';

    gr_sample_take(sample, s->text, ',');
    const gr_sample_row *row = first_split_row(sample);
    if (!row || (!named && sample->width > 1 && has_header_above_data(sample)))
        return true;
    bool clean = splits_cleanly(sample);
    if (named || s->dialect->decimal == ',' || (gr_row_width(title) == 1 && !clean)) {
        *separator = GR_NO_SEPARATOR;
        return true;
    }
    *separator = ',';
    if (s->pick && strcmp(s->pick, "1") != 0)
        return true;
    if (above >= 0 || !clean)
        return gr_refuse(LINE ": \"%.*s\" may be one number or %zu columns", ABOUT(s, row),
                         row->width) ||
               gr_hint("Use --separator comma for columns, --decimal comma for a decimal comma,") ||
               gr_hint("or --separator none --decimal point for commas between thousands.");
    bool decimals = !s->dialect->decimal && gr_number_form_of(text_of(row), ',');
    bool thousands = gr_number_form_of(text_of(row), '.');
    if (decimals || thousands)
        gr_note(LINE ": \"%.*s\" is read as %zu columns; for one number use %s%s%s", ABOUT(s, row),
                row->width, decimals ? "--decimal comma" : "", decimals && thousands ? ", or " : "",
                thousands ? "--separator none --decimal point" : "");
    return true;
}

/* Decides whether lines like "1 200" are columns, or single numbers with blanks between their
 * thousands. For any other text, `*separator` is left unchanged. */
static bool disambiguate_blanks(search *s, char *separator)
{
    gr_sample *sample = &s->sample;
    gr_sample_take(sample, s->text, GR_NO_SEPARATOR);
    int numbers = data_rows(sample);
    if (!numbers || gr_sample_numeric_rows(sample) != numbers)
        return true;
    bool named = picked_row(s) >= 0;
    bool headed = has_header_above_data(sample);

    gr_sample_take(sample, s->text, ' ');
    const gr_sample_row *row = first_split_row(sample);
    if (!row || data_rows(sample) > numbers)
        return true;
    *separator = named ? GR_NO_SEPARATOR : ' ';
    if (named || (s->pick && strcmp(s->pick, "1") != 0))
        return true;
    if ((headed && !has_header_above_data(sample)) || !splits_cleanly(sample))
        return gr_refuse(LINE ": \"%.*s\" may be one number or %zu columns", ABOUT(s, row),
                         row->width) ||
               gr_hint("Use --separator space for columns, or --separator none for one number.");
    if (sample->count > 1)
        gr_note(LINE ": \"%.*s\" is read as %zu columns; for one number use --separator none",
                ABOUT(s, row), row->width);
    return true;
}

static bool choose_separator(search *s)
{
    char separator = s->dialect->separator;
    if (!separator && !disambiguate_blanks(s, &separator))
        return false;
    if (!separator) {
        separator = likeliest_separator(s);
        if ((separator == ',' || separator == GR_NO_SEPARATOR) &&
            !disambiguate_commas(s, &separator))
            return false;
    }
    s->text.separator = separator;
    gr_sample_take(&s->sample, s->text, separator);
    return true;
}

/* Returns whether the separator is blanks, or there is none. An ordinary sentence then forms a
 * valid row, so a title can look like a header or like data. */
static bool splits_prose(const search *s)
{
    return s->text.separator == ' ' || s->text.separator == GR_NO_SEPARATOR;
}

static bool could_be_data(const gr_sample *sample, const gr_sample_row *row)
{
    return row->width == sample->width &&
           (!row->filled || ((row->number_mask | row->malformed_mask) & sample->number_mask));
}

/* Returns whether row `i`, which lies below the best header found so far, shows that no later row
 * can be the header. */
static bool ends_preamble(const search *s, int i)
{
    const gr_sample *sample = &s->sample;
    if (!splits_prose(s) || !data_rows(sample))
        return true;
    /* CSV writers write the blank row below a title as "". */
    bool spacer = !sample->rows[i].filled && gr_sample_names_columns(sample, i + 1);
    return !spacer && could_be_data(sample, &sample->rows[i]);
}

static int find_header(const search *s)
{
    const gr_sample *sample = &s->sample;
    int header = picked_row(s);
    if (s->dialect->no_header || header >= 0)
        return s->dialect->no_header ? -1 : header;
    if (s->dialect->has_skip)
        return sample->first_data > 0 && gr_sample_names_columns(sample, 0) ? 0 : -1;
    for (int i = 0; i < sample->first_data; i++) {
        if (header >= 0 && ends_preamble(s, i))
            break;
        if (gr_sample_names_columns(sample, i))
            header = i;
    }
    return header;
}

/* Returns the first row of a table that has no header. */
static int find_first_row(const search *s)
{
    const gr_sample *sample = &s->sample;
    if (s->dialect->has_skip || !data_rows(sample))
        return 0;
    for (int i = 0; i < sample->first_data; i++) {
        const gr_sample_row *row = &sample->rows[i];
        if (could_be_data(sample, row) || (row->numbers && !splits_prose(s)) ||
            (s->dialect->no_header && row->width == sample->width))
            return i;
    }
    return sample->first_data;
}

/* Prints a note if a line that is skipped as a title could have been part of the table. */
static void note_doubtful_title(const search *s, int table, bool has_header)
{
    const gr_sample *sample = &s->sample;
    for (int i = table - 1; i >= 0; i--) {
        const gr_sample_row *row = &sample->rows[i];
        if (!row->filled)
            continue;
        if (gr_sample_names_columns(sample, i) || could_be_data(sample, row) ||
            (row->numbers && !has_header)) {
            gr_note(LINE ": \"%.*s\" is taken for a title, and line %" PRIu64
                         " for the %s; --skip N says where the table starts",
                    ABOUT(s, row), sample->rows[table].start.line,
                    has_header ? "header" : "first row");
            return;
        }
    }
}

/* Returns whether a first row of numbers looks like column names. It may be years above other
 * numbers, or the 0,1,2 that pandas writes for unnamed columns. */
static bool resembles_names(const search *s, int first)
{
    const gr_sample *sample = &s->sample;
    const gr_sample_row *row = &sample->rows[first];
    bool all_years = row->all_years;
    bool apart = first < sample->first_data;
    for (int i = first + 1; i < sample->count; i++) {
        all_years &= !sample->rows[i].all_years;
        apart |= sample->rows[i].fractional;
    }
    return row->numbers > 1 && (all_years || (row->counting && apart && !splits_prose(s)));
}

/* Refuses or notes a first row that may be a header, such as ",0,1" or "country,2023,2024". Some of
 * its columns would otherwise be read as data. */
static bool check_first_row(const search *s, int first)
{
    const gr_sample *sample = &s->sample;
    const gr_sample_row *row = &sample->rows[first];
    if (s->dialect->no_header || first + 1 == sample->count || row->width != sample->width)
        return true;
    bool mixed = row->numbers && first < sample->first_data;
    bool consecutive_years =
        row->numbers > 1 && row->consecutive_years && !row[1].consecutive_years;
    if (!(mixed && s->pick) && !consecutive_years) {
        if (resembles_names(s, first))
            gr_note(LINE ": \"%.*s\" is read as data; if it names the columns, use --header",
                    ABOUT(s, row));
        return true;
    }
    return gr_refuse(LINE ": \"%.*s\" may be a header or data", ABOUT(s, row)) ||
           gr_hint("Use --header or --no-header, or --skip N if the table starts lower down.");
}

/* Returns whether a row of words is a header with one name fewer than the row below has fields. R
 * quotes such names, and pandas aligns them with the columns. A title differs in having a blank
 * after each comma. */
static bool is_short_header(const search *s, const gr_sample_row *above, const gr_sample_row *row)
{
    gr_string_view words = text_of(above);
    if (above->filled + 1 != row->width)
        return false;
    if (*above->start.at == '"' && *row->start.at == '"')
        return true;
    if (above->filled < 2 || above->width != above->filled ||
        above->start.line + 1 != row->start.line)
        return false;
    if (splits_prose(s))
        return *words.at == ' ' && *row->start.at != ' ' && words.length == text_of(row).length;
    return !memmem(words.at, words.length, (char[]){s->text.separator, ' '}, 2);
}

/* Checks the line of words above the data, because a header of the wrong width would be skipped as
 * a title. That happens when R or pandas leaves the column of row labels unnamed, and when a
 * decimal comma splits a row into more fields than there are names. */
static bool check_words_above(const search *s, int first)
{
    if (first == 0 || s->dialect->no_header)
        return true;
    const gr_sample_row *row = &s->sample.rows[first];
    const gr_sample_row *above = row - 1;
    if (above->numbers)
        return true;
    if (is_short_header(s, above, row))
        return gr_refuse(LINE ": \"%.*s\" has %zu names, but the row below has %zu fields",
                         ABOUT(s, above), above->filled, row->width) ||
               gr_hint("Use --skip %" PRIu64
                       " and pick columns by number: FILE:2- leaves row labels out.",
                       row->start.line - 1) ||
               (s->text.separator == ',' &&
                gr_hint("If a number holds a decimal comma, it needs quotes around it."));
    if (above->filled > 1 && above->filled != row->width &&
        (!splits_prose(s) || above->start.line + 1 == row->start.line))
        gr_note(LINE
                ": \"%.*s\" is taken for a title, since the table has %zu columns; --skip %" PRIu64
                " says so",
                ABOUT(s, above), row->width, row->start.line - 1);
    return true;
}

/* Returns a cursor over the column names in a comment, which is where np.savetxt() and many graph
 * files put them. Its `in_row` is false unless there are exactly `width` names. */
static gr_cursor commented_header(gr_cursor comment, size_t width)
{
    if (!comment.at)
        return comment;
    gr_cursor names = comment;
    while (*names.at++ != comment.comment)
        ;
    gr_cursor line = names;
    names.end = names.at + gr_cursor_line(&line).length;
    names.comment = '\0';
    names.in_row = gr_row_width(names) == width;
    return names;
}

static void start_below(gr_layout *layout, const gr_sample_row *header)
{
    layout->header = layout->data = header->start;
    for (gr_string_view field; gr_cursor_field(&layout->data, &field);)
        ;
    if (header->filled > layout->columns && header->filled <= layout->width)
        layout->columns = header->filled;
}

static bool place_table(gr_layout *layout, const search *s)
{
    const gr_sample *sample = &s->sample;
    int header = find_header(s);
    int first = header >= 0 ? header : find_first_row(s);
    const gr_sample_row *row = &sample->rows[first];
    bool explicit_header = s->dialect->header || picked_row(s) >= 0;
    if (!explicit_header)
        note_doubtful_title(s, first, header >= 0);
    else if (header > sample->first_data)
        gr_note(LINE ": \"%.*s\" is passed over, since the header is lower down; --skip %" PRIu64
                     " says so",
                ABOUT(s, &sample->rows[sample->first_data]), row->start.line - 1);
    /* A lone word is more likely to be a mistake than the header of an empty table. */
    if (s->dialect->header || (header >= 0 && (explicit_header || sample->count > 1))) {
        start_below(layout, row);
        return true;
    }
    layout->data = row->comment.at ? row->comment : row->start;
    layout->header = commented_header(row->comment, sample->width);
    return check_words_above(s, first) && check_first_row(s, first);
}

bool gr_layout_find(gr_layout *layout, const gr_file_source *source, const gr_dialect *dialect,
                    const char *pick)
{
    search s = {.file = source->name,
                .dialect = dialect,
                .pick = pick,
                .text = between_margins(source, dialect)};
    if (!choose_separator(&s))
        return false;
    if (pick && !s.sample.count && strcmp(pick, "1") != 0)
        return gr_refuse("%s has no rows, so it has no column %s", s.file, pick);
    *layout = (gr_layout){.data = s.text,
                          .width = s.sample.width,
                          .columns = s.sample.filled ? s.sample.filled : 1,
                          .labelled = !(s.sample.number_mask & 1)};
    return !s.sample.count || place_table(layout, &s);
}
