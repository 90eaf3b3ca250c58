/* Draws jobs so long that a GPU has kernels of their own for them. */
#include "tests/conformance/drawing.h"

void gr_trial_draw_long_sum(gr_trial *trial, uint64_t seed)
{
    /* The least entries, and ranges of columns and of groups. Consecutive seeds take them in turn.
     */
    static const struct {
        int64_t entries, cols[2], groups[2];
    } shapes[] = {
        {1 << 23, {1, 1}, {49000, 400000}}, /* teams and bins, from where one window is too small */
        {1 << 23, {1, 1}, {1 << 20, 1 << 23}}, /* many bins */
        {1 << 23, {2, 3}, {3200000, 1 << 22}}, /* bins of wider rows */
        {1 << 22, {1, 3}, {100, 20000}},       /* a large window */
        {1 << 20, {8, 20}, {10, 20000}},       /* the same, or a large cache */
        {140000, {48, 52}, {270000, 300000}},  /* claims */
        {30000, {640, 644}, {20000, 40000}},   /* claims of rows wider than a block */
    };
    gr_random random = {seed};
    gpureduce_job *job = &trial->job;
    gr_drawing draw = {.random = &random, .job = job};
    size_t turn = seed % GR_COUNT(shapes);
    int64_t entries = shapes[turn].entries;
    entries = gr_random_between(&random, entries, entries + entries / 8);
    int64_t cols = gr_one_in(&draw, 4)
                       ? gr_random_between(&random, shapes[turn].cols[0], shapes[turn].cols[1])
                       : GR_PICK(&random, shapes[turn].cols);
    *job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job->x = gpureduce_array_at(NULL, gr_one_in(&draw, 2) ? GPUREDUCE_F32 : gr_draw_dtype(&draw),
                                (uint64_t)entries, (uint64_t)cols);
    job->index = gr_draw_integers(&draw, job->x.rows);
    gr_draw_flags(&draw);
    job->flags &= ~(uint32_t)GPUREDUCE_DETERMINISTIC;
    gr_draw_output(&draw, (uint64_t)gr_random_between(&random, shapes[turn].groups[0],
                                                      shapes[turn].groups[1]));
    trial->planned = trial->chained = false;
    trial->plan_flags = 0;
    trial->captured = gr_one_in(&draw, 8);
    trial->after_fault = gr_one_in(&draw, 8);
    trial->seed = seed;
}

/* Ranges of sizes at which a GPU has kernels that smaller jobs never reach. */
typedef struct long_shape {
    gpureduce_operation operation;
    int64_t entries[2], cols[2], groups[2];
    uint32_t operators; /* bits */
    unsigned traits;    /* bits */
} long_shape;

enum { PLAIN = 0, GATHERS = 1, ACCUMULATES = 2, NO_HALVES = 4, PER_COLUMN = 8 };

enum {
    ANY = INT32_MAX,
    SUMS = GR_BIT(GPUREDUCE_SUM),
    MAXIMA = GR_BIT(GPUREDUCE_MAX),
    COUNTS = GR_BIT(GPUREDUCE_COUNT),
    RUNNING = SUMS | MAXIMA | GR_BIT(GPUREDUCE_PROD) | GR_BIT(GPUREDUCE_MIN),
    VECTORISED = SUMS | MAXIMA | GR_BIT(GPUREDUCE_MIN) | GR_BIT(GPUREDUCE_MEAN),
    CHEAP = VECTORISED | GR_BIT(GPUREDUCE_ARGMIN),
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
    /* Long groups of one column, and short groups of wide rows. A team takes neighbouring groups
     * only if there are very many. */
    {GPUREDUCE_SEGMENT, {200000, 2000000}, {1, 1}, {1, 190}, VECTORISED, PLAIN},
    {GPUREDUCE_SEGMENT, {20000, 200000}, {5, 72}, {16384, 70000}, VECTORISED, GATHERS},
    {GPUREDUCE_SEGMENT, {300000, 600000}, {5, 20}, {262145, 270000}, VECTORISED, GATHERS},
    {GPUREDUCE_SCATTER, {20000, 100000}, {24, 72}, {65536, 70000}, MAXIMA, PLAIN},
    /* So many loads that the segment kernel has small blocks. */
    {GPUREDUCE_SEGMENT, {1 << 20, 1100000}, {65, 72}, {12000, 20000}, CHEAP, GATHERS},
    /* A softmax of tiny groups, and one in pieces. */
    {GPUREDUCE_SOFTMAX, {100000, 900000}, {1, 1}, {100000, 200000}, ANY, PLAIN},
    {GPUREDUCE_SOFTMAX, {100000, 2000000}, {1, 1}, {1, 200}, ANY, PLAIN},
    /* Windows of bins. */
    {GPUREDUCE_HISTOGRAM, {3200000, 3300000}, {1, 1}, {9000, 100000}, ANY, PLAIN},
    {GPUREDUCE_BINCOUNT, {3200000, 3300000}, {1, 1}, {9000, 100000}, ANY, PLAIN},
    /* Counts by teams, and by partitions. */
    {GPUREDUCE_SCATTER, {1 << 23, 8500000}, {1, 1}, {25000, 100000}, COUNTS, PLAIN},
    {GPUREDUCE_BINCOUNT, {1 << 23, 8500000}, {1, 1}, {400000, 4000000}, ANY, PLAIN},
    {GPUREDUCE_HISTOGRAM, {1 << 23, 8500000}, {1, 1}, {400000, 4000000}, ANY, PLAIN},
    /* Short groups whose columns are folded abreast, and longer ones with a thread for each. Rows
     * of a round width get that only if they are unaligned. */
    {GPUREDUCE_SEGMENT, {70000, 100000}, {17, 99}, {40000, 60000}, VECTORISED, PLAIN},
    {GPUREDUCE_SEGMENT, {60000, 70000}, {45, 99}, {5900, 6000}, VECTORISED, NO_HALVES},
    {GPUREDUCE_SEGMENT, {165000, 170000}, {64, 64}, {16384, 16500}, VECTORISED, NO_HALVES},
    /* A thread for each column of a matrix, in many pieces and in one. */
    {GPUREDUCE_REDUCE, {4097, 4200}, {4096, 4200}, {1, 1}, CHEAP, NO_HALVES | PER_COLUMN},
    {GPUREDUCE_REDUCE, {33, 40}, {524289, 530000}, {1, 1}, CHEAP, NO_HALVES | PER_COLUMN},
    /* Scans whose threads write straight to `out`, and the widest bands. */
    {GPUREDUCE_SCAN, {300, 3000}, {64, 700}, {1, 1}, ANY, PER_COLUMN},
    {GPUREDUCE_SCAN, {70, 200}, {8201, 34001}, {1, 1}, ANY, PER_COLUMN},
};

