#include "client/cli/formats/layout.h"

#include "client/cli/formats/number.h"
#include "client/cli/formats/report.h"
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
/* The arguments of LINE, then of "%.*s". */
#define ABOUT(search, row) (search)->file, (row)->start.line, GR_SHOWN(text_of(row))

static gr_span text_of(const gr_sample_row *row)
{
    gr_cursor cursor = row->start;
    return gr_cursor_line(&cursor);
}

/* Cuts off the last line that is not blank. */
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

/* The row that holds the picked name, or the first name of a list; or -1. */
static int picked_row(const search *s)
{
    if (!s->pick)
        return -1;
    gr_span list = gr_span_of(s->pick);
    int row = gr_sample_find_name(&s->sample, list);
    return row >= 0 ? row : gr_sample_find_name(&s->sample, gr_span_split(&list, ','));
}

static int data_rows(const gr_sample *sample)
{
    return sample->count - sample->first_data;
}

static bool has_header_above_data(const gr_sample *sample)
{
    return sample->first_data > 0 && gr_sample_names_columns(sample, sample->first_data - 1);
}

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

/* The best fit wins, and then the separator that is least likely to stand within a cell. */
static char likeliest_separator(search *s)
{
    gr_sample_take(&s->sample, s->text, GR_NO_SEPARATOR);
    fit best = data_rows(&s->sample) ? WITHOUT_NUMBERS : NO_FIT;
    char chosen = GR_NO_SEPARATOR;
    bool tabular = false;
    for (const char *candidate = "\t;,| "; *candidate && best != CONVINCING; candidate++) {
        /* Blanks would swallow the empty cells between tabs. */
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

/* Whether the separator splits every row alike, into fields that could each stand alone. */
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

/* Lines like "tea 1,5" split as well at the blank as at the comma, unless a header shows which. */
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
    for (gr_span field; gr_cursor_field(&cursor, &field);)
        has_comma |= gr_is_number(field) && memchr(field.at, ',', field.length);
    if (has_comma && s->dialect->decimal)
        *separator = ' ';
    return !has_comma || s->dialect->decimal ||
           gr_refuse(LINE ": \"%.*s\" may split at blanks or at commas", ABOUT(s, row)) ||
           gr_hint("Use --separator space or --separator comma.");
}

/* Lines like "1,5" are two columns, or one with a comma in its numbers. */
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

/* Lines like "1 200" are columns, or one number with blanks between its thousands. Other text
 * leaves `*separator` alone. */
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

/* Any sentence splits into fields at blanks, so there a title can look like a header or data. */
static bool splits_prose(const search *s)
{
    return s->text.separator == ' ' || s->text.separator == GR_NO_SEPARATOR;
}

static bool could_be_data(const gr_sample *sample, const gr_sample_row *row)
{
    return row->width == sample->width &&
           (!row->filled || ((row->number_mask | row->malformed_mask) & sample->number_mask));
}

/* Whether a row below the likeliest header so far shows that no lower one can be it. */
static bool ends_preamble(const search *s, int i)
{
    const gr_sample *sample = &s->sample;
    if (!splits_prose(s) || !data_rows(sample))
        return true;
    /* CSV writers spell the blank row below a title as "". */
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

/* Where a table with no row of names begins. */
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

/* Years above other numbers, or the 0,1,2 that pandas writes for columns with no names. */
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

/* A first row such as ",0,1" or "country,2023,2024" would pass for data in some columns. */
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

/* Whether words that are one short of the row below are laid out as its header. R quotes them and
 * pandas aligns them. In a title, a blank follows a comma. */
static bool is_short_header(const search *s, const gr_sample_row *above, const gr_sample_row *row)
{
    gr_span words = text_of(above);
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

/* A header of another width would pass for a title. R and pandas give the row labels no name, and
 * a decimal comma splits a row into more fields than it has names. */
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

/* np.savetxt() and many graph files put the names in a comment. */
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
    for (gr_span field; gr_cursor_field(&layout->data, &field);)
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
    /* A lone word is more likely a mistake than the header of an empty table. */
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
