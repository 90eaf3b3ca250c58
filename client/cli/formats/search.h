/* The state of the search for a table's layout, which the steps of that search share. */
#ifndef GR_CLIENT_CLI_FORMATS_SEARCH_H
#define GR_CLIENT_CLI_FORMATS_SEARCH_H

#include "client/cli/base/report.h"
#include "client/cli/formats/dialect.h"
#include "client/cli/formats/sample.h"

#include <inttypes.h>

typedef struct gr_search {
    const char *file;
    const gr_dialect *dialect;
    const char *pick;
    bool has_keys;
    gr_cursor text;
    gr_sample sample;
} gr_search;

#define GR_LINE "%s: line %" PRIu64
/* Expands to the arguments of GR_LINE, followed by those of a "%.*s" that shows the row. */
#define GR_ABOUT(search, row) (search)->file, (row)->start.line, GR_SHOWN(gr_text_of_row(row))

static inline gr_string_view gr_text_of_row(const gr_sample_row *row)
{
    gr_cursor cursor = row->start;
    return gr_cursor_line(&cursor);
}

/* Returns the sample row that contains the picked name, or the first of a list of names; or else
 * -1. */
static inline int gr_picked_row(const gr_search *s)
{
    if (!s->pick)
        return -1;
    gr_string_view list = gr_string_view_of(s->pick);
    int row = gr_sample_find_name(&s->sample, list);
    return row >= 0 ? row : gr_sample_find_name(&s->sample, gr_string_view_split(&list, ','));
}

static inline bool gr_refuse_first_row(const gr_search *s, const gr_sample_row *row)
{
    return gr_refuse(GR_LINE ": \"%.*s\" may be a header or data", GR_ABOUT(s, row)) ||
           gr_hint("Use --header or --no-header, or --skip N if the table starts lower down.");
}

static inline int gr_data_rows(const gr_sample *sample)
{
    return sample->count - sample->first_data;
}

#endif
