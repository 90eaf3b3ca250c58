/* Inputs that are easy to get wrong, each standing for a kind of fault, in host and then in device
 * memory. The answers are worked out by hand. */
#include "tests/conformance/fixture.h"
#include "tests/support/fields.h"
#include "tests/support/random.h"

#include <math.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static gpureduce_job job_on(gpureduce_operation operation, gpureduce_operator op, gpureduce_array x)
{
    gpureduce_job job = gpureduce_job_of(operation, op);
    job.x = x;
    return job;
}

GR_CASE(wrong_identity)
{
    for (gpureduce_dtype dtype = GPUREDUCE_F32; dtype <= GPUREDUCE_I64; dtype++) {
        gpureduce_job job = job_on(GPUREDUCE_SCATTER, GPUREDUCE_MAX, GR_VECTOR(dtype, -1, -2, -3));
        job.index = GR_VECTOR(GPUREDUCE_I32, 0, 1, 0);
        assert_values(gr_result(&job, 2), -1, -2);
    }
}

GR_CASE(empty_launch)
{
    gpureduce_job job = job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 0, 0));
    job.index = gr_repeated(GPUREDUCE_I32, 0, 0);
    assert_values(gr_result(&job, 3), 0, 0, 0);
}

/* Rows without columns take no memory, so no quota bounds their number. */
GR_CASE(vast_but_empty)
{
    const uint64_t rows = UINT64_C(1) << 40;
    gpureduce_array none = gpureduce_array_at(NULL, GPUREDUCE_F32, rows, 0);
    gpureduce_array offsets = GR_VECTOR(GPUREDUCE_I64, 0, (double)rows);
    gpureduce_job jobs[] = {
        job_on(GPUREDUCE_REDUCE, GPUREDUCE_VAR, none),
        job_on(GPUREDUCE_SEGMENT, GPUREDUCE_VAR, none),
        job_on(GPUREDUCE_SOFTMAX, GPUREDUCE_SUM, none),
        job_on(GPUREDUCE_SCAN, GPUREDUCE_SUM, none),
    };
    jobs[0].per = jobs[3].per = GPUREDUCE_PER_COLUMN;
    jobs[1].offsets = jobs[2].offsets = jobs[3].offsets = offsets;
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        assert_ok(gpureduce_job_output(&jobs[i], 0, &jobs[i].out));
        assert_ok(gpureduce_call(gr_client, &jobs[i]));
    }
}

GR_CASE(row_wider_than_a_block)
{
    enum { COLS = 100003 };
    gpureduce_job job =
        job_on(GPUREDUCE_SOFTMAX, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 3, 3 * COLS));
    job.x.rows = 3;
    job.x.cols = COLS;
    job.lengths = GR_VECTOR(GPUREDUCE_I32, 1, 2);
    const gpureduce_array *shares = gr_result(&job, 0);
    for (uint64_t at = 0; at < 3 * COLS; at++)
        assert_true(gr_load_element(shares, at) == (at < COLS ? 1 : 0.5));
}

GR_CASE(racing_ties)
{
    const uint64_t counts[] = {3, 100000};
    for (size_t i = 0; i < 2; i++) {
        gpureduce_job job =
            job_on(GPUREDUCE_SCATTER, GPUREDUCE_ARGMAX, gr_repeated(GPUREDUCE_F32, 5, counts[i]));
        job.index = gr_repeated(GPUREDUCE_I64, 0, counts[i]);
        for (int run = 0; run < 30; run++)
            assert_values(gr_result(&job, 1), 0);
    }
}

GR_CASE(narrow_accumulator)
{
    enum { HALF = 70000 };
    for (gpureduce_dtype dtype = GPUREDUCE_F16; dtype <= GPUREDUCE_BF16; dtype++) {
        gpureduce_job job =
            job_on(GPUREDUCE_REDUCE, GPUREDUCE_SUM, gr_repeated(dtype, 1, 2 * HALF));
        for (uint64_t i = 0; i < HALF; i++)
            gr_store_element(&job.x, HALF + i, -1);
        assert_values(gr_result(&job, 1), 0);
        job.operation = GPUREDUCE_SCATTER;
        job.index = gr_repeated(GPUREDUCE_I32, 0, 2 * HALF);
        assert_values(gr_result(&job, 1), 0);
    }
}

