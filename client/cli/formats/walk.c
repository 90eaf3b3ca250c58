#include "client/cli/formats/walk.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/comments_and_totals.h"
#include "client/cli/formats/margins.h"
#include "client/cli/formats/number.h"
#include "client/cli/formats/sample.h"

#include <inttypes.h>
#include <sys/param.h>

void gr_keep_first(gr_kept_cell *kept, const gr_cell *c)
{
    if (kept->found)
        return;
    kept->found = true;
    kept->cell = *c;
    kept->cell.text.length = MIN(c->text.length, sizeof kept->shown);
    kept->cell.text.at = memcpy(kept->shown, c->text.at, kept->cell.text.length);
}

const char *gr_format_cell(char place[GR_PLACE_MAX], const gr_text *text, const gr_cell *c)
{
    gr_string_view name = gr_row_field(text->layout.header, c->column);
    const char *quote = c->text.length ? "\"" : "";
    snprintf(place, GR_PLACE_MAX, "line %" PRIu64 ", column %zu%s%.*s%s: %s%.*s%s", c->line,
             c->column + 1, name.length ? " (" : "", GR_SHOWN(name), name.length ? ")" : "", quote,
             GR_SHOWN(c->text), *quote ? quote : "the cell");
    return place;
}

bool gr_refuse_cell(const gr_text *text, const gr_cell *c, const char *problem)
{
    char place[GR_PLACE_MAX];
    return gr_refuse("%s: %s %s", text->source->name, gr_format_cell(place, text, c), problem);
}

void gr_note_rounded_cell(const gr_text *text, const gr_cell *c, gpureduce_dtype dtype)
{
    char place[GR_PLACE_MAX];
    const gr_missing *missing = &text->missing;
    bool by_missing = missing->allowed && !missing->skips && !missing->value.is_integer;
    gr_note("%s: %s is rounded, since the values are read as %s%s", text->source->name,
            gr_format_cell(place, text, c), gr_dtype_word(dtype),
            by_missing ? "; skip or a whole number for --missing keeps whole numbers exact" : "");
}

/* Returns the value of --footer that would leave out the closing rows. */
static uint64_t closing_footer(const gr_walk *w)
{
    return w->closing_lines + gr_footer_from(w->text->source, w->closing_at);
}

/* Suggests --footer, --header or --skip if the bad row is near the end or the start of the
 * table. */
static bool hint_at_margins(const gr_walk *w, gr_cursor below)
{
    const gr_file_source *source = w->text->source;
    if (gr_cursor_row(&below) == GR_NO_ROW && w->rows && !source->stream)
        return gr_hint("If the line is not part of the table, use --footer %" PRIu64 ".",
                       w->closing.found ? closing_footer(w)
                                        : gr_footer_from(source, w->last_row.at));
    if (w->rows == 0 && !w->text->layout.header.in_row)
        return gr_hint("If the line names the columns, use --header; to pass over it, --skip N.");
    return w->rows < 8 && gr_hint("If the table starts lower down, --skip N passes over N lines.");
}

static bool refuse_width(const gr_walk *w, gr_cursor row)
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

/* A search for a number in one column, or in all the picked ones if that is GR_UNPICKED. */
typedef struct number_search {
    size_t column;
    gr_kept_cell first;
} number_search;

static bool stop_at_number(gr_walk *w, const gr_cell *c)
{
    number_search *search = w->context;
    if (search->column != GR_UNPICKED && c->column != search->column)
        return true;
    gr_keep_first(&search->first, c);
    return !gr_is_number(c->text);
}

/* Returns whether the search meets cells, and none is a number. */
static bool lacks_numbers(const gr_text *text, number_search *search)
{
    gr_walk w = {.text = text, .verb = "checking", .visit = stop_at_number, .context = search};
    return gr_walk_rows(&w, UINT64_MAX) && search->first.found;
}

bool gr_check_index(const gr_text *text)
{
    number_search search = {.column = GR_UNPICKED};
    return !lacks_numbers(text, &search) ||
           gr_refuse_cell(text, &search.first.cell,
                          "is not a number, and the index has no number at all") ||
           gr_hint("An index holds numbers that count from 0. To group by text, use gpureduce "
                   "groupby.");
}

