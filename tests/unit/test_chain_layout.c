/* Checks which steps of a chain the CUDA back end puts in parallel branches. Compiling touches no
 * GPU, so these tests run anywhere, on addresses that are never read. */
#include "server/backend/cuda/chain_layout.h"
#include "server/backend/cuda/device.h"
#include "tests/support/fields.h"
#include "tests/support/unit.h"

enum { STEPS = GPUREDUCE_MAX_CHAIN, ALL_BUT_THE_FIRST = GR_BIT(STEPS) - 2 };

static gr_chain_layout layout;
static gr_chain_state chain_state;
static gr_completion completion;
static gr_job steps[STEPS];
static alignas(16) float outputs[STEPS][4];

/* Makes the step a sum of each row, which is one launch. */
static void set_step(size_t step, uint64_t rows, uint32_t flags)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.per = GPUREDUCE_PER_ROW;
    job.flags = flags;
    job.x = gpureduce_array_at(&completion, GPUREDUCE_F32, rows, 64);
    job.out = gpureduce_array_at(outputs[step], GPUREDUCE_F32, rows, 1);
    gr_job_init(&steps[step], &job);
}

static int set_small_steps(void **state)
{
    (void)state;
    for (size_t step = 0; step < STEPS; step++)
        set_step(step, 4, 0);
    return 0;
}

/* Lays out the first `count` steps, and draws their launches as "-" on the trunk and "|" off it. */
static const char *shape_of(size_t count, uint32_t independent_steps)
{
    static char shape[GR_MAX_LAYOUT_LAUNCHES + 1];
    gr_chain_setting chain = {.steps = steps,
                              .step_count = count,
                              .independent_steps = independent_steps,
                              .state = &chain_state,
                              .completion = &completion};
    assert_true(gr_chain_lay_out(&chain, &layout));
    for (size_t i = 0; i < layout.count; i++)
        shape[i] = layout.branches[i] == GR_TRUNK ? '-' : '|';
    shape[layout.count] = '\0';
    return shape;
}

static bool mentions(const gr_cuda_launch *launch, const void *address)
{
    return memmem(launch->arguments, sizeof launch->arguments, &address, sizeof address) != NULL;
}

TEST(dependent_steps_run_in_a_row_and_write_in_place)
{
    assert_string_equal(shape_of(3, 0), "------");
    assert_int_equal(layout.scratch_bytes, 0);
    for (size_t step = 0; step < 3; step++)
        assert_true(mentions(&layout.launches[2 * step], outputs[step]));
}

TEST(of_steps_that_run_together_only_the_first_writes_in_place)
{
    assert_string_equal(shape_of(STEPS, ALL_BUT_THE_FIRST), "||||||||||||||||--");
    const gr_cuda_launch *delivery = &layout.launches[STEPS];
    for (size_t step = 0; step < STEPS; step++) {
        const gr_cuda_launch *launch = &layout.launches[step];
        assert_ptr_equal(launch->context.fault, &chain_state.faults[step]);
        assert_int_equal(mentions(launch, outputs[step]), step == 0);
        assert_int_equal(mentions(delivery, outputs[step]), step != 0);
    }
}

TEST(a_later_wave_waits_for_the_earlier_and_heeds_its_failure)
{
    assert_string_equal(shape_of(8, ALL_BUT_THE_FIRST & ~GR_BIT(4)), "||||--||||--");
    assert_null(layout.launches[3].context.abort_flag);
    for (size_t i = 6; i < 11; i++)
        assert_ptr_equal(layout.launches[i].context.abort_flag, &chain_state.abort_flag);
}

TEST(a_step_whose_output_cannot_be_deferred_starts_the_next_branches)
{
    set_step(4, 4, GPUREDUCE_ACCUMULATE); /* which takes two launches */
    assert_string_equal(shape_of(8, ALL_BUT_THE_FIRST), "||||--|||||--");
    assert_true(layout.commits);
    set_step(4, 1 << 20, 0);
    assert_string_equal(shape_of(8, ALL_BUT_THE_FIRST), "||||--||||--");
    assert_true(mentions(&layout.launches[6], outputs[4]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(dependent_steps_run_in_a_row_and_write_in_place, set_small_steps),
        cmocka_unit_test_setup(of_steps_that_run_together_only_the_first_writes_in_place,
                               set_small_steps),
        cmocka_unit_test_setup(a_later_wave_waits_for_the_earlier_and_heeds_its_failure,
                               set_small_steps),
        cmocka_unit_test_setup(a_step_whose_output_cannot_be_deferred_starts_the_next_branches,
                               set_small_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
