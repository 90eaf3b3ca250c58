/* Compares the quick test for equal histogram edges with a visit to every edge. */
#include "proto/job/histogram_edges.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <math.h>

#define PICK(array) (array)[gr_random_below(&random, sizeof(array) / sizeof *(array))]

static bool every_edge_rises(const gr_bins *bins)
{
    for (int32_t i = 0; i < bins->count; i++)
        if (!(gr_bins_edge(bins, i) < gr_bins_edge(bins, i + 1)))
            return false;
    return true;
}

static bool are_distinct(double lo, double hi, uint64_t count, gpureduce_dtype dtype)
{
    gr_bins bins = gr_bins_over(lo, hi, count, dtype);
    return gr_bins_are_distinct(&bins);
}

TEST(the_limits_are_those_of_the_edges_type)
{
    assert_true(are_distinct(2, nextafter(2, 3), 1, GPUREDUCE_F64));
    assert_false(are_distinct(2, nextafter(2, 3), 8, GPUREDUCE_F64));
    assert_true(are_distinct(1e6, 1e6 + 1, 16, GPUREDUCE_F32));
    assert_false(are_distinct(1e6, 1e6 + 1, 17, GPUREDUCE_BF16));
    assert_true(are_distinct(1e6, 1e6 + 1, INT32_MAX, GPUREDUCE_I32));
    assert_true(are_distinct(0, 1, 1 << 24, GPUREDUCE_F32));
    assert_false(are_distinct(0, 1, 1 << 25, GPUREDUCE_F32));
    assert_true(are_distinct(-1e300, 1e300, 2, GPUREDUCE_F32));
    assert_false(are_distinct(-1e300, 1e300, 4, GPUREDUCE_F32));
}

/* The ranges lie around powers of two, where the gaps between values change, and their bins are
 * about one gap wide. */
TEST(narrow_bins_are_judged_as_by_visiting_every_edge)
{
    static const double gaps_per_bin[] = {0.5, 0.75, 0.99, 1, 1, 1.01, 1.5, 2, 3};
    static const int single_exponents[] = {-140, -126, -3, 0, 20, 127};
    static const int double_exponents[] = {-1060, -1022, -3, 0, 60, 1000};
    gr_random random = {1};
    int accepted = 0;
    enum { TRIALS = 100000 };
    for (int trial = 0; trial < TRIALS; trial++) {
        bool single = gr_random_one_in(&random, 2);
        int exponent = single ? PICK(single_exponents) : PICK(double_exponents);
        double power = ldexp(1, exponent);
        double gap =
            (single ? nextafterf((float)power, INFINITY) : nextafter(power, INFINITY)) - power;
        int64_t count = gr_random_between(&random, 1, 300);
        double lo = power + gap * ((double)gr_random_between(&random, -8 * count, 4 * count) / 4);
        double hi = lo + gap * ((double)count * PICK(gaps_per_bin) +
                                (double)gr_random_between(&random, 0, 2) / 2);
        bool mirrored = gr_random_one_in(&random, 2);
        gr_bins bins = gr_bins_over(mirrored ? -hi : lo, mirrored ? -lo : hi, (uint64_t)count,
                                    single ? GPUREDUCE_F32 : GPUREDUCE_F64);
        bool distinct = gr_bins_are_distinct(&bins);
        if (distinct != every_edge_rises(&bins))
            fail_msg("%a to %a in %d bins of %s", bins.lo, bins.hi, bins.count,
                     single ? "f32" : "f64");
        accepted += distinct;
    }
    assert_in_range(accepted, TRIALS / 10, 9 * TRIALS / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_limits_are_those_of_the_edges_type),
        cmocka_unit_test(narrow_bins_are_judged_as_by_visiting_every_edge),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
