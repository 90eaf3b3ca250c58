/* Draws the usual jobs: their operation, types, shapes and flags. */
#include "proto/job/histogram_edges.h"
#include "tests/conformance/drawing.h"

/* Each draw_OPERATION() returns the number of groups or bins, where the inputs leave it open. */

static uint64_t draw_along_axis(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    gr_draw_x(draw);
    job->per = (gpureduce_per)gr_random_below(draw->random, 3);
    if (job->per != GPUREDUCE_WHOLE && gr_one_in(draw, job->per == GPUREDUCE_PER_ROW ? 3 : 6))
        job->x = gpureduce_array_at(NULL, job->x.dtype, job->x.cols, job->x.rows);
    if (job->operation == GPUREDUCE_SCAN && gr_one_in(draw, 3))
        gr_draw_segments(draw, gr_draw_groups(draw, gr_job_entries(job), 1));
    if (job->operation == GPUREDUCE_REDUCE && job->per == GPUREDUCE_WHOLE &&
        gr_array_elements(&job->x) == 0)
        job->op = gr_one_in(draw, 2) ? GPUREDUCE_LOGSUMEXP : GPUREDUCE_PROD;
    return 0;
}

static uint64_t draw_grouped(const gr_drawing *draw)
{
    static const uint64_t table_widths[] = {40, 64, 100, 256};
    gpureduce_job *job = draw->job;
    bool softmax = job->operation == GPUREDUCE_SOFTMAX;
    gr_draw_x(draw);
    uint64_t entries = job->x.rows;
    /* A table that outgrows a GPU's cache, and whose rows are each looked up several times. */
    bool reused = !softmax && draw->budget >= 1 << 23 && gr_one_in(draw, 2);
    if (reused) {
        job->x.cols = GR_PICK(draw->random, table_widths);
        job->x.rows = gr_row_limit(draw, job->x.cols) - gr_random_below(draw->random, 100);
        entries = 4 * job->x.rows + gr_random_below(draw->random, 1000);
    }
    uint64_t groups = gr_draw_groups(draw, entries, job->x.cols);
    if (job->operation == GPUREDUCE_SCATTER || (softmax && gr_one_in(draw, 2)))
        job->index = gr_draw_integers(draw, entries);
    else
        gr_draw_segments(draw, groups);
    if (softmax) {
        job->groups = job->index.dtype ? groups : 0;
        return groups;
    }
    if (reused || gr_one_in(draw, 3))
        job->gather = gr_draw_integers(draw, entries);
    if (job->gather.dtype && !reused)
        job->x.rows = gr_draw_groups(draw, entries, job->x.cols);
    if (gr_one_in(draw, 3))
        job->weights = gpureduce_array_at(NULL, job->x.dtype, entries, 1);
    return groups;
}

static uint64_t draw_gather(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    gr_draw_x(draw);
    job->index = gr_draw_integers(draw, job->x.rows);
    job->x.rows = gr_draw_groups(draw, job->x.rows, job->x.cols);
    return 0;
}

static uint64_t draw_counting(const gr_drawing *draw)
{
    static const double ranges[][2] = {{0, 1},    {-3, 5},      {0.1, 0.7},     {0, 12},
                                       {0, 4096}, {-1e3, 1e3},  {1e6, 1e6 + 1}, {-1e-3, 0},
                                       {-7, 293}, {-4e18, 4e18}};
    gpureduce_job *job = draw->job;
    if (job->operation == GPUREDUCE_HISTOGRAM) {
        const double *range = GR_PICK(draw->random, ranges);
        job->lo = range[0];
        job->hi = range[1];
        gr_draw_x(draw);
    } else {
        job->x = gr_draw_integers(draw, gr_draw_rows(draw, 1));
    }
    if (gr_one_in(draw, 2))
        job->weights = gpureduce_array_at(NULL, gr_draw_dtype(draw), job->x.rows, job->x.cols);
    uint64_t bins = gr_draw_groups(draw, gr_array_elements(&job->x), 1);
    if (job->operation != GPUREDUCE_HISTOGRAM)
        return bins;
    /* Halving leaves some bins barely wider than the gaps between their edges' values. */
    for (; bins > 1; bins /= 2) {
        gr_bins edges = gr_bins_over(job->lo, job->hi, bins, job->x.dtype);
        if (gr_bins_are_distinct(&edges))
            return bins;
    }
    return 1;
}