GR_CASE(stalled_counter)
{
    gpureduce_job job =
        job_on(GPUREDUCE_HISTOGRAM, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 1, (1 << 24) + 2));
    job.hi = 3;
    assert_values(gr_result(&job, 3), 0, 16777218, 0);
    gpureduce_buffer_free(job.x.buffer);
}

GR_CASE(stalled_sum)
{
    enum { COUNT = (1 << 24) + (1 << 20) };
    gpureduce_job job =
        job_on(GPUREDUCE_REDUCE, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 1, COUNT));
    assert_true(fabsl(gr_load_element(gr_result(&job, 1), 0) - COUNT) <= 512);
    job.operation = GPUREDUCE_SEGMENT;
    job.lengths = GR_VECTOR(GPUREDUCE_I32, COUNT);
    assert_true(fabsl(gr_load_element(gr_result(&job, 1), 0) - COUNT) <= 512);
    gpureduce_buffer_free(job.x.buffer);
}

/* One group holds a 1 and then terms that vanish beside it, alone or in batches, so the error of
 * its sum counts the additions that were chained to the 1. The shapes are those at which a short
 * job is left to the fewest threads. */
GR_CASE(long_chain_of_additions)
{
    const struct {
        uint64_t rows, cols, groups;
    } shapes[] = {{32768, 8, 64},    {16384, 128, 128},   {30000, 68, 2048},
                  {1 << 21, 1, 128}, {1 << 19, 4, 65536}, {1 << 21, 1, 65536}};
    const double unit = 0x1p-24;
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        for (int batch = 1; batch <= 16; batch *= 4) {
            uint64_t rows = shapes[i].rows;
            uint64_t cols = shapes[i].cols;
            gpureduce_job job = job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM,
                                       gr_repeated(GPUREDUCE_F32, unit / batch, rows * cols));
            job.x.rows = rows;
            job.x.cols = cols;
            gr_store_element(&job.x, 0, 1);
            job.index = gr_repeated(GPUREDUCE_I32, 0, rows);
            job.flags = GPUREDUCE_DETERMINISTIC;
            double exact = 1 + (double)(rows - 1) * unit / batch;
            const gpureduce_array *sums = gr_result(&job, shapes[i].groups);
            assert_true(fabsl(gr_load_element(sums, 0) - exact) <= 514 * unit * exact);
            gpureduce_buffer_free(job.x.buffer);
            gpureduce_buffer_free(job.index.buffer);
        }
}

/* The same along a scan, where the terms also come a block's length apart. */
GR_CASE(long_chain_of_carries)
{
    enum { COUNT = 1 << 19, APART = 256 };
    const double unit = 0x1p-53;
    for (uint64_t cols = 1; cols <= 2; cols++) {
        gpureduce_job job =
            job_on(GPUREDUCE_SCAN, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F64, 0, COUNT * cols));
        job.x.rows = COUNT;
        job.x.cols = cols;
        job.per = GPUREDUCE_PER_COLUMN;
        long double exact = 0;
        for (uint64_t row = 0; row < COUNT; row += row < APART ? 1 : APART) {
            gr_store_element(&job.x, row * cols, row ? unit : 1);
            exact += row ? unit : 1;
        }
        assert_true(fabsl(gr_load_element(gr_result(&job, 0), (COUNT - 1) * cols) - exact) <=
                    514 * unit);
    }
}

/* A GPU adds these in passes over parts of the output, except where the index is sorted. */
GR_CASE(sums_that_outgrow_the_cache)
{
    enum { GROUPS = 1700000, TURNS = 3, ENTRIES = TURNS * GROUPS, COLS = 2, STEP = 611953 };
    gpureduce_job job =
        job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_I64, 1, ENTRIES * COLS));
    job.x.rows = ENTRIES;
    job.x.cols = COLS;
    job.index = gr_repeated(GPUREDUCE_I32, 0, ENTRIES);
    /* The first turn is sorted. The others visit each group once too, as STEP is prime. */
    for (uint64_t e = 0; e < ENTRIES; e++) {
        uint64_t group = e < GROUPS ? e : e * STEP % GROUPS;
        gr_store_element(&job.index, e, group);
        gr_store_element(&job.x, e * COLS, group);
    }
    const int64_t *sums = gr_result(&job, GROUPS)->data;
    for (int64_t group = 0; group < GROUPS; group++)
        assert_true(sums[group * COLS] == TURNS * group && sums[group * COLS + 1] == TURNS);

    gr_store_element(&job.index, ENTRIES - 5, GROUPS);
    assert_status(gr_run(&job), GPUREDUCE_BAD_DATA);
    assert_int_equal(gpureduce_last_fault()->position, ENTRIES - 5);
    gpureduce_buffer_free(job.x.buffer);
    gpureduce_buffer_free(job.index.buffer);
    gpureduce_buffer_free(job.out.buffer);
}

