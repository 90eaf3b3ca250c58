/* What jobs compile to for a GPU. Compiling touches none, so these run anywhere, on addresses that
 * are never read. */
#include "kernels/cuda/compile.h"
#include "tests/support/cards.h"
#include "tests/support/fields.h"
#include "tests/support/unit.h"

#include <inttypes.h>

static const uint64_t entry_counts[] = {1000,    30000,    40000,     1000000,
                                        1 << 23, 15000000, 100000000, 0};
static const uint64_t group_counts[] = {1,       1000,     1 << 19,  1 << 20, 3000000,
                                        1 << 23, 10000000, 15000000, 0};
static const uint64_t widths[] = {1, 2, 3, 5, 8, 64, 1024, 0};

static const gr_cuda_card *const cards[] = {&gr_card_h100, &gr_card_h100_mig, &gr_card_t4,
                                            &gr_card_b200, NULL};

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

static uint64_t compile_with_imported_index(const gpureduce_job *job, const gr_cuda_card *card)
{
    return compile_located(gr_job_located(job, GR_BIT(GR_INDEX), GR_ON_DEVICE_IMPORTED),
                           (gr_cuda_setting){.card = card});
}

static void each_scatter(void (*check)(gpureduce_job job))
{
    const uint32_t flags[] = {0, GPUREDUCE_DETERMINISTIC, GPUREDUCE_ACCUMULATE,
                              GPUREDUCE_DETERMINISTIC | GPUREDUCE_ACCUMULATE};
    for (const uint64_t *entries = entry_counts; *entries; entries++)
        for (const uint64_t *groups = group_counts; *groups; groups++)
            for (const uint64_t *cols = widths; *cols; cols++)
                for (unsigned kind = 0; kind < 16; kind++) {
                    check(scatter_of(kind & 4 ? GPUREDUCE_MAX : GPUREDUCE_SUM, flags[kind % 4],
                                     *entries, *groups, *cols, kind & 8));
                    if (kind < 2)
                        check(scatter_of(GPUREDUCE_MEAN, flags[kind], *entries, *groups, *cols,
                                         false));
                }
}

static void check_bound(gpureduce_job job)
{
    uint64_t allowance = 24 * job.index.rows + (16 << 20);
    allowance += sizeof(float) * gr_array_elements(&job.out);
    if (compile(&job, (gr_cuda_setting){0}) > allowance)
        fail_msg("%" PRIu64 " entries into %" PRIu64 " x %" PRIu64 " with flags %u take %" PRIu64
                 " bytes",
                 job.index.rows, job.out.rows, job.out.cols, job.flags, program.scratch_bytes);
    allowance += gr_array_bytes(&job.index); /* for a copy */
    assert_in_range(compile_with_imported_index(&job, NULL), 0, allowance);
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

TEST(reduce_keeps_to_the_bound_on_scratch)
{
    const gpureduce_dtype dtypes[] = {GPUREDUCE_F16, GPUREDUCE_I32, GPUREDUCE_F64};
    gr_error error;
    for (uint64_t cols = 1; cols < 1 << 30; cols = 3 * cols + 1)
        for (unsigned kind = 0; kind < 12; kind++) {
            gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_VAR);
            gpureduce_dtype dtype = dtypes[kind / 4];
            uint64_t bytes = UINT64_C(1) << (kind & 1 ? 33 : 37);
            job.per = kind & 2 ? GPUREDUCE_PER_ROW : GPUREDUCE_PER_COLUMN;
            job.x = gpureduce_array_at(NULL, dtype, bytes / gr_dtype_size(dtype) / cols, cols);
            assert_int_equal(gr_job_output(&job, 0, &job.out, &error), GPUREDUCE_OK);
            uint64_t allowance = 24 * gr_array_elements(&job.out) + (16 << 20);
            assert_in_range(compile(&job, (gr_cuda_setting){0}), 0,
                            allowance + (kind & 1 ? 0 : bytes / 500));
        }
}

static uint64_t total_cost(void)
{
    uint64_t cost = 0;
    for (size_t launch = 0; launch < program.count; launch++)
        cost += program.launches[launch].cost;
    return cost;
}

