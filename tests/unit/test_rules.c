/* The rules of keys, selection and routing, and of the options that go with them: which jobs pass,
 * and the words with which the others are refused. */
#include "tests/unit/jobs.h"

#include <math.h>

#define ITEM(type, rows, cols)                                                                     \
    {                                                                                              \
        .array = A(type, rows, cols)                                                               \
    }
#define KEY ITEM(I32, 6, 1)
#define ONE_KEY .key_count = 1, .count = A(I64, 1, 1)
#define UNIQUE ONE_KEY, .inputs = {KEY}, .outputs = {ITEM(I32, 4, 1)}
#define FOUR_IDS .index = A(I32, 2, 2), .groups = 3
#define EDGES(count) ITEM(F64, count, 1)
#define VAST (UINT64_C(1) << 40)

static gr_error error;

TEST(the_options_of_folds_have_rules)
{
    static const gr_refusal cases[] = {
        {JOB(SCAN, MATRIX, .op = GPUREDUCE_COUNT), "scan does not take the operator count"},
        {JOB(REDUCE, .x = A(F32, 0, 1), .op = GPUREDUCE_FIRST), "x is empty, so it has no first"},
        {JOB(REDUCE, MATRIX, .op = GPUREDUCE_COUNT, .flags = GPUREDUCE_ACCUMULATE), "not count"},
        {JOB(REDUCE, MATRIX, .op = GPUREDUCE_LAST, .positions = A(I64, 1, 1)), "max, not last"},
        {JOB(SCATTER, INDEXED, .op = GPUREDUCE_FIRST, .weights = A(F32, 6, 1)),
         "first takes no weights"},
        {JOB(SCATTER, INDEXED, .weights = A(F32, 6, 0)), "weights is 6 x 0"},
        {JOB(SCATTER, INDEXED, .weights = A(F32, 6, 4)), "each equal part of its 2 columns"},
        {JOB(SEGMENT, .x = A(F32, 6, 3), .lengths = A(I32, 1, 1), .weights = A(F32, 6, 2)),
         "weights is 6 x 2"},
        {JOB(SEGMENT, .x = A(F32, 6, 0), .lengths = A(I32, 1, 1), .weights = A(F32, 6, 2)),
         "weights is 6 x 2"},
        {JOB(SCATTER, INDEXED, .flags = GPUREDUCE_ELEMENTWISE), "it needs the 2 of x"},
        {JOB(GATHER, INDEXED, .flags = GPUREDUCE_ELEMENTWISE), "it needs the 2 of x"},
        {JOB(SCATTER, MATRIX, .index = A(I32, 5, 2), .flags = GPUREDUCE_ELEMENTWISE),
         "index has 5 entries"},
        {JOB(SCATTER, MATRIX, .index = A(PLAN, 6, 2), .flags = GPUREDUCE_ELEMENTWISE), "or a plan"},
        {JOB(SCATTER, MATRIX, .index = A(I32, 6, 2), .weights = A(F32, 6, 1),
             .flags = GPUREDUCE_ELEMENTWISE),
         "cannot be combined with gather, weights"},
        {JOB(SCATTER, MATRIX, .index = A(I32, 6, 2), .gather = A(I32, 6, 1),
             .flags = GPUREDUCE_ELEMENTWISE),
         "cannot be combined with gather, weights"},
        {JOB(SOFTMAX, MATRIX), "needs an index, offsets or lengths, or else an axis"},
        {JOB(SOFTMAX, INDEXED, .per = GPUREDUCE_PER_ROW), "softmax takes per or index, not both"},
        {JOB(SOFTMAX, MATRIX, .per = GPUREDUCE_PER_ROW, .groups = 2), "groups only with an i32"},
        {JOB(SOFTMAX, INDEXED, .flags = GPUREDUCE_SKIP_NAN), "does not take the flag skip_nan"},
        {JOB(OFFSETS, .x = A(I32, 3, 1), .pad_to = UINT64_MAX), "pad_to is 18446744073709551615"},
        {JOB(OFFSETS, .x = A(I32, 3, 1), .align = UINT64_MAX), "align is 18446744073709551615"},
        {JOB(REDUCE, MATRIX, .y = A(F32, 6, 2)), "reduce does not take y"},
        {JOB(REDUCE, MATRIX, .inputs = {[3] = KEY}), "reduce does not take inputs[3]"},
        {JOB(REDUCE, MATRIX, .k = 1), "reduce does not take k"},
        {JOB(SCATTER, INDEXED, .heads = 2), "scatter does not take heads"},
    };
    gr_assert_refused(cases, COUNT(cases));
}

