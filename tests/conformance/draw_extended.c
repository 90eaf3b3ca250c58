/* Draws the operations and options that the usual jobs leave out. */
#include "tests/conformance/drawing.h"

#include <math.h>

/* Each draw_KIND() gets a job that has only its operation, and draws all the rest. */

/* ---- Options of the usual jobs ---- */

static gpureduce_operator draw_operator(const gr_drawing *draw, gpureduce_operation operation)
{
    uint32_t operators = gr_operation(operation)->operators;
    gpureduce_operator op = GPUREDUCE_SUM;
    if (!operators || gr_one_in(draw, 5))
        return op;
    do
        op = (gpureduce_operator)gr_random_below(draw->random, GPUREDUCE_LAST + 1);
    while (!(operators & GR_BIT(op)));
    return op;
}

static void maybe_flag(const gr_drawing *draw, uint32_t flag, uint64_t times)
{
    if (gr_one_in(draw, times))
        draw->job->flags |= flag & gr_operation_flags(gr_operation(draw->job->operation));
}

static void finish_options(const gr_drawing *draw, uint64_t groups)
{
    gpureduce_job *job = draw->job;
    if (job->op >= GPUREDUCE_COUNT)
        job->weights = (gpureduce_array){0};
    gr_draw_flags(draw);
    gr_draw_output(draw, groups);
}

static void draw_picks(const gr_drawing *draw)
{
    static const gpureduce_operator operators[] = {GPUREDUCE_COUNT, GPUREDUCE_FIRST,
                                                   GPUREDUCE_LAST};
    draw->job->op = GR_PICK(draw->random, operators);
    maybe_flag(draw, GPUREDUCE_SKIP_NAN, 2);
    finish_options(draw, gr_draw_inputs(draw));
}

static void draw_skipping(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    job->op = draw_operator(draw, job->operation);
    job->flags = GPUREDUCE_SKIP_NAN;
    uint64_t groups = gr_draw_inputs(draw);
    if (!gr_one_in(draw, 4))
        job->x.dtype = gr_draw_float_dtype(draw);
    if (job->weights.dtype)
        job->weights.dtype = job->x.dtype;
    finish_options(draw, groups);
}

static void draw_elementwise(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    job->op = draw_operator(draw, job->operation);
    job->flags = GPUREDUCE_ELEMENTWISE;
    maybe_flag(draw, GPUREDUCE_SKIP_NAN, 4);
    gr_draw_x(draw);
    job->index = gr_draw_integers(draw, job->x.rows);
    job->index.cols = job->x.cols;
    uint64_t groups = gr_draw_groups(draw, job->x.rows, job->x.cols);
    if (job->operation == GPUREDUCE_GATHER)
        job->x.rows = groups;
    finish_options(draw, groups);
}

/* A number that divides `cols`, and is above 1 if it can be. */
static uint64_t draw_heads(const gr_drawing *draw, uint64_t cols)
{
    static const uint64_t usual[] = {2, 3, 4, 4, 8, 8, 16, 64, 129, UINT64_MAX};
    uint64_t heads = gr_least(GR_PICK(draw->random, usual), cols);
    while (heads && cols % heads)
        heads++;
    return heads ? heads : 1;
}

static void draw_weighted_heads(const gr_drawing *draw)
{
    static const uint64_t widths[] = {2, 6, 12, 24, 32, 96, 192, 300};
    gpureduce_job *job = draw->job;
    if (gr_one_in(draw, 2))
        job->op = (gpureduce_operator)gr_random_below(draw->random, GPUREDUCE_LOGSUMEXP + 1);
    maybe_flag(draw, GPUREDUCE_SKIP_NAN, 6);
    gr_drawing narrow = *draw;
    uint64_t widening = gr_one_in(draw, 2) ? 1 : GR_PICK(draw->random, widths);
    narrow.budget = draw->budget / widening + 1;
    uint64_t groups = gr_draw_inputs(&narrow);
    job->x.cols *= widening;
    job->weights =
        gpureduce_array_at(NULL, job->x.dtype, gr_job_entries(job), draw_heads(draw, job->x.cols));
    finish_options(draw, groups);
}

