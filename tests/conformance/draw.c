/* Draws a job's operation, types, shapes and flags. Sizes gather around powers of two and their
 * small multiples, where tiles end and strategies change. */
#include "proto/job/check.h"
#include "proto/job/histogram_edges.h"
#include "tests/conformance/trial.h"

#include <err.h>
#include <inttypes.h>
#include <math.h>

typedef struct drawing {
    gr_random *random;
    gpureduce_job *job;
    uint64_t budget; /* elements in one array */
    bool large;      /* use most of the budget */
} drawing;

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static bool one_in(const drawing *draw, uint64_t times)
{
    return gr_random_one_in(draw->random, times);
}

/* At most `limit` + 1, and with `high`, within a few doublings of it. */
static uint64_t draw_size(const drawing *draw, uint64_t limit, bool high)
{
    static const uint64_t multiples[] = {1, 1, 1, 1, 3, 3, 5, 7};
    if (!high && one_in(draw, 50))
        return 0;
    int top = 63 - __builtin_clzll(limit | 1);
    int bottom = high || one_in(draw, 2) ? top - (high ? 2 : 5) : 0;
    uint64_t power = UINT64_C(1) << gr_random_between(draw->random, bottom < 0 ? 0 : bottom, top);
    if (one_in(draw, 3))
        return least(power + gr_random_below(draw->random, power), limit + 1);
    uint64_t size = power * GR_PICK(draw->random, multiples);
    while (size > limit && size > 1)
        size /= 2;
    return size + (uint64_t)gr_random_between(draw->random, size > 1 ? -1 : 0, 1);
}

static uint64_t draw_columns(const drawing *draw)
{
    static const uint64_t usual[] = {2, 3, 4, 8, 16, 32, 64, 64, 100, 128, 129, 256, 1024};
    if (one_in(draw, 3))
        return 1;
    if (one_in(draw, 5))
        return draw_size(draw, least(draw->budget, one_in(draw, 4) ? 1 << 17 : 1 << 9), false);
    return least(GR_PICK(draw->random, usual), draw->budget);
}

static uint64_t row_limit(const drawing *draw, uint64_t cols)
{
    return draw->budget / (cols ? cols : 1);
}

static uint64_t draw_rows(const drawing *draw, uint64_t cols)
{
    return draw_size(draw, row_limit(draw, cols), draw->large);
}

/* Often few, often about as many as the entries, and sometimes far more. */
static uint64_t draw_groups(const drawing *draw, uint64_t entries, uint64_t cols)
{
    const uint64_t limits[] = {4, 1024, entries / 16 + 1, entries + 1, 1 << 20};
    uint64_t limit = GR_PICK(draw->random, limits);
    if (entries == 0 && one_in(draw, 4))
        return 0;
    return draw_size(draw, least(limit, row_limit(draw, cols)), false);
}

static gpureduce_dtype draw_dtype(const drawing *draw)
{
    static const gpureduce_dtype dtypes[] = {GPUREDUCE_F32, GPUREDUCE_F32, GPUREDUCE_F32,
                                             GPUREDUCE_F64, GPUREDUCE_F16, GPUREDUCE_BF16,
                                             GPUREDUCE_I32, GPUREDUCE_I64};
    return GR_PICK(draw->random, dtypes);
}

static gpureduce_array integer_vector(const drawing *draw, uint64_t rows)
{
    return gpureduce_array_at(NULL, one_in(draw, 2) ? GPUREDUCE_I32 : GPUREDUCE_I64, rows, 1);
}

static void draw_x(const drawing *draw)
{
    uint64_t cols = draw_columns(draw);
    uint64_t rows = draw_rows(draw, cols);
    draw->job->x = gpureduce_array_at(NULL, draw_dtype(draw), rows, cols);
}

static void draw_segments(const drawing *draw, uint64_t groups)
{
    if (one_in(draw, 2))
        draw->job->offsets = integer_vector(draw, groups + 1);
    else
        draw->job->lengths = integer_vector(draw, groups);
}

/* Each draw_OPERATION() returns the number of groups or bins, where the inputs leave it open. */