/* A GPU deals these into 32 bins by bits 3 to 7 of the group. All bins but one get an entry from
 * each piece, which takes a whole packet, so they run out of room. The NaN is one that marks a
 * frequent group in shared memory, of which a bin takes just the usual limit. */
GR_CASE(bins_that_overflow)
{
    enum { GROUPS = 1 << 18, ENTRIES = 1 << 23, PIECE = 1 << 13, BAND = 8, BINS = 32, SPOILT = 5 };
    const uint32_t marker = 0xfffff000;
    static double sums[GROUPS];
    gr_random random = {1};
    gpureduce_job job =
        job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 1, ENTRIES));
    job.index = gr_repeated(GPUREDUCE_I32, 0, ENTRIES);
    memset(sums, 0, sizeof sums);
    for (uint64_t e = 0; e < ENTRIES; e++) {
        uint64_t bin = e % (PIECE / BINS) ? 0 : e % PIECE / (PIECE / BINS);
        uint64_t group =
            (gr_random_below(&random, GROUPS / BINS / BAND) * BINS + bin) * BAND + e % 7;
        gr_store_element(&job.index, e, group);
        gr_store_element(&job.x, e, e % 5);
        sums[group] += e == SPOILT ? NAN : (double)(e % 5);
    }
    memcpy((float *)job.x.data + SPOILT, &marker, sizeof marker);
    const float *got = gr_result(&job, GROUPS)->data;
    for (size_t group = 0; group < GROUPS; group++)
        assert_true(isnan(sums[group]) ? isnan(got[group]) : got[group] == sums[group]);
    gpureduce_buffer_free(job.x.buffer);
    gpureduce_buffer_free(job.index.buffer);
}

/* From host memory, a GPU reads some rows ahead, beside the copy of the index. Each run has new
 * values, which in the chain are written by the step before. */
static void sum_small_repeatedly(uint64_t entries, uint64_t cols, uint64_t groups)
{
    gr_random random = {entries};
    gpureduce_job chain[2];
    gpureduce_prepared *prepared = NULL;
    gpureduce_job *sum = &chain[1];
    *sum = job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 0, entries * cols));
    chain[0] = job_on(GPUREDUCE_COPY, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 0, entries * cols));
    chain[0].out = sum->x;
    sum->x.rows = entries;
    sum->x.cols = cols;
    sum->index = gr_repeated(GPUREDUCE_I32, 0, entries);
    const float *got = gr_result(sum, groups)->data;
    assert_ok(gpureduce_prepare(gr_client, chain, 2, &prepared));

    for (int run = 0; run < 6; run++) {
        double *wanted = test_calloc(groups * cols, sizeof *wanted);
        float *x = run % 2 ? chain[0].x.data : sum->x.data;
        for (uint64_t e = 0; e < entries; e++) {
            uint64_t group = gr_random_below(&random, run < 4 ? groups : 1);
            gr_store_element(&sum->index, e, group);
            for (uint64_t j = 0; j < cols; j++)
                wanted[group * cols + j] += x[e * cols + j] = (float)gr_random_below(&random, 99);
        }
        assert_ok(run % 2 ? gpureduce_run(prepared) : gr_run(sum));
        for (uint64_t at = 0; at < groups * cols; at++)
            assert_true(got[at] == wanted[at]);
        test_free(wanted);

        gr_store_element(&sum->index, (uint64_t)run, groups);
        assert_status(run % 2 ? gpureduce_run(prepared) : gr_run(sum), GPUREDUCE_BAD_DATA);
        assert_int_equal(gpureduce_last_fault()->position, run);
    }
}

GR_CASE(stale_rows_read_ahead)
{
    sum_small_repeatedly(16384, 64, 768);
    sum_small_repeatedly(32767, 10, 64);
    sum_small_repeatedly(2049, 254, 300);
}

