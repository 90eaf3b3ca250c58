/* Checks what the CPU back end promises the scheduler: that large tasks run in slices and take
 * turns, that scratch memory is limited, granted in order and released, and that idle threads
 * sleep. */
#include "kernels/cpu/compile.h"
#include "server/backend/cpu/scratch_pool.h"
#include "server/backend/host_memory.h"
#include "tests/cpu/driver.h"
#include "tests/support/huge_jobs.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Gathering a single row this many times makes many slices of work, but needs little memory. */
enum { LOOKUPS = 1 << 19, WIDTH = 64, GROUPS = 4 };

typedef struct fixture {
    gr_driver driver;
    int32_t zeros[LOOKUPS], index[LOOKUPS];
    int64_t row[WIDTH], totals[3][GROUPS][WIDTH];
    gr_job steps[3];
    gr_task tasks[3];
    gr_flow flows[3];
} fixture;

static gr_task *large_task(fixture *f, int which, uint32_t flags)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.flags = flags;
    job.x = gpureduce_array_at(f->row, GPUREDUCE_I64, 1, WIDTH);
    job.gather = gpureduce_array_at(f->zeros, GPUREDUCE_I32, LOOKUPS, 1);
    job.index = gpureduce_array_at(f->index, GPUREDUCE_I32, LOOKUPS, 1);
    job.out = gpureduce_array_at(f->totals[which], GPUREDUCE_I64, GROUPS, WIDTH);
    gr_job_init(&f->steps[which], &job);
    f->tasks[which] =
        (gr_task){.steps = &f->steps[which], .step_count = 1, .flow = &f->flows[which]};
    return &f->tasks[which];
}

static gr_task *small_task(fixture *f, int which)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(f->row, GPUREDUCE_I64, WIDTH, 1);
    job.out = gpureduce_array_at(f->totals[which], GPUREDUCE_I64, 1, 1);
    gr_job_init(&f->steps[which], &job);
    f->tasks[which] =
        (gr_task){.steps = &f->steps[which], .step_count = 1, .flow = &f->flows[which]};
    return &f->tasks[which];
}

static void check_totals(const fixture *f, int which, int64_t times)
{
    for (int group = 0; group < GROUPS; group++)
        for (int c = 0; c < WIDTH; c++)
            assert_int_equal(f->totals[which][group][c], f->row[c] * times * (LOOKUPS / GROUPS));
}

static fixture *fixture_new(unsigned threads, uint64_t scratch_limit)
{
    fixture *f = calloc(1, sizeof *f);
    gr_random random = {1};
    if (!f)
        abort();
    for (int c = 0; c < WIDTH; c++)
        f->row[c] = gr_random_between(&random, 1, 1000);
    for (int i = 0; i < LOOKUPS; i++)
        f->index[i] = i % GROUPS;
    gr_driver_open(&f->driver, threads, scratch_limit);
    return f;
}

static void fixture_free(fixture *f)
{
    gr_driver_close(&f->driver);
    free(f);
}

TEST(an_abandoned_accumulate_changes_nothing)
{
    fixture *f = fixture_new(1, 0);
    gr_task *task = large_task(f, 0, GPUREDUCE_ACCUMULATE);
    for (int slice = 0; slice < 2; slice++) {
        assert_true(gr_driver_submit(&f->driver, task));
        assert_ptr_equal(gr_driver_wait(&f->driver), task);
        assert_false(task->finished || task->committed);
    }
    f->driver.backend->ops->abandon(f->driver.backend, task);
    assert_null(task->state);
    check_totals(f, 0, 0);

    assert_int_equal(gr_driver_finish(&f->driver, task), GPUREDUCE_OK);
    assert_true(task->committed);
    check_totals(f, 0, 1);
    assert_int_equal(f->driver.backend->counters.scratch_allocations, 1);
    fixture_free(f);
}

TEST(large_tasks_share_one_thread)
{
    fixture *f = fixture_new(1, 0);
    int slices[2] = {0};
    assert_true(f->driver.backend->ops->submit(f->driver.backend, large_task(f, 0, 0)));
    assert_true(gr_driver_submit(&f->driver, large_task(f, 1, 0)));
    for (int left = 2; left > 0;) {
        gr_task *task = gr_driver_wait(&f->driver);
        slices[task - f->tasks]++;
        if (!task->finished)
            assert_true(gr_driver_submit(&f->driver, task));
        else if (left-- == 2)
            assert_true(slices[0] > 0 && slices[1] > 0);
    }
    check_totals(f, 0, 1);
    check_totals(f, 1, 1);
    fixture_free(f);
}

/* The test sees the order in which tasks end, and a thread can be preempted while others run on. It
 * therefore asks only that the order is right in one of several tries. */
