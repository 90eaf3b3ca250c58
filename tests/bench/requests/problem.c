#include "tests/bench/requests/problem.h"

#include "tests/bench/requests/worker.h"

#include <string.h>

/* The loops are peers, so they get the widest vectors that the core has. */
#ifdef GR_BENCH_CLONES
#define WIDEST __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define WIDEST
#endif

enum { WIDTH = GR_PROBLEM_WIDTH, BAG = GR_PROBLEM_BAG, BINS = 256, ID_SETS = 16, MOST_VALUE = 127 };

/* Each value lies in the middle of a bin. */
static const float LOWEST_EDGE = -MOST_VALUE - 0.5F;

typedef struct gr_problem_kind {
    const char *name;
    gpureduce_operation operation;
    void (*loop)(const gpureduce_job *job);
    void (*vary)(gr_problem *problem);
} problem_kind;

WIDEST static void loop_sum(const gpureduce_job *job)
{
    const float *x = job->x.data;
    float lanes[WIDTH] = {0};
    for (uint64_t i = 0; i < job->x.rows; i += WIDTH)
        for (int lane = 0; lane < WIDTH; lane++)
            lanes[lane] += x[i + lane];
    float sum = 0;
    for (int lane = 0; lane < WIDTH; lane++)
        sum += lanes[lane];
    *(float *)job->out.data = sum;
}

/* The directives let the compiler add in another order, which it must to use vectors. */
WIDEST static void loop_scan(const gpureduce_job *job)
{
    const float *restrict x = job->x.data;
    float *restrict out = job->out.data;
    uint64_t count = job->x.rows;
    float sum = 0;
#pragma omp simd reduction(inscan, + : sum)
    for (uint64_t i = 0; i < count; i++) {
        sum += x[i];
#pragma omp scan inclusive(sum)
        out[i] = sum;
    }
}

static inline void add_row(float *restrict to, const float *restrict row)
{
    for (int col = 0; col < WIDTH; col++)
        to[col] += row[col];
}

WIDEST static void loop_scatter(const gpureduce_job *job)
{
    const int32_t *index = job->index.data;
    memset(job->out.data, 0, gr_problem_bytes(&job->out));
    for (uint64_t e = 0; e < job->x.rows; e++)
        add_row((float *)job->out.data + (size_t)index[e] * WIDTH,
                (const float *)job->x.data + e * WIDTH);
}

static void loop_histogram(const gpureduce_job *job)
{
    const float *x = job->x.data;
    float lo = (float)job->lo;
    float scale = (float)(BINS / (job->hi - job->lo));
    int64_t counts[BINS] = {0};
    for (uint64_t i = 0; i < job->x.rows; i++) {
        float bin = (x[i] - lo) * scale;
        if (bin >= 0 && bin < BINS)
            counts[(int)bin]++;
    }
    memcpy(job->out.data, counts, sizeof counts);
}

WIDEST static void loop_lookup(const gpureduce_job *job)
{
    const int32_t *ids = job->gather.data;
    const int32_t *offsets = job->offsets.data;
    for (uint64_t bag = 0; bag < job->out.rows; bag++) {
        float sum[WIDTH] = {0};
        for (int32_t e = offsets[bag]; e < offsets[bag + 1]; e++)
            add_row(sum, (const float *)job->x.data + (size_t)ids[e] * WIDTH);
        memcpy((float *)job->out.data + bag * WIDTH, sum, sizeof sum);
    }
}

/* Moves one value, never the last, by 1 towards zero or off it, and returns that step. */
static float nudge(gr_problem *problem)
{
    const gpureduce_array *x = &problem->job.x;
    problem->changed = gr_random_below(&problem->random, x->rows * x->cols - 1);
    float *value = (float *)x->data + problem->changed;
    float step = *value > 0 ? -1 : 1;
    *value += step;
    return step;
}

static void vary_sum(gr_problem *problem)
{
    *(float *)problem->wanted += nudge(problem);
}

