/* Jobs of every operation, in extreme shapes of a billion elements or more. Their arrays have no
 * memory, so they can be compiled but not run. */
#ifndef GR_TESTS_SUPPORT_HUGE_JOBS_H
#define GR_TESTS_SUPPORT_HUGE_JOBS_H

#include "proto/job/check.h"
#include "tests/support/unit.h"

typedef struct gr_huge_jobs {
    void (*check)(const gpureduce_job *job);
    uint32_t operations; /* a bit for each operation that has been checked */
} gr_huge_jobs;

static inline gpureduce_array gr_huge_array(gpureduce_dtype dtype, uint64_t rows, uint64_t cols)
{
    static _Alignas(256) char never_read;
    return gpureduce_array_at(&never_read, dtype, rows, cols);
}

/* A job that has no `out` yet gets one, for `groups` groups. */
static inline void gr_huge_job(gr_huge_jobs *jobs, gpureduce_operation operation, gpureduce_job job,
                               uint64_t groups)
{
    gr_error error;
    job.operation = operation;
    if (!job.outputs[0].array.dtype && !job.out.dtype &&
        gr_job_output(&job, groups, &job.out, &error))
        fail_msg("%s", error.message);
    jobs->check(&job);
    jobs->operations |= GR_BIT(operation);
}

static inline void gr_huge_grouped_jobs(gr_huge_jobs *jobs, gpureduce_job plain, uint64_t groups)
{
    gpureduce_job by_index = plain;
    gpureduce_job by_lengths = plain;
    by_index.index = gr_huge_array(GPUREDUCE_I64, plain.x.rows, 1);
    by_lengths.lengths = gr_huge_array(GPUREDUCE_I64, groups, 1);
    gr_huge_job(jobs, GPUREDUCE_SCATTER, by_index, groups);
    gr_huge_job(jobs, GPUREDUCE_SEGMENT, by_lengths, groups);
    gpureduce_job by_element = by_index;
    by_element.flags |= GPUREDUCE_ELEMENTWISE;
    by_element.index.cols = plain.x.cols;
    /* A sort needs the numbers of an element of x and of one of `out` to fit a word together. */
    if (groups * plain.x.cols <= (UINT64_C(1) << 60) / gr_array_elements(&plain.x))
        gr_huge_job(jobs, GPUREDUCE_SCATTER, by_element, groups);
    if (plain.op != GPUREDUCE_SUM)
        return;
    gr_huge_job(jobs, GPUREDUCE_GATHER, by_element, groups);
    gr_huge_job(jobs, GPUREDUCE_GATHER, by_index, groups);
    gr_huge_job(jobs, GPUREDUCE_SOFTMAX, by_lengths, groups);
    by_index.flags = GPUREDUCE_DETERMINISTIC;
    gr_huge_job(jobs, GPUREDUCE_SCATTER, by_index, groups);
    by_index.groups = groups;
    gr_huge_job(jobs, GPUREDUCE_SOFTMAX, by_index, groups);
}

static inline void gr_huge_jobs_of_matrix(gr_huge_jobs *jobs, uint64_t rows, uint64_t cols)
{
    static const gpureduce_operator operators[] = {GPUREDUCE_SUM, GPUREDUCE_MAX, GPUREDUCE_MEAN,
                                                   GPUREDUCE_LAST};
    static const gpureduce_per axes[] = {0, GPUREDUCE_PER_ROW, GPUREDUCE_PER_COLUMN};
    for (size_t i = 0; i < COUNT(operators); i++) {
        gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, operators[i]);
        bool runs = gr_operation(GPUREDUCE_SCAN)->operators & GR_BIT(job.op);
        job.x = gr_huge_array(GPUREDUCE_F32, rows, cols);
        job.flags = runs ? 0 : GPUREDUCE_SKIP_NAN;
        for (uint64_t groups = 1; groups <= rows; groups <<= 10)
            gr_huge_grouped_jobs(jobs, job, groups);
        for (size_t axis = 0; axis < COUNT(axes); axis++) {
            job.per = axes[axis];
            gr_huge_job(jobs, GPUREDUCE_REDUCE, job, 0);
            if (runs)
                gr_huge_job(jobs, GPUREDUCE_SCAN, job, 0);
        }
    }
}

static inline void gr_huge_jobs_of_lines(gr_huge_jobs *jobs, uint64_t rows, uint64_t cols)
{
    gpureduce_array x = gr_huge_array(GPUREDUCE_F32, rows, cols);
    for (gpureduce_per per = GPUREDUCE_WHOLE; per <= GPUREDUCE_PER_ROW; per++) {
        gpureduce_job job = {.operation = GPUREDUCE_TOPK, .x = x, .per = per};
        if (per)
            gr_huge_job(jobs, GPUREDUCE_SOFTMAX, job, 0);
        for (job.k = 1; job.k <= GPUREDUCE_MAX_K && job.k <= gr_job_entries(&job); job.k *= 32)
            gr_huge_job(jobs, GPUREDUCE_TOPK, job, 0);
    }
    gpureduce_job pairs = {.x = x, .y = x};
    gr_huge_job(jobs, GPUREDUCE_DOT, pairs, 0);
    pairs.gather = pairs.index = gr_huge_array(GPUREDUCE_I64, rows, 1);
    pairs.heads = cols < 4 ? 1 : 4;
    gr_huge_job(jobs, GPUREDUCE_DOT, pairs, 0);
}