TEST(a_small_task_waits_for_one_task_of_a_deep_pipeline)
{
    enum { DEPTH = 64, THREADS = 2, TRIES = 20 };
    static gr_task pipeline[DEPTH];
    static gr_job steps[DEPTH];
    static int64_t sums[DEPTH];
    fixture *f = fixture_new(THREADS - 1, 0);
    int place = DEPTH;
    for (int try = 0; try < TRIES && place > THREADS; try++) {
        for (int i = 0; i < DEPTH; i++) {
            gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
            job.x = gpureduce_array_at(f->index, GPUREDUCE_I32, LOOKUPS / 4, 1);
            job.out = gpureduce_array_at(&sums[i], GPUREDUCE_I64, 1, 1);
            gr_job_init(&steps[i], &job);
            pipeline[i] = (gr_task){.steps = &steps[i], .step_count = 1, .flow = &f->flows[1]};
            assert_true(f->driver.backend->ops->submit(f->driver.backend, &pipeline[i]));
        }
        assert_true(gr_driver_submit(&f->driver, small_task(f, 0)));
        for (int ended = 0; ended <= DEPTH; ended++)
            if (gr_driver_wait(&f->driver) == &f->tasks[0])
                place = ended;
    }
    assert_in_range(place, 0, THREADS);
    fixture_free(f);
}

TEST(a_connection_starts_only_enough_large_tasks_to_fill_the_threads)
{
    fixture *f = fixture_new(1, 0);
    for (int i = 0; i < 3; i++)
        large_task(f, i, 0)->flow = &f->flows[0];
    for (int i = 0; i < 2; i++) {
        assert_true(gr_driver_submit(&f->driver, &f->tasks[i]));
        assert_false(gr_driver_wait(&f->driver)->finished);
    }
    assert_false(gr_driver_submit(&f->driver, &f->tasks[2]));
    f->driver.backend->ops->abandon(f->driver.backend, &f->tasks[0]);
    for (int i = 1; i < 3; i++) {
        assert_int_equal(gr_driver_finish(&f->driver, &f->tasks[3 - i]), GPUREDUCE_OK);
        check_totals(f, 3 - i, 1);
    }
    assert_int_equal(f->flows[0].large, 0);
    fixture_free(f);
}

/* A run can be cut only between parts, so the parts must grow in number with the job. */
static void assert_can_be_cut(const gpureduce_job *job)
{
    static gr_cpu_run run;
    uint64_t parts = 0;
    gr_cpu_compile(&run, gr_cpu_simd(), job, NULL, 0);
    for (unsigned phase = 0; phase < run.phase_count; phase++)
        parts += run.phases[phase].parts;
    if (gr_job_elements_touched(job) / (double)parts > 1 << 24)
        fail_msg(GR_HUGE_JOB_FORMAT " has only %" PRIu64 " parts", GR_HUGE_JOB_ARGUMENTS(job),
                 parts);
}

TEST(every_huge_job_can_be_cut)
{
    gr_each_huge_job(assert_can_be_cut);
}

/* With the most keys that an index can number, every sort has its most passes. */
TEST(the_longest_groupby_fits_a_run)
{
    gr_huge_jobs jobs = {assert_can_be_cut, 0};
    gr_huge_jobs_of_keys(&jobs, GR_MAX_ELEMENTS / 2, GR_MAX_KEYS);
}

TEST(the_limit_delays_large_tasks_but_not_small_ones)
{
    const uint64_t limit = 24 * LOOKUPS;
    fixture *f = fixture_new(1, limit);
    gr_task *first = large_task(f, 0, 0);
    assert_true(gr_driver_submit(&f->driver, first));
    assert_false(gr_driver_wait(&f->driver)->finished);
    gr_task *second = large_task(f, 1, 0);
    assert_false(gr_driver_submit(&f->driver, second));
    assert_int_equal(gr_driver_finish(&f->driver, small_task(f, 2)), GPUREDUCE_OK);

    assert_int_equal(gr_driver_finish(&f->driver, first), GPUREDUCE_OK);
    assert_int_equal(gr_driver_finish(&f->driver, second), GPUREDUCE_OK);
    check_totals(f, 1, 1);
    assert_in_range(f->driver.backend->counters.scratch_bytes, 1, limit);
    fixture_free(f);
}

