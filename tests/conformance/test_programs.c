/* What jobs compile to for a GPU. Compiling touches none, so these run anywhere, on addresses that
 * are never read. */
#include "kernels/cuda/core/program.h"
#include "tests/support/fields.h"
#include "tests/support/unit.h"

static const uint64_t entry_counts[] = {1000,    30000,    40000,     1000000,
                                        1 << 23, 15000000, 100000000, 0};
static const uint64_t group_counts[] = {1,       1000,     1 << 19,  1 << 20, 3000000,
                                        1 << 23, 10000000, 15000000, 0};
static const uint64_t widths[] = {1, 2, 3, 64, 1024, 0};

static gr_cuda_program program;

static gpureduce_job scatter_of(gpureduce_operator op, uint32_t flags, uint64_t entries,
                                uint64_t groups, uint64_t cols, bool gathers)
{
    gr_error error;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, op);
    job.flags = flags;
    job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, gathers ? 1 << 17 : entries, cols);
    job.index = gpureduce_array_at(NULL, GPUREDUCE_I64, entries, 1);
    if (gathers)
        job.gather = job.index;
    assert_int_equal(gr_job_output(&job, groups, &job.out, &error), GPUREDUCE_OK);
    return job;
}

static uint64_t compile_located(gr_job job, gr_cuda_setting setting)
{
    gr_error error;
    memset(&program, 0, sizeof program);
    assert_int_equal(gr_cuda_compile(&job, &setting, &program, &error), GPUREDUCE_OK);
    return program.scratch_bytes;
}

static uint64_t compile(const gpureduce_job *job, gr_cuda_setting setting)
{
    return compile_located(gr_job_located(job, 0, GR_ON_DEVICE), setting);
}

static uint64_t compile_with_imported_index(const gpureduce_job *job)
{
    return compile_located(gr_job_located(job, GR_BIT(GR_INDEX), GR_ON_DEVICE_IMPORTED),
                           (gr_cuda_setting){0});
}

static void each_scatter(void (*check)(gpureduce_job job))
{
    const uint32_t flags[] = {0, GPUREDUCE_DETERMINISTIC, GPUREDUCE_ACCUMULATE,
                              GPUREDUCE_DETERMINISTIC | GPUREDUCE_ACCUMULATE};
    for (const uint64_t *entries = entry_counts; *entries; entries++)
        for (const uint64_t *groups = group_counts; *groups; groups++)
            for (const uint64_t *cols = widths; *cols; cols++)
                for (unsigned kind = 0; kind < 16; kind++)
                    check(scatter_of(kind & 4 ? GPUREDUCE_MAX : GPUREDUCE_SUM, flags[kind % 4],
                                     *entries, *groups, *cols, kind & 8));
}

static void check_bound(gpureduce_job job)
{
    uint64_t allowance = 24 * job.index.rows + (16 << 20);
    allowance += sizeof(float) * gr_array_elements(&job.out);
    assert_in_range(compile(&job, (gr_cuda_setting){0}), 0, allowance);
    allowance += gr_array_bytes(&job.index); /* for a copy */
    assert_in_range(compile_with_imported_index(&job), 0, allowance);
}

static void check_minimal_scratch(gpureduce_job job)
{
    if (job.op == GPUREDUCE_SUM && !job.flags)
        assert_int_equal(compile(&job, (gr_cuda_setting){.max_scratch = 1}), 0);
}

TEST(a_sum_in_any_order_can_do_without_scratch)
{
    each_scatter(check_minimal_scratch);
}

TEST(scatter_keeps_to_the_bound_on_scratch)
{
    each_scatter(check_bound);
}

TEST(softmax_keeps_no_sums_for_empty_groups)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SOFTMAX, GPUREDUCE_SUM);
    job.x = job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, 1000, 64);
    job.index = gpureduce_array_at(NULL, GPUREDUCE_I32, 1000, 1);
    job.groups = 1000000;
    assert_in_range(compile(&job, (gr_cuda_setting){0}), 0, 16 << 20);
}

static void compare_with_dry_run(gpureduce_job job, uint32_t host_roles, size_t misalignment)
{
    uint64_t asked =
        compile_located(gr_job_located(&job, host_roles, GR_ON_HOST), (gr_cuda_setting){0});
    GR_EACH_FIELD (field, gr_fields_present(&job))
        gr_field_array(&job, field)->data = &program;
    job.x.data = (char *)&program + misalignment;
    assert_int_equal(compile_located(gr_job_located(&job, host_roles, GR_ON_HOST),
                                     (gr_cuda_setting){.scratch = &program}),
                     asked);
}

static void check_dry_run(gpureduce_job job)
{
    for (size_t misalignment = 0; misalignment <= 4; misalignment += 4) {
        compare_with_dry_run(job, 0, misalignment);
        compare_with_dry_run(job, gr_fields_present(&job), misalignment);
    }
    job.index = gpureduce_array_at(NULL, GPUREDUCE_PLAN, job.index.rows, job.out.rows);
    compare_with_dry_run(job, 0, 0);
}

TEST(scratch_does_not_depend_on_addresses)
{
    each_scatter(check_dry_run);
}

static void check_any_card(gpureduce_job job)
{
    uint64_t asked = compile(&job, (gr_cuda_setting){0});
    for (size_t i = 0; i < program.count; i++)
        assert_in_range(program.launches[i].shared_bytes, 0, GR_CUDA_DEFAULT_SHARED);
    assert_int_equal(compile(&job, (gr_cuda_setting){.has_large_shared = true}), asked);
    for (size_t i = 0; i < program.count; i++)
        assert_in_range(program.launches[i].shared_bytes, 0, GR_CUDA_MAX_SHARED);
}

TEST(a_job_fits_the_shared_memory_of_any_card_with_the_same_scratch)
{
    each_scatter(check_any_card);
}

/* Two kernels that read one index could see two different ones. Bins, which need a roomy card, also
 * read a sample, but rely on it only for speed. */
static void check_one_reader(gpureduce_job job)
{
    static int64_t index;
    job.index.data = &index;
    compile_with_imported_index(&job);
    size_t readers = 0;
    for (const gr_cuda_launch *at = program.launches; at < program.launches + program.count; at++)
        readers += memmem(at->arguments, sizeof at->arguments, &job.index.data,
                          sizeof job.index.data) != NULL;
    assert_int_equal(readers, 1);
}

TEST(an_index_that_a_client_can_rewrite_is_read_by_one_kernel)
{
    each_scatter(check_one_reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatter_keeps_to_the_bound_on_scratch),
        cmocka_unit_test(a_sum_in_any_order_can_do_without_scratch),
        cmocka_unit_test(softmax_keeps_no_sums_for_empty_groups),
        cmocka_unit_test(scratch_does_not_depend_on_addresses),
        cmocka_unit_test(a_job_fits_the_shared_memory_of_any_card_with_the_same_scratch),
        cmocka_unit_test(an_index_that_a_client_can_rewrite_is_read_by_one_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