GR_CASE(padding_that_a_plan_dropped)
{
    gpureduce_array index = GR_VECTOR(GPUREDUCE_I32, 0, -1, 1);
    gpureduce_job job = job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, GR_VECTOR(GPUREDUCE_F32, 3, 4));
    assert_ok(gpureduce_plan_new(gr_client, &index, 2, GPUREDUCE_SKIP_INVALID, &job.index));
    job.gather = GR_VECTOR(GPUREDUCE_I32, 1, -1, 0);
    assert_values(gr_result(&job, 2), 4, 3);

    /* With a power of two of entries, the mark of a dropped one must not read as the last entry. */
    enum { LONG = 1 << 20 };
    index = gr_repeated(GPUREDUCE_I32, 0, LONG);
    job.gather = gr_repeated(GPUREDUCE_I32, 0, LONG);
    gr_store_element(&index, LONG - 1, -1);
    gr_store_element(&job.gather, LONG - 1, -1);
    assert_ok(gpureduce_plan_new(gr_client, &index, 2, GPUREDUCE_SKIP_INVALID, &job.index));
    assert_values(gr_result(&job, 2), 3.0 * (LONG - 1), 0);
}

GR_CASE(bad_gather_into_a_large_table)
{
    enum { ROWS = 1 << 18, COLS = 8 };
    for (unsigned kind = 0; kind < 4; kind++) {
        uint32_t flags = kind & 1 ? GPUREDUCE_DETERMINISTIC : 0;
        uint64_t entries = kind & 2 ? 2000 : 256;
        gpureduce_job job =
            job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_F32, 1, COLS));
        job.flags = flags | GPUREDUCE_ACCUMULATE;
        job.index = gr_repeated(GPUREDUCE_I32, 0, entries);
        job.gather = gr_repeated(GPUREDUCE_I32, 0, entries);
        job.out = gr_repeated(GPUREDUCE_F32, 5, ROWS * COLS);
        job.x.rows = 1;
        job.out.rows = ROWS;
        job.x.cols = job.out.cols = COLS;
        gr_store_element(&job.gather, 100, -1);
        assert_status(gr_run(&job), GPUREDUCE_BAD_DATA);
        assert_true(gr_load_element(&job.out, 0) == 5);
    }
}

GR_CASE(empty_group_keeps_its_sign)
{
    gpureduce_job job = job_on(GPUREDUCE_SCATTER, GPUREDUCE_SUM, GR_VECTOR(GPUREDUCE_F32, 3));
    job.index = GR_VECTOR(GPUREDUCE_I32, 0);
    job.out = GR_VECTOR(GPUREDUCE_F32, -0.0, -0.0);
    job.flags = GPUREDUCE_ACCUMULATE;
    assert_ok(gr_run(&job));
    assert_values(&job.out, 3, 0);
    assert_true(signbit(gr_load_element(&job.out, 1)));
}

GR_CASE(truncated_bin_width)
{
    for (gpureduce_dtype dtype = GPUREDUCE_F32; dtype <= GPUREDUCE_I64; dtype++) {
        gpureduce_job job = job_on(GPUREDUCE_HISTOGRAM, GPUREDUCE_SUM,
                                   GR_VECTOR(dtype, 2, 6, 7, 2, 3, 0, 2, 2, 6, 999));
        job.hi = 12;
        assert_values(gr_result(&job, 7), 1, 5, 0, 2, 1, 0, 0);
    }
}

GR_CASE(silent_narrowing)
{
    gpureduce_job job =
        job_on(GPUREDUCE_OFFSETS, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_I32, 99504, 4));
    job.outputs[0] = (gpureduce_offsets_output){gr_repeated(GPUREDUCE_I64, 7, 5), 6144, 1, 0};
    assert_ok(gr_run(&job));
    assert_values(&job.outputs[0].array, 0, 611352576, 1222705152, 1834057728, 2445410304);

    job.outputs[0].array = gr_repeated(GPUREDUCE_I32, 7, 5);
    assert_status(gr_run(&job), GPUREDUCE_BAD_DATA);
    assert_int_equal(gpureduce_last_fault()->code, GPUREDUCE_FAULT_SPLIT_OVERFLOW);
    assert_values(&job.outputs[0].array, 0, 0, 0, 0, 0);
}