/* The next value takes the step back, so that one running sum changes. */
static void vary_scan(gr_problem *problem)
{
    float step = nudge(problem);
    ((float *)problem->job.x.data)[problem->changed + 1] -= step;
    ((float *)problem->wanted)[problem->changed] += step;
}

static void vary_scatter(gr_problem *problem)
{
    float step = nudge(problem);
    size_t row = (size_t)((int32_t *)problem->job.index.data)[problem->changed / WIDTH];
    ((float *)problem->wanted)[row * WIDTH + problem->changed % WIDTH] += step;
}

static void vary_histogram(gr_problem *problem)
{
    int step = (int)nudge(problem);
    int bin = (int)((float *)problem->job.x.data)[problem->changed] + MOST_VALUE;
    ((int64_t *)problem->wanted)[bin]++;
    ((int64_t *)problem->wanted)[bin - step]--;
}

static void vary_lookup(gr_problem *problem)
{
    const gpureduce_job *job = &problem->job;
    uint64_t set = problem->turn++ % ID_SETS;
    memcpy(job->gather.data, problem->id_sets + set * job->gather.rows,
           gr_problem_bytes(&job->gather));
    problem->wanted = problem->answer_sets + set * job->out.rows * WIDTH;
}

static const problem_kind kinds[] = {
    {"sum", GPUREDUCE_REDUCE, loop_sum, vary_sum},
    {"scan", GPUREDUCE_SCAN, loop_scan, vary_scan},
    {"scatter", GPUREDUCE_SCATTER, loop_scatter, vary_scatter},
    {"histogram", GPUREDUCE_HISTOGRAM, loop_histogram, vary_histogram},
    {"lookup", GPUREDUCE_SEGMENT, loop_lookup, vary_lookup},
};

/* harness/pytorch_workers.py has the same table. */
float gr_problem_table_value(int32_t row, int32_t col)
{
    return (float)(((row * (2 * col + 1) + (row >> 8) + (row >> 16) * col) & 255) - 128);
}

void gr_problem_fill_table(float *table)
{
    for (int32_t row = 0; row < GR_PROBLEM_TABLE_ROWS; row++)
        for (int32_t col = 0; col < WIDTH; col++)
            *table++ = gr_problem_table_value(row, col);
}

size_t gr_problem_bytes(const gpureduce_array *array)
{
    return array->rows * array->cols * (array->dtype == GPUREDUCE_I64 ? 8 : 4);
}

/* Their mean is 0, which keeps a sum of 2^30 of them below 2^24. */
WIDEST static void draw_values(gr_problem *problem)
{
    float *x = problem->job.x.data;
    for (uint64_t i = 0; i < problem->job.x.rows * problem->job.x.cols; i += 8) {
        int8_t bytes[8];
        uint64_t bits = gr_random_next(&problem->random);
        memcpy(bytes, &bits, sizeof bytes);
        for (int k = 0; k < 8; k++)
            x[i + k] = (float)(bytes[k] + (bytes[k] < -MOST_VALUE) * 128);
    }
}

static void draw_rows(gr_problem *problem, int32_t *ids, uint64_t count, uint64_t rows)
{
    for (uint64_t e = 0; e < count; e++)
        ids[e] = (int32_t)gr_random_below(&problem->random, rows);
}

static void draw_lookups(gr_problem *problem)
{
    const gpureduce_job *job = &problem->job;
    problem->id_sets = gr_worker_allocate(ID_SETS * gr_problem_bytes(&job->gather));
    problem->answer_sets = gr_worker_allocate(ID_SETS * gr_problem_bytes(&job->out));
    draw_rows(problem, problem->id_sets, ID_SETS * job->gather.rows, GR_PROBLEM_TABLE_ROWS);
    for (uint64_t e = 0; e < ID_SETS * job->gather.rows; e++)
        for (int32_t col = 0; col < WIDTH; col++)
            problem->answer_sets[e / BAG * WIDTH + col] +=
                gr_problem_table_value(problem->id_sets[e], col);
    for (uint64_t bag = 0; bag < job->offsets.rows; bag++)
        ((int32_t *)job->offsets.data)[bag] = (int32_t)(bag * BAG);
}

