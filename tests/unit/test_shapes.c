/* The rules of proto/job/job.c: what shape each job gives, and the words with which a bad one is
 * refused. */
#include "tests/unit/jobs.h"

#include <math.h>

#define TABLES(list) .tables = (list), .table_count = COUNT(list)
#define KEYED A(INT8, 0, 8)
#define IDS .index = A(I64, 6, 1)

static const gpureduce_array one_table[] = {A(F16, 9, 3)};
static const gpureduce_array two_tables[] = {A(F16, 9, 3), KEYED};
static const gpureduce_array of_integers[] = {A(F16, 9, 3), A(I32, 9, 3)};
static const gpureduce_array too_wide[] = {A(F32, 1, 65537)};

static gr_error error;

TEST(each_job_gives_its_shape)
{
    enum { GROUPS = 4 };
    static const struct {
        gpureduce_job job;
        gpureduce_array out;
    } cases[] = {
        {JOB(REDUCE, MATRIX), A(F32, 1, 1)},
        {JOB(REDUCE, MATRIX, .per = GPUREDUCE_PER_ROW), A(F32, 6, 1)},
        {JOB(REDUCE, MATRIX, .per = GPUREDUCE_PER_COLUMN, .op = GPUREDUCE_ARGMAX), A(I64, 2, 1)},
        {JOB(REDUCE, .x = A(I32, 0, 1)), A(I64, 1, 1)},
        {JOB(REDUCE, .x = A(I32, 3, 1), .op = GPUREDUCE_VAR), A(F64, 1, 1)},
        {JOB(REDUCE, .x = A(I32, 3, 1), .op = GPUREDUCE_MIN), A(I32, 1, 1)},
        {JOB(SCATTER, INDEXED), A(F32, GROUPS, 2)},
        {JOB(SCATTER, MATRIX, .index = A(PLAN, 9, 7), .gather = A(I64, 9, 1)), A(F32, 7, 2)},
        {JOB(SEGMENT, MATRIX, .offsets = A(I32, 6, 1)), A(F32, 5, 2)},
        {JOB(SEGMENT, MATRIX, .lengths = A(I64, 3, 1)), A(F32, 3, 2)},
        {JOB(GATHER, MATRIX, .index = A(I32, 9, 1)), A(F32, 9, 2)},
        {JOB(SOFTMAX, .x = A(I32, 6, 2), .lengths = A(I32, 2, 1)), A(F64, 6, 2)},
        {JOB(SCAN, .x = A(I32, 6, 2)), A(I64, 6, 2)},
        {JOB(SCAN, .x = A(BF16, 6, 2), .op = GPUREDUCE_MAX), A(BF16, 6, 2)},
        {JOB(HISTOGRAM, MATRIX, .hi = 1), A(I64, GROUPS, 1)},
        {JOB(BINCOUNT, .x = A(I32, 6, 1), .weights = A(F16, 6, 1)), A(F16, GROUPS, 1)},
        {JOB(COPY, MATRIX), A(F32, 6, 2)},
        {JOB(MAKE_PLAN, .index = A(I64, 6, 1)), A(PLAN, 6, GROUPS)},
        {JOB(COPY, .x = A(INT4, 6, 2)), A(INT4, 6, 2)},
        {JOB(SET, INDEXED), A(F32, GROUPS, 2)},
        {JOB(SET, INDEXED, .out = A(INT4, GROUPS, 2)), A(INT4, GROUPS, 2)},
        {JOB(ADD, INDEXED, .out = A(BF16, GROUPS, 2)), A(BF16, GROUPS, 2)},
        {JOB(LOOKUP, TABLES(one_table), .index = A(I32, 5, 7)), A(F32, 5, 3)},
        {JOB(LOOKUP, TABLES(two_tables), IDS, .lengths = A(I32, 2, 5)), A(F32, 5, 11)},
        {JOB(CONTAINS, .x = KEYED, IDS), A(I32, 6, 1)},
        {JOB(KEYS, .x = KEYED, .count = A(I64, 1, 1)), A(I64, GROUPS, 1)},
        {JOB(REDUCE, .x = A(F16, 0, 1), .op = GPUREDUCE_COUNT), A(I64, 1, 1)},
        {JOB(SCATTER, .x = A(I32, 6, 2), IDS, .op = GPUREDUCE_LAST), A(I32, GROUPS, 2)},
        {JOB(SCATTER, INDEXED, .weights = A(F32, 6, 2)), A(F32, GROUPS, 2)},
        {JOB(SCATTER, MATRIX, .index = A(I32, 6, 2), .flags = GPUREDUCE_ELEMENTWISE),
         A(F32, GROUPS, 2)},
        {JOB(GATHER, MATRIX, .index = A(I32, 9, 2), .flags = GPUREDUCE_ELEMENTWISE), A(F32, 9, 2)},
        {JOB(SOFTMAX, MATRIX, .per = GPUREDUCE_PER_ROW), A(F32, 6, 2)},
        {JOB(TOPK, MATRIX, .k = 12), A(F32, 12, 1)},
        {JOB(TOPK, MATRIX, .k = 2, .per = GPUREDUCE_PER_ROW), A(F32, 6, 2)},
        {JOB(TOPK, MATRIX, .k = 3, .per = GPUREDUCE_PER_COLUMN), A(F32, 3, 2)},
        {JOB(TOPK, .x = A(I32, 5, 0), .per = GPUREDUCE_PER_ROW), A(I32, 5, 0)},
        {JOB(DOT, MATRIX, .y = A(F32, 6, 2)), A(F32, 6, 1)},
        {JOB(DOT, .x = A(F16, 1, 4), .gather = A(I32, 6, 1), .y = A(F16, 2, 4), IDS, .heads = 2),
         A(F16, 6, 2)},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {{.array = A(F64, 4, 1)}, {.array = A(F64, 6, 1)}}),
         A(I64, 15, 1)},
        {JOB(HISTOGRAMDD, .x = A(I32, 6, 1), .inputs = {{.array = A(F64, 2, 1)}},
             .weights = A(F16, 6, 1)),
         A(F16, 1, 1)},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        gpureduce_job job = cases[i].job;
        assert_int_equal(gr_job_output(&job, GROUPS, &job.out, &error), GPUREDUCE_OK);
        assert_memory_equal(&job.out, &cases[i].out, sizeof job.out);
        assert_int_equal(gr_job_check(&job, &error), GPUREDUCE_OK);
    }
}