GR_CASE(check_skipped_in_later_chunks)
{
    gpureduce_job job =
        job_on(GPUREDUCE_OFFSETS, GPUREDUCE_SUM, gr_repeated(GPUREDUCE_I64, 256, 300));
    job.align = 128;
    job.outputs[0].array = gr_repeated(GPUREDUCE_I64, 7, 300);
    gr_store_element(&job.x, 290, 200);
    assert_status(gr_run(&job), GPUREDUCE_BAD_DATA);
    assert_non_null(strstr(gpureduce_last_error(), "290"));
    assert_non_null(strstr(gpureduce_last_error(), "200"));

    gr_store_element(&job.x, 290, 256);
    assert_ok(gr_run(&job));
    assert_int_equal(gr_load_integer(&job.outputs[0].array, 299), 300 * 256);
}

GR_CASE(order_dependent_nan)
{
    for (uint64_t at = 0; at < 3; at++) {
        gpureduce_job job =
            job_on(GPUREDUCE_REDUCE, GPUREDUCE_MIN, GR_VECTOR(GPUREDUCE_F32, 1, 2, 3));
        gr_store_element(&job.x, at, NAN);
        assert_values(gr_result(&job, 1), NAN);
        job.op = GPUREDUCE_ARGMIN;
        assert_values(gr_result(&job, 1), (double)at);
    }
}

GR_CASE(malformed_offsets)
{
    gpureduce_job job = job_on(GPUREDUCE_SEGMENT, GPUREDUCE_SUM, GR_VECTOR(GPUREDUCE_F32, 1, 2));
    job.offsets = gr_repeated(GPUREDUCE_I64, 0, 0);
    job.out = gr_repeated(GPUREDUCE_F32, 0, 1);
    assert_status(gr_run(&job), GPUREDUCE_INVALID);
    assert_non_null(strstr(gpureduce_last_error(), "offsets"));
}

static void assert_daemon_works(void)
{
    gpureduce_job job = job_on(GPUREDUCE_REDUCE, GPUREDUCE_SUM, GR_VECTOR(GPUREDUCE_I32, 1, 2, 4));
    assert_values(gr_result(&job, 1), 7);
}

/* Runs the job while values of `victim` turn bad and good again. */
static void run_while_rewriting(const gpureduce_job *job, const gpureduce_array *victim,
                                gr_random *random)
{
    static const int64_t bad[] = {-1, 0, 1 << 20, INT32_MAX, INT64_MAX, INT64_MIN};
    volatile int64_t *values = victim->data;
    gpureduce_ticket ticket = 0;
    gpureduce_status status = GPUREDUCE_TIMEOUT;
    assert_ok(gpureduce_submit(gr_client, job, &ticket));
    while (status == GPUREDUCE_TIMEOUT) {
        uint64_t at = gr_random_below(random, victim->rows);
        int64_t good = values[at];
        values[at] = bad[gr_random_below(random, sizeof bad / sizeof *bad)];
        status = gpureduce_wait(gr_client, ticket, 0);
        values[at] = good;
    }
    if (status != GPUREDUCE_BAD_DATA)
        assert_ok(status);
}

