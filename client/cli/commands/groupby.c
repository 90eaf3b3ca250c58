/* The groupby and unique commands. They choose the columns of the result, load what those are
 * computed from, and write them as a table. unique is a groupby that only counts. */
#include "client/cli/args/aggregates.h"
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/grouped_table.h"
#include "client/cli/commands/overflow.h"
#include "client/cli/commands/run.h"
#include "client/cli/commands/usage.h"

#include <math.h>
#include <stdlib.h>

enum { TABLE, INVERSE, OUTPUT_COUNT };

typedef struct groupby {
    const gr_arguments *arguments;
    const char *aggregates;
    gr_remote *remote;
    gr_table_input input;
    gr_vector columns; /* The gr_grouped_column items of `grouping`. */
    gr_grouping grouping;
    gr_output outputs[OUTPUT_COUNT];
} groupby;

static bool takes_ddof(gpureduce_operator op)
{
    return op == GPUREDUCE_VAR || op == GPUREDUCE_STD;
}

/* Checks --agg, and writes the columns of --by and --agg to `used`, as one pick. */
static bool list_columns(const groupby *g, char *used)
{
    bool has_spread = false;
    used = stpcpy(used, g->arguments->by);
    for (gr_string_view list = gr_string_view_of(g->aggregates); list.at;) {
        gr_aggregate_request request;
        if (!gr_aggregate_take(&list, &request))
            return false;
        has_spread |= takes_ddof(request.op);
        if (request.pick.at)
            used += sprintf(used, ",%.*s", (int)request.pick.length, request.pick.at);
    }
    return has_spread || !g->arguments->ddof.given || gr_misuse("--ddof is for var and std");
}

static bool open_outputs(groupby *g)
{
    const gr_arguments *arguments = g->arguments;
    gr_output *table = &g->outputs[TABLE];
    if (!gr_usage_check_outputs(arguments) ||
        !gr_output_open(table, arguments->outputs.items[0], arguments->json))
        return false;
    if (table->format == GR_AS_NPY || table->format == GR_AS_NAME)
        return gr_misuse("%s cannot hold a table whose columns have names", table->spec) ||
               gr_hint("Use .csv, .tsv or .json.");
    return gr_output_open_extra(&g->outputs[INVERSE], arguments->files[GR_POSITIONS],
                                arguments->json);
}

static bool open_input(groupby *g)
{
    const gr_arguments *arguments = g->arguments;
    gr_missing missing = gr_missing_value(&arguments->missing);
    char *used = arguments->by ? malloc(strlen(arguments->by) + strlen(g->aggregates) + 1) : NULL;
    if (arguments->by && !used)
        return gr_refuse("memory ran out");
    bool done =
        (!used || list_columns(g, used)) &&
        gr_table_input_open(&g->input, arguments->operands[0], used, &arguments->dialect, &missing);
    free(used);
    return done;
}

/* Adds a column to the result, which takes over `title`. That is NULL if memory has run out. */
static bool add_column(groupby *g, gpureduce_operator op, gr_input_column *source, char *title)
{
    gr_grouped_column *column = title ? gr_vector_grow(&g->columns, 1, sizeof *column) : NULL;
    if (!column) {
        free(title);
        return gr_refuse("memory ran out");
    }
    *column = (gr_grouped_column){.title = title, .source = source, .input.op = op};
    return true;
}

static bool add_keys(groupby *g)
{
    bool done =
        gr_table_input_pick(&g->input, g->arguments->by ? g->arguments->by : g->input.pick, true);
    for (size_t number = 0; done && number < g->input.columns.count; number++) {
        gr_input_column *source = gr_table_input_column(&g->input, number);
        done = add_column(g, GPUREDUCE_SUM, source, strdup(source->name));
    }
    return done;
}

static char *title_of(gpureduce_operator op, const gr_input_column *source)
{
    char *title = NULL;
    return asprintf(&title, "%s(%s)", gr_word(&gr_operator_words, (int)op), source->name) < 0
               ? NULL
               : title;
}

static bool add_aggregate(groupby *g, const gr_aggregate_request *request)
{
    if (!request->pick.at)
        return add_column(g, request->op, NULL, strdup("count"));
    size_t number = g->input.columns.count;
    char *pick = strndup(request->pick.at, request->pick.length);
    bool done = pick ? gr_table_input_pick(&g->input, pick, false) : gr_refuse("memory ran out");
    free(pick);
    for (; done && number < g->input.columns.count; number++) {
        gr_input_column *source = gr_table_input_column(&g->input, number);
        done = add_column(g, request->op, source, title_of(request->op, source));
    }
    return done;
}

static bool choose_columns(groupby *g)
{
    if (!add_keys(g))
        return false;
    size_t keys = g->columns.count;
    if (keys > GPUREDUCE_MAX_KEYS)
        return gr_misuse("there are %zu key columns, but the most is %d", keys, GPUREDUCE_MAX_KEYS);
    for (gr_string_view list = gr_string_view_of(g->aggregates); list.at;) {
        gr_aggregate_request request;
        if (!gr_aggregate_take(&list, &request) || !add_aggregate(g, &request))
            return false;
    }
    g->grouping = (gr_grouping){.columns = g->columns.items,
                                .column_count = g->columns.count,
                                .key_count = (uint32_t)keys,
                                .flags = g->arguments->flags,
                                .wants_inverse = g->outputs[INVERSE].spec != NULL};
    return true;
}

static bool read_alike(const gr_grouped_column *a, const gr_grouped_column *b)
{
    return a->source && a->source->text && a->source->text == b->source->text &&
           a->gaps.dtype == b->gaps.dtype && a->gaps.needs_codes == b->gaps.needs_codes &&
           a->gaps.stand_in.integer == b->gaps.stand_in.integer;
}

