#include "client/cli/formats/columns.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/margins.h"
#include "client/cli/formats/sample.h"

#include <inttypes.h>
#include <stdlib.h>

/* Beyond this size, a stream's first window grows only until it holds a sample. */
enum { LARGE_HEAD_BYTES = 16 << 20 };

/* Returns whether the source holds the rows from which the layout and the mark are inferred. */
static bool holds_first_rows(const gr_file_source *source, gr_dialect dialect)
{
    int wanted = source->bytes.length < LARGE_HEAD_BYTES ? GR_MARK_SEARCH_ROWS : GR_SAMPLE_ROWS;
    gr_cursor text = gr_between_margins(source, &dialect);
    for (gr_row_kind kind; wanted >= 0 && (kind = gr_cursor_row(&text)); gr_cursor_line(&text))
        wanted -= kind == GR_FIELDS;
    return wanted < 0;
}

bool gr_columns_open(gr_columns *columns, gr_file_source *source, const char *pick,
                     const gr_dialect *dialect, const gr_missing *missing)
{
    gr_text *text = &columns->text;
    *columns = (gr_columns){
        .text = {.source = source, .dialect = *dialect, .missing = *missing, .has_keys = true}};
    while (source->stream && !holds_first_rows(source, *dialect))
        if (!gr_file_source_extend(source))
            return false;
    if (!gr_layout_find(&text->layout, source, dialect, pick, true))
        return false;
    columns->of = calloc(text->layout.columns, sizeof *columns->of);
    if (pick)
        text->pick.places = calloc(text->layout.columns, sizeof *text->pick.places);
    return (columns->of && (!pick || text->pick.places)) || gr_refuse("memory ran out");
}

static char *name_column(const gr_text *text, size_t number)
{
    gr_cursor header = text->layout.header;
    gr_string_view heading = {0};
    for (size_t at = 0; at <= number; at++)
        if (!gr_cursor_field(&header, &heading))
            heading.length = 0;
    char *name = calloc(heading.length + GR_VALUE_TEXT_MAX, 1);
    if (name && !gr_field_copy(name, heading, header.quoted))
        snprintf(name, GR_VALUE_TEXT_MAX, "%zu", number + 1);
    return name;
}

gr_column *gr_columns_use(gr_columns *columns, size_t number, bool as_keys)
{
    gr_column *column = &columns->of[number];
    gr_pick *pick = &columns->text.pick;
    if (pick->places && !pick->places[number])
        pick->places[number] = ++pick->count;
    column->has_keys |= as_keys;
    column->has_values |= !as_keys;
    if (!column->name)
        column->name = name_column(&columns->text, number);
    return column->name || gr_refuse("memory ran out") ? column : NULL;
}

/* A row may end in a comment, but a key like "Flat 4 # 2" would be cut short by one. */
static bool check_whole_key(const gr_walk *w, const gr_cell *c)
{
    return w->text->dialect.has_comment || !gr_comment_ends_field(&w->last_row, c->text) ||
           gr_refuse_cell(w->text, c, "is followed by #, which may be part of the key") ||
           gr_hint(GR_COMMENT_HINT);
}

static bool keep_cell(gr_walk *w, const gr_cell *c)
{
    gr_columns *columns = w->context;
    gr_column *column = &columns->of[w->text->pick.places ? c->column : 0];
    if (column->has_keys &&
        !(check_whole_key(w, c) && gr_key_column_add(&column->keys, c->text, c->quoted)))
        return false;
    gr_cell_forms forms;
    return !column->has_values || (gr_survey_cell(w, c, &columns->marks, &forms) &&
                                   gr_value_column_add(&column->values, w->text, c, forms));
}

bool gr_columns_read(gr_columns *columns)
{
    gr_text *text = &columns->text;
    gr_walk w = {.text = text, .verb = "reading", .visit = keep_cell, .context = columns};
    if (!gr_walk_table(&w) || !gr_choose_mark(text, &columns->marks))
        return false;
    gr_walk_note_doubts(&w);
    text->rows = w.rows;
    return true;
}

bool gr_columns_store(const gr_columns *columns, const gr_column *column, gr_value missing,
                      void *data, gpureduce_dtype dtype)
{
    for (uint64_t row = 0; row < columns->text.rows; row++) {
        gr_value value = gr_value_column_at(&column->values, &columns->text, row, missing);
        if (gr_element_store(data, dtype, row, value))
            continue;
        char shown[GR_VALUE_TEXT_MAX];
        gr_value_format(shown, value, GPUREDUCE_F64);
        return gr_refuse("%s: row %" PRIu64 ", column %s: %s does not fit %s",
                         columns->text.source->name, row + 1, column->name, shown,
                         gr_dtype_word(dtype)) ||
               gr_hint(GR_WIDEN_HINT);
    }
    return true;
}

void gr_columns_drop_values(gr_columns *columns)
{
    for (size_t number = 0; columns->of && number < columns->text.layout.columns; number++)
        gr_vector_free(&columns->of[number].values.cells);
}

void gr_columns_close(gr_columns *columns)
{
    gr_columns_drop_values(columns);
    for (size_t number = 0; columns->of && number < columns->text.layout.columns; number++) {
        gr_column *column = &columns->of[number];
        free(column->name);
        gr_key_column_free(&column->keys);
    }
    free(columns->of);
    gr_pick_free(&columns->text.pick);
}