TEST(a_groupby_has_an_output_for_each_input)
{
    static const gpureduce_job job =
        JOB(GROUPBY, .key_count = 2, .fill = NAN, .count = A(I64, 1, 1), .out = A(I64, 4, 1),
            .positions = A(I64, 6, 1),
            .inputs = {KEY,
                       {.array = A(I64, 6, 1), .flags = GPUREDUCE_UNSIGNED},
                       {.array = A(I32, 6, 3), .op = GPUREDUCE_STD, .ddof = 1},
                       {.array = A(F16, 6, 0), .op = GPUREDUCE_COUNT, .flags = GPUREDUCE_SKIP_NAN},
                       {.array = A(I32, 6, 1), .op = GPUREDUCE_FIRST}},
            .outputs = {ITEM(I32, 4, 1), ITEM(I64, 4, 1), ITEM(F64, 4, 3), ITEM(I64, 4, 0),
                        ITEM(I32, 4, 1)});
    assert_int_equal(gr_job_check(&job, &error), GPUREDUCE_OK);
    assert_int_equal(gr_job_entries(&job), 6);
    assert_int_equal(gr_job_groups(&job), 4);
}

TEST(a_groupby_has_rules)
{
    static const gr_refusal cases[] = {
        {JOB(GROUPBY, ONE_KEY), "groupby needs inputs[0]"},
        {JOB(GROUPBY, .inputs = {KEY}), "there are 0 key columns"},
        {JOB(GROUPBY, .key_count = 5, .inputs = {KEY, KEY, KEY, KEY, KEY}), "takes 1 to 4"},
        {JOB(GROUPBY, .key_count = UINT32_MAX, .inputs = {KEY}), "takes 1 to 4"},
        {JOB(GROUPBY, .key_count = 2, .inputs = {KEY}), "groupby needs inputs[1]"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {[0] = KEY, [2] = KEY}), "groupby needs inputs[1]"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {ITEM(F32, 6, 1)}), "key 0 is 6 x 1 f32"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {ITEM(I32, 6, 2)}), "key 0 is 6 x 2 i32"},
        {JOB(GROUPBY, .key_count = 2, .inputs = {KEY, ITEM(I32, 5, 1)}), "key 1 has 5 rows"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, ITEM(F32, 7, 1)}), "aggregate 0 has 7 rows"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, ITEM(PLAN, 6, 1)}), "inputs[1] is a plan"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, ITEM(INT8, 6, 1)}), "inputs[1] has int8 rows"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, ITEM(F32, 6, VAST)}), "at most 2^40 elements"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {{.array = A(I32, 6, 1), .op = GPUREDUCE_MAX}}),
         "only an aggregate"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {{.array = A(I32, 6, 1), .flags = GPUREDUCE_SKIP_NAN}}),
         "inputs[0] has a flag"},
        {JOB(GROUPBY, ONE_KEY,
             .inputs = {KEY, {.array = A(I32, 6, 1), .flags = GPUREDUCE_UNSIGNED}}),
         "inputs[1] has a flag"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {{.array = A(I32, 6, 1), .reserved = 1}}),
         "a reserved value"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, {.array = A(F32, 6, 1), .op = 99}}),
         "operator 99, which is no"},
        {JOB(GROUPBY, ONE_KEY,
             .inputs = {KEY, {.array = A(F32, 6, 1), .op = GPUREDUCE_WEIGHTED_MEAN}}),
         "which is no fold"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, {.array = A(F32, 6, 1), .ddof = 1}}),
         "std, not sum"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY}), "groupby needs outputs[0]"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY}, .outputs = {ITEM(I64, 4, 1)}),
         "the result is 4 x 1 i32"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY, KEY}, .outputs = {ITEM(I32, 4, 1), ITEM(I64, 3, 1)}),
         "outputs[1] is 3 x 1 i64, but the result is 4 x 1 i64"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY}, .outputs = {ITEM(I32, 4, 1), ITEM(I64, 4, 1)}),
         "there are 2 outputs, but the job has 1"},
        {JOB(GROUPBY, ONE_KEY, .inputs = {KEY}, .outputs = {{.array = A(I32, 4, 1), .stride = 2}}),
         "which only offsets takes"},
        {JOB(GROUPBY, .key_count = 1, .inputs = {KEY}, .outputs = {ITEM(I32, 4, 1)}),
         "needs count"},
        {JOB(GROUPBY, UNIQUE, .out = A(I64, 6, 1)), "out is 6 x 1 i64, but the result is 4 x 1"},
        {JOB(GROUPBY, UNIQUE, .positions = A(I64, 4, 1)), "but the result is 6 x 1 i64"},
        {JOB(GROUPBY, UNIQUE, .flags = GPUREDUCE_SKIP_NAN), "does not take the flag skip_nan"},
    };
    gr_assert_refused(cases, COUNT(cases));
}