/* Returns whether it is safe to suggest that cells like this one count as missing. It is not if
 * they are more likely the data itself: a column of text, or the labels in an index. */
static bool may_be_missing(const gr_text *text, const gr_cell *c)
{
    number_search search = {.column = text->has_keys ? c->column : GR_UNPICKED};
    return !c->text.length || gr_means_absent(c->text) ||
           (!text->missing.in_index && !lacks_numbers(text, &search));
}

bool gr_refuse_missing(const gr_walk *w, const gr_cell *c)
{
    const gr_text *text = w->text;
    bool by_mark = text->dialect.decimal && gr_is_number(c->text);
    bool suggest = text->missing.hint && may_be_missing(text, c);
    gr_refuse_cell(text, c, c->text.length ? "is not a number" : "is empty");
    if (by_mark)
        return gr_hint("It is one under the other --decimal mark.");
    if (!text->pick.places && text->layout.columns > 1)
        gr_failure_add_hint("To read other columns, pick them: FILE:2, FILE:NAME or FILE:2-4.");
    if (suggest)
        gr_failure_add_hint("%s", text->missing.hint);
    else if (text->has_keys)
        gr_failure_add_hint("--agg folds only numbers. To count rows, give count with no column.");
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

bool gr_accept_missing(gr_walk *w, const gr_cell *c)
{
    if (!w->text->missing.allowed || gr_is_number(c->text))
        return gr_refuse_missing(w, c);
    if (c->text.length && !gr_means_absent(c->text)) {
        gr_keep_first(&w->unparsed, c);
        w->unparsed_count++;
    }
    return true;
}

static bool is_data_below_totals(const gr_walk *w, const gr_cell *label)
{
    return w->text->layout.of_words || !gr_follows_totals(label->text, w->last_row);
}

/* Tracks rows of totals, given the first cell of each row that is not empty. */
static void watch_label(gr_walk *w, const gr_cell *label)
{
    if (gr_labels_total(label->text)) {
        gr_keep_first(&w->total, label);
        if (label->row && !w->closing.found) {
            gr_keep_first(&w->closing, label);
            w->closing_at = label->text.at;
            w->closing_lines = 0;
        }
    } else if (w->closing.found && is_data_below_totals(w, label)) {
        w->closing.found = false;
    }
}

/* Watches for a row that quotes spread over several lines, of which the first and the last each
 * have the table's width. Ditto marks and stray quotes join rows in that way. `below` is the line
 * after the row. */
static void watch_quotes(gr_walk *w, gr_cursor row, uint64_t below)
{
    if (below <= row.line + 1 || w->joined.found)
        return;
    gr_cursor rest = row;
    gr_cell first = {.line = row.line};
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
        gr_keep_first(&w->joined, &first);
}

static bool walk_row(gr_walk *w, gr_cursor *cursor)
{
    const gr_layout *layout = &w->text->layout;
    gr_cell c = {.line = cursor->line, .row = w->rows};
    bool opened = false;
    w->last_row = *cursor;
    for (; gr_cursor_field(cursor, &c.text); c.column++, c.line = cursor->line) {
        gr_file_source_advance(w->text->source, w->verb, c.text.at);
        if (!opened && c.text.length)
            watch_label(w, &c);
        opened |= c.text.length > 0;
        c.quoted = cursor->quoted;
        bool done = true;
        if (c.column >= layout->columns && !w->text->pick.places && c.text.length)
            done =
                gr_refuse_cell(w->text, &c, "stands in a column that is empty in the rows above");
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
static bool walk_comment(gr_walk *w, gr_cursor *cursor)
{
    const gr_text *text = w->text;
    gr_comment_kind kind = text->dialect.has_comment
                               ? gr_declared_comment_kind(&text->layout, *cursor)
                               : gr_comment_kind_of(&text->layout, text->source->bytes.at, *cursor);
    if (kind == GR_ERROR_ROW)
        return walk_row(w, cursor);
    gr_cell whole = {.line = cursor->line};
    whole.text = gr_cursor_line(cursor);
    if (kind == GR_LIKELY_COMMENT)
        gr_keep_first(&w->comment, &whole);
    return kind != GR_COMMENT_OR_ROW ||
           gr_refuse("%s: line %" PRIu64 ": \"%.*s\" may be a comment or a row", text->source->name,
                     whole.line, GR_SHOWN(whole.text)) ||
           gr_hint("Use --comment '#' or --comment none.");
}

bool gr_walk_rows(gr_walk *w, uint64_t max_rows)
{
    gr_cursor *cursor = &w->rest;
    *cursor = w->text->layout.data;
    /* A window ends with a line, so only a quoted field can reach into the next one. */
    bool may_be_cut =
        w->text->source->stream && memchr(cursor->at, '"', (size_t)(cursor->end - cursor->at));
    for (gr_row_kind kind; w->rows < max_rows && (kind = gr_cursor_row(cursor));) {
        if (may_be_cut && gr_row_is_unclosed(*cursor))
            break;
        if (kind == GR_COMMENT ? !walk_comment(w, cursor) : !walk_row(w, cursor))
            return false;
    }
    return true;
}

static bool keeps_totals(const gr_dialect *dialect)
{
    return dialect->has_footer && dialect->footer == 0;
}

/* Refuses a table that ends in a row of totals, which would double every sum if it were read as
 * data. */
static bool check_closing_rows(const gr_walk *w)
{
    const gr_dialect *dialect = &w->text->dialect;
    return !w->closing.found || keeps_totals(dialect) ||
           gr_refuse_cell(w->text, &w->closing.cell, "looks like the label of a row of totals") ||
           gr_hint("Use --footer %" PRIu64 " to leave the row out%s.", closing_footer(w),
                   dialect->has_footer ? "" : ", or --footer 0 to read it");
}

/* Moves a stream's window down to the first row that has not been visited. `part` describes the
 * table's rows in the window. */
static bool slide(gr_walk *w, gr_text *part, gr_file_source *window)
{
    if (w->closing.found)
        w->closing_lines = closing_footer(w) - gr_footer_from(part->source, w->rest.at);
    gr_file_source next;
    bool done = gr_file_source_slide(part->source, w->rest.at, &next);
    gr_file_source_close(window);
    *window = next;
    if (!done)
        return false;
    part->source = window;
    part->layout.data = w->rest;
    part->layout.data.at = w->closing_at = window->bytes.at;
    gr_cut_footer(&part->layout.data, window, &part->dialect);
    return true;
}

/* The source keeps the first window, which holds the header. */
bool gr_walk_table(gr_walk *w)
{
    const gr_text *head = w->text;
    gr_text part = *head;
    gr_file_source window = {0};
    watch_quotes(w, head->layout.header, head->layout.data.line);
    w->text = &part;
    bool done = gr_walk_rows(w, UINT64_MAX);
    while (done && part.source->stream)
        done = slide(w, &part, &window) && gr_walk_rows(w, UINT64_MAX);
    done = done && check_closing_rows(w);
    w->text = head;
    gr_file_source_close(&window);
    return done;
}

void gr_walk_note_doubts(const gr_walk *w)
{
    const gr_text *text = w->text;
    const char *file = text->source->name;
    char place[GR_PLACE_MAX];
    if (w->comment.found)
        gr_note("%s: line %" PRIu64
                ": \"%.*s\" is taken for a comment; for a row use --comment none",
                file, w->comment.cell.line, GR_SHOWN(w->comment.cell.text));
    if (w->joined.found)
        gr_note("%s: line %" PRIu64 ": \"%.*s\" opens a quoted field that spans lines, so those "
                "lines are read as one row",
                file, w->joined.cell.line, GR_SHOWN(w->joined.cell.text));
    if (w->total.found && w->rows > 1 && !keeps_totals(&text->dialect))
        gr_note("%s: line %" PRIu64 ": \"%.*s\" may label a row of totals, but is read as data; "
                "--footer 0 says that is meant",
                file, w->total.cell.line, GR_SHOWN(w->total.cell.text));
    if (w->unparsed_count)
        gr_note("%s: %s is no number, and counts as missing (%" PRIu64 " such cell%s)", file,
                gr_format_cell(place, text, &w->unparsed.cell), w->unparsed_count,
                w->unparsed_count == 1 ? "" : "s");
    if (!w->rows && (text->dialect.skip || text->dialect.footer))
        gr_note("%s has no rows left after --%s", file, text->dialect.skip ? "skip" : "footer");
}
