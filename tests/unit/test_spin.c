/* A wait that claims to have begun in the past makes its next yield look that slow. */
#include "proto/transport/spin.h"
#include "tests/support/unit.h"

enum { US = 1000, SECOND = 1000000000 };

TEST(a_fresh_wait_spins_unless_the_core_is_shared)
{
    gr_contention contention = {0};
    gr_spin spin = {.start = gr_now() - (int64_t)100 * US};
    assert_true(gr_spin_once(&spin, &contention, spin.start));
    assert_int_equal(spin.yields, 0);
    assert_true(gr_spin_once(&spin, &contention, spin.start + (int64_t)50 * US));
    assert_int_equal(spin.yields, 1);

    gr_contention learnt = {.yields_owed = contention.yields_owed};
    gr_spin next = {.start = gr_now()};
    assert_true(gr_spin_once(&next, &learnt, next.start));
    assert_int_equal(next.yields, 1);
}

TEST(a_hogged_core_means_sleep_for_a_while)
{
    gr_contention contention = {.yields_owed = 1};
    gr_spin spin = {.start = gr_now() - SECOND};
    assert_true(gr_spin_once(&spin, &contention, spin.start));
    assert_false(gr_spin_once(&spin, &contention, spin.start + SECOND));
    assert_true(gr_spin_once(&spin, &contention, gr_now() + SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fresh_wait_spins_unless_the_core_is_shared),
        cmocka_unit_test(a_hogged_core_means_sleep_for_a_while),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