static uint64_t draw_between(const gr_drawing *draw, const int64_t range[2])
{
    if (gr_one_in(draw, 3))
        return (uint64_t)GR_PICK(draw->random, ((int64_t[]){range[0], range[1]}));
    return (uint64_t)gr_random_between(draw->random, range[0], range[1]);
}

static void draw_long_inputs(const gr_drawing *draw, const long_shape *shape, uint64_t groups)
{
    gpureduce_job *job = draw->job;
    uint64_t entries = draw_between(draw, shape->entries);
    gpureduce_dtype dtype = gr_draw_dtype(draw);
    while ((shape->traits & NO_HALVES) && gr_dtype_size(dtype) == 2)
        dtype = gr_draw_dtype(draw);
    job->x = gpureduce_array_at(NULL, dtype, (shape->traits & GATHERS) ? 5000 : entries,
                                draw_between(draw, shape->cols));
    if (shape->traits & PER_COLUMN)
        job->per = GPUREDUCE_PER_COLUMN;
    else if (shape->operation == GPUREDUCE_SCATTER)
        job->index = gr_draw_integers(draw, entries);
    else if (shape->operation == GPUREDUCE_BINCOUNT)
        job->x = gr_draw_integers(draw, entries);
    else if (shape->operation == GPUREDUCE_HISTOGRAM)
        job->hi = 10;
    else
        gr_draw_segments(draw, groups);
    if (shape->traits & GATHERS)
        job->gather = gr_draw_integers(draw, entries);
    if ((shape->traits & GATHERS) && gr_one_in(draw, 2))
        job->weights = gpureduce_array_at(NULL, job->x.dtype, entries, 1);
}

void gr_trial_draw_long_fold(gr_trial *trial, uint64_t seed)
{
    gr_random random = {seed};
    gpureduce_job *job = &trial->job;
    gr_drawing draw = {.random = &random, .job = job};
    const long_shape *shape = &long_shapes[seed % GR_COUNT(long_shapes)];
    *job = gpureduce_job_of(shape->operation, GPUREDUCE_SUM);
    uint32_t operators = gr_operation(shape->operation)->operators & shape->operators;
    if (operators == COUNTS)
        job->op = GPUREDUCE_COUNT;
    else if (operators)
        do
            job->op = (gpureduce_operator)gr_random_below(&random, GPUREDUCE_LOGSUMEXP + 1);
        while (!(operators & GR_BIT(job->op)));
    uint64_t groups = draw_between(&draw, shape->groups);
    draw_long_inputs(&draw, shape, groups);
    gr_draw_flags(&draw);
    if (shape->traits & ACCUMULATES)
        job->flags |= GPUREDUCE_ACCUMULATE;
    gr_draw_output(&draw, groups);
    gr_draw_manner(&draw, trial);
    /* These would send the job to the kernels that ordinary trials reach. */
    if (shape->operation == GPUREDUCE_SCATTER && shape->traits == PLAIN) {
        job->flags &= ~(uint32_t)GPUREDUCE_DETERMINISTIC;
        job->positions = (gpureduce_array){0};
        trial->planned = false;
        trial->plan_flags = 0;
    }
    trial->seed = seed;
}