static void rewrite_each_kind(uint64_t groups, uint64_t length)
{
    enum { FENCE = 4096 };
    uint64_t entries = groups * length;
    gr_random random = {1};
    gpureduce_array x = gr_put_in_place(gr_repeated(GPUREDUCE_F32, 1, entries));
    gpureduce_array fenced = gr_repeated(GPUREDUCE_F32, 7, FENCE + entries + FENCE);
    gpureduce_array index = gr_repeated(GPUREDUCE_I64, 0, entries);
    gpureduce_array lengths = gr_repeated(GPUREDUCE_I64, (double)length, groups);
    gpureduce_array offsets = gr_repeated(GPUREDUCE_I64, 0, groups + 1);
    for (uint64_t i = 0; i < entries; i++)
        gr_store_element(&index, i, i % groups);
    for (uint64_t i = 0; i <= groups; i++)
        gr_store_element(&offsets, i, i * length);

    const struct {
        gpureduce_operation operation;
        gpureduce_operator op;
        gr_role role;
    } kinds[] = {{GPUREDUCE_SCATTER, GPUREDUCE_SUM, GR_INDEX},
                 {GPUREDUCE_SCATTER, GPUREDUCE_VAR, GR_INDEX},
                 {GPUREDUCE_SCATTER, GPUREDUCE_MAX, GR_GATHER},
                 {GPUREDUCE_GATHER, GPUREDUCE_SUM, GR_INDEX},
                 {GPUREDUCE_SET, GPUREDUCE_SUM, GR_INDEX},
                 {GPUREDUCE_ADD, GPUREDUCE_SUM, GR_INDEX},
                 {GPUREDUCE_SEGMENT, GPUREDUCE_SUM, GR_LENGTHS},
                 {GPUREDUCE_SEGMENT, GPUREDUCE_SUM, GR_OFFSETS},
                 {GPUREDUCE_SCAN, GPUREDUCE_SUM, GR_LENGTHS},
                 {GPUREDUCE_SOFTMAX, GPUREDUCE_SUM, GR_OFFSETS}};
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        gr_role role = kinds[k].role;
        gpureduce_job job = job_on(kinds[k].operation, kinds[k].op, x);
        gpureduce_array *victim = gr_field_array(&job, role);
        *victim = role == GR_LENGTHS ? lengths : role == GR_OFFSETS ? offsets : index;
        if (role == GR_GATHER)
            job.index = gr_repeated(GPUREDUCE_I32, 1, entries);
        job.out = gpureduce_array_in(fenced.buffer, FENCE * sizeof(float), GPUREDUCE_F32, 0, 1);
        assert_ok(gpureduce_job_output(&job, groups, &job.out));
        for (int run = 0; run < 20; run++)
            run_while_rewriting(&job, victim, &random);
    }
    for (uint64_t i = 0; i < FENCE; i++)
        assert_true(gr_load_element(&fenced, i) == 7 &&
                    gr_load_element(&fenced, FENCE + entries + i) == 7);
    assert_daemon_works();
}

/* A short index and a long one are grouped in different ways. */
GR_CASE(changed_after_the_check)
{
    rewrite_each_kind(64, 512);
    rewrite_each_kind(2048, 32);
}

static gpureduce_array new_quantised_table(void)
{
    gpureduce_table_options options = {
        .size = sizeof options, .flags = GPUREDUCE_KEYED, .dtype = GPUREDUCE_INT8, .width = 2};
    gpureduce_array table;
    assert_ok(gpureduce_table_new(gr_client, "rewritten", &options, &table));
    return table;
}

/* Every key that the table lists must be found, with a finite row, and deleting them all must leave
 * none. That fails if a key is listed twice. */
static void assert_table_is_sound(gpureduce_array table, uint64_t most_keys)
{
    gpureduce_job keys = job_on(GPUREDUCE_KEYS, GPUREDUCE_SUM, table);
    keys.count = gr_repeated(GPUREDUCE_I64, 0, 1);
    keys.out = gr_repeated(GPUREDUCE_I64, 0, most_keys);
    assert_ok(gpureduce_call(gr_client, &keys));

    gpureduce_job lookup = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    lookup.tables = &table;
    lookup.table_count = 1;
    lookup.index = keys.out;
    lookup.index.rows = (uint64_t)gr_load_integer(&keys.count, 0);
    const gpureduce_array *rows = gr_result(&lookup, 0);
    for (uint64_t at = 0; at < gr_array_elements(rows); at++)
        assert_true(isfinite(gr_load_element(rows, at)));

    gpureduce_job removal = gpureduce_job_of(GPUREDUCE_DELETE, GPUREDUCE_SUM);
    removal.index = lookup.index;
    removal.out = table;
    assert_ok(gpureduce_call(gr_client, &removal));
    assert_ok(gpureduce_call(gr_client, &keys));
    assert_values(&keys.count, 0);
}

