/* The lookup operation pools bags of rows from one or more tables.
 *
 * A first phase finds the address of each id's row. The bags of all the tables are then one list of
 * groups, which is cut into spans (see spans.h) and into the tiles of the widest table. A narrower
 * table has nothing to do in the later tiles. */
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/carries.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/table/table.h"

#include <math.h>
#include <string.h>

/* These bytes are a row of zeros in any type. They are not const, which keeps them out of the
 * program's file. */
static double zero_row[GR_MAX_TABLE_WIDTH];

/* One table's share of a tile. */
typedef struct strip {
    const gpureduce_array *table;
    gr_range groups;     /* the table's bags */
    gr_tile tile;        /* of the table; it may be empty */
    uint64_t out_column; /* where that tile goes */
} strip;

static gr_range places_of_table(const gr_cpu_run *run, uint64_t number)
{
    uint64_t bags = gr_lookup_bags(run->job);
    return (gr_range){gr_group_start(&run->groups, number * bags),
                      gr_group_start(&run->groups, (number + 1) * bags)};
}

/* Finds the rows of at most GR_BLOCK ids of one table. */
static void find_block(const gr_cpu_run *run, gr_cpu_part *part, size_t number, gr_range block)
{
    const gpureduce_job *job = run->job;
    gr_table table = gr_table_of(&job->tables[number]);
    size_t count = block.end - block.begin;
    const char **found = run->found.rows + block.begin;
    int64_t ids[GR_BLOCK];
    int64_t keyed_rows[GR_BLOCK];
    gr_load_integers(run, ids, &job->index, block.begin, count);
    if (table.block)
        gr_index_find(&table.index, keyed_rows, ids, count);
    for (size_t i = 0; i < count && !part->fault.code; i++) {
        uint64_t row = (uint64_t)(table.block ? keyed_rows[i] : ids[i]);
        found[i] = NULL;
        if ((job->flags & GPUREDUCE_SKIP_PADDING) && ids[i] == job->padding)
            continue;
        if (row < table.count)
            found[i] = gr_table_row(&table, row);
        else if (job->flags & GPUREDUCE_ZERO_INVALID)
            found[i] = (const char *)zero_row;
        else if (!(job->flags & GPUREDUCE_SKIP_INVALID))
            gr_report_fault(part, GPUREDUCE_FAULT_ABSENT, block.begin + i, ids[i], number);
    }
}

static void find_rows(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gpureduce_job *job = run->job;
    gr_range ours = gr_chunk(run->source.entries, GR_PART_KEYS, part->number);
    gr_matrix weights = gr_matrix_of(&job->weights, 1);
    if (weights.dtype)
        gr_convert(run, run->found.weights + ours.begin, GPUREDUCE_F32,
                   gr_cell(&weights, ours.begin, 0), weights.dtype, ours.end - ours.begin);
    for (size_t number = 0; number < job->table_count; number++) {
        gr_range all = places_of_table(run, number);
        gr_range both = {gr_max(all.begin, ours.begin), gr_min(all.end, ours.end)};
        for (uint64_t at = both.begin; at < both.end && !part->fault.code; at += GR_BLOCK)
            find_block(run, part, number, (gr_range){at, at + gr_block_length(both, at)});
    }
}

static strip strip_of(const gr_cpu_run *run, uint64_t group, gr_tile tile)
{
    const gpureduce_job *job = run->job;
    uint64_t bags = gr_lookup_bags(job);
    uint64_t number = group / bags;
    strip own = {&job->tables[number], {number * bags, (number + 1) * bags}, tile, tile.column};
    own.tile.width = gr_min(tile.width, own.table->cols - gr_min(own.table->cols, tile.column));
    for (uint64_t before = 0; before < number; before++)
        own.out_column += job->tables[before].cols;
    return own;
}

/* A partial result counts the ids that count. Its first extra value is the sum of their weights.
 * Its values cover the whole tile of the span, so that carries can be combined whatever their
 * table. */
