/* Chooses a separator by comparing the samples that the candidates give. */
#include "client/cli/formats/separator.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/number.h"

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
    if (!gr_data_rows(sample))
        return WITHOUT_NUMBERS;
    if (has_header_above_data(sample) || gr_sample_numeric_rows(sample) == gr_data_rows(sample))
        return CONVINCING;
    return 2 * gr_sample_regular_rows(sample) >= gr_data_rows(sample) ? REGULAR : NO_FIT;
}

/* Returns the separator that fits best. Ties go to the one that is least likely to occur inside a
 * cell. */
static char likeliest_separator(gr_search *s)
{
    gr_sample_take(&s->sample, s->text, GR_NO_SEPARATOR);
    fit best = gr_data_rows(&s->sample) ? WITHOUT_NUMBERS : NO_FIT;
    char chosen = GR_NO_SEPARATOR;
    bool tabular = false;
    for (const char *candidate = GR_SEPARATORS; *candidate && best != CONVINCING; candidate++) {
        /* If tabs fit, blanks are not tried: they would merge the empty cells between tabs. */
        if (*candidate == ' ' && tabular)
            break;
        gr_sample_take(&s->sample, s->text, *candidate);
        if (fit_of(&s->sample) > best) {
            best = fit_of(&s->sample);
            chosen = *candidate;
            tabular =
                chosen == '\t' && gr_sample_regular_rows(&s->sample) == gr_data_rows(&s->sample);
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
    return gr_sample_regular_rows(sample) == gr_data_rows(sample);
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
static bool disambiguate_commas_after_blanks(gr_search *s, char *separator)
{
    gr_sample *sample = &s->sample;
    gr_sample_take(sample, s->text, ',');
    if (fit_of(sample) == CONVINCING || gr_picked_row(s) >= 0 || s->dialect->decimal == '.')
        return true;
    gr_sample_take(sample, s->text, ' ');
    if (fit_of(sample) < REGULAR || gr_sample_regular_rows(sample) != gr_data_rows(sample))
        return true;
    const gr_sample_row *row = &sample->rows[sample->first_data];
    gr_cursor cursor = row->start;
    bool has_comma = false;
    for (gr_string_view field; gr_cursor_field(&cursor, &field);)
        has_comma |= gr_is_number(field) && memchr(field.at, ',', field.length);
    if (has_comma && s->dialect->decimal)
        *separator = ' ';
    return !has_comma || s->dialect->decimal ||
           gr_refuse(GR_LINE ": \"%.*s\" may split at blanks or at commas", GR_ABOUT(s, row)) ||
           gr_hint("Use --separator space or --separator comma.");
}

/* Decides whether lines like "1,5" are two columns, or one column whose numbers contain a comma. */
static bool disambiguate_commas(gr_search *s, char *separator)
{
    gr_sample *sample = &s->sample;
    gr_sample_take(sample, s->text, GR_NO_SEPARATOR);
    if (gr_sample_numeric_rows(sample) != gr_data_rows(sample) || !gr_data_rows(sample))
        return *separator != ',' || disambiguate_commas_after_blanks(s, separator);
    bool named = gr_picked_row(s) >= 0;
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
        return gr_refuse(GR_LINE ": \"%.*s\" may be one number or %zu columns", GR_ABOUT(s, row),
                         row->width) ||
               gr_hint("Use --separator comma for columns, --decimal comma for a decimal comma,") ||
               gr_hint("or --separator none --decimal point for commas between thousands.");
    bool decimals = !s->dialect->decimal && gr_number_form_of(gr_text_of_row(row), ',');
    bool thousands = gr_number_form_of(gr_text_of_row(row), '.');
    if (decimals || thousands)
        gr_note(GR_LINE ": \"%.*s\" is read as %zu columns; for one number use %s%s%s",
                GR_ABOUT(s, row), row->width, decimals ? "--decimal comma" : "",
                decimals && thousands ? ", or " : "",
                thousands ? "--separator none --decimal point" : "");
    return true;
}

/* Decides whether lines like "1 200" are columns, or single numbers with blanks between their
 * thousands. For any other text, `*separator` is left unchanged. */
static bool disambiguate_blanks(gr_search *s, char *separator)
{
    gr_sample *sample = &s->sample;
    gr_sample_take(sample, s->text, GR_NO_SEPARATOR);
    int numbers = gr_data_rows(sample);
    if (!numbers || gr_sample_numeric_rows(sample) != numbers)
        return true;
    bool named = gr_picked_row(s) >= 0;
    bool headed = has_header_above_data(sample);

    gr_sample_take(sample, s->text, ' ');
    const gr_sample_row *row = first_split_row(sample);
    if (!row || gr_data_rows(sample) > numbers)
        return true;
    *separator = named ? GR_NO_SEPARATOR : ' ';
    if (named || (s->pick && strcmp(s->pick, "1") != 0))
        return true;
    if ((headed && !has_header_above_data(sample)) || !splits_cleanly(sample))
        return gr_refuse(GR_LINE ": \"%.*s\" may be one number or %zu columns", GR_ABOUT(s, row),
                         row->width) ||
               gr_hint("Use --separator space for columns, or --separator none for one number.");
    if (sample->count > 1)
        gr_note(GR_LINE ": \"%.*s\" is read as %zu columns; for one number use --separator none",
                GR_ABOUT(s, row), row->width);
    return true;
}

bool gr_choose_separator(gr_search *s)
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
