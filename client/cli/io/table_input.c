#include "client/cli/io/table_input.h"

#include "client/cli/base/report.h"
#include "proto/job/shapes.h"

#include <inttypes.h>
#include <stdlib.h>

static const char whole_input[] = "value";

bool gr_table_input_open(gr_table_input *table, const char *spec, const char *used,
                         const gr_dialect *dialect, const gr_missing *missing)
{
    gr_input *file = &table->file;
    if (!gr_input_name(file, spec, &table->pick))
        return false;
    if (used && table->pick)
        return gr_misuse("%s picks columns, which groupby leaves to --by and --agg", spec);
    if (file->kind == GR_NAMED)
        return !used || gr_refuse("%s is a named array, whose columns cannot be picked", spec) ||
               gr_hint("Save it first: gpureduce get %s -o FILE.npy", spec + 1);
    return gr_input_open_file(file) &&
           (file->kind == GR_TENSOR ||
            gr_columns_open(&table->reader, &file->source, used ? used : table->pick, dialect,
                            missing));
}

static gr_input_column *add_column(gr_table_input *table, gr_string_view name)
{
    gr_input_column *column = calloc(1, sizeof *column);
    gr_input_column **kept = column ? gr_vector_grow(&table->columns, 1, sizeof(void *)) : NULL;
    if (!kept) {
        free(column);
        gr_failure_set(GR_EXIT_REFUSED, "memory ran out");
        return NULL;
    }
    *kept = column;
    column->name = strndup(name.at, name.length);
    return column->name || gr_refuse("memory ran out") ? column : NULL;
}

static bool add_text_column(gr_table_input *table, size_t number, bool as_keys)
{
    const gr_text *text = &table->reader.text;
    gr_column *used = gr_columns_use(&table->reader, number, as_keys);
    if (!used)
        return false;
    bool has_name = text->pick.places || (text->layout.header.in_row && text->layout.columns == 1);
    gr_input_column *column =
        add_column(table, gr_string_view_of(has_name ? used->name : whole_input));
    if (column)
        column->text = used;
    return column != NULL;
}

static bool pick_text(gr_table_input *table, const char *list, bool as_keys)
{
    const gr_layout *layout = &table->reader.text.layout;
    gr_pick pick;
    bool done = gr_pick_read(&pick, list, table->file.source.name, layout->columns, layout->header);
    for (size_t place = 0; done && place < pick.count; place++)
        done = add_text_column(table, gr_pick_column(&pick, place), as_keys);
    gr_pick_free(&pick);
    return done;
}

/* Adds a column or a tensor. If `item` has no text, it adds the whole input. */
static bool add_array(gr_table_input *table, gr_string_view item, bool as_keys)
{
    gr_input_column *column = add_column(table, item.at ? item : gr_string_view_of(whole_input));
    if (!column)
        return false;
    gr_input *array = &column->array;
    array->spec = table->file.spec;
    array->kind = table->file.kind;
    if (array->kind == GR_NAMED)
        return true;
    if (!gr_input_open_tensor(array, &table->file, item.at ? column->name : NULL,
                              &(gr_missing){.among_values = !as_keys}))
        return false;
    array->tensor.holds_keys = as_keys && array->tensor.kind == 'u';
    return !item.at || gr_nd_shape_cols(&array->shape) == 1 ||
           gr_refuse("%s: %s has %" PRIu64 " columns, but each key or aggregate takes one",
                     table->file.source.name, column->name, gr_nd_shape_cols(&array->shape));
}

bool gr_table_input_pick(gr_table_input *table, const char *pick, bool as_keys)
{
    if (table->file.kind == GR_TEXT)
        return pick ? pick_text(table, pick, as_keys) : add_text_column(table, 0, true);
    if (!pick)
        return add_array(table, (gr_string_view){0}, true);
    for (gr_string_view list = gr_string_view_of(pick); list.at;)
        if (!add_array(table, gr_string_view_split(&list, ','), as_keys))
            return false;
    return true;
}

bool gr_table_input_read(gr_table_input *table, gr_remote *remote, bool needs_persistence)
{
    gr_input_kind kind = table->file.kind;
    if (kind == GR_TEXT && !gr_columns_read(&table->reader))
        return false;
    if (kind == GR_NAMED)
        return gr_remote_open(remote) &&
               gr_input_find(&gr_table_input_column(table, 0)->array, remote);
    return needs_persistence ? gr_remote_open(remote) : gr_remote_open_or_start(remote);
}

bool gr_table_input_keys(gr_input_column *column, const gr_remote *remote, gpureduce_input *keys)
{
    if (column->text) {
        gr_key_column *cells = &column->text->keys;
        gpureduce_dtype dtype = gr_key_column_is_ranked(cells) ? GPUREDUCE_I32 : GPUREDUCE_I64;
        keys->array = gpureduce_array_at(NULL, dtype, cells->cells.count, 1);
        return gr_remote_allocate(remote, GPUREDUCE_HOST, &keys->array) &&
               gr_key_column_take(cells, keys->array.data);
    }
    const gr_input *input = &column->array;
    gpureduce_array whole = gr_input_outline(input, gr_input_integer_dtype(input));
    keys->array = gpureduce_array_at(NULL, whole.dtype, gr_array_elements(&whole), 1);
    keys->flags = input->tensor.holds_keys ? GPUREDUCE_UNSIGNED : 0;
    return gr_input_load(input, remote, &keys->array);
}

gpureduce_dtype gr_table_input_dtype(const gr_table_input *table, const gr_input_column *column)
{
    return column->text ? gr_tally_dtype(&column->text->values.tally, &table->reader.text)
                        : column->array.dtype;
}

bool gr_table_input_has_gaps(const gr_table_input *table, const gr_input_column *column)
{
    return column->text && column->text->values.tally.missing && table->reader.text.missing.skips;
}

bool gr_table_input_values(const gr_table_input *table, const gr_input_column *column,
                           const gr_remote *remote, gr_value missing, gpureduce_array *values)
{
    if (!column->text) {
        *values = gr_input_outline(&column->array, values->dtype);
        return gr_input_load(&column->array, remote, values);
    }
    *values = gpureduce_array_at(NULL, values->dtype, table->reader.text.rows, 1);
    return gr_remote_allocate(remote, GPUREDUCE_HOST, values) &&
           gr_columns_store(&table->reader, column->text, missing, values->data, values->dtype);
}

void gr_table_input_close(gr_table_input *table)
{
    for (size_t number = 0; number < table->columns.count; number++) {
        gr_input_column *column = gr_table_input_column(table, number);
        free(column->name);
        gr_input_close(&column->array);
        free(column);
    }
    gr_vector_free(&table->columns);
    gr_columns_close(&table->reader);
    gr_input_close(&table->file);
}