TEST(a_topk_has_rules)
{
    static const gr_refusal cases[] = {
        {JOB(TOPK, .x = A(F32, 5000, 1), .k = 1025), "k is 1025, but the most is 1024"},
        {JOB(TOPK, MATRIX, .k = 13), "k is 13, but x has 12 values"},
        {JOB(TOPK, MATRIX, .k = 3, .per = GPUREDUCE_PER_ROW), "k is 3, but a row has 2 values"},
        {JOB(TOPK, MATRIX, .k = 7, .per = GPUREDUCE_PER_COLUMN), "but a column has 6 values"},
        {JOB(TOPK, MATRIX, .k = 3, .out = A(F32, 1, 3)), "but the result is 3 x 1 f32"},
        {JOB(TOPK, MATRIX, .k = 3, .out = A(F32, 3, 1), .positions = A(I32, 3, 1)),
         "positions is 3 x 1 i32, but the result is 3 x 1 i64"},
    };
    gr_assert_refused(cases, COUNT(cases));
}

/* The longest padded order comes from giving one id to as many groups as possible. */
TEST(the_order_of_a_route_has_room_for_any_ids)
{
    for (uint64_t ids = 0; ids < 20; ids++)
        for (uint64_t groups = 1; groups < 6; groups++)
            for (uint64_t pad_to = 1; pad_to < 9; pad_to++) {
                gpureduce_job job =
                    JOB(ROUTE, .index = A(I32, ids, 1), .groups = groups, .pad_to = pad_to);
                uint64_t singles = ids < groups ? ids : groups - 1;
                uint64_t longest = (singles + (ids - singles + pad_to - 1) / pad_to) * pad_to;
                assert_in_range(gr_route_length(&job), longest, ids + (groups + 1) * pad_to);
                assert_int_equal(gr_route_length(&job) % pad_to, 0);
            }
}

TEST(a_route_has_rules)
{
    static const gpureduce_job mixed =
        JOB(ROUTE, FOUR_IDS, .pad_to = 2,
            .outputs = {ITEM(I32, 3, 1), ITEM(I64, 4, 1), ITEM(I32, 8, 1), ITEM(I64, 4, 1)});
    static const gr_refusal cases[] = {
        {JOB(ROUTE, .index = A(F32, 2, 2)), "index is f32, but it must be i32 or i64"},
        {JOB(ROUTE, .index = A(PLAN, 2, 2)), "index is a plan"},
        {JOB(ROUTE, FOUR_IDS, .pad_to = (1 << 20) + 1), "the most for a route is 1048576"},
        {JOB(ROUTE, FOUR_IDS, .outputs = {ITEM(I32, 3, 1)}), "route needs outputs[1]"},
        {JOB(ROUTE, FOUR_IDS, .outputs = {ITEM(F32, 3, 1)}), "but the result is 3 x 1 i64"},
        {JOB(ROUTE, FOUR_IDS, .outputs = {ITEM(I32, 3, 1), ITEM(I32, 4, 1), ITEM(I32, 5, 1)}),
         "outputs[2] is 5 x 1 i32, but the result is 4 x 1"},
        {JOB(ROUTE, FOUR_IDS, .outputs = {[4] = ITEM(I32, 3, 1)}), "5 outputs, but the job has 4"},
        {JOB(ROUTE, FOUR_IDS, .outputs = {{.array = A(I32, 4, 1), .leading_zero = 1}}),
         "only offsets takes"},
        {JOB(ROUTE, .index = A(I32, 1 << 30, 2), .outputs = {ITEM(I32, 0, 1)}),
         "outputs[0] is i32, but the order has 2147483648 places"},
        /* Neither of these may let the length of the order wrap around to a small number. */
        {JOB(ROUTE, .index = A(I32, 4, 1), .groups = UINT64_MAX, .pad_to = 2), "at most 2^40"},
        {JOB(ROUTE, .index = A(I32, 4, 1), .groups = VAST - 1, .pad_to = 1 << 20,
             .outputs = {ITEM(I64, VAST - 1, 1), ITEM(I64, VAST, 1), ITEM(I64, 4, 1)}),
         "but the result is 1152920405095219200 x 1"},
    };
    assert_int_equal(gr_job_check(&mixed, &error), GPUREDUCE_OK);
    gr_assert_refused(cases, COUNT(cases));
}

