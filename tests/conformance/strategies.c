/* Long jobs in device memory that random trials seldom draw, because a GPU's strategy for them
 * depends on their data, or takes a rare shape.
 *
 *   conformance-strategies [--brief SHARD SHARDS] [option of the daemon]...
 *
 * --brief is for a slow sanitizer. It runs fewer rounds of each case, and deals the cases to SHARDS
 * processes, which are numbered from 0. */
#include "tests/conformance/fixture.h"
#include "tests/conformance/fold.h"
#include "tests/support/random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_brief;

static gpureduce_array matrix_of(gpureduce_dtype dtype, double value, uint64_t rows, uint64_t cols)
{
    gpureduce_array array = gr_repeated(dtype, value, rows * cols);
    array.rows = rows;
    array.cols = cols;
    return array;
}

static void assert_fault(const gpureduce_job *job, gpureduce_fault_code code, uint64_t position)
{
    assert_status(gr_run(job), GPUREDUCE_BAD_DATA);
    assert_int_equal(gpureduce_last_fault()->code, code);
    assert_int_equal(gpureduce_last_fault()->position, position);
}

/* A scatter sum or mean. test_scatter_choice.cu shows which strategy each of these gets. */
typedef struct long_scatter {
    gpureduce_operator op;
    gpureduce_dtype dtype;
    uint32_t entries, cols, groups;
    gpureduce_dtype index_dtype;
} long_scatter;

enum { LONG = (1 << 22) + 77, LONGER = (1 << 23) + 77 };

/* The index is uniform. The values are small integers, whose sums are exact in any order. */
static gpureduce_job draw_scatter(const long_scatter *shape)
{
    gr_random random = {shape->groups};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, shape->op);
    job.x = matrix_of(shape->dtype, 0, shape->entries, shape->cols);
    job.index = gr_repeated(shape->index_dtype, 0, shape->entries);
    job.fill = 5;
    for (uint64_t entry = 0; entry < job.index.rows; entry++)
        gr_store_element(&job.index, entry, gr_random_below(&random, shape->groups));
    for (uint64_t at = 0; at < gr_array_elements(&job.x); at++)
        gr_store_element(&job.x, at, gr_random_between(&random, -3, 4));
    gpureduce_array out;
    assert_ok(gpureduce_job_output(&job, shape->groups, &out));
    job.out = matrix_of(out.dtype, 77, out.rows, out.cols);
    return job;
}

static void free_scatter(const gpureduce_job *job)
{
    gpureduce_buffer_free(job->x.buffer);
    gpureduce_buffer_free(job->index.buffer);
    gpureduce_buffer_free(job->out.buffer);
}

/* Runs the job, and compares `out` with the entries whose index is good. Sums must be exact, and
 * means within `roundings` of the result's last place. */
static void check_scatter(const gpureduce_job *job, double roundings)
{
    assert_ok(gr_run(job));
    uint64_t groups = job->out.rows;
    uint64_t cols = job->out.cols;
    double *sums = gr_must_allocate(groups * cols, sizeof *sums);
    uint32_t *counts = gr_must_allocate(groups, sizeof *counts);
    for (uint64_t entry = 0; entry < job->index.rows; entry++) {
        uint64_t group = (uint64_t)gr_load_integer(&job->index, entry);
        if (group >= groups)
            continue;
        counts[group]++;
        for (uint64_t column = 0; column < cols; column++)
            sums[group * cols + column] += (double)gr_load_element(&job->x, entry * cols + column);
    }
    bool is_mean = job->op == GPUREDUCE_MEAN;
    double unit = is_mean ? ldexp(roundings, 1 - gr_format_of(job->out.dtype).precision) : 0;
    for (uint64_t at = 0; at < groups * cols; at++) {
        uint32_t count = is_mean ? counts[at / cols] : 1;
        double wanted = count ? sums[at] / count : job->fill;
        double got = (double)gr_load_element(&job->out, at);
        if (!(fabs(got - wanted) <= unit * fabs(wanted)))
            fail_msg("element %zu is %.17g, wanted %.17g", (size_t)at, got, wanted);
    }
    free(sums);
    free(counts);
}

