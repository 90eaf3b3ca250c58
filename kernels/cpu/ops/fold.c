/* Each part folds one span (see spans.h), and writes the results of the groups that lie wholly in
 * it. A group that crosses spans leaves a partial result, called a carry, in each of them. A second
 * phase combines those carries pairwise. */
#include "kernels/cpu/ops/fold.h"

#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/spans.h"

/* Checking a span for carries to combine is cheap, so each part of that phase takes many spans. */
enum { JOINS_PER_PART = 64 };

/* A part leaves up to two carries. HEAD is for a group that began in an earlier span and ends in
 * this one, and TAIL is for a group that continues into the next span. */
typedef enum carry_side { HEAD, TAIL, SIDES } carry_side;

typedef struct carry {
    gr_partial partial;
    gr_scalar cells[]; /* storage for the partial result's values, and then for its extra values */
} carry;

static bool has_head(const gr_cpu_run *run, const gr_span *span)
{
    return span->groups.begin < span->groups.end &&
           gr_group_start(&run->groups, span->groups.begin) < span->places.begin;
}

static size_t carry_size(const gr_cpu_run *run)
{
    return sizeof(carry) + 2 * gr_tile_width(run->source.x.cols) * sizeof(gr_scalar);
}

static carry *carry_of(const gr_cpu_run *run, uint64_t part, carry_side side)
{
    return (carry *)(run->carries + (part * SIDES + side) * carry_size(run));
}

static void fold_to_carry(gr_row_reader *reader, gr_range places, carry *to)
{
    to->partial = (gr_partial){0, to->cells, to->cells + reader->tile.width};
    gr_fold_places(reader, places, &to->partial);
}

static void finish_group(const gr_cpu_run *run, const gr_partial *partial, size_t width)
{
    if (partial->count) {
        if (run->fold->finish)
            run->fold->finish(run, partial, width);
        return;
    }
    gr_repeat(partial->values, &run->output.empty, gr_dtype_size(run->source.work), width);
    if (run->output.extras.dtype)
        gr_repeat(partial->extras, &(int64_t){-1}, sizeof(int64_t), width);
}

static void store_groups(const gr_cpu_run *run, uint64_t first, size_t count, gr_tile tile,
                         const void *values, const void *extras)
{
    const gr_fold_output *output = &run->output;
    if (output->values.dtype)
        gr_write_rows(run, &output->values, first, count, tile, values, run->source.work);
    if (output->extras.dtype)
        gr_write_rows(run, &output->extras, first, count, tile, extras, run->fold->extra);
}

/* Folds `count` groups that lie wholly within the span, and whose results together fit in a
 * block. */
static void fold_batch(gr_row_reader *reader, const gr_span *span, uint64_t first, size_t count)
{
    const gr_cpu_run *run = reader->run;
    size_t width = span->tile.width;
    size_t row_bytes = width * gr_dtype_size(run->source.work);
    gr_block values;
    gr_block extras;
    for (size_t i = 0; i < count; i++) {
        gr_partial partial = {0, values.bytes + i * row_bytes, extras.i64 + i * width};
        gr_fold_places(reader, gr_span_places(run, span, first + i), &partial);
        finish_group(run, &partial, width);
    }
    store_groups(run, first, count, span->tile, &values, &extras);
}

static void fold_span(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_span span = gr_span_of(run, part->number);
    uint64_t group = span.groups.begin;
    gr_row_reader reader;
    gr_row_reader_start(&reader, run, span.tile, span.places.end);
    if (has_head(run, &span))
        fold_to_carry(&reader, gr_span_places(run, &span, group++),
                      carry_of(run, part->number, HEAD));
    while (group < span.groups.end) {
        size_t count = gr_min(GR_BLOCK / span.tile.width, span.groups.end - group);
        fold_batch(&reader, &span, group, count);
        group += count;
    }
    if (group < run->groups.count)
        fold_to_carry(&reader, gr_span_places(run, &span, group),
                      carry_of(run, part->number, TAIL));
}

/* Finishes the group that ends in the span of part `last`. It combines the TAIL carries of the
 * group's earlier spans pairwise, and then the HEAD carry of this one. */
static void join_group(const gr_cpu_run *run, const gr_span *span, uint64_t last)
{
    uint64_t group = span->groups.begin;
    uint64_t tiles = gr_max(1, gr_tile_count(run->source.x.cols));
    uint64_t start = gr_group_start(&run->groups, group) + group;
    uint64_t first = start / gr_part_rows(run->source.x.cols) * tiles + last % tiles;
    for (uint64_t gap = tiles; first + gap < last; gap *= 2)
        for (uint64_t at = first; at + gap < last; at += 2 * gap)
            gr_combine(run, &carry_of(run, at, TAIL)->partial,
                       &carry_of(run, at + gap, TAIL)->partial, span->tile.width);
    gr_partial *whole = &carry_of(run, first, TAIL)->partial;
    gr_combine(run, whole, &carry_of(run, last, HEAD)->partial, span->tile.width);
    finish_group(run, whole, span->tile.width);
    store_groups(run, group, 1, span->tile, whole->values, whole->extras);
}

static void join_spans(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_range parts = gr_chunk(gr_span_parts(run), JOINS_PER_PART, part->number);
    for (uint64_t number = parts.begin; number < parts.end; number++) {
        gr_span span = gr_span_of(run, number);
        if (has_head(run, &span))
            join_group(run, &span, number);
    }
}

void gr_compile_fold(gr_cpu_run *run)
{
    uint64_t parts = gr_span_parts(run);
    gr_add_phase(run, (gr_phase){.work = fold_span, .parts = parts});
    if (gr_span_count(run) < 2)
        return;
    run->carries = gr_reserve_scratch(run, parts, SIDES * carry_size(run));
    gr_add_phase(run, (gr_phase){.work = join_spans, .parts = gr_ceil_div(parts, JOINS_PER_PART)});
}