/* Gives the job its first `count` outputs. */
static inline void gr_huge_listing_job(gr_huge_jobs *jobs, gpureduce_job job, unsigned count,
                                       uint64_t groups)
{
    for (unsigned number = 0; number < count; number++) {
        gpureduce_array result = gr_job_listed_result(&job, number, groups);
        job.outputs[number].array = gr_huge_array(result.dtype, result.rows, result.cols);
    }
    gr_huge_job(jobs, job.operation, job, groups);
}

static inline void gr_huge_jobs_of_keys(gr_huge_jobs *jobs, uint64_t rows, uint64_t groups)
{
    gpureduce_array keys = gr_huge_array(GPUREDUCE_I64, rows, 1);
    gpureduce_job groupby = {.operation = GPUREDUCE_GROUPBY,
                             .out = gr_huge_array(GPUREDUCE_I64, groups, 1),
                             .count = gr_huge_array(GPUREDUCE_I64, 1, 1)};
    for (unsigned number = 0; number < GPUREDUCE_MAX_INPUTS; number++)
        groupby.inputs[number].array = keys;
    for (groupby.key_count = 1; groupby.key_count <= GPUREDUCE_MAX_KEYS; groupby.key_count *= 4)
        gr_huge_listing_job(jobs, groupby, GPUREDUCE_MAX_INPUTS, groups);
    gpureduce_job route = {
        .operation = GPUREDUCE_ROUTE, .index = keys, .groups = groups, .pad_to = 2};
    gr_huge_listing_job(jobs, route, GPUREDUCE_ROUTE_INVERSE + 1, groups);
    gpureduce_job grid = {.x = gr_huge_array(GPUREDUCE_F32, rows, 2),
                          .inputs = {{.array = gr_huge_array(GPUREDUCE_F64, groups + 1, 1)},
                                     {.array = gr_huge_array(GPUREDUCE_F64, 2, 1)}}};
    gr_huge_job(jobs, GPUREDUCE_HISTOGRAMDD, grid, 0);
}

static inline void gr_huge_jobs_of_vector(gr_huge_jobs *jobs, uint64_t rows)
{
    gpureduce_array integers = gr_huge_array(GPUREDUCE_I64, rows, 1);
    for (uint64_t bins = 1; bins <= 1 << 20; bins <<= 10) {
        gpureduce_job job = gpureduce_job_of(GPUREDUCE_BINCOUNT, GPUREDUCE_SUM);
        job.x = integers;
        gr_huge_job(jobs, GPUREDUCE_BINCOUNT, job, bins);
        job = gpureduce_job_of(GPUREDUCE_MAKE_PLAN, GPUREDUCE_SUM);
        job.index = integers;
        gr_huge_job(jobs, GPUREDUCE_MAKE_PLAN, job, bins);
        job.index = gr_huge_array(GPUREDUCE_PLAN, rows, bins);
        job.out = integers;
        gr_huge_job(jobs, GPUREDUCE_UNSORT, job, 0);
        job = gpureduce_job_of(GPUREDUCE_HISTOGRAM, GPUREDUCE_SUM);
        job.x = gr_huge_array(GPUREDUCE_F32, rows, 1);
        job.hi = 1;
        gr_huge_job(jobs, GPUREDUCE_HISTOGRAM, job, bins);
    }
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = integers;
    gr_huge_job(jobs, GPUREDUCE_COPY, job, 0);
    for (int k = 0; k < GPUREDUCE_MAX_OUTPUTS; k++)
        job.outputs[k].array = integers;
    gr_huge_job(jobs, GPUREDUCE_OFFSETS, job, 0);
}

static inline void gr_huge_lookups(gr_huge_jobs *jobs, gpureduce_array table, uint64_t ids)
{
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    for (size_t i = 0; i < COUNT(tables); i++)
        tables[i] = table;
    for (size_t count = 1; count <= COUNT(tables); count *= COUNT(tables))
        for (uint64_t bags = 1; bags * count <= ids; bags <<= 10) {
            gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
            job.tables = tables;
            job.table_count = count;
            job.index = gr_huge_array(GPUREDUCE_I64, ids, 1);
            job.lengths = gr_huge_array(GPUREDUCE_I32, count, bags);
            job.out = gr_huge_array(GPUREDUCE_F32, bags, count * table.cols);
            gr_huge_job(jobs, GPUREDUCE_LOOKUP, job, 0);
        }
}