static void scatter_with_a_good_and_a_bad_index(void **state)
{
    enum { EARLY = 12345 };
    gpureduce_job job = draw_scatter(*state);
    uint64_t last = job.index.rows - 1;
    check_scatter(&job, 1);
    gr_store_element(&job.index, last, job.out.rows);
    assert_fault(&job, GPUREDUCE_FAULT_INDEX, last);
    if (!is_brief) {
        gr_store_element(&job.index, EARLY,
                         job.index.dtype == GPUREDUCE_I64 ? INT64_C(1) << 32 : -1);
        assert_fault(&job, GPUREDUCE_FAULT_INDEX, EARLY);
        job.flags = GPUREDUCE_SKIP_INVALID;
        check_scatter(&job, 1);
    }
    /* An accumulate that fails adds nothing, and one that skips the bad entries adds the others. */
    if (!is_brief && job.op == GPUREDUCE_SUM) {
        memset(job.out.data, 0, gr_array_bytes(&job.out));
        job.flags = GPUREDUCE_ACCUMULATE;
        assert_fault(&job, GPUREDUCE_FAULT_INDEX, EARLY);
        job.flags |= GPUREDUCE_SKIP_INVALID;
        check_scatter(&job, 1);
    }
    free_scatter(&job);
}

/* Makes `count` entries from all over the index the only ones of group 0, with this value. */
static void plant_group(const gpureduce_job *job, uint64_t count, double value)
{
    uint64_t step = job->index.rows / count;
    for (uint64_t entry = 0; entry < job->index.rows; entry++) {
        bool is_planted = entry % step == 0 && entry / step < count;
        if (is_planted || gr_load_integer(&job->index, entry) == 0)
            gr_store_element(&job->index, entry, !is_planted);
        for (uint64_t column = 0; is_planted && column < job->x.cols; column++)
            gr_store_element(&job->x, entry * job->x.cols + column, value);
    }
}

/* Atomics on padded rows would get the jobs of the next three cases wrong, so they must decline
 * them. */
GR_CASE(a_mean_keeps_subnormals_and_its_error_bound)
{
    const long_scatter shape = {GPUREDUCE_MEAN, GPUREDUCE_F32, LONG, 3, 300000, GPUREDUCE_I32};
    gpureduce_job job = draw_scatter(&shape);
    plant_group(&job, 4000, 1);
    gr_store_element(&job.x, 0, 0x1p24);
    check_scatter(&job, 260);
    free_scatter(&job);
    job = draw_scatter(&shape);
    plant_group(&job, 8, 0x1p-140);
    check_scatter(&job, 1);
    free_scatter(&job);
}

GR_CASE(a_sum_of_i32_does_not_wrap_at_32_bits)
{
    const long_scatter shape = {GPUREDUCE_SUM, GPUREDUCE_I32, LONG, 3, 40000, GPUREDUCE_I32};
    gpureduce_job job = draw_scatter(&shape);
    /* This group is too small to stand out in a sample, and no one of its values is large. */
    plant_group(&job, 460, 4700000);
    check_scatter(&job, 0);
    free_scatter(&job);
    job = draw_scatter(&shape);
    plant_group(&job, 2, INT32_MIN);
    check_scatter(&job, 0);
    free_scatter(&job);
}

static void check_wide_values(uint32_t entries, uint32_t groups, gpureduce_dtype index_dtype)
{
    gpureduce_job job = draw_scatter(
        &(long_scatter){GPUREDUCE_SUM, GPUREDUCE_I64, entries, 1, groups, index_dtype});
    const double edges[] = {INT32_MAX,       INT32_MAX + 1.0, INT32_MIN,
                            INT32_MIN - 1.0, 0x1p32,          -0x1p45};
    for (uint64_t i = 0; i < sizeof edges / sizeof *edges; i++)
        gr_store_element(&job.x, entries - 1 - 1000003 * i, edges[i]);
    /* An entry that is skipped must stay so, however wide its value is. */
    gr_store_element(&job.x, 5, 0x1p40);
    gr_store_element(&job.index, 5, -1);
    job.flags = GPUREDUCE_SKIP_INVALID;
    check_scatter(&job, 0);
    for (uint64_t entry = 0; entry < entries; entry += 3)
        gr_store_element(&job.x, entry, 0x1p33 + (double)entry);
    check_scatter(&job, 0);
    free_scatter(&job);
}

/* Values of i64 travel to their partitions as i32, unless a sample finds many that do not fit. With
 * the smaller output, atomics also add some of those that do. */