/* The job must accumulate or write rows. Its scratch memory and cost may not grow with `out`. */
static void check_follows_entries(gpureduce_job job)
{
    bool has_plan = job.index.dtype == GPUREDUCE_PLAN;
    uint64_t bytes[2];
    uint64_t costs[2];
    for (int turn = 0; turn < 2; turn++) {
        job.out.rows = turn ? 1 << 30 : 1 << 25;
        job.index.cols = has_plan ? job.out.rows : job.index.cols;
        bytes[turn] = compile(&job, (gr_cuda_setting){0});
        costs[turn] = total_cost();
    }
    assert_int_equal(bytes[1], bytes[0]);
    assert_int_equal(costs[1], costs[0]);
    assert_in_range(bytes[0], 0, gr_job_entries(&job) * (32 + 8 * job.out.cols) + (2 << 20));
}

TEST(an_accumulate_costs_in_proportion_to_its_entries)
{
    const uint64_t few_entries[] = {3, 256, 5000, 1000000, 0};
    for (size_t i = 0; few_entries[i]; i++) {
        uint64_t entries = few_entries[i];
        for (unsigned kind = 0; kind < 16; kind++) {
            uint32_t flags = GPUREDUCE_ACCUMULATE | (kind & 1 ? GPUREDUCE_DETERMINISTIC : 0);
            gpureduce_job job = scatter_of(kind & 2 ? GPUREDUCE_MAX : GPUREDUCE_SUM, flags, entries,
                                           1, kind & 4 ? 16 : 1, false);
            if (kind & 8)
                job.index.dtype = GPUREDUCE_PLAN;
            check_follows_entries(job);
        }
        gpureduce_job counting = gpureduce_job_of(GPUREDUCE_BINCOUNT, GPUREDUCE_SUM);
        counting.flags = GPUREDUCE_ACCUMULATE;
        counting.x = counting.out = gpureduce_array_at(NULL, GPUREDUCE_I64, entries, 1);
        check_follows_entries(counting);
        counting.operation = GPUREDUCE_HISTOGRAM;
        counting.hi = 1;
        check_follows_entries(counting);
    }
}

TEST(a_write_costs_in_proportion_to_its_entries)
{
    for (uint64_t entries = 3; entries < 15000000; entries *= 4)
        for (unsigned kind = 0; kind < 8; kind++) {
            gpureduce_job job = scatter_of(GPUREDUCE_SUM, kind & 1 ? GPUREDUCE_DETERMINISTIC : 0,
                                           entries, 1, kind & 4 ? 5 : 16, false);
            job.operation = kind & 2 ? GPUREDUCE_SET : GPUREDUCE_ADD;
            check_follows_entries(job);
        }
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
    for (size_t i = 0; cards[i]; i++) {
        assert_in_range(compile(&job, (gr_cuda_setting){.card = cards[i]}), 0, asked);
        uint32_t limit = cards[i]->shared_bytes > GR_CUDA_MAX_SHARED ? GR_CUDA_MAX_SHARED
                                                                     : GR_CUDA_DEFAULT_SHARED;
        for (size_t launch = 0; launch < program.count; launch++)
            assert_in_range(program.launches[launch].shared_bytes, 0, limit);
    }
}

TEST(a_job_fits_any_card_with_the_scratch_that_was_sized_for_none)
{
    each_scatter(check_any_card);
}

static void check_scratch(gpureduce_job job, uint64_t groups)
{
    gr_error error;
    assert_int_equal(gr_job_output(&job, groups, &job.out, &error), GPUREDUCE_OK);
    assert_in_range(compile(&job, (gr_cuda_setting){0}), 0,
                    24 * (gr_array_elements(&job.index) + gr_array_elements(&job.out)) +
                        (16 << 20));
    check_any_card(job);
    compare_with_dry_run(job, 0, sizeof(float));
}

static void check_folds(uint64_t entries, uint64_t groups, uint64_t cols)
{
    const gpureduce_operator ops[] = {GPUREDUCE_SUM, GPUREDUCE_VAR, GPUREDUCE_COUNT,
                                      GPUREDUCE_LAST};
    for (unsigned kind = 0; kind < 16; kind++) {
        gpureduce_job job = scatter_of(ops[kind % 4], kind & 4 ? GPUREDUCE_SKIP_NAN : 0, entries,
                                       groups, cols, kind & 8);
        check_scratch(job, groups);
        if (job.gather.dtype || entries * cols > INT32_MAX || groups * cols > INT32_MAX)
            continue;
        job.flags |= GPUREDUCE_ELEMENTWISE;
        job.index.cols = cols;
        check_scratch(job, groups);
    }
}

