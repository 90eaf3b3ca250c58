#include "client/cli/args/aggregates.h"

#include "client/cli/args/arguments.h"
#include "client/cli/base/report.h"

static bool opens_item(gr_string_view text)
{
    return memchr(text.at, ':', text.length) ||
           gr_word_find(&gr_operator_words, text.at, text.length) >= 0;
}

bool gr_aggregate_take(gr_string_view *list, gr_aggregate_request *request)
{
    gr_string_view *pick = &request->pick;
    *pick = gr_string_view_split(list, ',');
    gr_string_view word = gr_string_view_trim(gr_string_view_split(pick, ':'));
    if (!gr_operator_read(word, GPUREDUCE_GROUPBY, &request->op))
        return gr_hint("Write each fold as OP:COLUMN, as in --agg sum:price,count.");
    if (!pick->length)
        return (!pick->at && request->op == GPUREDUCE_COUNT) ||
               gr_misuse("%.*s needs a column, as in --agg %.*s:price", GR_SHOWN(word),
                         GR_SHOWN(word));
    for (gr_string_view rest = *list; rest.at; *list = rest) {
        gr_string_view next = gr_string_view_split(&rest, ',');
        if (opens_item(gr_string_view_trim(next)))
            break;
        pick->length += 1 + next.length;
    }
    return true;
}