/* Lines of any length from a few values to millions, along the job's axis. */
static void draw_lines(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    gr_draw_x(draw);
    if (gr_one_in(draw, job->per == GPUREDUCE_PER_ROW ? 2 : 6))
        job->x = gpureduce_array_at(NULL, job->x.dtype, job->x.cols, job->x.rows);
}

static void draw_softmax(const gr_drawing *draw)
{
    static const gpureduce_per axes[] = {GPUREDUCE_WHOLE, GPUREDUCE_WHOLE, GPUREDUCE_PER_COLUMN,
                                         GPUREDUCE_PER_ROW, GPUREDUCE_PER_ROW};
    gpureduce_job *job = draw->job;
    job->per = GR_PICK(draw->random, axes);
    do {
        maybe_flag(draw, GPUREDUCE_LOG, 2);
        maybe_flag(draw, GPUREDUCE_ZERO_MASKED, 3);
    } while (!job->per && !job->flags);
    if (job->per)
        draw_lines(draw);
    finish_options(draw, job->per ? 0 : gr_draw_inputs(draw));
}

static void draw_padded_offsets(const gr_drawing *draw)
{
    static const uint64_t pads[] = {1, 2, 3, 16, 128, 128, 1000, 5000000011, INT64_MAX};
    gr_draw_inputs(draw);
    draw->job->pad_to = GR_PICK(draw->random, pads);
    gr_draw_flags(draw);
}

/* ---- Operations ---- */

static void draw_aggregate(const gr_drawing *draw, gpureduce_input *input, uint64_t entries,
                           uint64_t rows)
{
    uint64_t cols = gr_one_in(draw, 2) ? 1 : gr_draw_columns(draw);
    cols = gr_least(cols, gr_row_limit(draw, rows) + 1);
    input->array = gpureduce_array_at(NULL, gr_draw_dtype(draw), entries, cols);
    input->op = draw_operator(draw, GPUREDUCE_SCATTER);
    input->flags = gr_one_in(draw, 3) ? GPUREDUCE_SKIP_NAN : 0;
    if (input->op == GPUREDUCE_VAR || input->op == GPUREDUCE_STD)
        input->ddof = (uint32_t)gr_random_below(draw->random, 3);
}

static void draw_groupby(const gr_drawing *draw)
{
    static const uint32_t key_counts[] = {1, 1, 1, 1, 2, 2, 3, GPUREDUCE_MAX_KEYS};
    static const uint32_t aggregate_counts[] = {0, 0, 1, 1, 1, 2, 3, GPUREDUCE_MAX_INPUTS};
    gpureduce_job *job = draw->job;
    job->key_count = GR_PICK(draw->random, key_counts);
    uint64_t count =
        gr_least(job->key_count + GR_PICK(draw->random, aggregate_counts), GPUREDUCE_MAX_INPUTS);
    uint64_t entries = gr_draw_rows(draw, gr_one_in(draw, 2) ? count : 16);
    if (draw->large && gr_one_in(draw, 2))
        entries = draw->budget - gr_random_below(draw->random, draw->budget / 16);
    uint64_t capacity = gr_one_in(draw, 2) ? entries : gr_draw_groups(draw, entries, count);
    for (unsigned number = 0; number < count; number++) {
        gpureduce_input *input = &job->inputs[number];
        if (number < job->key_count) {
            input->array = gr_draw_integers(draw, entries);
            input->flags = gr_one_in(draw, 4) ? GPUREDUCE_UNSIGNED : 0;
        } else {
            draw_aggregate(draw, input, entries, entries > capacity ? entries : capacity);
        }
        job->outputs[number].array = gr_job_listed_result(job, number, capacity);
    }
    job->count = gpureduce_array_at(NULL, GPUREDUCE_I64, 1, 1);
    if (gr_one_in(draw, 2))
        job->out = gpureduce_array_at(NULL, GPUREDUCE_I64, capacity, 1);
    if (gr_one_in(draw, 2))
        job->positions = gpureduce_array_at(NULL, GPUREDUCE_I64, entries, 1);
    gr_draw_flags(draw);
    gr_draw_fill(draw, false);
}

