/* Checks how the CUDA back end cuts jobs into slices. Compiling a job touches no GPU, so these
 * tests run anywhere, on addresses that are never read. */
#include "server/backend/cuda/slicer.h"
#include "tests/support/fields.h"
#include "tests/support/huge_jobs.h"
#include "tests/support/unit.h"

#define GIB (UINT64_C(1) << 30)

static gr_slicer slicer;
static gr_slice slice;
static gr_chain_state chain_state;
static gr_completion completion;

static gr_job step_of(gpureduce_operation operation, gpureduce_operator op, uint64_t rows,
                      uint64_t cols, uint32_t host_roles)
{
    enum { GROUPS = 1000 };
    gr_error error;
    gpureduce_job job = gpureduce_job_of(operation, op);
    job.x = gpureduce_array_at(&completion, GPUREDUCE_F32, rows, cols);
    if (operation == GPUREDUCE_SCATTER)
        job.index = gpureduce_array_at(&completion, GPUREDUCE_I32, rows, 1);
    assert_int_equal(gr_job_output(&job, GROUPS, &job.out, &error), GPUREDUCE_OK);
    return gr_job_located(&job, host_roles, GR_ON_HOST);
}

static void start(const gr_job *steps, size_t count)
{
    gr_demand demand;
    gr_error error;
    assert_int_equal(gr_slicer_measure(steps, count, 0, &demand, &error), GPUREDUCE_OK);
    gr_slicer_start(&slicer, steps, count, 0, NULL, &chain_state, &completion);
}

/* Checks that the slices run every block of every launch once and in order, and counts them. */
static size_t follow_slices(const gr_job *step)
{
    size_t slices = 0;
    size_t launch = 0;
    uint32_t block = 0;
    start(step, 1);
    do {
        gr_slicer_next(&slicer, &slice);
        slices++;
        assert_in_range(slice.count, 1, GR_SLICE_LAUNCHES);
        for (const gr_cuda_launch *part = slice.launches; part + 1 < slice.launches + slice.count;
             part++) {
            const gr_cuda_launch *whole = &slicer.program.launches[launch];
            assert_ptr_equal(part->kernel, whole->kernel);
            assert_int_equal(part->context.first_block, whole->context.first_block + block);
            assert_in_range(part->blocks, 1, whole->blocks - block);
            block = (block + part->blocks) % whole->blocks;
            launch += block == 0;
        }
    } while (!slice.last);
    assert_int_equal(launch, slicer.program.count);
    return slices;
}

TEST(a_small_job_is_one_slice)
{
    gr_job step = step_of(GPUREDUCE_SCATTER, GPUREDUCE_MAX, 16384, 64, GR_BIT(GR_X));
    assert_int_equal(follow_slices(&step), 1);
}

TEST(large_jobs_are_cut_and_lose_no_block)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_REDUCE, GPUREDUCE_SCAN,
                                                     GPUREDUCE_SCATTER};
    for (size_t i = 0; i < COUNT(operations); i++) {
        gr_job on_device = step_of(operations[i], GPUREDUCE_MAX, GIB / 4, 64, 0);
        gr_job on_host = step_of(operations[i], GPUREDUCE_SUM, GIB / 4, 64, GR_BIT(GR_X));
        /* Of 64 GiB, a slice takes at most 16 on the device, and not much over 1 on the host. */
        assert_true(follow_slices(&on_device) >= 4);
        assert_true(follow_slices(&on_host) >= 48);
    }
}

/* A launch can be cut only between blocks, so no block may have more work than two slices. The
 * costs that say so must be credible, too: they add up to at least a byte for each element. */
static void assert_can_be_cut(const gpureduce_job *job)
{
    /* The jobs that only the daemon runs have no arrays on the host. */
    bool grows = job->operation == GPUREDUCE_GROW;
    for (int on_host = 0; on_host < (gr_job_is(job, GR_IS_INTERNAL) ? 1 : 2); on_host++) {
        uint64_t total_cost = 0;
        gr_job step = gr_job_located(job, on_host ? UINT32_MAX : 0, GR_ON_HOST);
        assert_true(follow_slices(&step) > (size_t)(on_host || grows));
        for (size_t i = 0; i < slicer.program.count; i++) {
            const gr_cuda_launch *launch = &slicer.program.launches[i];
            /* The second half of a split launch repeats the cost of the whole. */
            if (launch->context.first_block)
                continue;
            total_cost += launch->cost;
            if (launch->cost / launch->blocks > 16 * GIB)
                fail_msg(GR_HUGE_JOB_FORMAT ", on the %s: launch %zu has only %u blocks",
                         GR_HUGE_JOB_ARGUMENTS(job), on_host ? "host" : "device", i,
                         launch->blocks);
        }
        assert_true(total_cost >= gr_array_elements(&job->x));
    }
}

TEST(every_huge_job_can_be_cut)
{
    gr_each_huge_job(assert_can_be_cut);
}

TEST(only_steps_after_the_first_check_the_abort_flag)
{
    gr_job steps[] = {step_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM, 4096, 1, 0),
                      step_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM, 4096, 1, 0)};
    start(steps, COUNT(steps));
    gr_slicer_next(&slicer, &slice);
    assert_true(slice.last);
    assert_int_equal(slice.count, 4);
    assert_null(slice.launches[0].context.abort_flag);
    assert_ptr_equal(slice.launches[2].context.abort_flag, &chain_state.abort_flag);
}

TEST(a_slice_says_when_it_commits)
{
    gr_job step = step_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM, GIB / 4, 64, 0);
    step.fields.flags = GPUREDUCE_ACCUMULATE;
    start(&step, 1);
    do {
        gr_slicer_next(&slicer, &slice);
        assert_int_equal(slice.commits, slice.last);
    } while (!slice.last);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_job_is_one_slice),
        cmocka_unit_test(large_jobs_are_cut_and_lose_no_block),
        cmocka_unit_test(every_huge_job_can_be_cut),
        cmocka_unit_test(only_steps_after_the_first_check_the_abort_flag),
        cmocka_unit_test(a_slice_says_when_it_commits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