static void set_shapes(gpureduce_job *job, uint64_t elements)
{
    uint64_t entries = elements / WIDTH;
    job->x = gpureduce_array_at(NULL, GPUREDUCE_F32, elements, 1);
    job->out = job->x;
    if (job->operation == GPUREDUCE_REDUCE) {
        job->out.rows = 1;
    } else if (job->operation == GPUREDUCE_HISTOGRAM) {
        job->out = gpureduce_array_at(NULL, GPUREDUCE_I64, BINS, 1);
        job->lo = LOWEST_EDGE;
        job->hi = LOWEST_EDGE + BINS;
    } else if (job->operation == GPUREDUCE_SCATTER) {
        job->x = gpureduce_array_at(NULL, GPUREDUCE_F32, entries, WIDTH);
        job->index = gpureduce_array_at(NULL, GPUREDUCE_I32, entries, 1);
        job->out = gpureduce_array_at(NULL, GPUREDUCE_F32, entries * 768 / 16384, WIDTH);
    } else if (job->operation == GPUREDUCE_SEGMENT) {
        job->x = (gpureduce_array){0};
        job->gather = gpureduce_array_at(NULL, GPUREDUCE_I32, entries, 1);
        job->offsets = gpureduce_array_at(NULL, GPUREDUCE_I32, entries / BAG + 1, 1);
        job->out = gpureduce_array_at(NULL, GPUREDUCE_F32, entries / BAG, WIDTH);
    }
}

static const problem_kind *find_kind(const char *name)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strcmp(name, kinds[i].name) == 0)
            return &kinds[i];
    gr_worker_fail("the problem is %s, but it must be sum, scan, scatter, histogram or lookup",
                   name);
}

void gr_problem_open(gr_problem *problem, const char *name, uint64_t elements, uint64_t seed,
                     gr_problem_allocator *allocate, void *context)
{
    gpureduce_job *job = &problem->job;
    const problem_kind *kind = find_kind(name);
    if (elements % (WIDTH * BAG))
        gr_worker_fail("the number of elements must be a multiple of %d", WIDTH * BAG);
    *problem = (gr_problem){.kind = kind, .random = {seed}};
    *job = gpureduce_job_of(kind->operation, GPUREDUCE_SUM);
    set_shapes(job, elements);
    gpureduce_array *arrays[] = {&job->x, &job->index, &job->gather, &job->offsets, &job->out};
    for (size_t i = 0; i < sizeof arrays / sizeof arrays[0]; i++)
        if (arrays[i]->dtype)
            arrays[i]->data = allocate(context, gr_problem_bytes(arrays[i]));
    if (job->gather.dtype) {
        draw_lookups(problem);
        return;
    }
    draw_values(problem);
    if (job->index.dtype)
        draw_rows(problem, job->index.data, job->index.rows, job->out.rows);
    gpureduce_job reference = *job;
    problem->wanted = reference.out.data = gr_worker_allocate(gr_problem_bytes(&job->out));
    kind->loop(&reference);
}

void gr_problem_vary(gr_problem *problem)
{
    problem->kind->vary(problem);
}

void gr_problem_loop(const gr_problem *problem)
{
    problem->kind->loop(&problem->job);
}

/* -0 and +0 are the same answer, so floats that differ in their bits get a second look. */
bool gr_problem_same_floats(const float *got, const float *wanted, size_t count)
{
    if (memcmp(got, wanted, count * sizeof *got) == 0)
        return true;
    for (size_t i = 0; i < count; i++)
        if (got[i] != wanted[i])
            return false;
    return true;
}

bool gr_problem_is_solved(const gr_problem *problem)
{
    const gpureduce_array *out = &problem->job.out;
    if (out->dtype == GPUREDUCE_F32)
        return gr_problem_same_floats(out->data, problem->wanted, out->rows * out->cols);
    return memcmp(out->data, problem->wanted, gr_problem_bytes(out)) == 0;
}