GR_CASE(a_sum_of_i64_keeps_its_upper_halves)
{
    check_wide_values(LONGER, 3300001, GPUREDUCE_I64);
    if (!is_brief)
        check_wide_values(2 * LONGER, 1 << 20, GPUREDUCE_I32);
}

GR_CASE(an_index_may_leave_most_passes_empty)
{
    enum { GROUPS = 4000000 };
    gpureduce_job job = draw_scatter(
        &(long_scatter){GPUREDUCE_MEAN, GPUREDUCE_F32, LONG, 5, GROUPS, GPUREDUCE_I32});
    for (uint64_t entry = 0; entry < LONG; entry++)
        gr_store_element(&job.index, entry, gr_load_integer(&job.index, entry) % (GROUPS / 8));
    check_scatter(&job, 1);
    free_scatter(&job);
}

GR_CASE(a_padded_scatter_does_nothing_after_a_failed_step)
{
    gpureduce_job mean = draw_scatter(
        &(long_scatter){GPUREDUCE_MEAN, GPUREDUCE_F32, LONG, 3, 300000, GPUREDUCE_I32});
    gpureduce_job jobs[] = {gpureduce_job_of(GPUREDUCE_GATHER, GPUREDUCE_SUM), mean};
    jobs[0].x = GR_VECTOR(GPUREDUCE_F32, 1);
    jobs[0].index = GR_VECTOR(GPUREDUCE_I32, 0);
    jobs[0].out = GR_VECTOR(GPUREDUCE_F32, 0);
    jobs[1].x = gr_put_in_place(mean.x);
    jobs[1].index = gr_put_in_place(mean.index);
    gpureduce_prepared *chain = NULL;
    assert_ok(gpureduce_prepare(gr_client, jobs, 2, &chain));
    /* The first run leaves the flags of a job that has succeeded in scratch memory. */
    assert_ok(gpureduce_run(chain));
    assert_true(gr_load_element(&mean.out, 0) != 77);
    memset(mean.out.data, 0, gr_array_bytes(&mean.out));
    gr_store_element(&jobs[0].index, 0, 1);
    assert_status(gpureduce_run(chain), GPUREDUCE_BAD_DATA);
    for (uint64_t at = 0; at < gr_array_elements(&mean.out); at++)
        assert_true(gr_load_element(&mean.out, at) == 0);
    gpureduce_prepared_free(chain);
    free_scatter(&jobs[1]);
}

/* Counts the entries of keys that are drawn from `distinct` even numbers. */
static void check_group_sizes(uint64_t distinct, uint64_t capacity)
{
    gr_random random = {distinct};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_GROUPBY, GPUREDUCE_SUM);
    job.key_count = 1;
    job.inputs[0].array = gr_repeated(GPUREDUCE_I32, 0, LONGER);
    job.outputs[0].array = gr_repeated(GPUREDUCE_I32, 77, capacity);
    job.out = gr_repeated(GPUREDUCE_I64, 77, capacity);
    job.count = GR_VECTOR(GPUREDUCE_I64, 77);
    uint32_t *sizes = gr_must_allocate(distinct, sizeof *sizes);
    for (uint64_t entry = 0; entry < LONGER; entry++) {
        uint64_t number = gr_random_below(&random, distinct);
        gr_store_element(&job.inputs[0].array, entry, 2 * number);
        sizes[number]++;
    }
    assert_ok(gr_run(&job));
    uint64_t group = 0;
    for (uint64_t number = 0; number < distinct; number++)
        if (sizes[number]) {
            assert_int_equal(gr_load_integer(&job.outputs[0].array, group), 2 * number);
            assert_int_equal(gr_load_integer(&job.out, group++), sizes[number]);
        }
    assert_int_equal(gr_load_integer(&job.count, 0), group);
    free(sizes);
    gpureduce_buffer_free(job.inputs[0].array.buffer);
    gpureduce_buffer_free(job.outputs[0].array.buffer);
    gpureduce_buffer_free(job.out.buffer);
}

/* A groupby has launches for several numbers of groups, and skips all but one set. Those that count
 * by partitions are the last set, then one in the middle, and then are all skipped. */
GR_CASE(a_groupby_counts_by_partitions)
{
    check_group_sizes(500000, 600000);
    check_group_sizes(500000, LONGER);
    check_group_sizes(100, LONGER);
}

