#include "client/cli/formats/decimal_mark.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/missing_cells.h"

#include <inttypes.h>

/* Records what a cell shows about the decimal mark. `mark` is the one that the user gave, or '\0'.
 */
static gr_cell_forms record_evidence(gr_mark_evidence *seen, const gr_cell *c, char mark)
{
    gr_number_form point = mark == ',' ? GR_NOT_A_NUMBER : gr_number_form_of(c->text, '.');
    if (point == GR_DIGITS)
        return (gr_cell_forms){point, point};
    /* Once a number has needed a point, the mark is a point or the table is refused. */
    if (point && seen->only_point.found)
        return (gr_cell_forms){point, GR_NOT_A_NUMBER};
    gr_number_form comma = mark == '.' ? GR_NOT_A_NUMBER : gr_number_form_of(c->text, ',');
    if (point && comma && point != comma)
        gr_keep_first(point == GR_DECIMAL ? &seen->either_point : &seen->either_comma, c);
    else if (!point != !comma)
        gr_keep_first(point ? &seen->only_point : &seen->only_comma, c);
    return (gr_cell_forms){point, comma};
}

bool gr_survey_cell(gr_walk *w, const gr_cell *c, gr_mark_evidence *seen, gr_cell_forms *forms)
{
    *forms = (gr_cell_forms){0};
    if (w->text->missing.skips && gr_is_nan(c->text))
        return true;
    *forms = record_evidence(seen, c, w->text->dialect.decimal);
    return forms->point || forms->comma || gr_accept_missing(w, c);
}

void gr_tally_add(gr_tally *tally, gr_cell_forms forms)
{
    tally->real_by_point |= forms.point >= GR_UNMARKED;
    tally->real_by_comma |= forms.comma >= GR_UNMARKED;
    tally->missing += !forms.point && !forms.comma;
}

gpureduce_dtype gr_tally_dtype(const gr_tally *tally, const gr_text *text)
{
    bool real = (text->mark == '.' ? tally->real_by_point : tally->real_by_comma) ||
                (tally->missing && !text->missing.value.is_integer);
    return real ? GPUREDUCE_F64 : GPUREDUCE_I64;
}

static bool observe_cell(gr_walk *w, const gr_cell *c)
{
    record_evidence(w->context, c, '\0');
    return true;
}

/* Returns the decimal mark that the table's columns show, picked or not. The result is '\0' if they
 * show neither mark, and '?' if they show both. */
static char mark_of_table(const gr_text *text)
{
    gr_text whole = *text;
    gr_mark_evidence seen = {0};
    whole.pick.places = NULL;
    whole.layout.columns = whole.layout.width;
    gr_walk w = {.text = &whole, .verb = "checking", .visit = observe_cell, .context = &seen};
    gr_walk_rows(&w, GR_MARK_SEARCH_ROWS);
    if (seen.only_point.found)
        return seen.only_comma.found ? '?' : '.';
    return seen.only_comma.found ? ',' : '\0';
}

/* Chooses the decimal mark for columns whose numbers are all ambiguous, like 1.234 or 1,234.
 * Returns '\0' if the rest of the table does not decide it. */
static char likeliest_mark(const gr_text *text, const gr_mark_evidence *seen)
{
    char shown = mark_of_table(text);
    /* Spreadsheets separate fields with semicolons in locales where the comma is the decimal
     * mark. */
    bool semicolons = text->layout.data.separator == ';';
    if (shown == '.' || (shown == ',' && (semicolons || !seen->either_point.found)))
        return shown;
    return shown || semicolons || seen->either_comma.found ? '\0' : '.';
}

static const char decimal_hint[] = "Use --decimal point or --decimal comma.";

static bool refuse_both_marks(const gr_text *text, const gr_cell *point, const gr_cell *comma)
{
    bool point_first =
        point->line != comma->line ? point->line < comma->line : point->column < comma->column;
    const gr_cell *first = point_first ? point : comma;
    return gr_refuse_cell(text, point_first ? comma : point,
                          "has another decimal mark than the numbers above it") ||
           gr_hint("Line %" PRIu64 " has \"%.*s\". %s", first->line, GR_SHOWN(first->text),
                   decimal_hint);
}

bool gr_choose_mark(gr_text *text, const gr_mark_evidence *seen)
{
    const gr_kept_cell *point = &seen->only_point;
    const gr_kept_cell *comma = &seen->only_comma;
    const gr_kept_cell *either =
        seen->either_comma.found ? &seen->either_comma : &seen->either_point;
    if (point->found && comma->found)
        return refuse_both_marks(text, &point->cell, &comma->cell);
    if (text->dialect.decimal)
        text->mark = text->dialect.decimal;
    else if (comma->found)
        text->mark = ',';
    else if (point->found || !either->found)
        text->mark = '.';
    else
        text->mark = likeliest_mark(text, seen);
    return text->mark || gr_refuse_cell(text, &either->cell, "may hold decimals or thousands") ||
           gr_hint("%s", decimal_hint);
}
