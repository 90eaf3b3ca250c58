/* Walks the rows of a table, first to check them and infer the decimal mark, and then to store
 * their values. */
#include "client/cli/formats/text.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/comments_and_totals.h"
#include "client/cli/formats/decimal_mark.h"
#include "client/cli/formats/missing_cells.h"

#include <inttypes.h>
#include <math.h>

typedef struct survey {
    gr_mark_evidence marks;
    gr_tally tally;
} survey;

typedef struct destination {
    void *data;
    gpureduce_dtype dtype;
    gr_kept_cell rounded; /* The first whole number that `dtype` cannot hold exactly. */
} destination;

static bool survey_cell(gr_walk *w, const gr_cell *c)
{
    survey *seen = w->context;
    gr_cell_forms forms;
    if (!gr_survey_cell(w, c, &seen->marks, &forms))
        return false;
    gr_tally_add(&seen->tally, forms);
    return true;
}

bool gr_text_open(gr_text *text, gr_file_source *source, const char *pick,
                  const gr_dialect *dialect, const gr_missing *missing)
{
    *text = (gr_text){.source = source, .dialect = *dialect, .missing = *missing};
    survey seen = {0};
    gr_walk w = {.text = text, .verb = "checking", .visit = survey_cell, .context = &seen};
    if (!gr_layout_find(&text->layout, source, dialect, pick, false) ||
        !gr_pick_read(&text->pick, pick, source->name, text->layout.columns, text->layout.header) ||
        (missing->in_index && !gr_check_index(text)) || !gr_walk_table(&w) ||
        !gr_choose_mark(text, &seen.marks))
        return false;
    gr_walk_note_doubts(&w);
    text->dtype = gr_tally_dtype(&seen.tally, text);
    text->rows = w.rows;
    text->has_gaps = missing->skips && seen.tally.missing;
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

static uint64_t place_of(const gr_text *text, const gr_cell *c)
{
    return c->row * text->pick.count + gr_pick_place(&text->pick, c->column);
}

static bool store_cell(gr_walk *w, const gr_cell *c)
{
    const gr_text *text = w->text;
    destination *to = w->context;
    gr_value value;
    if (!gr_number_read(c->text, text->mark, &value)) {
        if (gr_number_form_of(c->text, text->mark))
            return gr_refuse_cell(text, c, "is too large for f64");
        if (!text->missing.allowed)
            return gr_refuse_missing(w, c);
        value = text->missing.value;
    } else if (text->missing.skips && isnan(value.real)) {
        value = text->missing.value;
    }
    uint64_t at = place_of(text, c);
    if (gr_element_store(to->data, to->dtype, at, value)) {
        if (text->notes_rounding && gr_element_is_rounded(to->data, to->dtype, at, value))
            gr_keep_first(&to->rounded, c);
        return true;
    }
    char problem[GR_VALUE_TEXT_MAX];
    snprintf(problem, sizeof problem, "does not fit %s", gr_dtype_word(to->dtype));
    return gr_refuse_cell(text, c, problem) ||
           (text->missing.among_values && gr_hint(GR_WIDEN_HINT));
}

static bool store_key(gr_walk *w, const gr_cell *c)
{
    const destination *to = w->context;
    return gr_key_read(c->text, (int64_t *)to->data + place_of(w->text, c)) ||
           gr_refuse_cell(w->text, c, "is not an id") ||
           gr_hint("An id is a whole number from -2^63 to 2^64 - 1, written in digits alone.");
}

bool gr_text_read(const gr_text *text, void *data, gpureduce_dtype dtype)
{
    destination to = {.data = data, .dtype = dtype};
    gr_cell_fn *store = text->missing.among_keys ? store_key : store_cell;
    gr_walk w = {.text = text, .verb = "reading", .visit = store, .context = &to};
    if (!gr_walk_rows(&w, text->rows))
        return false;
    if (to.rounded.found)
        gr_note_rounded_cell(text, &to.rounded.cell, dtype);
    return w.rows == text->rows || gr_refuse("%s changed while it was read", text->source->name);
}

void gr_text_close(gr_text *text)
{
    gr_pick_free(&text->pick);
}