TEST(a_bad_job_is_refused_in_plain_words)
{
    static const gr_refusal cases[] = {
        {{.operation = 99}, "operation 99 does not exist"},
        {JOB(REDUCE, MATRIX, .op = 99), "operator 99 does not exist"},
        {JOB(REDUCE, MATRIX, .per = 3), "per is 3"},
        {JOB(REDUCE, MATRIX, .flags = 1 << 20), "flag bit 20 does not exist"},
        {JOB(REDUCE, MATRIX, .flags = GPUREDUCE_REVERSE), "reduce does not take the flag reverse"},
        {JOB(REDUCE, MATRIX, .align = 2), "reduce does not take align"},
        {JOB(REDUCE, INDEXED), "reduce does not take index"},
        {JOB(REDUCE, MATRIX), "reduce needs out"},
        {JOB(REDUCE, MATRIX, .ddof = 1), "ddof is for var and std"},
        {JOB(REDUCE, MATRIX, .positions = A(I64, 1, 1)), "positions is for min and max"},
        {JOB(REDUCE, MATRIX, .op = GPUREDUCE_MEAN, .flags = GPUREDUCE_ACCUMULATE), "not mean"},
        {JOB(REDUCE, .x = A(F32, 0, 2), .op = GPUREDUCE_MAX), "x is empty, so it has no max"},
        {JOB(REDUCE, .x = {.dtype = 99}), "x has type 99"},
        {JOB(REDUCE, .x = A(F32, UINT64_C(1) << 32, UINT64_C(1) << 32)), "at most 2^40 elements"},
        {JOB(SEGMENT, .x = A(F32, 1, 1 << 28), .gather = A(I32, 1 << 28, 1),
             .lengths = A(I32, 1, 1)),
         "x[gather] is 268435456 x 268435456"},
        {JOB(REDUCE, .x = A(F32, UINT64_MAX, 0)), "at most 2^40 elements"},
        {JOB(REDUCE, .x = A(PLAN, 1, 1)), "x is a plan"},
        {JOB(REDUCE, .x = A(I32, 6, 1), .out = A(I32, 1, 1)),
         "out is 1 x 1 i32, but the result is 1 x 1 i64"},
        {JOB(SCAN, MATRIX, .op = GPUREDUCE_VAR), "scan does not take the operator var"},
        {JOB(SCATTER, MATRIX), "scatter needs index"},
        {JOB(SCATTER, MATRIX, .index = A(F32, 6, 1)), "index is f32, but it must be i32 or i64"},
        {JOB(SCATTER, MATRIX, .index = A(I32, 3, 2)), "index has 2 columns"},
        {JOB(SCATTER, MATRIX, .index = A(I32, 5, 1)), "index has 5 entries, but x has 6 rows"},
        {JOB(SCATTER, INDEXED, .weights = A(F32, 5, 1)), "weights is 5 x 1"},
        {JOB(SCATTER, INDEXED, .weights = A(F64, 6, 1)), "weights is f64"},
        {JOB(SCATTER, INDEXED, .op = GPUREDUCE_ARGMIN, .fill = 0.5, .out = A(I64, 3, 2)),
         "fill is 0.5"},
        {JOB(SEGMENT, MATRIX), "segment needs offsets or lengths"},
        {JOB(SEGMENT, MATRIX, .offsets = A(I32, 0, 1)), "offsets is empty"},
        {JOB(SEGMENT, MATRIX, .offsets = A(I32, 2, 1), .lengths = A(I32, 1, 1)), "not both"},
        {JOB(HISTOGRAM, MATRIX, .hi = 1, .out = A(I64, 0, 1)), "0 bins"},
        {JOB(HISTOGRAM, MATRIX, .hi = NAN, .out = A(I64, 2, 1)), "must be finite and rise"},
        {JOB(OFFSETS, .x = A(I32, 3, 1)), "offsets needs outputs[0]"},
        {JOB(OFFSETS, .x = A(I32, 3, 1), .outputs = {{A(I32, 3, 1), .leading_zero = 1}}),
         "the result is 4 x 1"},
        {JOB(OFFSETS, .x = A(I32, 3, 1),
             .outputs = {[0].array = A(I32, 3, 1), [2].array = A(I32, 3, 1)}),
         "needs outputs[1]"},
        {JOB(REDUCE, .x = A(INT8, 6, 2)), "x has int8 rows, which reduce cannot compute with"},
        {JOB(REDUCE, MATRIX, .op = GPUREDUCE_WEIGHTED_MEAN), "not take the operator weighted_mean"},
        {JOB(REDUCE, MATRIX, TABLES(one_table)), "reduce does not take tables"},
        {JOB(COPY, .x = A(INT4, 6, 3)), "int4 needs an even number"},
        {JOB(COPY, .x = A(INT8, 6, 2), .flags = GPUREDUCE_RESET), "x has int8 rows"},
        {JOB(SET, INDEXED, .out = A(F32, 4, 3)), "x has rows of 2 values, but those of out have 3"},
        {JOB(SET, INDEXED, .out = A(I32, 4, 2)), "set needs floats, or rows of the type of out"},
        {JOB(SET, .x = A(INT8, 6, 2), IDS, .out = A(INT4, 4, 2)), "x is int8 and out is int4"},
        {JOB(SET, .x = A(F32, 6, 65537), IDS, .out = A(INT8, 4, 65537)), "width is 65537, but"},
        {JOB(ADD, INDEXED, .out = A(INT8, 4, 2)), "out has int8 rows"},
        {JOB(ADD, .x = A(I32, 6, 2), IDS, .out = A(I32, 4, 2)), "add needs floats in both"},
        {JOB(LOOKUP, IDS), "lookup needs tables"},
        {JOB(LOOKUP, IDS, .table_count = 1), "tables is NULL"},
        {JOB(LOOKUP, IDS, .tables = one_table, .table_count = 257), "257 tables, but the most is"},
        {JOB(LOOKUP, TABLES(of_integers), IDS), "tables[1] is i32"},
        {JOB(LOOKUP, TABLES(too_wide), IDS), "tables[0]'s width is 65537"},
        {JOB(LOOKUP, TABLES(two_tables), IDS), "a lookup in 2 tables needs lengths"},
        {JOB(LOOKUP, TABLES(two_tables), IDS, .lengths = A(I32, 4, 1)), "lengths is 4 x 1"},
        {JOB(LOOKUP, TABLES(one_table), .index = A(I32, 3, 2), .lengths = A(I32, 1, 3)),
         "index has 2 columns"},
        {JOB(LOOKUP, TABLES(one_table), IDS, .op = GPUREDUCE_WEIGHTED_MEAN), "needs weights"},
        {JOB(LOOKUP, TABLES(one_table), IDS, .op = GPUREDUCE_MAX, .weights = A(F32, 6, 1)),
         "no weights with max"},
        {JOB(LOOKUP, TABLES(one_table), IDS, .weights = A(I32, 6, 1)), "weights is i32"},
        {JOB(LOOKUP, TABLES(one_table), IDS, .weights = A(F32, 5, 1)), "weights is 5 x 1"},
        {JOB(LOOKUP, TABLES(one_table), IDS, .padding = 1), "only with the flag skip_padding"},
        {JOB(LOOKUP, TABLES(one_table), IDS,
             .flags = GPUREDUCE_SKIP_INVALID | GPUREDUCE_ZERO_INVALID),
         "not both"},
        {JOB(LOOKUP, TABLES(one_table), IDS, .out = A(F64, 6, 3)), "out is f64"},
        {JOB(KEYS, .x = KEYED), "keys needs count"},
        {JOB(GROW, .x = KEYED), "only the daemon runs grow"},
    };
    gr_assert_refused(cases, COUNT(cases));
}