static uint64_t draw_along_axis(const drawing *draw)
{
    gpureduce_job *job = draw->job;
    draw_x(draw);
    job->per = (gpureduce_per)gr_random_below(draw->random, 3);
    if (job->per != GPUREDUCE_WHOLE && one_in(draw, job->per == GPUREDUCE_PER_ROW ? 3 : 6))
        job->x = gpureduce_array_at(NULL, job->x.dtype, job->x.cols, job->x.rows);
    if (job->operation == GPUREDUCE_SCAN && one_in(draw, 3))
        draw_segments(draw, draw_groups(draw, gr_job_entries(job), 1));
    if (job->operation == GPUREDUCE_REDUCE && job->per == GPUREDUCE_WHOLE &&
        gr_array_elements(&job->x) == 0)
        job->op = one_in(draw, 2) ? GPUREDUCE_LOGSUMEXP : GPUREDUCE_PROD;
    return 0;
}

static uint64_t draw_grouped(const drawing *draw)
{
    static const uint64_t table_widths[] = {40, 64, 100, 256};
    gpureduce_job *job = draw->job;
    bool softmax = job->operation == GPUREDUCE_SOFTMAX;
    draw_x(draw);
    uint64_t entries = job->x.rows;
    /* A table that outgrows a GPU's cache, and whose rows are each looked up several times. */
    bool reused = !softmax && draw->budget >= 1 << 23 && one_in(draw, 2);
    if (reused) {
        job->x.cols = GR_PICK(draw->random, table_widths);
        job->x.rows = row_limit(draw, job->x.cols) - gr_random_below(draw->random, 100);
        entries = 4 * job->x.rows + gr_random_below(draw->random, 1000);
    }
    uint64_t groups = draw_groups(draw, entries, job->x.cols);
    if (job->operation == GPUREDUCE_SCATTER || (softmax && one_in(draw, 2)))
        job->index = integer_vector(draw, entries);
    else
        draw_segments(draw, groups);
    if (softmax) {
        job->groups = job->index.dtype ? groups : 0;
        return groups;
    }
    if (reused || one_in(draw, 3))
        job->gather = integer_vector(draw, entries);
    if (job->gather.dtype && !reused)
        job->x.rows = draw_groups(draw, entries, job->x.cols);
    if (one_in(draw, 3))
        job->weights = gpureduce_array_at(NULL, job->x.dtype, entries, 1);
    return groups;
}

static uint64_t draw_gather(const drawing *draw)
{
    gpureduce_job *job = draw->job;
    draw_x(draw);
    job->index = integer_vector(draw, job->x.rows);
    job->x.rows = draw_groups(draw, job->x.rows, job->x.cols);
    return 0;
}

static uint64_t draw_counting(const drawing *draw)
{
    static const double ranges[][2] = {{0, 1},    {-3, 5},      {0.1, 0.7},     {0, 12},
                                       {0, 4096}, {-1e3, 1e3},  {1e6, 1e6 + 1}, {-1e-3, 0},
                                       {-7, 293}, {-4e18, 4e18}};
    gpureduce_job *job = draw->job;
    if (job->operation == GPUREDUCE_HISTOGRAM) {
        const double *range = GR_PICK(draw->random, ranges);
        job->lo = range[0];
        job->hi = range[1];
        draw_x(draw);
    } else {
        job->x = integer_vector(draw, draw_rows(draw, 1));
    }
    if (one_in(draw, 2))
        job->weights = gpureduce_array_at(NULL, draw_dtype(draw), job->x.rows, job->x.cols);
    uint64_t bins = draw_groups(draw, gr_array_elements(&job->x), 1);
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

static void draw_offsets(const drawing *draw)
{
    static const uint64_t aligns[] = {0, 0, 1, 2, 3, 7, 128, 128, 256, 1000, 5000000011};
    static const uint64_t strides[] = {0, 1, 1, 2, 3, 4096, 6144, 7168};
    gpureduce_job *job = draw->job;
    uint64_t outputs = one_in(draw, 3) ? 1 : 1 + gr_random_below(draw->random, 8);
    bool narrow = one_in(draw, 2);
    job->x = integer_vector(draw, draw_rows(draw, outputs));
    job->align = GR_PICK(draw->random, aligns);
    for (uint64_t k = 0; k < outputs; k++) {
        gpureduce_offsets_output *output = &job->outputs[k];
        output->leading_zero = one_in(draw, 2);
        output->array = integer_vector(draw, job->x.rows + output->leading_zero);
        if (!narrow)
            output->array.dtype = GPUREDUCE_I64;
        output->stride = one_in(draw, 40) ? UINT64_C(1) << 40 : GR_PICK(draw->random, strides);
        if (output->array.dtype == GPUREDUCE_I32 && !one_in(draw, 4))
            output->stride = 1;
    }
}

static uint64_t draw_inputs(const drawing *draw)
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
        draw_x(draw);
        return 0;
    }
}