/* Sums down each segment of a matrix. A segment may be empty, within a tile, or several tiles. */
static void check_segmented_scan(gpureduce_dtype dtype, uint64_t cols, bool is_reversed)
{
    enum { ROWS = 400 };
    gr_random random = {cols};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_SUM);
    job.per = GPUREDUCE_PER_COLUMN;
    job.flags = is_reversed ? GPUREDUCE_REVERSE : 0;
    job.x = matrix_of(dtype, 0, ROWS, cols);
    job.offsets = GR_VECTOR(GPUREDUCE_I32, 0, 1, 1, 30, 62, 63, 290, 338, ROWS);
    for (uint64_t at = 0; at < ROWS * cols; at++)
        gr_store_element(&job.x, at, gr_random_between(&random, -3, 4));
    const gpureduce_array *sums = gr_result(&job, 0);
    for (uint64_t segment = 0; segment + 1 < job.offsets.rows; segment++) {
        uint64_t begin = (uint64_t)gr_load_integer(&job.offsets, segment);
        uint64_t end = (uint64_t)gr_load_integer(&job.offsets, segment + 1);
        for (uint64_t column = 0; column < cols; column++) {
            long double wanted = 0;
            for (uint64_t step = 0; step < end - begin; step++) {
                uint64_t at = (is_reversed ? end - 1 - step : begin + step) * cols + column;
                wanted += gr_load_element(&job.x, at);
                assert_true(gr_load_element(sums, at) == wanted);
            }
        }
    }
}

/* Odd rows of over 16 KiB get the widest bands. Results go straight to `out`, except in the last
 * job, whose rows have over 64 KiB. */
GR_CASE(the_widest_bands_restart_at_segments)
{
    check_segmented_scan(GPUREDUCE_F16, 8201, false);
    check_segmented_scan(GPUREDUCE_I32, 4099, true);
    check_segmented_scan(GPUREDUCE_F64, 8201, true);
}

/* Sums bags of up to `longest` rows, whose width is odd. The table is small, so many bags have its
 * first and last rows, whose chunks may overhang it. */
static void check_odd_bags(gpureduce_dtype dtype, uint64_t cols, uint64_t bags, uint64_t longest)
{
    enum { ROWS = 97 };
    gr_random random = {cols};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    job.x = matrix_of(dtype, 0, ROWS, cols);
    job.offsets = gr_repeated(GPUREDUCE_I32, 0, bags + 1);
    uint64_t entries = 0;
    for (uint64_t bag = 0; bag < bags; bag++) {
        entries += gr_random_below(&random, longest + 1);
        gr_store_element(&job.offsets, bag + 1, entries);
    }
    job.gather = gr_repeated(GPUREDUCE_I32, 0, entries);
    for (uint64_t entry = 0; entry < entries; entry++)
        gr_store_element(&job.gather, entry, gr_random_below(&random, ROWS));
    for (uint64_t at = 0; at < ROWS * cols; at++)
        gr_store_element(&job.x, at, gr_random_between(&random, -3, 3));
    const gpureduce_array *sums = gr_result(&job, bags);
    for (uint64_t at = 0; at < bags * cols; at++) {
        long double wanted = 0;
        uint64_t end = (uint64_t)gr_load_integer(&job.offsets, at / cols + 1);
        for (uint64_t e = (uint64_t)gr_load_integer(&job.offsets, at / cols); e < end; e++) {
            uint64_t row = (uint64_t)gr_load_integer(&job.gather, e);
            wanted += gr_load_element(&job.x, row * cols + at % cols);
        }
        assert_true(gr_load_element(sums, at) == wanted);
    }
}

/* The widths give teams of each size, with and without a chunk more than they have lanes. */
GR_CASE(odd_rows_are_read_through_buffers)
{
    for (uint64_t cols = 31; cols < 256; cols = 2 * cols + 1) {
        check_odd_bags(GPUREDUCE_F16, cols, 300, 80);
        check_odd_bags(GPUREDUCE_BF16, cols + 2, 1 << 14, 2);
    }
    check_odd_bags(GPUREDUCE_F16, 63, 1 << 14, 3);
    check_odd_bags(GPUREDUCE_F32, 63, 1 << 14, 3);
    check_odd_bags(GPUREDUCE_F64, 15, 1 << 14, 3);
}

/* Folds rows of a table that starts `lead` elements into its buffer. The first group is so long
 * that it is folded in pieces. */