/* Two floats of x lie in each word that is rewritten, and some of the bad words make them NaN. */
GR_CASE(a_table_outlives_rewritten_arrays)
{
    enum { ENTRIES = 1 << 14, BAGS = 64, RUNS = 10 };
    gr_random random = {1};
    gpureduce_array table = new_quantised_table();
    gpureduce_array words = gr_repeated(GPUREDUCE_I64, 0, ENTRIES);
    gpureduce_array ids = gr_repeated(GPUREDUCE_I64, 0, ENTRIES);
    for (uint64_t i = 0; i < ENTRIES; i++)
        gr_store_element(&ids, i, i % (ENTRIES / 2));

    gpureduce_job set = job_on(GPUREDUCE_SET, GPUREDUCE_SUM,
                               gpureduce_array_at(words.data, GPUREDUCE_F32, ENTRIES, 2));
    gpureduce_job removal = gpureduce_job_of(GPUREDUCE_DELETE, GPUREDUCE_SUM);
    gpureduce_job lookup = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    gpureduce_array lengths = gr_repeated(GPUREDUCE_I64, (double)ENTRIES / BAGS, BAGS);
    set.index = removal.index = lookup.index = ids;
    set.out = removal.out = table;
    removal.flags = lookup.flags = GPUREDUCE_SKIP_INVALID;
    lookup.tables = &table;
    lookup.table_count = 1;
    lookup.lengths = gpureduce_array_at(lengths.data, GPUREDUCE_I64, 1, BAGS);
    gr_result(&lookup, 0);
    for (int run = 0; run < RUNS; run++) {
        run_while_rewriting(&set, &ids, &random);
        run_while_rewriting(&removal, &ids, &random);
        run_while_rewriting(&set, &words, &random);
        run_while_rewriting(&lookup, &ids, &random);
        run_while_rewriting(&lookup, &lengths, &random);
        assert_table_is_sound(table, ENTRIES);
    }
    gpureduce_buffer_free(table.buffer);
}

static void assert_child_succeeded(pid_t child)
{
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

enum { IN_FLIGHT = 1 << 22 };

static int submit_and_leave(void)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_SUM);
    gpureduce_ticket ticket = 0;
    return gpureduce_array_new(gr_client, gr_memory, GPUREDUCE_F32, IN_FLIGHT, 1, &job.x) ||
           gpureduce_array_new(gr_client, gr_memory, GPUREDUCE_F32, IN_FLIGHT, 1, &job.out) ||
           gpureduce_submit(gr_client, &job, &ticket);
}

GR_CASE(released_in_flight)
{
    double total = 0;
    double before = gr_bytes_held();
    gpureduce_array ones = gr_repeated(GPUREDUCE_F64, 1, IN_FLIGHT);
    gpureduce_job job = job_on(GPUREDUCE_REDUCE, GPUREDUCE_SUM, gr_put_in_place(ones));
    gpureduce_ticket ticket = 0;
    job.out = gpureduce_array_at(&total, GPUREDUCE_F64, 1, 1);
    assert_ok(gpureduce_submit(gr_client, &job, &ticket));
    if (job.x.buffer != ones.buffer)
        gpureduce_buffer_free(job.x.buffer);
    gpureduce_buffer_free(ones.buffer);
    assert_ok(gpureduce_wait(gr_client, ticket, GPUREDUCE_FOREVER));
    assert_true(total == IN_FLIGHT);

    pid_t child = fork();
    if (child == 0)
        _exit(submit_and_leave());
    assert_child_succeeded(child);
    gr_await_bytes_held(before);
    assert_daemon_works();
}

GR_CASE(stale_pointer)
{
    gpureduce_array large = gr_repeated(GPUREDUCE_F32, 1, 1 << 20);
    gpureduce_array small = GR_VECTOR(GPUREDUCE_F32, 2, 2);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_GATHER, GPUREDUCE_SUM);
    gpureduce_prepared *prepared = NULL;
    assert_ok(gpureduce_put(gr_client, "table", &large, 0));
    assert_ok(gpureduce_open(gr_client, "table", &job.x));
    job.index = gr_put_in_place(GR_VECTOR(GPUREDUCE_I32, (1 << 20) - 1));
    job.out = GR_VECTOR(GPUREDUCE_F32, 0);
    assert_ok(gpureduce_prepare(gr_client, &job, 1, &prepared));
    assert_ok(gpureduce_run(prepared));
    assert_values(&job.out, 1);

    assert_ok(gpureduce_put(gr_client, "table", &small, 0));
    gpureduce_status status = gpureduce_run(prepared);
    if (status != GPUREDUCE_BAD_DATA && status != GPUREDUCE_INVALID)
        assert_status(status, GPUREDUCE_STALE);
    assert_ok(gpureduce_remove(gr_client, "table"));
    assert_daemon_works();
}

static int sum_own_data(int64_t value)
{
    enum { COUNT = 1000 };
    int64_t total = 0;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    if (gpureduce_array_new(gr_client, GPUREDUCE_HOST, GPUREDUCE_I64, COUNT, 1, &job.x))
        return 1;
    for (uint64_t i = 0; i < COUNT; i++)
        gr_store_element(&job.x, i, value);
    job.out = gpureduce_array_at(&total, GPUREDUCE_I64, 1, 1);
    return gpureduce_call(gr_client, &job) || total != value * COUNT;
}