static inline void gr_huge_undo_jobs(gr_huge_jobs *jobs, gpureduce_array table, gpureduce_array ids)
{
    gpureduce_array kept = gr_huge_array(table.dtype, ids.rows, table.cols);
    gpureduce_job keep = {.x = table, .index = ids, .out = kept};
    gpureduce_job undo = {.x = kept, .index = ids, .out = table};
    if (gr_array_is_keyed(&table)) {
        keep.positions = undo.gather = gr_huge_array(GPUREDUCE_I32, ids.rows + 1, 1);
        undo.groups = ids.rows;
    }
    gr_huge_job(jobs, GPUREDUCE_KEEP_ROWS, keep, 0);
    gr_huge_job(jobs, GPUREDUCE_UNDO_ROWS, undo, 0);
}

/* Every operation that takes this table, each with `rows` ids or keys. */
static inline void gr_huge_jobs_of_table(gr_huge_jobs *jobs, gpureduce_array table, uint64_t rows)
{
    gpureduce_array ids = gr_huge_array(GPUREDUCE_I64, rows, 1);
    gpureduce_job write = {
        .x = gr_huge_array(GPUREDUCE_F32, rows, table.cols), .index = ids, .out = table};
    gr_huge_job(jobs, GPUREDUCE_SET, write, 0);
    if (gr_dtype_is_float(table.dtype))
        gr_huge_job(jobs, GPUREDUCE_ADD, write, 0);
    gr_huge_lookups(jobs, table, rows);
    gr_huge_undo_jobs(jobs, table, ids);
    if (!gr_array_is_keyed(&table))
        return;
    uint64_t block_bytes = gr_rows_offset(rows) + rows * gr_row_bytes(table.dtype, table.cols);
    gpureduce_array block = gr_huge_array(GPUREDUCE_I64, block_bytes / 8 + 1, 1);
    gr_huge_job(jobs, GPUREDUCE_DELETE, (gpureduce_job){.index = ids, .out = table}, 0);
    gr_huge_job(jobs, GPUREDUCE_GROW, (gpureduce_job){.x = table, .out = block, .groups = rows}, 0);
    if (table.cols > 2) /* The other two do not read the rows, so only their ids make them huge. */
        return;
    gr_huge_job(
        jobs, GPUREDUCE_CONTAINS,
        (gpureduce_job){.x = table, .index = ids, .out = gr_huge_array(GPUREDUCE_I32, rows, 1)}, 0);
    gr_huge_job(
        jobs, GPUREDUCE_KEYS,
        (gpureduce_job){.x = table, .out = ids, .count = gr_huge_array(GPUREDUCE_I64, 1, 1)}, 0);
}

static inline void gr_huge_jobs_of_tables(gr_huge_jobs *jobs)
{
    static const uint64_t shapes[][2] = {{1 << 29, 2}, {1 << 27, 64}, {1 << 17, 1 << 16}};
    for (size_t i = 0; i < 2 * COUNT(shapes); i++) {
        uint64_t rows = shapes[i / 2][0];
        gpureduce_array table =
            gr_huge_array(i % 2 ? GPUREDUCE_INT8 : GPUREDUCE_F32, rows, shapes[i / 2][1]);
        gr_huge_jobs_of_table(jobs, table, rows);
        table.rows = 0;
        gr_array_mark_keyed(&table);
        gr_huge_jobs_of_table(jobs, table, rows);
    }
}

/* Calls `check` with each job. It fails if an operation has none, so a new one must be added here.
 */
static inline void gr_each_huge_job(void (*check)(const gpureduce_job *job))
{
    static const uint64_t shapes[][2] = {{1 << 30, 1},       {1 << 30, 4},  {1 << 28, 64},
                                         {1 << 17, 1 << 17}, {16, 1 << 30}, {1, 1 << 30}};
    gr_huge_jobs jobs = {check, 0};
    for (size_t i = 0; i < COUNT(shapes); i++) {
        gr_huge_jobs_of_matrix(&jobs, shapes[i][0], shapes[i][1]);
        gr_huge_jobs_of_lines(&jobs, shapes[i][0], shapes[i][1]);
    }
    for (uint64_t groups = 1; groups <= 1 << 27; groups <<= 9)
        gr_huge_jobs_of_keys(&jobs, 1 << 29, groups);
    gr_huge_jobs_of_vector(&jobs, 1 << 30);
    gr_huge_jobs_of_tables(&jobs);
#define GR_OPERATION(NAME, ...) assert_true(jobs.operations &GR_BIT(GPUREDUCE_##NAME));
#include "proto/job/operations.def"
#undef GR_OPERATION
}

/* The format and the arguments with which a failure names its job. */
#define GR_HUGE_JOB_FORMAT "%s with operator %d of %" PRIu64 " x %" PRIu64 " into %" PRIu64 " rows"
#define GR_HUGE_JOB_ARGUMENTS(job)                                                                 \
    gr_operation((job)->operation)->name, (job)->op, (job)->x.rows, (job)->x.cols, (job)->out.rows

#endif