static gpureduce_status place_copy(uint64_t x_offset, uint64_t out_offset)
{
    static float memory[16];
    gpureduce_job job = JOB(COPY, .x = A(F32, 4, 1), .out = A(F32, 4, 1));
    job.x.data = job.out.data = memory;
    job.x.offset = x_offset;
    job.out.offset = out_offset;
    gr_job placed;
    gr_job_init(&placed, &job);
    return gr_job_place(&placed, &error);
}

TEST(arrays_are_aligned_and_apart)
{
    assert_int_equal(place_copy(4, 20), GPUREDUCE_OK);
    assert_int_equal(place_copy(20, 4), GPUREDUCE_OK);
    assert_int_equal(place_copy(4, 16), GPUREDUCE_INVALID);
    assert_string_equal(error.message, "out overlaps x");
    assert_int_equal(place_copy(2, 32), GPUREDUCE_INVALID);
    assert_contains(error.message, "multiple of 4 bytes");
    assert_int_equal(place_copy(0, UINT64_MAX - 3), GPUREDUCE_INVALID);
    assert_contains(error.message, "address space");
}

static gpureduce_status place_on_table(gpureduce_operation operation, bool keyed)
{
    static int64_t memory[16];
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(memory, GPUREDUCE_F32, 0, 1);
    job.index = gpureduce_array_at(memory + 4, GPUREDUCE_I64, 4, 1);
    job.out = gpureduce_array_at(memory + 8, GPUREDUCE_I32, 4, 1);
    if (keyed)
        gr_array_mark_keyed(&job.x);
    gr_job placed;
    gr_job_init(&placed, &job);
    return gr_job_place(&placed, &error);
}

