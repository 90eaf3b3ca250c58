#include "client/cli/formats/missing_cells.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/comments_and_totals.h"
#include "client/cli/formats/number.h"
#include "client/cli/formats/sample.h"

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
    return !(has_number && (w->rows || text->layout.header.in_row)) &&
           gr_walk_hint_at_margins(w, below);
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
