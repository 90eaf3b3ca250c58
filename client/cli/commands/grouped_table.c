#include "client/cli/commands/grouped_table.h"

#include "client/cli/base/report.h"

#include <inttypes.h>
#include <stdlib.h>

static gr_string_view ranked_cell(const void *context, uint64_t row, char room[GR_VALUE_TEXT_MAX])
{
    const gr_grouped_column *column = context;
    (void)room;
    return gr_key_column_text(&column->source->text->keys,
                              ((const uint32_t *)column->result.data)[row]);
}

static gr_string_view number_cell(const void *context, uint64_t row, char room[GR_VALUE_TEXT_MAX])
{
    const gr_grouped_column *column = context;
    gr_value value = gr_element_load(column->result.data, column->result.dtype, row);
    if (gr_gaps_gives_codes(&column->gaps, column->input.op))
        value = gr_gaps_decode(&column->gaps, value.real, column->fill);
    size_t length =
        column->input.flags & GPUREDUCE_UNSIGNED
            ? (size_t)snprintf(room, GR_VALUE_TEXT_MAX, "%" PRIu64, (uint64_t)value.integer)
            : gr_value_format(room, value, column->result.dtype);
    return (gr_string_view){room, length};
}

static gr_table_column table_column_of(const gr_grouped_column *column, bool is_key)
{
    const gr_column *text = is_key ? column->source->text : NULL;
    bool ranked = text && gr_key_column_is_ranked(&text->keys);
    return (gr_table_column){column->title, ranked && text->keys.has_words,
                             ranked ? ranked_cell : number_cell, column};
}

bool gr_grouped_table_write(gr_output *output, const gr_grouping *grouping)
{
    gr_named_table table = {calloc(grouping->column_count, sizeof *table.columns),
                            grouping->column_count, grouping->groups};
    if (!table.columns)
        return gr_refuse("memory ran out");
    for (size_t number = 0; number < table.column_count; number++)
        table.columns[number] =
            table_column_of(&grouping->columns[number], number < grouping->key_count);
    gr_output_write_table(output, &table);
    free(table.columns);
    return true;
}