static void draw_operation(const drawing *draw)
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
    if (!operators || one_in(draw, 3))
        return;
    do
        draw->job->op = (gpureduce_operator)gr_random_below(draw->random, GPUREDUCE_LOGSUMEXP + 1);
    while (!(operators & GR_BIT(draw->job->op)));
}

static void draw_flags(const drawing *draw)
{
    gpureduce_job *job = draw->job;
    /* The later flags are a lookup's. Drawing them here would change what every seed means. */
    for (uint32_t flag = 1; flag <= GPUREDUCE_RESET; flag <<= 1)
        if (one_in(draw, 4))
            job->flags |= flag & gr_operation_flags(gr_operation(job->operation));
    if (job->op != GPUREDUCE_SUM && job->op != GPUREDUCE_PROD && job->op != GPUREDUCE_MIN &&
        job->op != GPUREDUCE_MAX)
        job->flags &= ~(uint32_t)GPUREDUCE_ACCUMULATE;
    if (job->op == GPUREDUCE_VAR || job->op == GPUREDUCE_STD)
        job->ddof = (uint32_t)gr_random_below(draw->random, 3);
}

static void draw_output(const drawing *draw, uint64_t groups)
{
    static const double fills[] = {-1, 7, INFINITY, -INFINITY, /* floats only: */ 0.1, NAN};
    gpureduce_job *job = draw->job;
    const gr_operation_info *info = gr_operation(job->operation);
    gr_error error;
    if (gr_job_output(job, groups, &job->out, &error) != GPUREDUCE_OK)
        errx(1, "drew a bad %s job: %s", info->name, error.message);
    if ((info->parameters & GR_BIT(GR_FILL)) && one_in(draw, 2))
        job->fill = fills[gr_random_below(
            draw->random, GR_COUNT(fills) - (gr_dtype_is_integer(job->out.dtype) ? 2 : 0))];
    if (job->fill != 0 && job->operation == GPUREDUCE_COPY)
        job->flags |= GPUREDUCE_RESET;
    if (job->operation == GPUREDUCE_REDUCE && one_in(draw, 4))
        job->out = gpureduce_array_at(NULL, job->out.dtype, 1, job->out.rows);
    if ((job->op == GPUREDUCE_MIN || job->op == GPUREDUCE_MAX) &&
        (info->optional & GR_BIT(GR_POSITIONS)) && !(job->flags & GPUREDUCE_ACCUMULATE) &&
        one_in(draw, 2))
        job->positions = gpureduce_array_at(NULL, GPUREDUCE_I64, job->out.rows, job->out.cols);
}

static void draw_manner(const drawing *draw, gr_trial *trial)
{
    gpureduce_job *job = draw->job;
    trial->planned = job->index.dtype && gr_job_is(job, GR_TAKES_PLAN) && one_in(draw, 3);
    trial->plan_flags = trial->planned ? job->flags & GPUREDUCE_SKIP_INVALID : 0;
    /* What a plan has dropped stays dropped, whatever the job's own flags. */
    if (trial->planned && one_in(draw, 2))
        job->flags &= ~(uint32_t)GPUREDUCE_SKIP_INVALID;
    trial->captured = one_in(draw, 5);
    trial->chained = trial->captured && one_in(draw, 2);
    trial->after_fault = !trial->planned && one_in(draw, trial->captured ? 2 : 10);
}

