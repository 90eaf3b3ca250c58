/* Resolves the numbers, ranges and names in a pick to the columns of a file. */
#include "client/cli/formats/pick.h"

#include "client/cli/base/report.h"
#include "client/cli/formats/number.h"

#include <stdlib.h>

enum { NAMES_SHOWN = 400 }; /* The most bytes of column names that an error message lists. */

typedef struct heading {
    gr_string_view name;
    size_t column;
} heading;

typedef struct table {
    const char *file;
    size_t columns;
    gr_cursor header;
    heading *headings; /* They are sorted by name, and then by column. */
    size_t heading_count;
} table;

static int compare_headings(const void *left, const void *right)
{
    const heading *a = left;
    const heading *b = right;
    int by_name = gr_compare_names(a->name, b->name);
    return by_name ? by_name : (a->column > b->column) - (a->column < b->column);
}

static bool sort_headings(table *t)
{
    gr_cursor header = t->header;
    t->headings = calloc(header.in_row ? t->columns + 1 : 1, sizeof *t->headings);
    if (!t->headings)
        return false;
    for (gr_string_view name; t->heading_count < t->columns && gr_cursor_field(&header, &name);
         t->heading_count++)
        t->headings[t->heading_count] = (heading){name, t->heading_count};
    qsort(t->headings, t->heading_count, sizeof *t->headings, compare_headings);
    return true;
}

/* Finds the first two columns that are called `name`, and returns how many it found. */
static int find_name(const table *t, gr_string_view name, size_t found[2])
{
    size_t at = 0;
    for (size_t end = t->heading_count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (gr_compare_names(t->headings[middle].name, name) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    int count = 0;
    for (; count < 2 && at < t->heading_count && gr_same_name(t->headings[at].name, name); at++)
        found[count++] = t->headings[at].column;
    return count;
}

static bool refuse_name(const table *t, gr_string_view name)
{
    gr_cursor header = t->header;
    if (!header.in_row)
        return gr_refuse("%s has no header, so no column is called \"%.*s\"", t->file,
                         GR_SHOWN(name)) ||
               gr_hint("Pick a column by number, from 1 to %zu.", t->columns);
    char names[NAMES_SHOWN] = "";
    size_t length = 0;
    for (gr_string_view field; length < sizeof names && gr_cursor_field(&header, &field);)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s\"%.*s\"",
                                   length ? ", " : "", GR_SHOWN(field));
    return gr_refuse("%s has no column called \"%.*s\"", t->file, GR_SHOWN(name)) ||
           gr_hint("Its columns are %s%s.", names, length < sizeof names ? "" : "..") ||
           (gr_row_width(t->header) != t->columns &&
            gr_hint("If those are not its names, use --separator or --skip N."));
}

static bool add(gr_pick *pick, const table *t, size_t column)
{
    if (pick->places[column])
        return gr_refuse("%s: column %zu is picked twice", t->file, column + 1);
    pick->places[column] = ++pick->count;
    return true;
}

/* Parses N, N-M, or N-, which runs to the last column. */
static bool read_range(gr_string_view item, size_t columns, uint64_t *first, uint64_t *last)
{
    if (!gr_count_read(gr_string_view_split(&item, '-'), first))
        return false;
    *last = item.at ? columns : *first;
    return !item.length || gr_count_read(item, last);
}

static bool add_item(gr_pick *pick, const table *t, gr_string_view item)
{
    uint64_t first = 0;
    uint64_t last = 0;
    size_t found[2];
    bool is_range = read_range(item, t->columns, &first, &last);
    if (is_range && first >= 1 && first <= last && last <= t->columns) {
        for (size_t column = first - 1; column < last; column++)
            if (!add(pick, t, column))
                return false;
        return true;
    }
    int count = find_name(t, item, found);
    if (count == 1)
        return add(pick, t, found[0]);
    if (count)
        return gr_refuse("%s: columns %zu and %zu are both called \"%.*s\"", t->file, found[0] + 1,
                         found[1] + 1, GR_SHOWN(item)) ||
               gr_hint("Pick one by number.");
    if (is_range)
        return gr_refuse("%s has no column %.*s: its columns count from 1 to %zu", t->file,
                         GR_SHOWN(item), t->columns);
    return refuse_name(t, item);
}

static bool add_list(gr_pick *pick, const table *t, gr_string_view list)
{
    size_t found[2];
    /* A column's name may itself contain a comma, so the whole text is tried first. */
    if (find_name(t, list, found))
        return add_item(pick, t, list);
    while (list.at)
        if (!add_item(pick, t, gr_string_view_trim(gr_string_view_split(&list, ','))))
            return false;
    return true;
}

bool gr_pick_read(gr_pick *pick, const char *text, const char *file, size_t columns,
                  gr_cursor header)
{
    *pick = (gr_pick){.count = text ? 0 : columns};
    if (!text)
        return true;
    table t = {.file = file, .columns = columns, .header = header};
    pick->places = calloc(columns + 1, sizeof *pick->places);
    bool done = pick->places && sort_headings(&t) ? add_list(pick, &t, gr_string_view_of(text))
                                                  : gr_refuse("%s: memory ran out", file);
    free(t.headings);
    return done;
}

const char *gr_pick_first_name(const char *text)
{
    for (gr_string_view list = {text, text ? strlen(text) : 0}; list.at;) {
        uint64_t first = 0;
        uint64_t last = 0;
        gr_string_view item = gr_string_view_trim(gr_string_view_split(&list, ','));
        if (!read_range(item, 0, &first, &last))
            return item.at;
    }
    return NULL;
}

void gr_pick_free(gr_pick *pick)
{
    free(pick->places);
    pick->places = NULL;
}
