/* Walks the rows of a table, first to check them and infer the decimal mark, and then to store
 * their values. */
#include "client/cli/formats/text.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/comments_and_totals.h"
#include "client/cli/formats/margins.h"
#include "client/cli/formats/number.h"
#include "client/cli/formats/sample.h"

#include <inttypes.h>

/* How many rows of the unpicked columns are searched for evidence of the decimal mark. */
enum { MARK_SEARCH_ROWS = 10000 };
enum { PLACE_MAX = 1024 };

typedef struct cell {
    gr_string_view text; /* Its `at` is NULL if this stands for no cell. */
    uint64_t line;
    uint64_t row;
    size_t column;
} cell;

typedef struct walk walk;
typedef bool cell_fn(walk *w, const cell *c);

/* The state of one pass over the picked cells. */
struct walk {
    const gr_text *text;
    const char *verb;
    cell_fn *visit;
    void *context;
    uint64_t rows;
    gr_cursor last_row;

    /* Each of these is the first of its kind that the pass has met. */
    cell comment;  /* A comment that has the shape of a row. */
    cell total;    /* A label like "Total". */
    cell closing;  /* A label like "Total" that has no row of data below it. */
    cell joined;   /* The first of several lines that quotes join, though each could be a row. */
    cell unparsed; /* Text that counts as missing, but is not a usual marker such as "n/a". */
    uint64_t unparsed_count;
};

/* The evidence for the decimal mark. Each cell is the first of its kind. */
typedef struct evidence {
    cell only_point;   /* A number that needs a decimal point, like 1.5 or 1,234,567. */
    cell only_comma;   /* A number that needs a decimal comma, like 1,5. */
    cell either_point; /* A number like 1.234, which is valid under both marks. */
    cell either_comma; /* A number like 1,234, which is valid under both marks. */
    /* Whether some value is a float if the mark is a point, and if it is a comma. */
    bool real_by_point, real_by_comma;
} evidence;

typedef struct destination {
    void *data;
    gpureduce_dtype dtype;
    cell rounded; /* The first whole number that `dtype` cannot hold exactly. */
} destination;

static void keep_first(cell *kept, const cell *c)
{
    if (!kept->text.at)
        *kept = *c;
}

/* Formats the cell's position and text, as the subject of a message. */
static const char *format_cell(char place[PLACE_MAX], const gr_text *text, const cell *c)
{
    gr_string_view name = gr_row_field(text->layout.header, c->column);
    const char *quote = c->text.length ? "\"" : "";
    snprintf(place, PLACE_MAX, "line %" PRIu64 ", column %zu%s%.*s%s: %s%.*s%s", c->line,
             c->column + 1, name.length ? " (" : "", GR_SHOWN(name), name.length ? ")" : "", quote,
             GR_SHOWN(c->text), *quote ? quote : "the cell");
    return place;
}

static bool refuse_cell(const gr_text *text, const cell *c, const char *problem)
{
    char place[PLACE_MAX];
    return gr_refuse("%s: %s %s", text->source->name, format_cell(place, text, c), problem);
}

/* Suggests --footer, --header or --skip if the bad row is near the end or the start of the
 * table. */
static bool hint_at_margins(const walk *w, gr_cursor below)
{
    if (gr_cursor_row(&below) == GR_NO_ROW && w->rows)
        return gr_hint("If the line is not part of the table, use --footer %" PRIu64 ".",
                       gr_footer_from(w->text->source,
                                      w->closing.text.at ? w->closing.text.at : w->last_row.at));
    if (w->rows == 0 && !w->text->layout.header.in_row)
        return gr_hint("If the line names the columns, use --header; to pass over it, --skip N.");
    return w->rows < 8 && gr_hint("If the table starts lower down, --skip N passes over N lines.");
}

static bool refuse_width(const walk *w, gr_cursor row)
{
    const gr_text *text = w->text;
    size_t width = gr_row_width(row);
    uint64_t line = row.line;
    gr_string_view shown = gr_cursor_line(&row);
    gr_failure_set(GR_EXIT_REFUSED,
                   "%s: line %" PRIu64 ": \"%.*s\" has %zu field%s, but the table has %zu",
                   text->source->name, line, GR_SHOWN(shown), width, width == 1 ? "" : "s",
                   text->layout.width);
    return gr_hint("If the lines were split wrongly, use --separator or --decimal.") ||
           hint_at_margins(w, row);
}

