/* The suite is worth only what its judge rejects, so here it is shown wrong outcomes. */
#include "tests/conformance/fixture.h"
#include "tests/conformance/kernels.h"
#include "tests/conformance/reference.h"

#include <math.h>
#include <string.h>

enum { COUNT = 100000 };

static gr_trial trial;

/* Sets up a sum of COUNT times `value` that came out as `result`, and returns the job as it ended.
 */
static gpureduce_job sum_gave(double value, double result)
{
    gr_trial_release(&trial);
    trial = (gr_trial){.job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM)};
    trial.job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, COUNT, 1);
    trial.job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, 1, 1);
    gr_trial_place(&trial, 0);
    gpureduce_job job = gr_trial_job(&trial, trial.before);
    for (uint64_t at = 0; at < COUNT; at++)
        gr_store_element(&job.x, at, value);
    memcpy(trial.after, trial.before, trial.bytes);
    job = gr_trial_job(&trial, trial.after);
    gr_store_element(&job.out, 0, result);
    return job;
}

static bool passes(void)
{
    gr_judge(&trial, false);
    return !trial.complaint[0];
}

GR_CASE(only_results_within_the_bound_pass)
{
    const struct {
        double value, result;
        bool right;
    } outcomes[] = {{1, COUNT, true},       {1, COUNT - 1, false},  {1, COUNT + 1, false},
                    {1, NAN, false},        {0.1, 10000, true},     {0.1, 10000.1, true},
                    {0.1, 9998.5, false},   {0.1, NAN, false},      {NAN, NAN, true},
                    {NAN, INFINITY, false}, {INFINITY, NAN, false}, {INFINITY, 3e38, false}};
    for (size_t i = 0; i < GR_COUNT(outcomes); i++) {
        sum_gave(outcomes[i].value, outcomes[i].result);
        assert_int_equal(passes(), outcomes[i].right);
    }
}

GR_CASE(stray_writes_and_false_faults_fail)
{
    ((float *)sum_gave(1, COUNT).out.data)[1] = 0;
    assert_false(passes());
    ((float *)sum_gave(1, COUNT).x.data)[-1] = 0;
    assert_false(passes());
    ((float *)sum_gave(1, COUNT).x.data)[5] = 0;
    assert_false(passes());
    sum_gave(1, COUNT);
    trial.status = GPUREDUCE_BAD_DATA;
    assert_false(passes());
}

GR_CASE(a_repeat_must_have_the_same_bits)
{
    gpureduce_job job = sum_gave(0.1, 10000);
    trial.job.flags = GPUREDUCE_DETERMINISTIC;
    assert_true(passes());
    gr_store_element(&job.out, 0, nextafterf(10000, 0));
    gr_judge(&trial, true);
    assert_non_null(strstr(trial.complaint, "bits differ"));
}

/* Draws a job of this operation whose data is good, and lets it end without having done anything.
 */
static void leave_undone(gpureduce_operation operation, uint64_t *seed)
{
    do {
        gr_trial_draw_table_job(&trial, ++*seed, 1024);
        gr_trial_place(&trial, 0);
        gr_trial_fill(&trial, 0);
    } while (trial.job.operation != operation || trial.job.flags || trial.has_specials ||
             strcmp(trial.values, "real") != 0 || trial.job.index.rows < 100 ||
             gr_array_elements(&trial.job.out) < 100 || gr_reference_fault(&trial).code);
    memcpy(trial.after, trial.before, trial.bytes);
    trial.status = GPUREDUCE_OK;
    trial.complaint[0] = '\0';
}

GR_CASE(a_job_on_a_table_that_does_nothing_fails)
{
    uint64_t seed = 0;
    for (int round = 0; round < 3; round++)
        for (gpureduce_operation operation = GPUREDUCE_SET; operation <= GPUREDUCE_LOOKUP;
             operation++) {
            leave_undone(operation, &seed);
            assert_false(passes());
        }
}

/* No result is promised for some products of floats, so jobs that have one are passed over. */
static bool has_product(const gpureduce_job *job)
{
    bool found = job->op == GPUREDUCE_PROD;
    for (unsigned number = 0; number < GPUREDUCE_MAX_INPUTS; number++)
        found |= job->inputs[number].op == GPUREDUCE_PROD;
    return found;
}

static void assert_wrong_element_fails(const gpureduce_array *array, uint64_t at)
{
    size_t size = gr_dtype_size(array->dtype);
    unsigned char *element = (unsigned char *)array->data + at * size;
    unsigned char right[sizeof(double)];
    memcpy(right, element, size);
    if (gr_dtype_is_integer(array->dtype))
        *element ^= 1;
    else
        gr_store_element(array, at, isnan(gr_load_element(array, at)) ? 0 : NAN);
    assert_false(passes());
    memcpy(element, right, size);
    trial.complaint[0] = '\0';
}

GR_CASE(one_wrong_element_of_any_output_fails)
{
    gr_random random = {1};
    for (uint64_t seed = 0; seed < 600; seed++) {
        gr_trial_draw_extended(&trial, seed, 200);
        gr_trial_place(&trial, 0);
        gr_trial_fill(&trial, 0);
        if (trial.planned || has_product(&trial.job) || gr_reference_fault(&trial).code)
            continue;
        memcpy(trial.after, trial.before, trial.bytes);
        gpureduce_job job = gr_trial_job(&trial, trial.after);
        trial.fault = gr_kernels_run(&job);
        trial.status = GPUREDUCE_OK;
        trial.complaint[0] = '\0';
        assert_true(passes());
        GR_EACH_FIELD (field, gr_fields_written(&job)) {
            const gpureduce_array *array = gr_field_array(&job, field);
            if (gr_array_elements(array))
                assert_wrong_element_fails(array,
                                           gr_random_below(&random, gr_array_elements(array)));
        }
    }
}

GR_CASE(halves_convert_exactly)
{
    uint16_t bits = 0;
    for (gpureduce_dtype dtype = GPUREDUCE_F16; dtype <= GPUREDUCE_BF16; dtype++) {
        gpureduce_array half = gpureduce_array_at(&bits, dtype, 1, 1);
        for (unsigned pattern = 0; pattern <= UINT16_MAX; pattern++) {
            bits = (uint16_t)pattern;
            long double value = gr_load_element(&half, 0);
            gr_store_element(&half, 0, value);
            assert_true(isnan(value) ? isnan(gr_load_element(&half, 0)) : bits == pattern);
        }
    }
    assert_true(gr_round_to(GPUREDUCE_F16, 2049) == 2048);
    assert_true(gr_round_to(GPUREDUCE_F16, 65519) == 65504);
    assert_true(gr_round_to(GPUREDUCE_F16, 65520) == INFINITY);
    assert_true(gr_round_to(GPUREDUCE_BF16, 259) == 260);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_results_within_the_bound_pass),
        cmocka_unit_test(stray_writes_and_false_faults_fail),
        cmocka_unit_test(a_repeat_must_have_the_same_bits),
        cmocka_unit_test(a_job_on_a_table_that_does_nothing_fails),
        cmocka_unit_test(one_wrong_element_of_any_output_fails),
        cmocka_unit_test(halves_convert_exactly),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_trial_release(&trial);
    return failures != 0;
}