static void check_dot(uint64_t entries, uint64_t rows, uint64_t cols)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_DOT, GPUREDUCE_SUM);
    job.x = job.y = gpureduce_array_at(NULL, GPUREDUCE_F32, rows, cols);
    job.index = job.gather = gpureduce_array_at(NULL, GPUREDUCE_I64, entries, 1);
    check_scratch(job, 0);
}

TEST(tallies_skipped_nan_elementwise_and_dot_keep_the_rules_of_scratch)
{
    for (const uint64_t *entries = entry_counts; *entries; entries++)
        for (const uint64_t *groups = group_counts; *groups; groups++)
            for (const uint64_t *cols = widths; *cols; cols++) {
                check_folds(*entries, *groups, *cols);
                check_dot(*entries, *groups, *cols);
            }
}

/* The order of a job's operations follows from its kernels and their grids. */
static void check_same_launches(gpureduce_job job)
{
    static gr_cuda_program expected;
    if (!(job.flags & GPUREDUCE_DETERMINISTIC))
        return;
    compile(&job, (gr_cuda_setting){0});
    expected = program;
    for (size_t i = 0; cards[i]; i++) {
        compile(&job, (gr_cuda_setting){.card = cards[i]});
        assert_int_equal(program.count, expected.count);
        for (size_t launch = 0; launch < program.count; launch++) {
            assert_ptr_equal(program.launches[launch].kernel, expected.launches[launch].kernel);
            assert_int_equal(program.launches[launch].blocks, expected.launches[launch].blocks);
            assert_int_equal(program.launches[launch].threads, expected.launches[launch].threads);
        }
    }
}

TEST(a_deterministic_job_has_the_same_launches_on_any_card)
{
    each_scatter(check_same_launches);
    for (const uint64_t *entries = entry_counts; *entries; entries++) {
        gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
        job.flags = GPUREDUCE_DETERMINISTIC;
        job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, *entries, 1);
        job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, 1, 1);
        check_same_launches(job);
    }
}

/* Which lines fit in shared memory depends on the card. */
TEST(a_dense_softmax_suits_any_card)
{
    for (const uint64_t *rows = group_counts; *rows; rows++)
        for (uint64_t cols = 1; cols < 1 << 20; cols = 2 * cols + 1)
            for (unsigned kind = 0; kind < 8; kind++) {
                gpureduce_job job = gpureduce_job_of(GPUREDUCE_SOFTMAX, GPUREDUCE_SUM);
                gpureduce_dtype dtype = kind & 1 ? GPUREDUCE_BF16 : GPUREDUCE_F64;
                job.per = kind & 2 ? GPUREDUCE_PER_ROW : GPUREDUCE_PER_COLUMN;
                job.flags = kind & 4 ? GPUREDUCE_DETERMINISTIC : 0;
                job.x = job.out = gpureduce_array_at(NULL, dtype, *rows / 64 + 1, cols);
                check_any_card(job);
                check_same_launches(job);
            }
}

static void check_lines(gpureduce_job job, uint64_t groups)
{
    gr_error error;
    assert_int_equal(gr_job_output(&job, groups, &job.out, &error), GPUREDUCE_OK);
    check_any_card(job);
}

/* The largest tiles of these jobs leave a card with little shared memory only a few bytes. */
TEST(folds_and_scans_of_any_width_suit_any_card)
{
    enum { ROWS = 100003, GROUPS = ROWS / 3 };
    const gpureduce_dtype dtypes[] = {GPUREDUCE_F16, GPUREDUCE_F32, GPUREDUCE_F64, GPUREDUCE_I32};
    for (uint64_t cols = 1; cols < 1 << 15; cols += cols / 512 + 1)
        for (unsigned kind = 0; kind < 8; kind++) {
            gpureduce_job job =
                gpureduce_job_of(GPUREDUCE_SCAN, kind & 1 ? GPUREDUCE_MAX : GPUREDUCE_SUM);
            job.x = gpureduce_array_at(NULL, dtypes[kind / 2], ROWS, cols);
            job.per = GPUREDUCE_PER_COLUMN;
            check_lines(job, 0);
            job.operation = GPUREDUCE_REDUCE;
            check_lines(job, 0);
            job.operation = GPUREDUCE_SEGMENT;
            job.per = GPUREDUCE_WHOLE;
            job.offsets = gpureduce_array_at(NULL, GPUREDUCE_I32, GROUPS + 1, 1);
            check_lines(job, GROUPS);
        }
}