TEST(a_keyed_table_stands_only_where_it_is_taken)
{
    assert_int_equal(place_on_table(GPUREDUCE_CONTAINS, true), GPUREDUCE_OK);
    assert_int_equal(place_on_table(GPUREDUCE_CONTAINS, false), GPUREDUCE_INVALID);
    assert_string_equal(error.message, "contains needs x to be a keyed table");
    assert_int_equal(place_on_table(GPUREDUCE_GATHER, true), GPUREDUCE_INVALID);
    assert_contains(error.message, "x is a keyed table, which gather does not take");
}

TEST(a_struct_may_be_older_or_newer)
{
    uint32_t ours[3] = {9, 9, 9};
    uint32_t theirs[4] = {8, 5, 6, 0};
    assert_int_equal(gr_struct_import(ours, sizeof ours, theirs, 8, "it", &error), GPUREDUCE_OK);
    assert_memory_equal(ours, ((uint32_t[]){12, 5, 0}), sizeof ours);
    theirs[0] = 16;
    assert_int_equal(gr_struct_import(ours, sizeof ours, theirs, 8, "it", &error), GPUREDUCE_OK);
    assert_memory_equal(ours, ((uint32_t[]){12, 5, 6}), sizeof ours);
    theirs[3] = 1;
    assert_int_equal(gr_struct_import(ours, sizeof ours, theirs, 8, "it", &error),
                     GPUREDUCE_UNSUPPORTED);
    theirs[0] = 0;
    assert_int_equal(gr_struct_import(ours, sizeof ours, theirs, 8, "it", &error),
                     GPUREDUCE_INVALID);
}

