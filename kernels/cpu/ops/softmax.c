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

/* When this is inlined with a `width` of 1, the outer loop is the one that is vectorised. */
static inline void divide_rows(double *restrict shares, const double *sums, size_t count,
                               size_t width)
{
    for (size_t r = 0; r < count; r++)
        for (size_t c = 0; c < width; c++)
            shares[r * width + c] /= sums[c];
}

static void find_shares(const gr_cpu_run *run, double *shares, const gr_rows *rows,
                        const double *maxima, const double *sums)
{
    gr_exponentials(run, shares, rows, maxima);
    if (rows->width == 1)
        divide_rows(shares, sums, rows->count, 1);
    else
        divide_rows(shares, sums, rows->count, rows->width);
}

static void find_logarithms(double *shares, const gr_rows *rows, const double *maxima,
                            const double *sums)
{
    double logarithms[GR_TILE];
    for (size_t c = 0; c < rows->width; c++)
        logarithms[c] = log(sums[c]);
    gr_subtract_row(shares, (const double *)rows->values, maxima, rows);
    gr_subtract_row(shares, shares, logarithms, rows);
}

/* All the values of a column have one result if its maximum is not finite. */
static void overrule_column(const gpureduce_job *job, double *column, const gr_rows *rows,
                            double maximum)
{
    bool masked = maximum == -INFINITY && (job->flags & GPUREDUCE_ZERO_MASKED);
    double result = !masked ? NAN : job->flags & GPUREDUCE_LOG ? -INFINITY : 0;
    for (size_t r = 0; r < rows->count; r++)
        column[r * rows->width] = result;
}

static void normalise_rows(const gr_cpu_run *run, const gr_rows *rows, uint64_t group, gr_tile tile)
{
    gr_matrix out = gr_matrix_of(&run->job->out, run->source.x.cols);
    const double *maxima = (const double *)gr_cell(&run->output.values, group, tile.column);
    const double *sums = (const double *)gr_cell(&run->output.extras, group, tile.column);
    double shares[GR_BLOCK];
    if (run->job->flags & GPUREDUCE_LOG)
        find_logarithms(shares, rows, maxima, sums);
    else
        find_shares(run, shares, rows, maxima, sums);
    for (size_t c = 0; c < tile.width; c++)
        if (!isfinite(maxima[c]))
            overrule_column(run->job, shares + c, rows, maxima[c]);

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