static bool walk_rows(walk *w, uint64_t max_rows);

static bool stop_at_number(walk *w, const cell *c)
{
    keep_first(w->context, c);
    return !gr_is_number(c->text);
}

/* Returns whether the table has picked cells and none is a number. `first` is set to the first. */
static bool lacks_numbers(const gr_text *text, cell *first)
{
    *first = (cell){0};
    walk w = {.text = text, .verb = "checking", .visit = stop_at_number, .context = first};
    return walk_rows(&w, UINT64_MAX) && first->text.at;
}

/* An index without numbers would drop every entry, so no option allows it. */
static bool check_index(const gr_text *text)
{
    cell first;
    return !text->missing.in_index || !lacks_numbers(text, &first) ||
           refuse_cell(text, &first, "is not a number, and the index has no number at all") ||
           gr_hint("An index holds numbers that count from 0. For a groupby on text, first give "
                   "each distinct text a number.");
}

/* Returns whether it is safe to suggest that cells like this one count as missing. It is not if
 * they are more likely the data itself: a column of text, or the labels in an index. */
static bool may_be_missing(const gr_text *text, const cell *c)
{
    cell first;
    return !c->text.length || gr_means_absent(c->text) ||
           (!text->missing.in_index && !lacks_numbers(text, &first));
}

static bool refuse_missing(const walk *w, const cell *c)
{
    const gr_text *text = w->text;
    bool by_mark = text->dialect.decimal && gr_is_number(c->text);
    bool suggest = text->missing.hint && may_be_missing(text, c);
    refuse_cell(text, c, c->text.length ? "is not a number" : "is empty");
    if (by_mark)
        return gr_hint("It is one under the other --decimal mark.");
    if (!text->pick.places && text->layout.columns > 1)
        gr_failure_add_hint("To read other columns, pick them: FILE:2, FILE:NAME or FILE:2-4.");
    if (suggest)
        gr_failure_add_hint("%s", text->missing.hint);
    if (!c->column && c->text.length && *c->text.at == '#' && !gr_is_formula_error(c->text) &&
        !text->dialect.has_comment)
        gr_failure_add_hint("If the line is a comment, use --comment '#'.");
    gr_cursor below = w->last_row;
    bool has_number = gr_row_has_number(below);
    gr_cursor_line(&below);
    /* A row that holds a number and is not the first belongs to the table, so it is no title or
     * footer. */
    return !(has_number && (w->rows || text->layout.header.in_row)) && hint_at_margins(w, below);
}

/* Tracks rows of totals, given the first cell of each row that is not empty. */
static void watch_label(walk *w, const cell *label)
{
    if (gr_labels_total(label->text)) {
        keep_first(&w->total, label);
        if (label->row)
            keep_first(&w->closing, label);
    } else if (w->closing.text.at && !gr_follows_totals(label->text, w->last_row)) {
        w->closing = (cell){0};
    }
}

/* Watches for a row that quotes spread over several lines, of which the first and the last each
 * have the table's width. Ditto marks and stray quotes join rows in that way. `below` is the line
 * after the row. */
static void watch_quotes(walk *w, gr_cursor row, uint64_t below)
{
    if (below <= row.line + 1 || w->joined.text.at)
        return;
    gr_cursor rest = row;
    cell first = {.line = row.line};
    first.text = gr_cursor_line(&rest);
    row.end = rest.at;
    while (rest.line + 1 < below)
        gr_cursor_line(&rest);
    gr_cursor last = rest;
    gr_cursor_line(&rest);
    last.end = rest.at;
    last.in_row = true;
    size_t width = w->text->layout.width;
    if (gr_row_width(row) == width && gr_row_width(last) == width)
        w->joined = first;
}