static void check_banded_table(gpureduce_operator op, gpureduce_dtype dtype, uint64_t cols,
                               uint64_t lead)
{
    enum { ROWS = 50000, ENTRIES = 4 * ROWS, GROUPS = 3000, LENGTH = 50 };
    gr_random random = {lead};
    gpureduce_array values = gr_repeated(dtype, 0, lead + ROWS * cols);
    for (uint64_t at = 0; at < values.rows; at++)
        gr_store_element(&values, at, gr_random_between(&random, -99, 99));
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, op);
    job.x = gpureduce_array_in(gr_put_in_place(values).buffer, lead * gr_dtype_size(dtype), dtype,
                               ROWS, cols);
    job.gather = gr_repeated(GPUREDUCE_I32, 0, ENTRIES);
    job.weights = gr_repeated(dtype, 2, ENTRIES);
    job.offsets = gr_repeated(GPUREDUCE_I32, 0, GROUPS + 1);
    job.out = matrix_of(dtype, 77, GROUPS, cols);
    for (uint64_t entry = 0; entry < ENTRIES; entry++)
        gr_store_element(&job.gather, entry, gr_random_below(&random, ROWS));
    for (uint64_t group = 1; group <= GROUPS; group++)
        gr_store_element(&job.offsets, group, ENTRIES - (GROUPS - group) * LENGTH);
    assert_ok(gpureduce_call(gr_client, &job));
    for (uint64_t at = 0; at < GROUPS * cols; at++) {
        long double wanted = op == GPUREDUCE_SUM ? 0 : -INFINITY;
        uint64_t end = (uint64_t)gr_load_integer(&job.offsets, at / cols + 1);
        for (uint64_t e = (uint64_t)gr_load_integer(&job.offsets, at / cols); e < end; e++) {
            uint64_t row = (uint64_t)gr_load_integer(&job.gather, e);
            long double value = 2 * gr_load_element(&values, lead + row * cols + at % cols);
            wanted = op == GPUREDUCE_SUM ? wanted + value : fmaxl(wanted, value);
        }
        assert_true(gr_load_element(&job.out, at) == wanted);
    }
    gpureduce_buffer_free(job.x.buffer);
    gpureduce_buffer_free(values.buffer);
}

/* These tables are reused and outgrow the L2 cache, so they are read in bands, of which the last
 * may be narrower. The columns of unaligned ones are rotated, by the most that they can be and by
 * less, except that 16-bit rows go through buffers. */
GR_CASE(bands_of_a_table_at_any_alignment)
{
    check_banded_table(GPUREDUCE_SUM, GPUREDUCE_F32, 128, 0);
    check_banded_table(GPUREDUCE_SUM, GPUREDUCE_F32, 160, 1);
    check_banded_table(GPUREDUCE_SUM, GPUREDUCE_F32, 257, 0);
    check_banded_table(GPUREDUCE_SUM, GPUREDUCE_F32, 260, 0);
    check_banded_table(GPUREDUCE_SUM, GPUREDUCE_F32, 264, 1);
    check_banded_table(GPUREDUCE_MAX, GPUREDUCE_F16, 515, 3);
    check_banded_table(GPUREDUCE_MAX, GPUREDUCE_F64, 64, 13);
    check_banded_table(GPUREDUCE_MAX, GPUREDUCE_I64, 64, 7);
}

enum { TINY_LENGTHS = 8, LONGEST_TINY = 1 + TINY_LENGTHS };

/* The reference's result for one row of a job that reduces tiny rows. */
static long double fold_row(const gpureduce_job *job, uint64_t row)
{
    long double values[LONGEST_TINY];
    for (uint64_t column = 0; column < job->x.cols; column++)
        values[column] = gr_load_element(&job->x, row * job->x.cols + column);
    gr_rules rules = {.op = job->op, .dtype = job->x.dtype, .ddof = job->ddof};
    uint64_t winner = 0;
    return gr_fold(&rules, values, job->x.cols, &winner).value;
}