static void draw_budget(drawing *draw, uint64_t max_elements)
{
    static const int budget_bits[] = {8, 10, 12, 12, 13, 14, 15, 16, 17, 18};
    draw->large = one_in(draw, 16);
    int bits = draw->large ? (int)gr_random_between(draw->random, 19, 23)
                           : GR_PICK(draw->random, budget_bits);
    draw->budget = least(UINT64_C(1) << bits, max_elements);
}

static void finish_trial(const drawing *draw, gr_trial *trial, uint64_t seed)
{
    gr_error error;
    draw_manner(draw, trial);
    trial->seed = seed;
    if (gr_job_check(&trial->job, &error) != GPUREDUCE_OK)
        errx(1, "seed %" PRIu64 " drew a bad job: %s", seed, error.message);
}

void gr_trial_draw(gr_trial *trial, uint64_t seed, uint64_t max_elements)
{
    gr_random random = {seed};
    drawing draw = {.random = &random, .job = &trial->job};
    draw_operation(&draw);
    draw_budget(&draw, max_elements);
    uint64_t groups = draw_inputs(&draw);
    draw_flags(&draw);
    if (trial->job.operation != GPUREDUCE_OFFSETS)
        draw_output(&draw, groups);
    finish_trial(&draw, trial, seed);
}

/* ---- Tables ---- */

static gpureduce_dtype draw_float_dtype(const drawing *draw)
{
    static const gpureduce_dtype dtypes[] = {GPUREDUCE_F32, GPUREDUCE_F32,  GPUREDUCE_F32,
                                             GPUREDUCE_F16, GPUREDUCE_BF16, GPUREDUCE_F64};
    return GR_PICK(draw->random, dtypes);
}

static gpureduce_dtype draw_quantised_dtype(const drawing *draw)
{
    return one_in(draw, 2) ? GPUREDUCE_INT8 : GPUREDUCE_INT4;
}

/* The type and width of a table, which has no rows yet. */
static gpureduce_array draw_table(const drawing *draw, bool quantised)
{
    gpureduce_dtype dtype = quantised ? draw_quantised_dtype(draw) : draw_float_dtype(draw);
    uint64_t cols = draw_columns(draw);
    if (cols <= 1) /* Tables have one column less often than other arrays do. */
        cols = draw_columns(draw);
    cols = cols ? least(cols, GR_MAX_TABLE_WIDTH) : 1;
    return gpureduce_array_at(NULL, dtype, 0, cols + (dtype == GPUREDUCE_INT4 && cols % 2));
}

static void draw_write(const drawing *draw)
{
    gpureduce_job *job = draw->job;
    bool sets = job->operation == GPUREDUCE_SET;
    job->out = draw_table(draw, sets && one_in(draw, 2));
    if (sets && one_in(draw, 10))
        job->out = gpureduce_array_at(NULL, draw_dtype(draw), 0, draw_columns(draw));
    job->x = job->out;
    if (!gr_dtype_is_integer(job->out.dtype) && !one_in(draw, 3))
        job->x.dtype = draw_float_dtype(draw);
    job->x.rows = draw_rows(draw, job->x.cols);
    job->index = integer_vector(draw, job->x.rows);
    job->out.rows = draw_groups(draw, job->x.rows, job->x.cols);
    draw_flags(draw);
}

/* Returns the width of the widest. The tables are often all alike, as a model's are. */
static uint64_t draw_tables(const drawing *draw, gpureduce_array *tables)
{
    static const size_t counts[] = {1, 1, 1, 1, 2, 2, 3, 5, 13, 26, 33, 100, GPUREDUCE_MAX_TABLES};
    size_t count = GR_PICK(draw->random, counts);
    drawing share = {draw->random, draw->job, draw->budget / count + 1, false};
    bool alike = one_in(draw, 2);
    uint64_t widest = 0;
    for (size_t i = 0; i < count; i++) {
        tables[i] = alike && i > 0 ? tables[0] : draw_table(&share, one_in(draw, 3));
        tables[i].rows = draw_size(&share, row_limit(&share, tables[i].cols), false);
        /* Every id is absent from an empty table, so with many tables few may be empty. */
        if (tables[i].rows == 0 && !one_in(draw, count))
            tables[i].rows = 1;
        widest = tables[i].cols > widest ? tables[i].cols : widest;
    }
    draw->job->tables = tables;
    draw->job->table_count = count;
    return widest;
}