static bool walk_row(walk *w, gr_cursor *cursor)
{
    const gr_layout *layout = &w->text->layout;
    cell c = {.line = cursor->line, .row = w->rows};
    bool opened = false;
    w->last_row = *cursor;
    for (; gr_cursor_field(cursor, &c.text); c.column++, c.line = cursor->line) {
        gr_file_source_advance(w->text->source, w->verb, c.text.at);
        if (!opened && c.text.length)
            watch_label(w, &c);
        opened |= c.text.length > 0;
        bool done = true;
        if (c.column >= layout->columns && !w->text->pick.places && c.text.length)
            done = refuse_cell(w->text, &c, "stands in a column that is empty in the rows above");
        else if (c.column < layout->columns &&
                 gr_pick_place(&w->text->pick, c.column) != GR_UNPICKED)
            done = w->visit(w, &c);
        /* If the row has the wrong width, that is the likelier cause, and is reported instead. */
        if (!done)
            return gr_row_width(w->last_row) != layout->width && refuse_width(w, w->last_row);
    }
    if (c.column != layout->width)
        return refuse_width(w, w->last_row);
    watch_quotes(w, w->last_row, cursor->line);
    w->rows++;
    return true;
}

/* Handles a line that starts with the comment character. It may turn out to be a row. */
static bool walk_comment(walk *w, gr_cursor *cursor)
{
    const gr_text *text = w->text;
    gr_comment_kind kind = text->dialect.has_comment
                               ? gr_declared_comment_kind(&text->layout, *cursor)
                               : gr_comment_kind_of(&text->layout, text->source->bytes.at, *cursor);
    if (kind == GR_ERROR_ROW)
        return walk_row(w, cursor);
    cell whole = {.line = cursor->line};
    whole.text = gr_cursor_line(cursor);
    if (kind == GR_LIKELY_COMMENT)
        keep_first(&w->comment, &whole);
    return kind != GR_COMMENT_OR_ROW ||
           gr_refuse("%s: line %" PRIu64 ": \"%.*s\" may be a comment or a row", text->source->name,
                     whole.line, GR_SHOWN(whole.text)) ||
           gr_hint("Use --comment '#' or --comment none.");
}

static bool walk_rows(walk *w, uint64_t max_rows)
{
    gr_cursor cursor = w->text->layout.data;
    for (gr_row_kind kind; w->rows < max_rows && (kind = gr_cursor_row(&cursor));)
        if (kind == GR_COMMENT ? !walk_comment(w, &cursor) : !walk_row(w, &cursor))
            return false;
    return true;
}

/* Records what a cell shows about the decimal mark, and returns false if it is not a number. `mark`
 * is the mark that the user gave, or '\0'. */
static bool record_evidence(evidence *seen, const cell *c, char mark)
{
    gr_number_form point = mark == ',' ? GR_NOT_A_NUMBER : gr_number_form_of(c->text, '.');
    if (point == GR_DIGITS)
        return true;
    gr_number_form comma = mark == '.' ? GR_NOT_A_NUMBER : gr_number_form_of(c->text, ',');
    seen->real_by_point |= point >= GR_UNMARKED;
    seen->real_by_comma |= comma >= GR_UNMARKED;
    if (point && comma && point != comma)
        keep_first(point == GR_DECIMAL ? &seen->either_point : &seen->either_comma, c);
    else if (!point != !comma)
        keep_first(point ? &seen->only_point : &seen->only_comma, c);
    return point || comma;
}

static bool survey_cell(walk *w, const cell *c)
{
    evidence *seen = w->context;
    const gr_missing *missing = &w->text->missing;
    if (record_evidence(seen, c, w->text->dialect.decimal))
        return true;
    seen->real_by_point |= !missing->value.is_integer;
    seen->real_by_comma |= !missing->value.is_integer;
    if (!missing->allowed || gr_is_number(c->text))
        return refuse_missing(w, c);
    if (c->text.length && !gr_means_absent(c->text)) {
        keep_first(&w->unparsed, c);
        w->unparsed_count++;
    }
    return true;
}

static bool observe_cell(walk *w, const cell *c)
{
    record_evidence(w->context, c, '\0');
    return true;
}

/* Returns the decimal mark that the table's columns show, picked or not. The result is '\0' if they
 * show neither mark, and '?' if they show both. */
static char mark_of_table(const gr_text *text)
{
    gr_text whole = *text;
    evidence seen = {0};
    whole.pick.places = NULL;
    whole.layout.columns = whole.layout.width;
    walk w = {.text = &whole, .verb = "checking", .visit = observe_cell, .context = &seen};
    walk_rows(&w, MARK_SEARCH_ROWS);
    if (seen.only_point.text.at)
        return seen.only_comma.text.at ? '?' : '.';
    return seen.only_comma.text.at ? ',' : '\0';
}

/* Chooses the decimal mark for columns whose numbers are all ambiguous, like 1.234 or 1,234.
 * Returns '\0' if the rest of the table does not decide it. */