static bool load_codes(const groupby *g, gr_grouped_column *column)
{
    gpureduce_array values = column->input.array;
    gpureduce_array *codes = &column->input.array;
    codes->dtype = GPUREDUCE_F64;
    bool done =
        gr_table_input_values(&g->input, column->source, g->remote, gr_real_value(NAN), codes) &&
        gr_gaps_encode(&column->gaps, &values, codes);
    gpureduce_buffer_free(values.buffer);
    return done;
}

/* Aggregates that read a column in the same way share its array. */
static bool load_values(const groupby *g, gr_grouped_column *column)
{
    const gr_grouping *grouping = &g->grouping;
    for (const gr_grouped_column *other = grouping->columns + grouping->key_count; other < column;
         other++) {
        if (read_alike(other, column)) {
            column->input.array = other->input.array;
            column->gaps = other->gaps;
            return true;
        }
    }
    column->input.array.dtype = column->gaps.dtype;
    return gr_table_input_values(&g->input, column->source, g->remote, column->gaps.stand_in,
                                 &column->input.array) &&
           (!column->gaps.needs_codes || load_codes(g, column));
}

/* Returns the scatter that computes one aggregate, once the grouping has its inverse. */
static gpureduce_job scatter_of(const groupby *g, const gr_grouped_column *column)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, column->input.op);
    job.x = column->input.array;
    job.index = g->grouping.inverse;
    job.out = gr_job_result(&job, g->grouping.groups);
    return job;
}

static bool has_inferred_type(const groupby *g, const gr_grouped_column *column)
{
    return column->source && column->source->text && !g->arguments->dtype;
}

static void note_rounding(const groupby *g, const gr_grouped_column *column)
{
    if (has_inferred_type(g, column) && column->source->text->values.inexact.found &&
        column->gaps.dtype == GPUREDUCE_F64 && column->input.op != GPUREDUCE_COUNT)
        gr_note_rounded_cell(&g->input.reader.text, &column->source->text->values.inexact.cell,
                             GPUREDUCE_F64);
}

static bool load_aggregate(groupby *g, gr_grouped_column *column)
{
    const gr_arguments *arguments = g->arguments;
    gpureduce_input *input = &column->input;
    gpureduce_dtype dtype =
        arguments->dtype ? arguments->dtype : gr_table_input_dtype(&g->input, column->source);
    gpureduce_job fold = gpureduce_job_of(GPUREDUCE_SCATTER, input->op);
    column->gaps = gr_table_input_has_gaps(&g->input, column->source)
                       ? gr_gaps_choose(&fold, dtype)
                       : (gr_gaps){dtype, arguments->missing.value};
    column->fill = arguments->fill;
    input->flags = arguments->flags & GPUREDUCE_SKIP_NAN;
    input->ddof = takes_ddof(input->op) ? (uint32_t)arguments->ddof.value : 0;
    if (!load_values(g, column))
        return false;
    note_rounding(g, column);
    fold = scatter_of(g, column);
    g->grouping.wants_inverse |= has_inferred_type(g, column) && gr_overflow_is_possible(&fold);
    return true;
}

static bool load_columns(groupby *g)
{
    for (size_t number = 0; number < g->grouping.column_count; number++) {
        gr_grouped_column *column = &g->grouping.columns[number];
        if (number < g->grouping.key_count
                ? !gr_table_input_keys(column->source, g->remote, &column->input)
                : column->source && !load_aggregate(g, column))
            return false;
    }
    gr_columns_drop_values(&g->input.reader);
    return true;
}

static void note_overflows(const groupby *g)
{
    for (size_t number = g->grouping.key_count; number < g->grouping.column_count; number++) {
        const gr_grouped_column *column = &g->grouping.columns[number];
        if (has_inferred_type(g, column)) {
            gpureduce_job job = scatter_of(g, column);
            gr_overflow_note(gr_overflow_find(g->remote, &job), &job);
        }
    }
}

static bool write_results(groupby *g)
{
    const gr_grouping *grouping = &g->grouping;
    gr_nd_shape shape = gr_nd_shape_of(grouping->inverse.rows, 1);
    return gr_grouped_table_write(&g->outputs[TABLE], grouping) &&
           (!g->outputs[INVERSE].spec ||
            gr_output_write(&g->outputs[INVERSE], g->remote, &grouping->inverse, &shape));
}

static bool run(groupby *g)
{
    if (!open_outputs(g) || !open_input(g) || !choose_columns(g) ||
        !gr_table_input_read(&g->input, g->remote, g->outputs[INVERSE].format == GR_AS_NAME) ||
        !load_columns(g) || !gr_grouping_run(&g->grouping, g->remote))
        return false;
    note_overflows(g);
    return write_results(g) && gr_outputs_commit(g->outputs, OUTPUT_COUNT);
}

bool gr_run_groupby(const gr_arguments *arguments, gr_remote *remote)
{
    if (arguments->command == GPUREDUCE_GROUPBY && !arguments->by)
        return gr_misuse("groupby needs --by") || gr_hint_usage(GPUREDUCE_GROUPBY);
    groupby g = {.arguments = arguments,
                 .aggregates = arguments->aggregates ? arguments->aggregates : "count",
                 .remote = remote};
    bool done = run(&g);
    for (size_t number = 0; number < g.columns.count; number++)
        free(((gr_grouped_column *)g.columns.items)[number].title);
    gr_vector_free(&g.columns);
    gr_outputs_close(g.outputs, OUTPUT_COUNT);
    gr_table_input_close(&g.input);
    return done;
}