static void draw_topk(const gr_drawing *draw)
{
    static const gpureduce_per axes[] = {GPUREDUCE_WHOLE, GPUREDUCE_PER_COLUMN, GPUREDUCE_PER_ROW,
                                         GPUREDUCE_PER_ROW};
    static const uint64_t usual[] = {1, 2, 4, 8, 8, 10, 32, 50, 100, GPUREDUCE_MAX_K};
    gpureduce_job *job = draw->job;
    job->per = GR_PICK(draw->random, axes);
    draw_lines(draw);
    uint64_t k = gr_one_in(draw, 2) ? GR_PICK(draw->random, usual)
                                    : gr_draw_size(draw, GPUREDUCE_MAX_K - 1, false);
    job->k = (uint32_t)gr_least(k, gr_job_entries(job));
    maybe_flag(draw, GPUREDUCE_SMALLEST, 2);
    finish_options(draw, 0);
    if (!gr_one_in(draw, 4))
        job->positions = gpureduce_array_at(NULL, GPUREDUCE_I64, job->out.rows, job->out.cols);
}

static void draw_route(const gr_drawing *draw)
{
    static const uint64_t widths[] = {1, 1, 2, 3, 8};
    static const uint64_t experts[] = {8, 12, 32, 64, 256, 257, 1024};
    static const uint64_t pads[] = {0, 0, 1, 2, 3, 16, 128, 128, 1000};
    gpureduce_job *job = draw->job;
    uint64_t cols = gr_one_in(draw, 50) ? 0 : GR_PICK(draw->random, widths);
    job->index = gr_draw_integers(draw, gr_draw_rows(draw, cols));
    job->index.cols = cols;
    job->pad_to = GR_PICK(draw->random, pads);
    job->groups = gr_one_in(draw, 2)
                      ? GR_PICK(draw->random, experts)
                      : gr_draw_groups(draw, gr_job_entries(job), gr_job_pad_to(job));
    gpureduce_dtype dtype = gr_draw_integers(draw, 0).dtype;
    bool mixed = gr_one_in(draw, 3);
    for (unsigned number = 0; number <= GPUREDUCE_ROUTE_INVERSE; number++) {
        job->outputs[number].array.dtype = mixed ? gr_draw_integers(draw, 0).dtype : dtype;
        job->outputs[number].array = gr_job_listed_result(job, number, 0);
    }
    gr_draw_flags(draw);
}

/* One side of a dot, whose rows are usually picked by an index. */
static void draw_side(const gr_drawing *draw, gpureduce_array *rows, gpureduce_array *index)
{
    if (gr_one_in(draw, 4))
        return;
    *index = gr_draw_integers(draw, rows->rows);
    rows->rows = gr_draw_groups(draw, rows->rows, rows->cols);
}

static void draw_dot(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    draw_lines(draw);
    job->x.dtype = gr_draw_float_dtype(draw);
    job->y = job->x;
    draw_side(draw, &job->x, &job->gather);
    draw_side(draw, &job->y, &job->index);
    job->heads = gr_one_in(draw, 2) ? draw_heads(draw, job->x.cols) : gr_one_in(draw, 2);
    finish_options(draw, 0);
}