/* Each of the first few lengths has code of its own, for each operator and 16-bit type. */
GR_CASE(tiny_rows_of_every_length)
{
    enum { ROWS = 2500 };
    static const gpureduce_operator ops[] = {GPUREDUCE_SUM, GPUREDUCE_MEAN,     GPUREDUCE_PROD,
                                             GPUREDUCE_MIN, GPUREDUCE_MAX,      GPUREDUCE_VAR,
                                             GPUREDUCE_STD, GPUREDUCE_LOGSUMEXP};
    gr_random random = {1};
    for (uint64_t turn = 0; turn / 2 < TINY_LENGTHS; turn++) {
        gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
        job.per = GPUREDUCE_PER_ROW;
        job.x = matrix_of(turn % 2 ? GPUREDUCE_F16 : GPUREDUCE_BF16, 0, ROWS, 2 + turn / 2);
        job.out = gr_repeated(job.x.dtype, 77, ROWS);
        for (uint64_t at = 0; at < gr_array_elements(&job.x); at++)
            gr_store_element(&job.x, at, gr_random_between(&random, -2, 3));
        long double unit = ldexpl(1, 1 - gr_format_of(job.x.dtype).precision);
        for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
            job.op = ops[i];
            job.ddof = job.op == GPUREDUCE_STD;
            assert_ok(gr_run(&job));
            for (uint64_t row = 0; row < ROWS; row++) {
                long double wanted = fold_row(&job, row);
                assert_true(fabsl(gr_load_element(&job.out, row) - wanted) <=
                            unit * fabsl(wanted) + 1e-6L);
            }
        }
    }
}

/* Spoils offsets[at] in each way, and expects the fault that a reading from the start meets. */
static void check_spoilt_offset(const gpureduce_job *job, uint64_t at)
{
    int64_t *offsets = job->offsets.data;
    uint64_t last = job->offsets.rows - 1;
    int64_t good = offsets[at];
    if (at > 0) {
        offsets[at] = offsets[at - 1] - 1;
        assert_fault(job, GPUREDUCE_FAULT_OFFSET_ORDER, at);
    }
    if (at > 0 && at + 1 < last) {
        offsets[at] = offsets[at + 1] + 1;
        assert_fault(job, GPUREDUCE_FAULT_OFFSET_ORDER, at + 1);
    }
    gpureduce_fault_code excess = at ? GPUREDUCE_FAULT_OFFSET_END : GPUREDUCE_FAULT_OFFSET_START;
    offsets[at] = good + (INT64_C(1) << 32);
    assert_fault(job, excess, at);
    if (at == 0 || at == last) {
        offsets[at] = at ? good - 1 : 1;
        assert_fault(job, excess, at);
    }
    offsets[at] = good;
}

/* Tiles vouch for the offsets that they meet, and the check runs only if one does not. A tile has
 * fewer than twenty of these groups, so each place in a tile is tried, and each end of the job. The
 * sizes are just within kTiledMinElements and kFlatMinAverage, beyond which other kernels run. */
GR_CASE(one_bad_offset_among_tiles)
{
    enum { GROUPS = 1100, LENGTH = 1000, ENTRIES = GROUPS * LENGTH, PLACES = 20 };
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    job.x = gr_repeated(GPUREDUCE_F32, 1, ENTRIES);
    job.offsets = gr_repeated(GPUREDUCE_I64, 0, GROUPS + 1);
    for (uint64_t group = 0; group <= GROUPS; group++)
        gr_store_element(&job.offsets, group, group * LENGTH);
    const gpureduce_array *sums = gr_result(&job, GROUPS);
    for (uint64_t group = 0; group < GROUPS; group++)
        assert_true(gr_load_element(sums, group) == LENGTH);
    for (uint64_t place = 0; place < (is_brief ? 1 : PLACES); place++) {
        check_spoilt_offset(&job, place);
        check_spoilt_offset(&job, GROUPS - place);
    }

    /* The tiles meet a bad `gather` before the check runs, but the offsets are reported first. */
    job.gather = gr_repeated(GPUREDUCE_I32, -1, ENTRIES);
    assert_fault(&job, GPUREDUCE_FAULT_GATHER, 0);
    check_spoilt_offset(&job, GROUPS / 2);
}