static char likeliest_mark(const gr_text *text, const evidence *seen)
{
    char shown = mark_of_table(text);
    /* Spreadsheets separate fields with semicolons in locales where the comma is the decimal
     * mark. */
    bool semicolons = text->layout.data.separator == ';';
    if (shown == '.' || (shown == ',' && (semicolons || !seen->either_point.text.at)))
        return shown;
    return shown || semicolons || seen->either_comma.text.at ? '\0' : '.';
}

static bool choose_mark(gr_text *text, const evidence *seen)
{
    static const char hint[] = "Use --decimal point or --decimal comma.";
    const cell *point = &seen->only_point;
    const cell *comma = &seen->only_comma;
    const cell *either = seen->either_comma.text.at ? &seen->either_comma : &seen->either_point;
    if (point->text.at && comma->text.at) {
        const cell *first = point->text.at < comma->text.at ? point : comma;
        return refuse_cell(text, first == point ? comma : point,
                           "has another decimal mark than the numbers above it") ||
               gr_hint("Line %" PRIu64 " has \"%.*s\". %s", first->line, GR_SHOWN(first->text),
                       hint);
    }
    if (text->dialect.decimal)
        text->mark = text->dialect.decimal;
    else if (comma->text.at)
        text->mark = ',';
    else if (point->text.at || !either->text.at)
        text->mark = '.';
    else
        text->mark = likeliest_mark(text, seen);
    return text->mark || refuse_cell(text, either, "may hold decimals or thousands") ||
           gr_hint("%s", hint);
}

static bool keeps_totals(const gr_dialect *dialect)
{
    return dialect->has_footer && dialect->footer == 0;
}

/* Refuses a table that ends in a row of totals, which would double every sum if it were read as
 * data. */
static bool check_closing_rows(const walk *w)
{
    const gr_dialect *dialect = &w->text->dialect;
    return !w->closing.text.at || keeps_totals(dialect) ||
           refuse_cell(w->text, &w->closing, "looks like the label of a row of totals") ||
           gr_hint("Use --footer %" PRIu64 " to leave the row out%s.",
                   gr_footer_from(w->text->source, w->closing.text.at),
                   dialect->has_footer ? "" : ", or --footer 0 to read it");
}

static void note_doubts(const walk *w)
{
    const gr_text *text = w->text;
    const char *file = text->source->name;
    char place[PLACE_MAX];
    if (w->comment.text.at)
        gr_note("%s: line %" PRIu64
                ": \"%.*s\" is taken for a comment; for a row use --comment none",
                file, w->comment.line, GR_SHOWN(w->comment.text));
    if (w->joined.text.at)
        gr_note("%s: line %" PRIu64 ": \"%.*s\" opens a quoted field that spans lines, so those "
                "lines are read as one row",
                file, w->joined.line, GR_SHOWN(w->joined.text));
    if (w->total.text.at && w->rows > 1 && !keeps_totals(&text->dialect))
        gr_note("%s: line %" PRIu64 ": \"%.*s\" may label a row of totals, but is read as data; "
                "--footer 0 says that is meant",
                file, w->total.line, GR_SHOWN(w->total.text));
    if (w->unparsed_count)
        gr_note("%s: %s is no number, and counts as missing (%" PRIu64 " such cell%s)", file,
                format_cell(place, text, &w->unparsed), w->unparsed_count,
                w->unparsed_count == 1 ? "" : "s");
}

bool gr_text_open(gr_text *text, gr_file_source *source, const char *pick,
                  const gr_dialect *dialect, const gr_missing *missing)
{
    *text = (gr_text){.source = source, .dialect = *dialect, .missing = *missing};
    evidence seen = {0};
    walk w = {.text = text, .verb = "checking", .visit = survey_cell, .context = &seen};
    if (!gr_layout_find(&text->layout, source, dialect, pick) ||
        !gr_pick_read(&text->pick, pick, source->name, text->layout.columns, text->layout.header))
        return false;
    watch_quotes(&w, text->layout.header, text->layout.data.line);
    if (!check_index(text) || !walk_rows(&w, UINT64_MAX) || !check_closing_rows(&w) ||
        !choose_mark(text, &seen))
        return false;
    note_doubts(&w);
    bool real = text->mark == '.' ? seen.real_by_point : seen.real_by_comma;
    text->dtype = real ? GPUREDUCE_F64 : GPUREDUCE_I64;
    text->rows = w.rows;
    if (!w.rows && (dialect->skip || dialect->footer))
        gr_note("%s has no rows left after --%s", source->name, dialect->skip ? "skip" : "footer");
    bool row_as_vector = w.rows == 1 && dialect->one_row != GR_ONE_ROW_TABLE;
    text->shape = row_as_vector ? gr_nd_shape_of(text->pick.count, 1)
                                : gr_nd_shape_of(w.rows, text->pick.count);
    return true;
}