static void draw_offsets(const gr_drawing *draw)
{
    static const uint64_t aligns[] = {0, 0, 1, 2, 3, 7, 128, 128, 256, 1000, 5000000011};
    static const uint64_t strides[] = {0, 1, 1, 2, 3, 4096, 6144, 7168};
    gpureduce_job *job = draw->job;
    uint64_t outputs = gr_one_in(draw, 3) ? 1 : 1 + gr_random_below(draw->random, 8);
    bool narrow = gr_one_in(draw, 2);
    job->x = gr_draw_integers(draw, gr_draw_rows(draw, outputs));
    job->align = GR_PICK(draw->random, aligns);
    for (uint64_t k = 0; k < outputs; k++) {
        gpureduce_offsets_output *output = &job->outputs[k];
        output->leading_zero = gr_one_in(draw, 2);
        output->array = gr_draw_integers(draw, job->x.rows + output->leading_zero);
        if (!narrow)
            output->array.dtype = GPUREDUCE_I64;
        output->stride = gr_one_in(draw, 40) ? UINT64_C(1) << 40 : GR_PICK(draw->random, strides);
        if (output->array.dtype == GPUREDUCE_I32 && !gr_one_in(draw, 4))
            output->stride = 1;
    }
}

uint64_t gr_draw_inputs(const gr_drawing *draw)
{
    switch (draw->job->operation) {
    case GPUREDUCE_REDUCE:
    case GPUREDUCE_SCAN:
        return draw_along_axis(draw);
    case GPUREDUCE_SCATTER:
    case GPUREDUCE_SEGMENT:
    case GPUREDUCE_SOFTMAX:
        return draw_grouped(draw);
    case GPUREDUCE_GATHER:
        return draw_gather(draw);
    case GPUREDUCE_HISTOGRAM:
    case GPUREDUCE_BINCOUNT:
        return draw_counting(draw);
    case GPUREDUCE_OFFSETS:
        draw_offsets(draw);
        return 0;
    default:
        gr_draw_x(draw);
        return 0;
    }
}

static void draw_operation(const gr_drawing *draw)
{
    /* An operation with more paths stands here more often. */
    static const gpureduce_operation operations[] = {
        GPUREDUCE_SCATTER,   GPUREDUCE_SCATTER,   GPUREDUCE_SCATTER,  GPUREDUCE_SCATTER,
        GPUREDUCE_SCATTER,   GPUREDUCE_SCATTER,   GPUREDUCE_SEGMENT,  GPUREDUCE_SEGMENT,
        GPUREDUCE_SEGMENT,   GPUREDUCE_REDUCE,    GPUREDUCE_REDUCE,   GPUREDUCE_REDUCE,
        GPUREDUCE_REDUCE,    GPUREDUCE_SCAN,      GPUREDUCE_SCAN,     GPUREDUCE_SCAN,
        GPUREDUCE_SOFTMAX,   GPUREDUCE_SOFTMAX,   GPUREDUCE_OFFSETS,  GPUREDUCE_GATHER,
        GPUREDUCE_HISTOGRAM, GPUREDUCE_HISTOGRAM, GPUREDUCE_BINCOUNT, GPUREDUCE_COPY};
    *draw->job = gpureduce_job_of(GR_PICK(draw->random, operations), GPUREDUCE_SUM);
    uint32_t operators = gr_operation(draw->job->operation)->operators;
    if (!operators || gr_one_in(draw, 3))
        return;
    do
        draw->job->op = (gpureduce_operator)gr_random_below(draw->random, GPUREDUCE_LOGSUMEXP + 1);
    while (!(operators & GR_BIT(draw->job->op)));
}

void gr_trial_draw(gr_trial *trial, uint64_t seed, uint64_t max_elements)
{
    gr_random random = {seed};
    gr_drawing draw = {.random = &random, .job = &trial->job};
    draw_operation(&draw);
    gr_draw_budget(&draw, max_elements);
    uint64_t groups = gr_draw_inputs(&draw);
    gr_draw_flags(&draw);
    if (trial->job.operation != GPUREDUCE_OFFSETS)
        gr_draw_output(&draw, groups);
    gr_finish_trial(&draw, trial, seed);
}