static void pool_places(const gr_cpu_run *run, const gr_span *span, const strip *own,
                        uint64_t group, gr_partial *into)
{
    gr_range places = gr_span_places(run, span, group);
    gr_bag bag = {.rows = run->found.rows + places.begin,
                  .weights = run->job->weights.dtype ? run->found.weights + places.begin : NULL,
                  .count = places.end - places.begin,
                  .known = gr_min(span->places.end, gr_group_start(&run->groups, own->groups.end)) -
                           places.begin,
                  .dtype = own->table->dtype,
                  .cols = own->table->cols,
                  .column = own->tile.column,
                  .width = own->tile.width,
                  .takes_maximum = run->job->op == GPUREDUCE_MAX};
    if (!bag.width)
        return;
    double weight = 0;
    for (size_t i = 0; i < bag.count; i++) {
        into->count += bag.rows[i] != NULL;
        weight += bag.weights && bag.rows[i] ? bag.weights[i] : 0;
    }
    *(double *)into->extras = weight;
    /* A sum starts at -0, because +0 would turn a row's -0 into +0. */
    gr_repeat(into->values, &(float){bag.takes_maximum ? -INFINITY : -0.0F}, sizeof(float),
              span->tile.width);
    run->simd->pool(into->values, &bag);
}

static void combine_bags(const gr_cpu_run *run, const gr_partial *into, const gr_partial *later,
                         size_t width)
{
    run->monoid->pair(into->values, into->values, later->values, width);
    *(double *)into->extras += *(const double *)later->extras;
}

static const gr_operator pooling = {.combine = combine_bags, .extra = GPUREDUCE_F64};

/* What a bag's pooled rows are divided by, or 0 if its result is zeros. */
static float divisor_of(gpureduce_operator op, const gr_partial *bag)
{
    if (!bag->count)
        return 0;
    if (op == GPUREDUCE_WEIGHTED_MEAN)
        return (float)*(const double *)bag->extras;
    return op == GPUREDUCE_MEAN ? (float)bag->count : 1;
}

static void store_bag(const gr_cpu_run *run, const strip *own, uint64_t group,
                      const gr_partial *bag)
{
    gr_matrix out = gr_matrix_of(&run->job->out, run->job->out.cols);
    float *values = bag->values;
    float divisor = divisor_of(run->job->op, bag);
    size_t width = own->tile.width;
    if (!width)
        return;
    if (divisor == 0) {
        memset(values, 0, width * sizeof *values);
    } else if (divisor != 1) {
#pragma omp simd
        for (size_t c = 0; c < width; c++)
            values[c] /= divisor;
    }
    gr_convert(run, gr_cell(&out, group - own->groups.begin, own->out_column), out.dtype, values,
               GPUREDUCE_F32, width);
}

static void store_joined(const gr_cpu_run *run, uint64_t group, const gr_tile *tile,
                         const gr_partial *whole)
{
    strip own = strip_of(run, group, *tile);
    store_bag(run, &own, group, whole);
}

static void pool_span(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_span span = gr_span_of(run, part->number);
    uint64_t end = gr_min(span.groups.end + 1, run->groups.count);
    strip own = {0};
    for (uint64_t group = span.groups.begin; group < end; group++) {
        if (group >= own.groups.end)
            own = strip_of(run, group, span.tile);
        if (group == span.groups.end) {
            pool_places(run, &span, &own, group, gr_start_carry(run, part->number, GR_TAIL));
        } else if (group == span.groups.begin && gr_has_head(run, &span)) {
            pool_places(run, &span, &own, group, gr_start_carry(run, part->number, GR_HEAD));
        } else {
            _Alignas(64) float values[GR_TILE];
            gr_partial bag = {0, values, &(double){0}, NULL};
            pool_places(run, &span, &own, group, &bag);
            store_bag(run, &own, group, &bag);
        }
    }
}

void gr_compile_lookup(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    uint64_t ids = gr_job_entries(job);
    run->source = (gr_row_source){.entries = ids, .work = GPUREDUCE_F32};
    for (size_t number = 0; number < job->table_count; number++)
        run->source.x.cols = gr_max(run->source.x.cols, job->tables[number].cols);
    run->fold = &pooling;
    run->monoid =
        &run->simd->monoids[GPUREDUCE_F32][job->op == GPUREDUCE_MAX ? job->op : GPUREDUCE_SUM];
    run->store_joined = store_joined;

    if (job->lengths.dtype)
        gr_compile_groups(run);
    else
        run->groups = (gr_groups){.count = job->index.rows, .length = job->index.cols};
    run->found.rows = gr_reserve_scratch(run, ids, sizeof *run->found.rows);
    run->found.weights = gr_reserve_scratch(run, job->weights.dtype ? ids : 0, sizeof(float));
    gr_add_phase(run, (gr_phase){.work = find_rows, .parts = gr_ceil_div(ids, GR_PART_KEYS)});
    gr_add_phase(run, (gr_phase){.work = pool_span, .parts = gr_span_parts(run)});
    gr_compile_carries(run);
}