void gr_text_note_lost_columns(const gr_text *text)
{
    bool has_columns = text->layout.header.in_row || text->pick.places;
    if (has_columns && text->rows == 1 && text->pick.count > 1 && !text->dialect.one_row)
        gr_note("%s has one row, which is read as a vector of %zu values; to keep its columns use "
                "--one-row table",
                text->source->name, text->pick.count);
}

void gr_text_note_lost_row(const gr_text *text)
{
    const gr_cursor *data = &text->layout.data;
    gr_cursor lines = *data;
    lines.at = text->source->bytes.at;
    lines.end = lines.at + text->source->bytes.length;
    lines.line = 1;
    for (gr_row_kind kind; (kind = gr_cursor_row(&lines));) {
        gr_cursor row = lines;
        gr_string_view shown = gr_cursor_line(&lines);
        if (kind == GR_COMMENT || (row.at >= data->at && row.at < data->end) ||
            gr_row_width(row) != text->layout.width || !gr_row_has_number(row) ||
            gr_labels_total(gr_row_field(row, 0)))
            continue;
        gr_note("%s: line %" PRIu64 ": \"%.*s\" is left out, since this file needs the options "
                "of the first text file too",
                text->source->name, row.line, GR_SHOWN(shown));
        return;
    }
}

static uint64_t place_of(const gr_text *text, const cell *c)
{
    return c->row * text->pick.count + gr_pick_place(&text->pick, c->column);
}

static bool store_cell(walk *w, const cell *c)
{
    const gr_text *text = w->text;
    destination *to = w->context;
    gr_value value;
    if (!gr_number_read(c->text, text->mark, &value)) {
        if (gr_number_form_of(c->text, text->mark))
            return refuse_cell(text, c, "is too large for f64");
        if (!text->missing.allowed)
            return refuse_missing(w, c);
        value = text->missing.value;
    }
    uint64_t at = place_of(text, c);
    if (gr_element_store(to->data, to->dtype, at, value)) {
        if (text->notes_rounding && gr_element_is_rounded(to->data, to->dtype, at, value))
            keep_first(&to->rounded, c);
        return true;
    }
    char problem[GR_VALUE_TEXT_MAX];
    snprintf(problem, sizeof problem, "does not fit %s", gr_dtype_word(to->dtype));
    return refuse_cell(text, c, problem) || (text->missing.among_values && gr_hint(GR_WIDEN_HINT));
}

static bool store_key(walk *w, const cell *c)
{
    const destination *to = w->context;
    return gr_key_read(c->text, (int64_t *)to->data + place_of(w->text, c)) ||
           refuse_cell(w->text, c, "is not an id") ||
           gr_hint("An id is a whole number from -2^63 to 2^64 - 1, written in digits alone.");
}

static void note_rounding(const gr_text *text, const destination *to)
{
    char place[PLACE_MAX];
    bool by_missing = text->missing.allowed && !text->missing.value.is_integer;
    gr_note("%s: %s is rounded, since the values are read as %s%s", text->source->name,
            format_cell(place, text, &to->rounded), gr_dtype_word(to->dtype),
            by_missing ? "; a whole number for --missing keeps whole numbers exact" : "");
}

bool gr_text_read(const gr_text *text, void *data, gpureduce_dtype dtype)
{
    destination to = {.data = data, .dtype = dtype};
    cell_fn *store = text->missing.among_keys ? store_key : store_cell;
    walk w = {.text = text, .verb = "reading", .visit = store, .context = &to};
    if (!walk_rows(&w, text->rows))
        return false;
    if (to.rounded.text.at)
        note_rounding(text, &to);
    return w.rows == text->rows || gr_refuse("%s changed while it was read", text->source->name);
}

void gr_text_close(gr_text *text)
{
    gr_pick_free(&text->pick);
}
