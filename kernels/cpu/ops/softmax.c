/* The softmax operation normalises each column within each group.
 *
 * A fold leaves each group's maximum and sum of exponentials in two tables in scratch memory. A
 * later phase reads the same spans again, and writes exp(x - maximum) / sum for each value, or the
 * logarithm of that. A dense softmax has the groups of a reduction along its axis. */
#include "kernels/cpu/core/operators.h"
#include "kernels/cpu/core/rows.h"
#include "kernels/cpu/core/run.h"
#include "kernels/cpu/ops/fold.h"
#include "kernels/cpu/ops/ops.h"
#include "kernels/cpu/ops/spans.h"

#include <math.h>

/* What every value of a group gives if the maximum is not finite. */
static double degenerate_result(const gpureduce_job *job, double maximum)
{
    if (maximum != -INFINITY || !(job->flags & GPUREDUCE_ZERO_MASKED))
        return NAN;
    return job->flags & GPUREDUCE_LOG ? -INFINITY : 0;
}

/* Finishes one column of a block, which holds the exponentials unless the job wants logarithms. */
static void normalise_column(const gpureduce_job *job, double *shares, const gr_rows *rows,
                             size_t column, double maximum, double sum)
{
    size_t end = rows->count * rows->width;
    if (!isfinite(maximum)) {
        for (size_t at = column; at < end; at += rows->width)
            shares[at] = degenerate_result(job, maximum);
    } else if (job->flags & GPUREDUCE_LOG) {
        double logarithm = log(sum);
        for (size_t at = column; at < end; at += rows->width)
            shares[at] = ((const double *)rows->values)[at] - maximum - logarithm;
    } else {
        for (size_t at = column; at < end; at += rows->width)
            shares[at] /= sum;
    }
}

static void normalise_rows(const gr_cpu_run *run, const gr_rows *rows, uint64_t group, gr_tile tile)
{
    gr_matrix out = gr_matrix_of(&run->job->out, run->source.x.cols);
    const double *maxima = (const double *)gr_cell(&run->output.values, group, tile.column);
    const double *sums = (const double *)gr_cell(&run->output.extras, group, tile.column);
    double shares[GR_BLOCK];
    if (!(run->job->flags & GPUREDUCE_LOG))
        gr_exponentials(run, shares, rows, maxima);
    for (size_t c = 0; c < tile.width; c++)
        normalise_column(run->job, shares, rows, c, maxima[c], sums[c]);

    size_t together = run->source.order ? 1 : rows->count;
    for (size_t r = 0; r < rows->count; r += together)
        gr_write_rows(run, &out, gr_entry_of(rows, r), together, tile, shares + r * tile.width,
                      GPUREDUCE_F64);
}

static void normalise_span(const gr_cpu_run *run, gr_cpu_part *part)
{
    gr_span span = gr_span_of(run, part->number);
    uint64_t end = gr_min(span.groups.end + 1, run->groups.count);
    gr_row_reader reader;
    gr_row_reader_start(&reader, run, span.tile, span.places.end);
    for (uint64_t group = span.groups.begin; group < end; group++)
        for (gr_range places = gr_span_places(run, &span, group); places.begin < places.end;) {
            gr_rows rows = gr_read_rows(&reader, &places);
            normalise_rows(run, &rows, group, span.tile);
        }
}

/* Writes the job's `fill` to the rows of the skipped entries, which are placed after the last
 * group. */
static void fill_dropped(const gr_cpu_run *run, gr_cpu_part *part)
{
    const gr_row_source *source = &run->source;
    gr_patch patch = gr_patch_of(source->entries, source->x.cols, part->number);
    uint64_t first = gr_max(patch.rows.begin, gr_group_start(&run->groups, run->groups.count));
    for (uint64_t place = first; place < patch.rows.end; place++)
        gr_fill_row(run, source->order[place] & source->entry_mask, patch.tile);
}

static gr_matrix reserve_table(gr_cpu_run *run)
{
    uint64_t cols = run->source.x.cols;
    return (gr_matrix){gr_reserve_scratch(run, run->groups.count * cols, sizeof(double)), cols,
                       GPUREDUCE_F64};
}

void gr_compile_softmax(gr_cpu_run *run)
{
    const gpureduce_array *x = &run->job->x;
    /* An empty matrix may have any number of rows, each of which would be a group. */
    if (run->job->per && gr_array_elements(x) == 0)
        return;
    run->source =
        (gr_row_source){.x = gr_matrix_of(x, x->cols), .entries = x->rows, .work = GPUREDUCE_F64};
    run->fold = &gr_softmax_operator;
    run->monoid = &run->simd->monoids[GPUREDUCE_F64][GPUREDUCE_MAX];
    if (run->job->per)
        gr_group_along_axis(run);
    else
        gr_compile_groups(run);
    run->output.values = reserve_table(run);
    run->output.extras = reserve_table(run);
    gr_compile_fold(run);
    gr_add_phase(run, (gr_phase){.work = normalise_span, .parts = gr_span_parts(run)});
    if (run->job->index.dtype)
        gr_add_phase(run,
                     (gr_phase){.work = fill_dropped, .parts = gr_patch_count(x->rows, x->cols)});
}