/* These offsets cut the rows into no sensible tiles, each of which has two bands of columns. */
GR_CASE(wild_offsets_accumulate_nothing)
{
    enum { GROUPS = 3000, ENTRIES = 20000, COLS = 261 };
    gr_random random = {1};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.x = matrix_of(GPUREDUCE_F32, 1, ENTRIES, COLS);
    job.out = matrix_of(GPUREDUCE_F32, 7, GROUPS, COLS);
    job.offsets = gr_repeated(GPUREDUCE_I32, 0, GROUPS + 1);
    for (int round = 0; round < (is_brief ? 2 : 8); round++) {
        for (int64_t group = 1; group < GROUPS; group++)
            gr_store_element(&job.offsets, (uint64_t)group,
                             round && group > 2
                                 ? gr_random_between(&random, -round, ENTRIES + round)
                                 : ENTRIES - 6 * group);
        gr_store_element(&job.offsets, GROUPS, ENTRIES);
        assert_fault(&job, GPUREDUCE_FAULT_OFFSET_ORDER, 2);
    }
    for (uint64_t at = 0; at < gr_array_elements(&job.out); at++)
        assert_true(gr_load_element(&job.out, at) == 7);
}

#define SCATTER(op, dtype, entries, cols, groups, index)                                           \
    ((struct CMUnitTest){#op " " #dtype " " #cols " " #groups,                                     \
                         scatter_with_a_good_and_a_bad_index, NULL, NULL,                          \
                         &(long_scatter){GPUREDUCE_##op, GPUREDUCE_##dtype, entries, cols, groups, \
                                         GPUREDUCE_##index}})

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        /* The teams have one to four members, whose shared memory holds all of their groups or only
         * some. */
        SCATTER(SUM, F32, LONGER, 1, 60001, I64),
        SCATTER(SUM, F16, LONGER, 1, 200003, I32),
        SCATTER(SUM, I32, LONGER, 1, 70001, I32),
        SCATTER(SUM, I64, LONGER, 1, 30001, I64),
        SCATTER(SUM, F64, LONGER, 1, 100000, I64),
        SCATTER(SUM, F32, LONGER, 2, 1000001, I32),
        SCATTER(SUM, BF16, LONGER, 2, 90001, I64),
        SCATTER(SUM, F32, LONGER, 3, 70001, I64),
        /* Padded rows of each type of cell: with several copies, in two passes, and from lists. */
        SCATTER(MEAN, F16, LONG, 10, 9001, I64),
        SCATTER(MEAN, I32, LONG, 2, 1100001, I32),
        SCATTER(SUM, I32, LONG, 5, 4000001, I64),
        SCATTER(SUM, I64, LONG, 3, 2000001, I32),
        SCATTER(SUM, BF16, LONG, 5, 3000001, I64),
        cmocka_unit_test(a_sum_of_i64_keeps_its_upper_halves),
        cmocka_unit_test(tiny_rows_of_every_length),
        cmocka_unit_test(odd_rows_are_read_through_buffers),
        cmocka_unit_test(one_bad_offset_among_tiles),
        cmocka_unit_test(wild_offsets_accumulate_nothing),
        /* Other tests reach the same kernels as these, so --brief leaves them out. */
        SCATTER(SUM, I32, LONG, 17, 20001, I32),
        SCATTER(SUM, F32, LONG, 27, 100000, I32),
        SCATTER(MEAN, F32, LONG, 31, 100000, I64),
        cmocka_unit_test(a_mean_keeps_subnormals_and_its_error_bound),
        cmocka_unit_test(a_sum_of_i32_does_not_wrap_at_32_bits),
        cmocka_unit_test(an_index_may_leave_most_passes_empty),
        cmocka_unit_test(a_padded_scatter_does_nothing_after_a_failed_step),
        cmocka_unit_test(a_groupby_counts_by_partitions),
        cmocka_unit_test(the_widest_bands_restart_at_segments),
        cmocka_unit_test(bands_of_a_table_at_any_alignment),
    };
    enum { UNBRIEF_TESTS = 10 };
    is_brief = argc > 3 && strcmp(argv[1], "--brief") == 0;
    size_t shard = is_brief ? strtoul(argv[2], NULL, 10) : 0;
    size_t shards = is_brief ? strtoul(argv[3], NULL, 10) : 1;
    size_t count = sizeof tests / sizeof *tests - (is_brief ? UNBRIEF_TESTS : 0);
    assert_true(shard < shards && shards <= count);
    gr_fixture_start((const char *const *)argv + (is_brief ? 4 : 1));
    gr_memory = GPUREDUCE_DEVICE;
    int failures = 0;
    for (size_t i = shard; i < count; i += shards) {
        cmocka_set_test_filter(tests[i].name);
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    gr_fixture_stop();
    return failures != 0;
}