static void draw_histogramdd(const gr_drawing *draw)
{
    gpureduce_job *job = draw->job;
    uint64_t cols = 1 + gr_random_below(draw->random, GR_MAX_GRID_COLUMNS);
    uint64_t rows = gr_draw_rows(draw, cols);
    job->x = gpureduce_array_at(NULL, gr_draw_dtype(draw), rows, cols);
    double cells = (double)gr_draw_groups(draw, rows, 1) + 1;
    for (uint64_t column = 0; column < cols; column++) {
        double share = column + 1 < cols ? gr_random_unit(draw->random) : 1;
        uint64_t bins = (uint64_t)pow(cells, share);
        job->inputs[column].array = gpureduce_array_at(NULL, GPUREDUCE_F64, bins + 1, 1);
        cells = fmax(1, cells / (double)bins);
    }
    if (gr_one_in(draw, 2))
        job->weights = gpureduce_array_at(NULL, gr_draw_dtype(draw), rows, 1);
    finish_options(draw, 0);
}

/* A kind with more paths stands here more often. */
static const struct kind {
    gpureduce_operation operation;
    void (*draw)(const gr_drawing *draw);
} kinds[] = {{GPUREDUCE_REDUCE, draw_picks},
             {GPUREDUCE_SCATTER, draw_picks},
             {GPUREDUCE_SEGMENT, draw_picks},
             {GPUREDUCE_REDUCE, draw_skipping},
             {GPUREDUCE_SCATTER, draw_skipping},
             {GPUREDUCE_SCATTER, draw_skipping},
             {GPUREDUCE_SEGMENT, draw_skipping},
             {GPUREDUCE_SCAN, draw_skipping},
             {GPUREDUCE_SCATTER, draw_elementwise},
             {GPUREDUCE_SCATTER, draw_elementwise},
             {GPUREDUCE_GATHER, draw_elementwise},
             {GPUREDUCE_SCATTER, draw_weighted_heads},
             {GPUREDUCE_SEGMENT, draw_weighted_heads},
             {GPUREDUCE_SOFTMAX, draw_softmax},
             {GPUREDUCE_SOFTMAX, draw_softmax},
             {GPUREDUCE_SOFTMAX, draw_softmax},
             {GPUREDUCE_OFFSETS, draw_padded_offsets},
             {GPUREDUCE_GROUPBY, draw_groupby},
             {GPUREDUCE_GROUPBY, draw_groupby},
             {GPUREDUCE_GROUPBY, draw_groupby},
             {GPUREDUCE_TOPK, draw_topk},
             {GPUREDUCE_TOPK, draw_topk},
             {GPUREDUCE_TOPK, draw_topk},
             {GPUREDUCE_ROUTE, draw_route},
             {GPUREDUCE_ROUTE, draw_route},
             {GPUREDUCE_DOT, draw_dot},
             {GPUREDUCE_HISTOGRAMDD, draw_histogramdd}};

static void draw_kind(const gr_drawing *draw, const struct kind *kind, gr_trial *trial,
                      uint64_t seed)
{
    trial->job = gpureduce_job_of(kind->operation, GPUREDUCE_SUM);
    kind->draw(draw);
    gr_finish_trial(draw, trial, seed);
}

void gr_trial_draw_extended(gr_trial *trial, uint64_t seed, uint64_t max_elements)
{
    gr_random random = {seed};
    gr_drawing draw = {.random = &random, .job = &trial->job};
    const struct kind *kind = &GR_PICK(&random, kinds);
    gr_draw_budget(&draw, max_elements);
    draw_kind(&draw, kind, trial, seed);
}

void gr_trial_draw_long_extended(gr_trial *trial, uint64_t seed)
{
    /* A GPU numbers keys in another way once there are 2^22 entries. */
    enum { BUDGET = 9 << 19 };
    gr_random random = {seed};
    gr_drawing draw = {.random = &random, .job = &trial->job, .budget = BUDGET, .large = true};
    draw_kind(&draw, &kinds[seed % GR_COUNT(kinds)], trial, seed);
}