static void draw_bags(const drawing *draw, uint64_t widest)
{
    gpureduce_job *job = draw->job;
    uint64_t ids = draw_size(draw, 2 * row_limit(draw, widest), draw->large);
    uint64_t bags = draw_groups(draw, ids / job->table_count, gr_job_result(job, 0).cols);
    job->index = integer_vector(draw, ids);
    if (job->table_count == 1 && one_in(draw, 2)) {
        job->index.cols = bags && !one_in(draw, 3) ? ids / bags : 1;
        job->index.rows = bags;
    } else {
        job->lengths = integer_vector(draw, job->table_count);
        job->lengths.cols = bags;
    }
}

static void draw_lookup(const drawing *draw, gpureduce_array *tables)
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
    if (job->op == GPUREDUCE_WEIGHTED_MEAN || (job->op != GPUREDUCE_MAX && one_in(draw, 3)))
        job->weights =
            gpureduce_array_at(NULL, draw_float_dtype(draw), job->index.rows, job->index.cols);
    job->flags = GR_PICK(draw->random, absences);
    job->flags |= one_in(draw, 4) ? GPUREDUCE_DETERMINISTIC : 0;
    if (one_in(draw, 4)) {
        job->flags |= GPUREDUCE_SKIP_PADDING;
        job->padding = GR_PICK(draw->random, paddings);
    }
    job->out = gr_job_result(job, 0);
    job->out.dtype = GR_PICK(draw->random, results);
}

static void draw_packed_copy(const drawing *draw)
{
    gpureduce_job *job = draw->job;
    job->x = draw_table(draw, true);
    job->x.rows = draw_rows(draw, job->x.cols);
    job->out = job->x;
}

void gr_trial_draw_table_job(gr_trial *trial, uint64_t seed, uint64_t max_elements)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_LOOKUP, GPUREDUCE_LOOKUP,
                                                     GPUREDUCE_LOOKUP, GPUREDUCE_SET,
                                                     GPUREDUCE_SET,    GPUREDUCE_ADD};
    gr_random random = {seed};
    drawing draw = {.random = &random, .job = &trial->job};
    gpureduce_operation operation =
        one_in(&draw, 30) ? GPUREDUCE_COPY : GR_PICK(&random, operations);
    trial->job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    draw_budget(&draw, max_elements);
    if (operation == GPUREDUCE_LOOKUP)
        draw_lookup(&draw, trial->tables);
    else if (operation == GPUREDUCE_COPY)
        draw_packed_copy(&draw);
    else
        draw_write(&draw);
    finish_trial(&draw, trial, seed);
}

/* ---- Long jobs ---- */

void gr_trial_draw_long_sum(gr_trial *trial, uint64_t seed)
{
    /* The least entries, and ranges of columns and of groups. Consecutive seeds take them in turn.
     */
    static const struct {
        int64_t entries, cols[2], groups[2];
    } shapes[] = {
        {1 << 23, {1, 1}, {49000, 300000}},    /* bins, from where one window is too small */
        {1 << 23, {1, 1}, {1 << 20, 1 << 23}}, /* many bins */
        {1 << 23, {2, 3}, {3200000, 1 << 22}}, /* bins of wider rows */
        {1 << 22, {1, 3}, {100, 20000}},       /* a large window */
        {1 << 20, {8, 20}, {10, 20000}},       /* the same, or a large cache */
        {140000, {48, 52}, {270000, 300000}},  /* claims */
        {30000, {640, 644}, {20000, 40000}},   /* claims of rows wider than a block */
    };
    gr_random random = {seed};
    gpureduce_job *job = &trial->job;
    drawing draw = {.random = &random, .job = job};
    size_t turn = seed % GR_COUNT(shapes);
    int64_t entries = shapes[turn].entries;
    entries = gr_random_between(&random, entries, entries + entries / 8);
    int64_t cols = one_in(&draw, 4)
                       ? gr_random_between(&random, shapes[turn].cols[0], shapes[turn].cols[1])
                       : GR_PICK(&random, shapes[turn].cols);
    *job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job->x = gpureduce_array_at(NULL, one_in(&draw, 2) ? GPUREDUCE_F32 : draw_dtype(&draw),
                                (uint64_t)entries, (uint64_t)cols);
    job->index = integer_vector(&draw, job->x.rows);
    draw_flags(&draw);
    job->flags &= ~(uint32_t)GPUREDUCE_DETERMINISTIC;
    draw_output(&draw, (uint64_t)gr_random_between(&random, shapes[turn].groups[0],
                                                   shapes[turn].groups[1]));
    trial->planned = trial->chained = false;
    trial->plan_flags = 0;
    trial->captured = one_in(&draw, 8);
    trial->after_fault = one_in(&draw, 8);
    trial->seed = seed;
}