TEST(a_dot_has_rules)
{
    static const gr_refusal cases[] = {
        {JOB(DOT, MATRIX), "dot needs y"},
        {JOB(DOT, MATRIX, .y = A(F64, 6, 2)), "x is f32 and y is f64"},
        {JOB(DOT, .x = A(I32, 6, 2), .y = A(I32, 6, 2)), "dot needs floats of one type"},
        {JOB(DOT, MATRIX, .y = A(F32, 6, 3)), "x has 2 columns, but y has 3"},
        {JOB(DOT, MATRIX, .y = A(F32, 5, 2)), "x has 6 rows, but y has 5"},
        {JOB(DOT, INDEXED, .y = A(F32, 5, 2), .gather = A(I32, 7, 1)),
         "gather has 7 rows, but index has 6"},
        {JOB(DOT, MATRIX, .y = A(F32, 6, 2), .index = A(I32, 6, 2)), "index has 2 columns"},
        {JOB(DOT, MATRIX, .y = A(F32, 6, 2), .index = A(PLAN, 6, 6)), "index is a plan"},
        {JOB(DOT, .x = A(F32, 6, 3), .y = A(F32, 6, 3), .heads = 2), "heads is 2, which does not"},
        {JOB(DOT, .x = A(F32, 6, 0), .y = A(F32, 6, 0), .heads = 2), "heads is 2, which does not"},
        {JOB(DOT, .x = A(F32, 1, VAST), .y = A(F32, 1, VAST), .gather = A(I32, VAST, 1),
             .index = A(I32, VAST, 1)),
         "the list of rows that are paired is"},
    };
    gr_assert_refused(cases, COUNT(cases));
}

TEST(a_grid_has_rules)
{
    static const gr_refusal cases[] = {
        {JOB(HISTOGRAMDD, MATRIX), "histogramdd needs inputs[0]"},
        {JOB(HISTOGRAMDD, .x = A(F32, 6, 0), .inputs = {EDGES(2)}), "x has 0 columns"},
        {JOB(HISTOGRAMDD, .x = A(F32, 6, 4), .inputs = {EDGES(2)}), "histogramdd bins 1 to 3"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {EDGES(2)}), "1 lists of edges, but x has 2 columns"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {[1] = EDGES(2)}), "histogramdd needs inputs[0]"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {EDGES(2), EDGES(1)}), "edges of column 1 are 1 x 1"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {ITEM(F32, 2, 1), EDGES(2)}), "two or more f64"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {ITEM(F64, 2, 2), EDGES(2)}), "column 0 are 2 x 2"},
        {JOB(HISTOGRAMDD, MATRIX,
             .inputs = {EDGES(2), {.array = A(F64, 2, 1), .op = GPUREDUCE_MAX}}),
         "inputs[1] has an operator"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {EDGES(65537), EDGES(32769)}), "more than 2^31 - 1"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {EDGES(VAST / 2 + 1), EDGES(VAST / 2 + 1)}),
         "more than 2^31 - 1"},
        {JOB(HISTOGRAMDD, MATRIX, .inputs = {EDGES(2), EDGES(2)}, .weights = A(F32, 6, 2)),
         "weights is 6 x 2, but x needs 6 x 1"},
    };
    gr_assert_refused(cases, COUNT(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_options_of_folds_have_rules),
        cmocka_unit_test(a_groupby_has_an_output_for_each_input),
        cmocka_unit_test(a_groupby_has_rules),
        cmocka_unit_test(a_topk_has_rules),
        cmocka_unit_test(the_order_of_a_route_has_room_for_any_ids),
        cmocka_unit_test(a_route_has_rules),
        cmocka_unit_test(a_dot_has_rules),
        cmocka_unit_test(a_grid_has_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