TEST(a_task_that_waits_for_scratch_is_not_overtaken)
{
    fixture *f = fixture_new(1, 24 * LOOKUPS);
    gr_task *first = large_task(f, 0, 0);
    gr_task *large_one = large_task(f, 1, 0);
    gr_task *smaller = large_task(f, 2, 0);
    f->steps[2].fields.gather.rows = f->steps[2].fields.index.rows = LOOKUPS / 16;
    assert_true(gr_driver_submit(&f->driver, first));
    assert_false(gr_driver_wait(&f->driver)->finished);
    assert_int_equal(gr_driver_finish(&f->driver, smaller), GPUREDUCE_OK);

    assert_false(gr_driver_submit(&f->driver, large_one));
    assert_false(gr_driver_submit(&f->driver, smaller));

    /* A task that is cancelled while it waits holds up nobody. */
    f->driver.backend->ops->abandon(f->driver.backend, large_one);
    assert_true(gr_driver_submit(&f->driver, first));
    assert_false(gr_driver_wait(&f->driver)->finished);
    assert_int_equal(gr_driver_finish(&f->driver, smaller), GPUREDUCE_OK);

    assert_false(gr_driver_submit(&f->driver, large_one));
    f->driver.backend->ops->abandon(f->driver.backend, first);
    assert_int_equal(gr_driver_finish(&f->driver, large_one), GPUREDUCE_OK);
    check_totals(f, 1, 1);
    fixture_free(f);
}

TEST(a_task_that_waits_is_measured_once)
{
    fixture *f = fixture_new(1, 24 * LOOKUPS);
    gr_task *first = large_task(f, 0, 0);
    gr_task *second = large_task(f, 1, 0);
    assert_true(gr_driver_submit(&f->driver, first));
    assert_false(gr_driver_wait(&f->driver)->finished);
    assert_false(gr_driver_submit(&f->driver, second));
    /* If it were measured again, the task would now count as small, and be accepted. */
    f->steps[1].fields.gather.rows = f->steps[1].fields.index.rows = 1;
    assert_false(gr_driver_submit(&f->driver, second));
    assert_int_equal(gr_driver_finish(&f->driver, first), GPUREDUCE_OK);
    fixture_free(f);
}

/* The job is refused before any of its arrays is touched. */
TEST(more_scratch_than_the_host_has_is_refused)
{
    const uint64_t limits[] = {0, INT64_MAX};
    for (int i = 0; i < 2; i++) {
        fixture *f = fixture_new(1, limits[i]);
        gr_task *task = large_task(f, 0, 0);
        f->steps[0].fields.gather.rows = f->steps[0].fields.index.rows = gr_host_bytes();
        assert_int_equal(gr_driver_finish(&f->driver, task),
                         limits[i] ? GPUREDUCE_NO_MEMORY : GPUREDUCE_LIMIT);
        fixture_free(f);
    }
}

TEST(a_task_over_the_limit_fails_alone)
{
    fixture *f = fixture_new(2, 4096);
    gr_task *task = large_task(f, 0, 0);
    assert_int_equal(gr_driver_finish(&f->driver, task), GPUREDUCE_LIMIT);
    assert_non_null(strstr(task->error.message, "the limit --max-scratch-bytes is 4096"));
    assert_null(task->state);
    assert_int_equal(gr_driver_finish(&f->driver, small_task(f, 0)), GPUREDUCE_OK);
    fixture_free(f);
}

/* The limit is an eighth of the size of the table. */
TEST(an_accumulate_needs_scratch_only_for_its_entries)
{
    enum { ROWS = 1 << 18, ENTRIES = 5 };
    static const gpureduce_operation operations[] = {GPUREDUCE_SCATTER, GPUREDUCE_BINCOUNT,
                                                     GPUREDUCE_HISTOGRAM};
    int64_t ones[ENTRIES] = {1, 1, 1, 1, 1};
    int64_t keys[ENTRIES] = {ROWS - 1, 7, 0, 7, 7};
    double samples[ENTRIES] = {ROWS - 0.5, 7.5, 0.5, 7.5, 7.5};
    int64_t *table = calloc(ROWS, sizeof *table);
    fixture *f = fixture_new(2, ROWS);
    for (int64_t round = 1; round <= (int64_t)COUNT(operations); round++) {
        gpureduce_job job = gpureduce_job_of(operations[round - 1], GPUREDUCE_SUM);
        job.flags = GPUREDUCE_ACCUMULATE;
        job.x = gpureduce_array_at(keys, GPUREDUCE_I64, ENTRIES, 1);
        job.out = gpureduce_array_at(table, GPUREDUCE_I64, ROWS, 1);
        if (job.operation == GPUREDUCE_SCATTER) {
            job.index = job.x;
            job.x.data = ones;
        } else if (job.operation == GPUREDUCE_HISTOGRAM) {
            job.x = gpureduce_array_at(samples, GPUREDUCE_F64, ENTRIES, 1);
            job.hi = ROWS;
        }
        gr_job_init(f->steps, &job);
        gr_task_init(f->tasks, f->steps, 1);
        assert_int_equal(gr_driver_finish(&f->driver, f->tasks), GPUREDUCE_OK);

        /* A histogram has no bad data, but the others must now fail and change nothing. */
        if (job.operation != GPUREDUCE_HISTOGRAM) {
            keys[ENTRIES - 1] = ROWS;
            gr_task_init(f->tasks, f->steps, 1);
            assert_int_equal(gr_driver_finish(&f->driver, f->tasks), GPUREDUCE_BAD_DATA);
            keys[ENTRIES - 1] = 7;
        }
        for (int row = 0; row < ROWS; row++)
            assert_int_equal(table[row], round * (row == 7 ? 3 : row == 0 || row == ROWS - 1));
    }
    fixture_free(f);
    free(table);
}