/* Ranges of sizes at which a GPU has kernels that smaller jobs never reach. */
typedef struct long_shape {
    gpureduce_operation operation;
    int64_t entries[2], cols[2], groups[2];
    uint32_t operators; /* bits */
    unsigned traits;    /* bits */
} long_shape;

enum { PLAIN = 0, GATHERS = 1, ACCUMULATES = 2 };

enum {
    ANY = INT32_MAX,
    SUMS = GR_BIT(GPUREDUCE_SUM),
    MAXIMA = GR_BIT(GPUREDUCE_MAX),
    RUNNING = SUMS | MAXIMA | GR_BIT(GPUREDUCE_PROD) | GR_BIT(GPUREDUCE_MIN),
    VECTORISED = SUMS | MAXIMA | GR_BIT(GPUREDUCE_MEAN),
    NOT_SUMS = ANY & ~(SUMS | GR_BIT(GPUREDUCE_ARGMIN) | GR_BIT(GPUREDUCE_ARGMAX))
};

static const long_shape long_shapes[] = {
    /* Buckets after no pass, one and two, and those of a sum. */
    {GPUREDUCE_SCATTER, {40000, 400000}, {1, 4}, {1, 300}, NOT_SUMS, PLAIN},
    {GPUREDUCE_SCATTER, {1 << 19, 600000}, {1, 8}, {600, 30000}, NOT_SUMS, PLAIN},
    {GPUREDUCE_SCATTER, {1 << 19, 600000}, {1, 3}, {270000, 900000}, NOT_SUMS, PLAIN},
    {GPUREDUCE_SCATTER, {1 << 19, 600000}, {3, 8}, {100000, 300000}, NOT_SUMS, PLAIN},
    {GPUREDUCE_SCATTER, {1 << 23, 8500000}, {2, 2}, {6400000, 7000000}, SUMS, PLAIN},
    /* A few entries in one launch, and renumbered groups. */
    {GPUREDUCE_SCATTER, {1, 1024}, {1, 70}, {1024, 30000}, RUNNING, GATHERS | ACCUMULATES},
    {GPUREDUCE_SCATTER, {1, 4096}, {5, 20}, {240000, 300000}, RUNNING, ACCUMULATES},
    {GPUREDUCE_SCATTER, {1025, 40000}, {1, 3}, {1800000, 2000000}, RUNNING, GATHERS | ACCUMULATES},
    {GPUREDUCE_SCATTER, {1025, 4096}, {8, 16}, {220000, 300000}, SUMS, GATHERS | ACCUMULATES},
    /* Tiles of narrow rows, of bands and of rows that are looked up. */
    {GPUREDUCE_SEGMENT, {1 << 20, 1200000}, {1, 3}, {1000, 700000}, ANY, PLAIN},
    {GPUREDUCE_SEGMENT, {1 << 20, 1200000}, {1, 2}, {1, 300}, ANY, PLAIN},
    {GPUREDUCE_SEGMENT, {16384, 20000}, {65, 200}, {1, 9000}, ANY, PLAIN},
    {GPUREDUCE_SEGMENT, {1 << 20, 1200000}, {1, 3}, {1, 200000}, ANY, GATHERS},
    {GPUREDUCE_SCATTER, {1 << 20, 1 << 20}, {1, 2}, {1, 200000}, ANY, GATHERS},
    /* Long groups of one column, and short groups of wide rows. */
    {GPUREDUCE_SEGMENT, {200000, 2000000}, {1, 1}, {1, 190}, VECTORISED, PLAIN},
    {GPUREDUCE_SEGMENT, {20000, 200000}, {5, 72}, {16384, 70000}, VECTORISED, GATHERS},
    {GPUREDUCE_SCATTER, {20000, 100000}, {24, 72}, {65536, 70000}, MAXIMA, PLAIN},
    /* A softmax of tiny groups, and one in pieces. */
    {GPUREDUCE_SOFTMAX, {100000, 900000}, {1, 1}, {100000, 200000}, ANY, PLAIN},
    {GPUREDUCE_SOFTMAX, {100000, 2000000}, {1, 1}, {1, 200}, ANY, PLAIN},
    /* Windows of bins. */
    {GPUREDUCE_HISTOGRAM, {3200000, 3300000}, {1, 1}, {9000, 100000}, ANY, PLAIN},
    {GPUREDUCE_BINCOUNT, {3200000, 3300000}, {1, 1}, {9000, 100000}, ANY, PLAIN},
};

