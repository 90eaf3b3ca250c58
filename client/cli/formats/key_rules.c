#include "client/cli/formats/key_rules.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/pick.h"
#include "client/cli/formats/separator.h"

/* Returns the separator that makes the picked name a field of the highest row, or '\0' if none
 * does. A name that fills its line heads the only column. */
static char separator_around_name(gr_search *s)
{
    static const char candidates[] = GR_SEPARATORS "\n"; /* The last is GR_NO_SEPARATOR. */
    char chosen = '\0';
    int highest = GR_SAMPLE_ROWS;
    for (const char *candidate = candidates; *candidate && highest; candidate++) {
        gr_sample_take(&s->sample, s->text, *candidate);
        int row = gr_picked_row(s);
        if (row >= 0 && row < highest &&
            (s->sample.rows[row].width > 1 || *candidate == GR_NO_SEPARATOR)) {
            highest = row;
            chosen = *candidate;
        }
    }
    return chosen;
}

/* Blanks between numbers separate them, but those beside a word may be part of a key. */
static bool check_blanks(const gr_search *s)
{
    const gr_sample *sample = &s->sample;
    int rows = sample->count - (sample->count > 1 && !sample->rows[0].numbers);
    return s->text.separator != ' ' || gr_sample_numeric_rows(sample) == rows ||
           gr_refuse("%s has blanks beside words, which may separate columns or be part of keys",
                     s->file) ||
           gr_hint("Use --separator space for columns, or --separator none for a key on each "
                   "line,") ||
           gr_hint("or give the file's own, as in --separator comma. For a title, use --skip N.");
}

/* Decides about a first row of words, which the user has not said to be a header or data. */
static bool check_first_words(const gr_search *s)
{
    const gr_sample *sample = &s->sample;
    if (sample->first_data != 1 || !gr_data_rows(sample) || !gr_sample_names_columns(sample, 0))
        return gr_refuse_first_row(s, sample->rows);
    gr_note(GR_LINE ": \"%.*s\" is taken for the header; --header says so, and --no-header reads "
                    "it as data",
            GR_ABOUT(s, sample->rows));
    return true;
}

/* A text of nothing but comments may be a table whose every key starts with #. */
static bool check_no_rows(const gr_search *s)
{
    gr_cursor text = s->text;
    return s->dialect->has_comment || gr_cursor_row(&text) == GR_NO_ROW ||
           gr_refuse("%s: every line starts with #, and may be a comment or a row", s->file) ||
           gr_hint(GR_COMMENT_HINT);
}

bool gr_apply_key_rules(gr_search *s, gr_dialect *dialect)
{
    const char *name = gr_pick_first_name(s->pick);
    if (name)
        s->pick = name;
    if (name && !dialect->separator)
        dialect->separator = separator_around_name(s);
    /* A name confirms the separator, since with a wrong one it is no column's. */
    if (!gr_choose_separator(s) || !(name || dialect->separator || check_blanks(s)))
        return false;
    if (!s->sample.count)
        return check_no_rows(s);
    if (dialect->header || dialect->no_header || s->sample.rows[0].numbers)
        return true;
    dialect->header = name != NULL;
    return name || check_first_words(s);
}
