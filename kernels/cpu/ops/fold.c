/* Reduce, scatter, segment, histogram and bincount: sources and groups for one fold.
 *
 * A group that crosses spans leaves a partial result in each, and a second phase joins those
 * pairwise. `accumulate` folds into scratch, and touches `out` only when nothing can fail any more.
 */
#include "kernels/cpu/ops/fold.h"

#include <math.h>

/* Few spans have anything to join, so a part looks at many. */
enum { JOINS_PER_PART = 64 };

/* What a part leaves: of a group that began before its span, and of one that goes on after it. */
typedef enum carry_side { HEAD, TAIL, SIDES } carry_side;

typedef struct carry {
    gr_partial partial;
    gr_scalar cells[]; /* the values, then the extras */
} carry;

static uint64_t span_count(const gr_cpu_run *run)
{
    return gr_ceil_div(run->source.entries + run->groups.count, gr_part_rows(run->source.x.cols));
}

uint64_t gr_span_parts(const gr_cpu_run *run)
{
    return run->groups.count ? gr_saturating_mul(span_count(run), gr_tile_count(run->source.x.cols))
                             : 0;
}

/* How many marks lie before a point of the line. */
static uint64_t group_ends_before(const gr_groups *groups, uint64_t point)
{
    uint64_t low = 0;
    uint64_t high = groups->count;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (gr_group_start(groups, middle) + middle <= point)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

gr_span gr_span_of(const gr_cpu_run *run, uint64_t part)
{
    const gr_groups *groups = &run->groups;
    uint64_t cols = run->source.x.cols;
    uint64_t tiles = gr_max(1, gr_tile_count(cols));
    uint64_t length = gr_group_start(groups, groups->count) + groups->count;
    gr_range line = gr_chunk(length, gr_part_rows(cols), part / tiles);
    gr_range marks = {group_ends_before(groups, line.begin), group_ends_before(groups, line.end)};
    return (gr_span){
        marks, {line.begin - marks.begin, line.end - marks.end}, gr_tile_of(cols, part % tiles)};
}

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

/* Folds groups that lie wholly in the span, and that together fit a block. */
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

/* Completes the group that the head of part `last` ends. */
static void join_group(const gr_cpu_run *run, const gr_span *span, uint64_t last)
{
    uint64_t group = span->groups.begin;
    uint64_t tiles = gr_tile_count(run->source.x.cols);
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
    if (span_count(run) < 2)
        return;
    run->carries = gr_reserve_scratch(run, parts, SIDES * carry_size(run));
    gr_add_phase(run, (gr_phase){.work = join_spans, .parts = gr_ceil_div(parts, JOINS_PER_PART)});
}

static void commit(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_matrix out = gr_matrix_of(&run->job->out, 1);
    gpureduce_dtype work = run->source.work;
    gr_range range = gr_chunk(gr_array_elements(&run->job->out), GR_PART_ELEMENTS, part->number);
    gr_block held;
    for (uint64_t at = range.begin; at < range.end; at += GR_BLOCK) {
        size_t count = gr_block_length(range, at);
        gr_convert(run, &held, work, gr_cell(&out, at, 0), out.dtype, count);
        run->monoid->pair(&held, &held, gr_cell(&run->output.values, 0, at), count);
        gr_convert(run, gr_cell(&out, at, 0), out.dtype, &held, work, count);
    }
}

static double empty_result(const gpureduce_job *job)
{
    switch (job->op) {
    case GPUREDUCE_SUM:
        return 0;
    case GPUREDUCE_PROD:
        return 1;
    case GPUREDUCE_LOGSUMEXP:
        return -INFINITY;
    default:
        return job->fill;
    }
}

void gr_compile_into_outputs(gr_cpu_run *run, void (*compile)(gr_cpu_run *run))
{
    const gpureduce_job *job = run->job;
    gpureduce_dtype work = run->source.work;
    uint64_t cols = run->source.x.cols;
    gr_fold_output *output = &run->output;
    if (job->flags & GPUREDUCE_ACCUMULATE) {
        uint64_t elements = gr_array_elements(&job->out);
        output->values =
            (gr_matrix){gr_reserve_scratch(run, elements, gr_dtype_size(work)), cols, work};
        /* Adding -0 changes nothing, whereas adding +0 would change -0. */
        output->empty = job->op == GPUREDUCE_SUM ? gr_scalar_of(-0.0, work) : run->monoid->identity;
        compile(run);
        gr_add_phase(
            run, (gr_phase){commit, gr_ceil_div(elements, GR_PART_ELEMENTS), GR_PHASE_COMMITS, 0});
        return;
    }
    if (job->op == GPUREDUCE_ARGMIN || job->op == GPUREDUCE_ARGMAX) {
        output->extras = gr_matrix_of(&job->out, cols);
    } else {
        output->values = gr_matrix_of(&job->out, cols);
        output->extras = gr_matrix_of(&job->positions, cols);
    }
    output->empty = gr_scalar_of(empty_result(job), work);
    compile(run);
}

void gr_compile_reduce(gr_cpu_run *run)
{
    const gpureduce_array *x = &run->job->x;
    bool columns = run->job->per == GPUREDUCE_PER_COLUMN;
    run->source.x = gr_matrix_of(x, columns ? x->cols : 1);
    run->source.entries = columns ? x->rows : gr_array_elements(x);
    run->groups = run->job->per == GPUREDUCE_PER_ROW
                      ? (gr_groups){.count = x->rows, .length = x->cols}
                      : (gr_groups){.count = 1, .length = run->source.entries};
    gr_choose_operator(run);
    gr_compile_into_outputs(run, gr_compile_fold);
}

static void compile_by_groups(gr_cpu_run *run)
{
    gr_choose_operator(run);
    if (gr_try_private_sums(run))
        return;
    gr_compile_groups(run);
    gr_compile_gather_check(run);
    gr_compile_into_outputs(run, gr_compile_fold);
}

void gr_compile_grouped(gr_cpu_run *run)
{
    const gpureduce_job *job = run->job;
    run->source = (gr_row_source){.x = gr_matrix_of(&job->x, job->x.cols),
                                  .gather = gr_matrix_of(&job->gather, 1),
                                  .weights = gr_matrix_of(&job->weights, 1),
                                  .entries = gr_job_entries(job)};
    compile_by_groups(run);
}

/* Counting is a scatter of the weights, or of ones. */
void gr_compile_counting(gr_cpu_run *run)
{
    run->source = (gr_row_source){.x = gr_matrix_of(&run->job->weights, 1),
                                  .entries = gr_array_elements(&run->job->x)};
    compile_by_groups(run);
}