GR_CASE(shared_by_accident)
{
    enum { CHILDREN = 32 };
    pid_t children[CHILDREN];
    for (int i = 0; i < CHILDREN; i++) {
        children[i] = fork();
        if (children[i] == 0)
            _exit(sum_own_data(i + 1));
    }
    for (int i = 0; i < CHILDREN; i++)
        assert_child_succeeded(children[i]);
    assert_daemon_works();
}

/* Each step reads what the one before it wrote. */
GR_CASE(chain_of_offsets_segment_and_softmax)
{
    gpureduce_array splits = GR_VECTOR(GPUREDUCE_I32, 1, 3);
    gpureduce_array offsets = gr_put_in_place(gr_repeated(GPUREDUCE_I32, 7, 3));
    gpureduce_array sums = gr_put_in_place(gr_repeated(GPUREDUCE_F32, 7, 2));
    gpureduce_job chain[] = {
        job_on(GPUREDUCE_OFFSETS, GPUREDUCE_SUM, splits),
        job_on(GPUREDUCE_SEGMENT, GPUREDUCE_SUM, GR_VECTOR(GPUREDUCE_F32, 3e3, 1e3, 1e3, 1e3)),
        job_on(GPUREDUCE_SOFTMAX, GPUREDUCE_SUM, sums)};
    chain[0].outputs[0] = (gpureduce_offsets_output){.array = offsets, .leading_zero = 1};
    chain[1].offsets = offsets;
    chain[1].out = sums;
    chain[2].lengths = GR_VECTOR(GPUREDUCE_I64, 2);
    chain[2].out = gr_repeated(GPUREDUCE_F32, 7, 2);
    gpureduce_prepared *prepared = NULL;
    assert_ok(gpureduce_prepare(gr_client, chain, 3, &prepared));
    assert_ok(gpureduce_run(prepared));
    assert_values(&chain[2].out, 0.5, 0.5);

    gr_store_element(&splits, 0, -1);
    assert_status(gpureduce_run(prepared), GPUREDUCE_BAD_DATA);
    assert_int_equal(gpureduce_last_fault()->code, GPUREDUCE_FAULT_SPLIT_NEGATIVE);
    assert_values(&chain[2].out, 0.5, 0.5);

    gr_store_element(&splits, 0, 2);
    gr_store_element(&splits, 1, 2);
    assert_ok(gpureduce_run(prepared));
    assert_values(&chain[2].out, 1, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_identity),
        cmocka_unit_test(empty_launch),
        cmocka_unit_test(vast_but_empty),
        cmocka_unit_test(row_wider_than_a_block),
        cmocka_unit_test(racing_ties),
        cmocka_unit_test(narrow_accumulator),
        cmocka_unit_test(stalled_counter),
        cmocka_unit_test(stalled_sum),
        cmocka_unit_test(long_chain_of_additions),
        cmocka_unit_test(long_chain_of_carries),
        cmocka_unit_test(sums_that_outgrow_the_cache),
        cmocka_unit_test(bins_that_overflow),
        cmocka_unit_test(stale_rows_read_ahead),
        cmocka_unit_test(padding_that_a_plan_dropped),
        cmocka_unit_test(bad_gather_into_a_large_table),
        cmocka_unit_test(empty_group_keeps_its_sign),
        cmocka_unit_test(truncated_bin_width),
        cmocka_unit_test(silent_narrowing),
        cmocka_unit_test(check_skipped_in_later_chunks),
        cmocka_unit_test(order_dependent_nan),
        cmocka_unit_test(malformed_offsets),
        cmocka_unit_test(changed_after_the_check),
        cmocka_unit_test(a_table_outlives_rewritten_arrays),
        cmocka_unit_test(released_in_flight),
        cmocka_unit_test(stale_pointer),
        cmocka_unit_test(shared_by_accident),
        cmocka_unit_test(chain_of_offsets_segment_and_softmax),
    };
    gr_fixture_start(NULL);
    gr_memory = GPUREDUCE_HOST;
    int failures = cmocka_run_group_tests_name("host memory", tests, NULL, NULL);
    gr_memory = GPUREDUCE_DEVICE;
    failures += cmocka_run_group_tests_name("device memory", tests, NULL, NULL);
    gr_fixture_stop();
    return failures != 0;
}