static uint64_t draw_between(const drawing *draw, const int64_t range[2])
{
    if (one_in(draw, 3))
        return (uint64_t)GR_PICK(draw->random, ((int64_t[]){range[0], range[1]}));
    return (uint64_t)gr_random_between(draw->random, range[0], range[1]);
}

static void draw_long_inputs(const drawing *draw, const long_shape *shape, uint64_t groups)
{
    gpureduce_job *job = draw->job;
    uint64_t entries = draw_between(draw, shape->entries);
    job->x = gpureduce_array_at(NULL, draw_dtype(draw), (shape->traits & GATHERS) ? 5000 : entries,
                                draw_between(draw, shape->cols));
    if (shape->operation == GPUREDUCE_SCATTER)
        job->index = integer_vector(draw, entries);
    else if (shape->operation == GPUREDUCE_BINCOUNT)
        job->x = integer_vector(draw, entries);
    else if (shape->operation == GPUREDUCE_HISTOGRAM)
        job->hi = 10;
    else
        draw_segments(draw, groups);
    if (shape->traits & GATHERS)
        job->gather = integer_vector(draw, entries);
    if ((shape->traits & GATHERS) && one_in(draw, 2))
        job->weights = gpureduce_array_at(NULL, job->x.dtype, entries, 1);
}

void gr_trial_draw_long_fold(gr_trial *trial, uint64_t seed)
{
    gr_random random = {seed};
    gpureduce_job *job = &trial->job;
    drawing draw = {.random = &random, .job = job};
    const long_shape *shape = &long_shapes[seed % GR_COUNT(long_shapes)];
    *job = gpureduce_job_of(shape->operation, GPUREDUCE_SUM);
    uint32_t operators = gr_operation(shape->operation)->operators & shape->operators;
    if (operators)
        do
            job->op = (gpureduce_operator)gr_random_below(&random, GPUREDUCE_LOGSUMEXP + 1);
        while (!(operators & GR_BIT(job->op)));
    uint64_t groups = draw_between(&draw, shape->groups);
    draw_long_inputs(&draw, shape, groups);
    draw_flags(&draw);
    if (shape->traits & ACCUMULATES)
        job->flags |= GPUREDUCE_ACCUMULATE;
    draw_output(&draw, groups);
    draw_manner(&draw, trial);
    /* These would send the job to the kernels that ordinary trials reach. */
    if (shape->operation == GPUREDUCE_SCATTER && shape->traits == PLAIN) {
        job->flags &= ~(uint32_t)GPUREDUCE_DETERMINISTIC;
        job->positions = (gpureduce_array){0};
        trial->planned = false;
        trial->plan_flags = 0;
    }
    trial->seed = seed;
}
