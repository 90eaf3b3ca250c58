/* Draws the jobs that write and read tables. */
#include "tests/conformance/drawing.h"

static gpureduce_dtype draw_quantised_dtype(const gr_drawing *draw)
{
    return gr_one_in(draw, 2) ? GPUREDUCE_INT8 : GPUREDUCE_INT4;
}

/* The type and width of a table, which has no rows yet. */
static gpureduce_array draw_table(const gr_drawing *draw, bool quantised)
{
    gpureduce_dtype dtype = quantised ? draw_quantised_dtype(draw) : gr_draw_float_dtype(draw);
    uint64_t cols = gr_draw_columns(draw);
    if (cols <= 1) /* Tables have one column less often than other arrays do. */
        cols = gr_draw_columns(draw);
    cols = cols ? gr_least(cols, GR_MAX_TABLE_WIDTH) : 1;
    return gpureduce_array_at(NULL, dtype, 0, cols + (dtype == GPUREDUCE_INT4 && cols % 2));
}

static void draw_write(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    bool sets = job->operation == GPUREDUCE_SET;
    job->out = draw_table(draw, sets && gr_one_in(draw, 2));
    if (sets && gr_one_in(draw, 10))
        job->out = gpureduce_array_at(NULL, gr_draw_dtype(draw), 0, gr_draw_columns(draw));
    job->x = job->out;
    if (!gr_dtype_is_integer(job->out.dtype) && !gr_one_in(draw, 3))
        job->x.dtype = gr_draw_float_dtype(draw);
    job->x.rows = gr_draw_rows(draw, job->x.cols);
    job->index = gr_draw_integers(draw, job->x.rows);
    job->out.rows = gr_draw_groups(draw, job->x.rows, job->x.cols);
    gr_draw_flags(draw);
}

/* Returns the width of the widest. The tables are often all alike, as a model's are. */
static uint64_t draw_tables(const gr_drawing *draw, gpureduce_array *tables)
{
    static const size_t counts[] = {1, 1, 1, 1, 2, 2, 3, 5, 13, 26, 33, 100, GPUREDUCE_MAX_TABLES};
    size_t count = GR_PICK(draw->random, counts);
    gr_drawing share = {draw->random, draw->job, draw->budget / count + 1, false};
    bool alike = gr_one_in(draw, 2);
    uint64_t widest = 0;
    for (size_t i = 0; i < count; i++) {
        tables[i] = alike && i > 0 ? tables[0] : draw_table(&share, gr_one_in(draw, 3));
        tables[i].rows = gr_draw_size(&share, gr_row_limit(&share, tables[i].cols), false);
        /* Every id is absent from an empty table, so with many tables few may be empty. */
        if (tables[i].rows == 0 && !gr_one_in(draw, count))
            tables[i].rows = 1;
        widest = tables[i].cols > widest ? tables[i].cols : widest;
    }
    draw->job->tables = tables;
    draw->job->table_count = count;
    return widest;
}

static void draw_bags(const gr_drawing *draw, uint64_t widest)
{
    gpureduce_job *job = draw->job;
    uint64_t ids = gr_draw_size(draw, 2 * gr_row_limit(draw, widest), draw->large);
    uint64_t bags = gr_draw_groups(draw, ids / job->table_count, gr_job_result(job, 0).cols);
    job->index = gr_draw_integers(draw, ids);
    if (job->table_count == 1 && gr_one_in(draw, 2)) {
        job->index.cols = bags && !gr_one_in(draw, 3) ? ids / bags : 1;
        job->index.rows = bags;
    } else {
        job->lengths = gr_draw_integers(draw, job->table_count);
        job->lengths.cols = bags;
    }
}

static void draw_lookup(const gr_drawing *draw, gpureduce_array *tables)
{
    static const gpureduce_operator operators[] = {GPUREDUCE_SUM, GPUREDUCE_SUM, GPUREDUCE_MEAN,
                                                   GPUREDUCE_MAX, GPUREDUCE_WEIGHTED_MEAN};
    static const gpureduce_dtype results[] = {GPUREDUCE_F32, GPUREDUCE_F32, GPUREDUCE_F32,
                                              GPUREDUCE_F16, GPUREDUCE_BF16};
    static const uint32_t absences[] = {0, 0, GPUREDUCE_SKIP_INVALID, GPUREDUCE_ZERO_INVALID};
    static const int64_t paddings[] = {0, 0, 1, -1, INT64_MIN, INT64_C(1) << 32};
    gpureduce_job *job = draw->job;
    job->op = GR_PICK(draw->random, operators);
    draw_bags(draw, draw_tables(draw, tables));
    if (job->op == GPUREDUCE_WEIGHTED_MEAN || (job->op != GPUREDUCE_MAX && gr_one_in(draw, 3)))
        job->weights =
            gpureduce_array_at(NULL, gr_draw_float_dtype(draw), job->index.rows, job->index.cols);
    job->flags = GR_PICK(draw->random, absences);
    job->flags |= gr_one_in(draw, 4) ? GPUREDUCE_DETERMINISTIC : 0;
    if (gr_one_in(draw, 4)) {
        job->flags |= GPUREDUCE_SKIP_PADDING;
        job->padding = GR_PICK(draw->random, paddings);
    }
    job->out = gr_job_result(job, 0);
    job->out.dtype = GR_PICK(draw->random, results);
}

static void draw_packed_copy(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    job->x = draw_table(draw, true);
    job->x.rows = gr_draw_rows(draw, job->x.cols);
    job->out = job->x;
}

void gr_trial_draw_table_job(gr_trial *trial, uint64_t seed, uint64_t max_elements)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_LOOKUP, GPUREDUCE_LOOKUP,
                                                     GPUREDUCE_LOOKUP, GPUREDUCE_SET,
                                                     GPUREDUCE_SET,    GPUREDUCE_ADD};
    gr_random random = {seed};
    gr_drawing draw = {.random = &random, .job = &trial->job};
    gpureduce_operation operation =
        gr_one_in(&draw, 30) ? GPUREDUCE_COPY : GR_PICK(&random, operations);
    trial->job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    gr_draw_budget(&draw, max_elements);
    if (operation == GPUREDUCE_LOOKUP)
        draw_lookup(&draw, trial->tables);
    else if (operation == GPUREDUCE_COPY)
        draw_packed_copy(&draw);
    else
        draw_write(&draw);
    gr_finish_trial(&draw, trial, seed);
}
