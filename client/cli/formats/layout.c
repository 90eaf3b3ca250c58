/* Finds a table's header and its first row of data, from a sample of its first rows. */
#include "client/cli/formats/layout.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/key_rules.h"
#include "client/cli/formats/margins.h"
#include "client/cli/formats/separator.h"

/* Returns whether the separator is blanks, or there is none. An ordinary sentence then forms a
 * valid row, so a title can look like a header or like data. */
static bool splits_prose(const gr_search *s)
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
static bool ends_preamble(const gr_search *s, int i)
{
    const gr_sample *sample = &s->sample;
    if (!splits_prose(s) || !gr_data_rows(sample))
        return true;
    /* CSV writers write the blank row below a title as "". */
    bool spacer = !sample->rows[i].filled && gr_sample_names_columns(sample, i + 1);
    return !spacer && could_be_data(sample, &sample->rows[i]);
}

/* Where any text may be a key, no line can be told to be a title. */
static bool starts_at_top(const gr_search *s)
{
    return s->dialect->has_skip || s->has_keys;
}

static int find_header(const gr_search *s)
{
    const gr_sample *sample = &s->sample;
    int header = gr_picked_row(s);
    if (s->dialect->no_header || header >= 0)
        return s->dialect->no_header ? -1 : header;
    if (starts_at_top(s))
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
static int find_first_row(const gr_search *s)
{
    const gr_sample *sample = &s->sample;
    if (starts_at_top(s) || !gr_data_rows(sample))
        return 0;
    for (int i = 0; i < sample->first_data; i++) {
        const gr_sample_row *row = &sample->rows[i];
        if (could_be_data(sample, row) || (row->numbers && !splits_prose(s)) ||
            (s->dialect->no_header && row->width == sample->width))
            return i;
    }
    return sample->first_data;
}

static void note_title(const gr_search *s, const gr_sample_row *title, const gr_sample_row *table,
                       bool has_header)
{
    gr_note(GR_LINE ": \"%.*s\" is taken for a title, and line %" PRIu64
                    " for the %s; --skip N says where the table starts",
            GR_ABOUT(s, title), table->start.line, has_header ? "header" : "first row");
}

/* Prints a note if a line that is skipped as a title could have been part of the table. */
static void note_doubtful_title(const gr_search *s, int table, bool has_header)
{
    const gr_sample *sample = &s->sample;
    for (int i = table - 1; i >= 0; i--) {
        const gr_sample_row *row = &sample->rows[i];
        if (!row->filled)
            continue;
        if (gr_sample_names_columns(sample, i) || could_be_data(sample, row) ||
            (row->numbers && !has_header)) {
            note_title(s, row, &sample->rows[table], has_header);
            return;
        }
    }
}

/* Returns whether a first row of numbers looks like column names. It may be years above other
 * numbers, or the 0,1,2 that pandas writes for unnamed columns. */
static bool resembles_names(const gr_search *s, int first)
{
    const gr_sample *sample = &s->sample;
    const gr_sample_row *row = &sample->rows[first];
    bool all_years = row->all_years;
    bool apart = first < sample->first_data;
    for (int i = first + 1; i < sample->count; i++) {
        all_years &= !sample->rows[i].all_years;
        apart |= sample->rows[i].fractional;
    }
    return all_years || (row->counting && apart && !splits_prose(s));
}

static bool starts_consecutive_years(const gr_sample_row *row)
{
    return row->numbers > 1 && row->consecutive_years && !row[1].consecutive_years;
}

/* Refuses or notes a first row that may be a header, such as ",0,1" or "country,2023,2024". Some of
 * its columns would otherwise be read as data. */
static bool check_first_row(const gr_search *s, int first)
{
    const gr_sample *sample = &s->sample;
    const gr_sample_row *row = &sample->rows[first];
    if (s->dialect->no_header || first + 1 == sample->count || row->width != sample->width)
        return true;
    bool mixed = row->numbers && first < sample->first_data;
    if (!(mixed && s->pick) && !starts_consecutive_years(row)) {
        if (row->numbers > 1 && resembles_names(s, first))
            gr_note(GR_LINE ": \"%.*s\" is read as data; if it names the columns, use --header",
                    GR_ABOUT(s, row));
        return true;
    }
    return gr_refuse_first_row(s, row);
}

/* Returns whether a blank follows a separator in the row, as it does in a sentence. */
static bool has_spaced_separator(const gr_search *s, const gr_sample_row *row)
{
    gr_string_view line = gr_text_of_row(row);
    return memmem(line.at, line.length, (char[]){s->text.separator, ' '}, 2) != NULL;
}

/* Returns whether a row of words is a header with one name fewer than the row below has fields. R
 * quotes such names, and pandas aligns them with the columns. A title differs in having a blank
 * after each comma. */
static bool is_short_header(const gr_search *s, const gr_sample_row *above,
                            const gr_sample_row *row)
{
    gr_string_view words = gr_text_of_row(above);
    if (above->filled + 1 != row->width)
        return false;
    if (*above->start.at == '"' && *row->start.at == '"')
        return true;
    if (above->filled < 2 || above->width != above->filled ||
        above->start.line + 1 != row->start.line)
        return false;
    if (splits_prose(s))
        return *words.at == ' ' && *row->start.at != ' ' &&
               words.length == gr_text_of_row(row).length;
    return !has_spaced_separator(s, above);
}

/* Checks the line of words above the data, because a header of the wrong width would be skipped as
 * a title. That happens when R or pandas leaves the column of row labels unnamed, and when a
 * decimal comma splits a row into more fields than there are names. */
static bool check_words_above(const gr_search *s, int first)
{
    if (first == 0 || s->dialect->no_header)
        return true;
    const gr_sample_row *row = &s->sample.rows[first];
    const gr_sample_row *above = row - 1;
    if (above->numbers)
        return true;
    if (is_short_header(s, above, row))
        return gr_refuse(GR_LINE ": \"%.*s\" has %zu names, but the row below has %zu fields",
                         GR_ABOUT(s, above), above->filled, row->width) ||
               gr_hint("Use --skip %" PRIu64
                       " and pick columns by number: FILE:2- leaves row labels out.",
                       row->start.line - 1) ||
               (s->text.separator == ',' &&
                gr_hint("If a number holds a decimal comma, it needs quotes around it."));
    if (above->filled > 1 && above->filled != row->width &&
        (!splits_prose(s) || above->start.line + 1 == row->start.line))
        gr_note(GR_LINE
                ": \"%.*s\" is taken for a title, since the table has %zu columns; --skip %" PRIu64
                " says so",
                GR_ABOUT(s, above), row->width, row->start.line - 1);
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

/* The data starts with the comments that may turn out to be rows. With keys, all of them may. */
static void start_at(gr_layout *layout, const gr_search *s, const gr_sample_row *row)
{
    layout->data = s->has_keys ? s->text : row->comment.at ? row->comment : row->start;
    layout->header = commented_header(row->comment, layout->width);
}

/* Returns whether the line above a table could be its header, though it does not name each column.
 */
static bool could_be_header(const gr_search *s, const gr_sample_row *above,
                            const gr_sample_row *row)
{
    if (above->numbers)
        return false;
    bool one_short = above->filled + 1 == row->filled && above->width == above->filled &&
                     above->start.line + 1 == row->start.line;
    if (splits_prose(s))
        return one_short || is_short_header(s, above, row);
    return (one_short || above->filled > 1) &&
           (!has_spaced_separator(s, above) || has_spaced_separator(s, row));
}

/* Returns whether the comment above a row has a name for each column. Without a separator any
 * comment is one field, so there it must be one word. */
static bool has_commented_header(const gr_search *s, const gr_sample_row *row)
{
    gr_cursor comment = row->comment;
    if (comment.separator == GR_NO_SEPARATOR)
        comment.separator = ' ';
    return commented_header(comment, s->sample.width).in_row;
}

static bool refuse_to_drop(const gr_search *s, gr_cursor above, const gr_sample_row *row)
{
    uint64_t line = above.line;
    gr_string_view shown = gr_cursor_line(&above);
    return gr_refuse(GR_LINE
                     ": \"%.*s\" may be the header of these %zu columns, but --header would "
                     "take line %" PRIu64 " for it",
                     s->file, line, GR_SHOWN(shown), s->sample.width, row->start.line) ||
           gr_hint("If line %" PRIu64 " is data, use --skip %" PRIu64
                   " in place of --header, and pick columns by number.",
                   row->start.line, row->start.line - 1) ||
           gr_hint("If it is the header, add --skip %" PRIu64 ".", row->start.line - 1);
}

/* Applies --header to a table that has no row of words to name its columns. The header is then its
 * first row, unless the user means a line above that, in which case the first row is data. */
static bool place_forced_header(gr_layout *layout, const gr_search *s, int first)
{
    const gr_sample *sample = &s->sample;
    const gr_sample_row *row = &sample->rows[first];
    bool like_data = row->numbers && !(row->name_mask & sample->number_mask) &&
                     !resembles_names(s, first) && !starts_consecutive_years(row);
    if (like_data && !s->dialect->has_skip && has_commented_header(s, row)) {
        start_at(layout, s, row);
        return !splits_prose(s) || refuse_to_drop(s, row->comment, row);
    }
    if (first > 0) {
        bool rival = could_be_header(s, row - 1, row);
        if (rival && like_data)
            return refuse_to_drop(s, row[-1].start, row);
        if (rival || like_data)
            note_title(s, row - 1, row, true);
    } else if (like_data && row->comment.at && !s->dialect->has_skip) {
        note_title(s, &(gr_sample_row){.start = row->comment}, row, true);
    }
    if (row->width < sample->filled && (!s->dialect->has_skip || s->pick))
        gr_note(GR_LINE ": \"%.*s\" is taken for the header, but names only the first %zu of %zu "
                        "columns",
                GR_ABOUT(s, row), row->width, sample->filled);
    start_below(layout, row);
    return true;
}

static bool place_table(gr_layout *layout, const gr_search *s)
{
    const gr_sample *sample = &s->sample;
    int header = find_header(s);
    int first = header >= 0 ? header : find_first_row(s);
    if (s->dialect->header && header < 0)
        return place_forced_header(layout, s, first);
    const gr_sample_row *row = &sample->rows[first];
    bool explicit_header = s->dialect->header || gr_picked_row(s) >= 0;
    int first_data = s->has_keys ? 0 : sample->first_data;
    if (!explicit_header)
        note_doubtful_title(s, first, header >= 0);
    else if (header > first_data)
        gr_note(GR_LINE ": \"%.*s\" is passed over, since the header is lower down; --skip %" PRIu64
                        " says so",
                GR_ABOUT(s, &sample->rows[first_data]), row->start.line - 1);
    /* A lone word is more likely to be a mistake than the header of an empty table. */
    if (header >= 0 && (explicit_header || sample->count > 1)) {
        start_below(layout, row);
        return true;
    }
    start_at(layout, s, row);
    return check_words_above(s, first) && check_first_row(s, first);
}

bool gr_layout_find(gr_layout *layout, const gr_file_source *source, const gr_dialect *dialect,
                    const char *pick, bool has_keys)
{
    gr_dialect known = *dialect;
    gr_cursor text = gr_between_margins(source, &known);
    gr_search s = {
        .file = source->name, .dialect = &known, .pick = pick, .has_keys = has_keys, .text = text};
    if (has_keys ? !gr_apply_key_rules(&s, &known) : !gr_choose_separator(&s))
        return false;
    if (pick && !s.sample.count && strcmp(pick, "1") != 0)
        return gr_refuse("%s has no rows, so it has no column %s", s.file, pick);
    *layout = (gr_layout){.data = s.text,
                          .width = s.sample.width,
                          .columns = s.sample.filled ? s.sample.filled : 1,
                          .labelled = !(s.sample.number_mask & 1)};
    return !s.sample.count || place_table(layout, &s);
}