TEST(a_long_sum_by_atomics_gets_more_blocks_on_a_larger_card)
{
    gpureduce_job job = scatter_of(GPUREDUCE_SUM, 0, 15000000, 1000, 1, false);
    compile(&job, (gr_cuda_setting){.card = &gr_card_h100});
    uint32_t blocks = program.launches[program.count - 1].blocks;
    compile(&job, (gr_cuda_setting){.card = &gr_card_b200});
    assert_true(program.launches[program.count - 1].blocks > blocks);
}

TEST(an_unaligned_sum_does_not_copy_an_index_that_it_reads_once)
{
    gpureduce_job job = scatter_of(GPUREDUCE_SUM, 0, 1 << 20, 1 << 20, 64, false);
    uint64_t asked = compile_with_imported_index(&job, NULL);
    assert_true(program.count > 2);
    job.x.data = (char *)&program + sizeof(float);
    assert_int_equal(compile_with_imported_index(&job, NULL), asked);
    assert_int_equal(program.count, 2); /* One launch clears the sums, and one adds to them. */
}

/* Two kernels that read one index could see different values. The card is one that does not use
 * partitions, which read the index in several kernels but rely on their agreeing only for speed. */
static void check_one_reader(gpureduce_job job)
{
    static int64_t index;
    job.index.data = &index;
    compile_with_imported_index(&job, &gr_card_t4);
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

/* The job has i64 keys, as many aggregates as fit beside them, and both optional outputs. */
static gpureduce_job groupby_of(gpureduce_input aggregate, uint32_t key_count, uint64_t capacity)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_GROUPBY, GPUREDUCE_SUM);
    job.key_count = key_count;
    job.positions = gpureduce_array_at(NULL, GPUREDUCE_I64, aggregate.array.rows, 1);
    job.out = gpureduce_array_at(NULL, GPUREDUCE_I64, capacity, 1);
    job.count = gpureduce_array_at(NULL, GPUREDUCE_I64, 1, 1);
    for (unsigned k = 0; k < GPUREDUCE_MAX_INPUTS; k++) {
        job.inputs[k] = k < key_count ? (gpureduce_input){.array = job.positions} : aggregate;
        job.outputs[k].array = gr_job_listed_result(&job, k, capacity);
    }
    return job;
}

static void check_groupby(gpureduce_job job)
{
    uint64_t allowance = (40 + 8 * job.key_count) * job.positions.rows + (16 << 20);
    allowance += gr_array_bytes(&job.out);
    for (unsigned k = job.key_count; k < gr_role_length(&job, GR_OUTPUTS); k++)
        allowance += gr_array_bytes(&job.outputs[k].array);
    allowance += 8 * gr_array_elements(&job.outputs[job.key_count].array);
    assert_in_range(compile(&job, (gr_cuda_setting){0}), 0, allowance);
    /* Staging and slicing add launches. */
    compile_located(gr_job_located(&job, gr_fields_present(&job), GR_ON_HOST),
                    (gr_cuda_setting){.slice_cost = 1 << 30});
}

/* Each number of inputs is tried, since a job with fewer gives each aggregate more launches. */
static void check_groupbys(gpureduce_input aggregate, uint64_t capacity)
{
    for (unsigned kind = 0; kind < 4; kind++) {
        gpureduce_job job = groupby_of(aggregate, kind & 1 ? GPUREDUCE_MAX_KEYS : 1, capacity);
        job.flags = kind & 2 ? GPUREDUCE_DETERMINISTIC : 0;
        for (unsigned last = GPUREDUCE_MAX_INPUTS - 1; last >= job.key_count; last--) {
            check_groupby(job);
            job.inputs[last] = (gpureduce_input){0};
            job.outputs[last].array = (gpureduce_array){0};
        }
    }
}

TEST(any_groupby_fits_a_program_and_keeps_to_the_bound_on_scratch)
{
    const gpureduce_operator ops[] = {GPUREDUCE_SUM, GPUREDUCE_VAR, GPUREDUCE_ARGMAX,
                                      GPUREDUCE_COUNT, GPUREDUCE_LAST};
    for (const uint64_t *entries = entry_counts; *entries; entries++)
        for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
            for (unsigned kind = 0; kind < 8; kind++) {
                gpureduce_input aggregate = {
                    .array = gpureduce_array_at(NULL, GPUREDUCE_F32, *entries, kind & 1 ? 4 : 1),
                    .op = ops[i],
                    .flags = kind & 2 ? GPUREDUCE_SKIP_NAN : 0};
                check_groupbys(aggregate, kind & 4 ? *entries : *entries / 8);
            }
}