TEST(a_fault_stops_the_chain)
{
    fixture *f = fixture_new(4, 0);
    large_task(f, 1, 0);
    gr_task *chain = large_task(f, 0, GPUREDUCE_ACCUMULATE);
    chain->step_count = 2;
    f->index[LOOKUPS - 1] = -1;
    f->index[LOOKUPS / 2 - 1] = GROUPS;
    assert_int_equal(gr_driver_finish(&f->driver, chain), GPUREDUCE_BAD_DATA);
    assert_int_equal(chain->failed_step, 0);
    assert_int_equal(chain->fault.position, LOOKUPS / 2 - 1);
    assert_false(chain->committed);
    check_totals(f, 0, 0);
    check_totals(f, 1, 0);
    fixture_free(f);
}

/* Borrows and returns `bytes` at the time `now_ms`, as a task would, and then evicts idle
 * blocks. */
static int borrow(gr_host_pool *pool, uint64_t bytes, int64_t now_ms)
{
    gr_host_block *block = gr_host_pool_take(pool, bytes);
    assert_non_null(block);
    gr_host_pool_give_back(pool, block, now_ms);
    return gr_host_pool_evict_idle(pool, now_ms);
}

TEST(a_large_block_goes_back_under_light_traffic)
{
    enum { LARGE = 64 << 20, SMALL = 1 << 20 };
    gr_backend_counters counters = {0};
    gr_host_pool pool = {.limit = 1 << 30, .counters = &counters};
    int64_t now_ms = 0;
    for (int second = 0; second < 5; second++)
        assert_int_equal(borrow(&pool, LARGE, now_ms += 1000), GR_SCRATCH_IDLE_MS);
    assert_int_equal(borrow(&pool, SMALL, now_ms += 1000), GR_SCRATCH_IDLE_MS - 1000);
    assert_int_equal(counters.scratch_allocations, 1);

    for (int second = 0; second < 5; second++)
        borrow(&pool, SMALL, now_ms += 1000);
    assert_int_equal(counters.scratch_bytes, SMALL);
    assert_int_equal(counters.scratch_allocations, 2);
    assert_int_equal(gr_host_pool_evict_idle(&pool, now_ms + GR_SCRATCH_IDLE_MS), -1);
    assert_int_equal(counters.scratch_bytes, 0);
    gr_host_blocks_free(pool.evicted);
}

static int64_t cpu_time_us(void)
{
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * 1000000 + used.tv_nsec / 1000;
}

TEST(idle_threads_sleep)
{
    fixture *f = fixture_new(4, 0);
    assert_int_equal(gr_driver_finish(&f->driver, small_task(f, 0)), GPUREDUCE_OK);
    assert_int_equal(f->driver.backend->ops->prepare_to_sleep(f->driver.backend), -1);
    usleep(50000);
    int64_t before = cpu_time_us();
    usleep(200000);
    assert_in_range(cpu_time_us() - before, 0, 20000);
    fixture_free(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_abandoned_accumulate_changes_nothing),
        cmocka_unit_test(large_tasks_share_one_thread),
        cmocka_unit_test(a_small_task_waits_for_one_task_of_a_deep_pipeline),
        cmocka_unit_test(a_connection_starts_only_enough_large_tasks_to_fill_the_threads),
        cmocka_unit_test(every_huge_job_can_be_cut),
        cmocka_unit_test(the_longest_groupby_fits_a_run),
        cmocka_unit_test(the_limit_delays_large_tasks_but_not_small_ones),
        cmocka_unit_test(a_task_that_waits_for_scratch_is_not_overtaken),
        cmocka_unit_test(a_task_that_waits_is_measured_once),
        cmocka_unit_test(more_scratch_than_the_host_has_is_refused),
        cmocka_unit_test(a_task_over_the_limit_fails_alone),
        cmocka_unit_test(an_accumulate_needs_scratch_only_for_its_entries),
        cmocka_unit_test(a_fault_stops_the_chain),
        cmocka_unit_test(a_large_block_goes_back_under_light_traffic),
        cmocka_unit_test(idle_threads_sleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
