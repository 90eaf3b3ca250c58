#include "client/cli/formats/walk.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/comments_and_totals.h"
#include "client/cli/formats/margins.h"

#include <inttypes.h>

/* Returns the value of --footer that would leave out the closing rows. */
static uint64_t closing_footer(const gr_walk *w)
{
    return w->closing_lines + gr_footer_from(w->text->source, w->closing_at);
}

bool gr_walk_hint_at_margins(const gr_walk *w, gr_cursor below)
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
           gr_walk_hint_at_margins(w, row);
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
    } else if (w->closing.found && !gr_follows_totals(label->text, w->last_row)) {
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

static gr_comment_kind classify_comment(const gr_walk *w, gr_cursor line)
{
    const gr_text *text = w->text;
    if (text->dialect.has_comment)
        return gr_declared_comment_kind(&text->layout, line);
    if (text->has_keys)
        return gr_comment_kind_among_keys(&text->layout, line, w->rows);
    return gr_comment_kind_of(&text->layout, text->source->bytes.at, line);
}

/* Handles a line that starts with the comment character. It may turn out to be a row. */
static bool walk_comment(gr_walk *w, gr_cursor *cursor)
{
    const gr_text *text = w->text;
    gr_comment_kind kind = classify_comment(w, *cursor);
    if (kind == GR_ERROR_ROW)
        return walk_row(w, cursor);
    gr_cell whole = {.line = cursor->line};
    whole.text = gr_cursor_line(cursor);
    if (kind == GR_LIKELY_COMMENT)
        gr_keep_first(&w->comment, &whole);
    return kind != GR_COMMENT_OR_ROW ||
           gr_refuse("%s: line %" PRIu64 ": \"%.*s\" may be a comment or a row", text->source->name,
                     whole.line, GR_SHOWN(whole.text)) ||
           gr_hint(GR_COMMENT_HINT);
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
