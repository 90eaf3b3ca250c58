/* Long jobs in device memory that random trials seldom draw, because a GPU's strategy for them
 * depends on their data.
 *
 *   conformance-strategies [--brief SHARD SHARDS] [option of the daemon]...
 *
 * --brief is for a slow sanitizer. It runs fewer rounds of each case, and deals the cases to SHARDS
 * processes, which are numbered from 0. */
#include "tests/conformance/fixture.h"
#include "tests/support/random.h"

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

static void assert_sums(const gpureduce_array *sums, const int64_t *expected)
{
    for (uint64_t at = 0; at < gr_array_elements(sums); at++)
        assert_int_equal((int64_t)gr_load_element(sums, at), expected[at]);
}

/* Spoils the last entry, and then entry `early` too. Neither has added anything to `expected`. */
static void check_spoilt_index(gpureduce_job *job, uint64_t early, const int64_t *expected)
{
    uint64_t last = job->index.rows - 1;
    gr_store_element(&job->index, last, job->out.rows);
    assert_fault(job, GPUREDUCE_FAULT_INDEX, last);
    if (is_brief)
        return;
    gr_store_element(&job->index, early, job->index.dtype == GPUREDUCE_I64 ? INT64_C(1) << 32 : -1);
    assert_fault(job, GPUREDUCE_FAULT_INDEX, early);

    /* An accumulate that fails adds nothing, and one that skips the bad entries adds the others. */
    memset(job->out.data, 0, gr_array_bytes(&job->out));
    job->flags = GPUREDUCE_ACCUMULATE;
    assert_fault(job, GPUREDUCE_FAULT_INDEX, early);
    job->flags |= GPUREDUCE_SKIP_INVALID;
    assert_ok(gr_run(job));
    assert_sums(&job->out, expected);
}

typedef struct team_sum {
    gpureduce_dtype dtype;
    uint32_t cols, groups;
    gpureduce_dtype index_dtype;
} team_sum;

/* The index is uniform. The values are small integers, whose sums are exact in any order. */
static void sum_by_teams(void **state)
{
    enum { ENTRIES = (1 << 23) + 77, SPOILT = 12345 };
    const team_sum *sum = *state;
    uint64_t cols = sum->cols;
    uint64_t groups = sum->groups;
    gr_random random = {groups};
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.x = matrix_of(sum->dtype, 0, ENTRIES, cols);
    job.index = gr_repeated(sum->index_dtype, 0, ENTRIES);
    int64_t *expected = calloc(groups * cols, sizeof *expected);
    assert_non_null(expected);
    for (uint64_t entry = 0; entry < ENTRIES; entry++) {
        uint64_t group = gr_random_below(&random, groups);
        gr_store_element(&job.index, entry, group);
        for (uint64_t column = 0; column < cols; column++) {
            bool is_spoilt = entry == SPOILT || entry == ENTRIES - 1;
            int64_t value = is_spoilt ? 0 : gr_random_between(&random, -3, 4);
            gr_store_element(&job.x, entry * cols + column, value);
            expected[group * cols + column] += value;
        }
    }
    assert_sums(gr_result(&job, groups), expected);
    check_spoilt_index(&job, SPOILT, expected);
    free(expected);
    gpureduce_buffer_free(job.x.buffer);
    gpureduce_buffer_free(job.index.buffer);
    gpureduce_buffer_free(job.out.buffer);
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
    enum { GROUPS = 3000, ENTRIES = 20000, COLS = 101 };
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

#define TEAM_SUM(...)                                                                              \
    ((struct CMUnitTest){#__VA_ARGS__, sum_by_teams, NULL, NULL, &(team_sum){__VA_ARGS__}})

int main(int argc, char **argv)
{
    /* The teams have one to four members, whose shared memory holds all of their groups or only
     * some. */
    const struct CMUnitTest tests[] = {
        TEAM_SUM(GPUREDUCE_F32, 1, 60001, GPUREDUCE_I64),
        TEAM_SUM(GPUREDUCE_F16, 1, 200003, GPUREDUCE_I32),
        TEAM_SUM(GPUREDUCE_I32, 1, 70001, GPUREDUCE_I32),
        TEAM_SUM(GPUREDUCE_I64, 1, 30001, GPUREDUCE_I64),
        TEAM_SUM(GPUREDUCE_F64, 1, 100000, GPUREDUCE_I64),
        TEAM_SUM(GPUREDUCE_F32, 2, 1000001, GPUREDUCE_I32),
        TEAM_SUM(GPUREDUCE_BF16, 2, 90001, GPUREDUCE_I64),
        TEAM_SUM(GPUREDUCE_F32, 3, 70001, GPUREDUCE_I64),
        cmocka_unit_test(one_bad_offset_among_tiles),
        cmocka_unit_test(wild_offsets_accumulate_nothing),
    };
    is_brief = argc > 3 && strcmp(argv[1], "--brief") == 0;
    size_t shard = is_brief ? strtoul(argv[2], NULL, 10) : 0;
    size_t shards = is_brief ? strtoul(argv[3], NULL, 10) : 1;
    size_t count = sizeof tests / sizeof *tests;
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