TEST(a_fault_names_the_thing_its_value_and_the_rule)
{
    gpureduce_fault fault = {
        .code = GPUREDUCE_FAULT_INDEX, .position = 1042, .value = 768, .bound = 768};
    assert_int_equal(gr_fail_fault(&error, &fault), GPUREDUCE_BAD_DATA);
    assert_string_equal(error.message, "index[1042] is 768, but the output has 768 rows");
    for (fault.code = 1; fault.code <= GPUREDUCE_FAULT_SPLIT_OVERFLOW; fault.code++) {
        gr_fail_fault(&error, &fault);
        assert_contains(error.message, "1042");
        assert_contains(error.message, "768, but ");
    }
    fault = (gpureduce_fault){
        .code = GPUREDUCE_FAULT_ABSENT, .position = 1042, .value = -5, .bound = 2};
    gr_fail_fault(&error, &fault);
    assert_string_equal(error.message, "index[1042] is -5, but table 2 has no such id");
    fault.code = GPUREDUCE_FAULT_PAIR;
    gr_fail_fault(&error, &fault);
    assert_string_equal(error.message, "index[1042] is -5, but y has 2 rows");
    fault.code = GPUREDUCE_FAULT_EDGE_ORDER;
    gr_fail_fault(&error, &fault);
    assert_contains(error.message, "the edges of column 2 must rise, but edge 1042 is not");
}

/* The daemon queues a job by these estimates, so a small update must not pass for a large job. */
TEST(the_estimates_of_an_accumulate_follow_its_entries)
{
    enum { ROWS = 1 << 24 };
    gpureduce_job jobs[] = {
        JOB(SCATTER, INDEXED, .out = A(F32, ROWS, 2)),
        JOB(SCATTER, MATRIX, .index = A(PLAN, 6, ROWS), .out = A(F32, ROWS, 2)),
        JOB(BINCOUNT, .x = A(I32, 6, 2), .out = A(I64, ROWS, 1)),
        JOB(HISTOGRAM, MATRIX, .out = A(I64, ROWS, 1)),
        JOB(HISTOGRAMDD, .x = A(F32, 8, 2), .out = A(I64, ROWS, 1)),
    };
    for (gpureduce_job *job = jobs; job < jobs + COUNT(jobs); job++) {
        assert_true(gr_job_elements_touched(job) > ROWS && gr_job_bytes_moved(job) > ROWS);
        job->flags = GPUREDUCE_ACCUMULATE;
        assert_in_range((uint64_t)gr_job_elements_touched(job), 24, 36);
        assert_in_range(gr_job_bytes_moved(job), 96, 144);
    }
}

TEST(the_estimates_of_a_job_on_a_table_follow_its_ids)
{
    static const gpureduce_array large[] = {A(F32, 1 << 24, 2)};
    const gpureduce_job jobs[] = {
        JOB(SET, INDEXED, .out = large[0]),
        JOB(ADD, INDEXED, .out = large[0]),
        JOB(LOOKUP, TABLES(large), IDS, .out = A(F32, 6, 2)),
    };
    for (const gpureduce_job *job = jobs; job < jobs + COUNT(jobs); job++) {
        assert_in_range((uint64_t)gr_job_elements_touched(job), 24, 36);
        assert_int_equal(gr_job_bytes_moved(job), 96);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_job_gives_its_shape),
        cmocka_unit_test(a_bad_job_is_refused_in_plain_words),
        cmocka_unit_test(arrays_are_aligned_and_apart),
        cmocka_unit_test(a_keyed_table_stands_only_where_it_is_taken),
        cmocka_unit_test(a_struct_may_be_older_or_newer),
        cmocka_unit_test(a_fault_names_the_thing_its_value_and_the_rule),
        cmocka_unit_test(the_estimates_of_an_accumulate_follow_its_entries),
        cmocka_unit_test(the_estimates_of_a_job_on_a_table_follow_its_ids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