TEST(a_topk_of_any_length_fits_in_a_fraction_of_its_size)
{
    gr_error error;
    for (uint64_t length = 1; length <= GR_MAX_ELEMENTS / 256; length = 3 * length + 1)
        for (uint32_t k = 1; k <= length && k <= GPUREDUCE_MAX_K; k *= 4)
            for (gpureduce_per per = GPUREDUCE_WHOLE; per <= GPUREDUCE_PER_ROW; per++) {
                gpureduce_job job = gpureduce_job_of(GPUREDUCE_TOPK, GPUREDUCE_SUM);
                bool by_rows = per == GPUREDUCE_PER_ROW;
                job.per = per;
                job.k = k;
                job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, by_rows ? 256 : length,
                                           by_rows ? length : 256);
                assert_int_equal(gr_job_output(&job, 0, &job.out, &error), GPUREDUCE_OK);
                assert_in_range(compile(&job, (gr_cuda_setting){0}), 0,
                                gr_array_bytes(&job.x) / 14);
                compare_with_dry_run(job, 0, sizeof(float));
            }
}

TEST(a_short_route_is_one_launch_without_scratch)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_ROUTE, GPUREDUCE_SUM);
    job.groups = 256;
    job.pad_to = 128;
    for (uint64_t tokens = 0; tokens <= 8192; tokens = 2 * tokens + 1) {
        job.index = gpureduce_array_at(NULL, GPUREDUCE_I64, tokens, 8);
        for (unsigned number = 0; number <= GPUREDUCE_ROUTE_INVERSE; number++)
            job.outputs[number].array = gr_job_listed_result(&job, number, job.groups);
        assert_int_equal(compile(&job, (gr_cuda_setting){0}), 0);
        assert_int_equal(program.count, 1);
    }
}

TEST(a_histogram_is_charged_for_searching_its_edges)
{
    gr_error error;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_HISTOGRAMDD, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, 1 << 30, 1);
    job.inputs[0].array = gpureduce_array_at(NULL, GPUREDUCE_F64, 1 << 14, 1);
    assert_int_equal(gr_job_output(&job, 0, &job.out, &error), GPUREDUCE_OK);
    compile(&job, (gr_cuda_setting){0});
    assert_true(total_cost() >= job.x.rows * 14 * 32); /* A search reads 14 sectors. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatter_keeps_to_the_bound_on_scratch),
        cmocka_unit_test(a_sum_in_any_order_can_do_without_scratch),
        cmocka_unit_test(an_accumulate_costs_in_proportion_to_its_entries),
        cmocka_unit_test(a_write_costs_in_proportion_to_its_entries),
        cmocka_unit_test(reduce_keeps_to_the_bound_on_scratch),
        cmocka_unit_test(softmax_keeps_no_sums_for_empty_groups),
        cmocka_unit_test(scratch_does_not_depend_on_addresses),
        cmocka_unit_test(a_job_fits_any_card_with_the_scratch_that_was_sized_for_none),
        cmocka_unit_test(tallies_skipped_nan_elementwise_and_dot_keep_the_rules_of_scratch),
        cmocka_unit_test(a_deterministic_job_has_the_same_launches_on_any_card),
        cmocka_unit_test(a_dense_softmax_suits_any_card),
        cmocka_unit_test(folds_and_scans_of_any_width_suit_any_card),
        cmocka_unit_test(a_long_sum_by_atomics_gets_more_blocks_on_a_larger_card),
        cmocka_unit_test(an_unaligned_sum_does_not_copy_an_index_that_it_reads_once),
        cmocka_unit_test(an_index_that_a_client_can_rewrite_is_read_by_one_kernel),
        cmocka_unit_test(any_groupby_fits_a_program_and_keeps_to_the_bound_on_scratch),
        cmocka_unit_test(a_topk_of_any_length_fits_in_a_fraction_of_its_size),
        cmocka_unit_test(a_short_route_is_one_launch_without_scratch),
        cmocka_unit_test(a_histogram_is_charged_for_searching_its_edges),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
