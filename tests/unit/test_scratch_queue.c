/* The rules of the scratch queue, one at a time, without a back end or a pool. */
#include "server/backend/scratch_queue.h"
#include "tests/support/unit.h"

enum { SHORT, LONG };

static gr_scratch_queue queue;

static void admit(gr_scratch_ticket *ticket, uint64_t bytes, bool is_long)
{
    assert_true(gr_scratch_may_allocate(&queue, ticket, bytes, is_long));
    gr_scratch_hold(&queue, ticket, bytes);
    assert_false(gr_scratch_is_waiting(ticket));
}

static void run_out(gr_scratch_ticket *ticket, uint64_t bytes, bool is_long)
{
    assert_true(gr_scratch_may_allocate(&queue, ticket, bytes, is_long));
    assert_true(gr_scratch_wait_for_room(&queue, ticket, bytes));
    assert_true(gr_scratch_is_waiting(ticket));
}

TEST(tasks_get_memory_in_the_order_that_they_waited)
{
    gr_scratch_ticket tickets[3] = {0};
    gr_scratch_queue_init(&queue);
    admit(&tickets[0], 60, LONG);
    run_out(&tickets[1], 60, LONG);
    assert_false(gr_scratch_may_allocate(&queue, &tickets[2], 1, LONG));
    gr_scratch_release(&queue, &tickets[0]);
    assert_false(gr_scratch_may_allocate(&queue, &tickets[2], 1, LONG));
    admit(&tickets[1], 60, LONG);
    admit(&tickets[2], 1, LONG);
    assert_false(gr_scratch_has_waiters(&queue));
}

TEST(a_short_task_goes_ahead_only_while_a_long_one_holds_memory)
{
    gr_scratch_ticket tickets[4] = {0};
    gr_scratch_queue_init(&queue);
    admit(&tickets[0], 60, LONG);
    run_out(&tickets[1], 100, LONG);
    admit(&tickets[2], 1, SHORT);
    gr_scratch_release(&queue, &tickets[0]);
    assert_false(gr_scratch_may_allocate(&queue, &tickets[3], 1, SHORT));
}

TEST(a_failed_allocation_is_tried_again_only_once_there_is_more_room)
{
    gr_scratch_ticket tickets[4] = {0};
    gr_scratch_queue_init(&queue);
    admit(&tickets[0], 30, SHORT);
    admit(&tickets[1], 30, LONG);
    run_out(&tickets[2], 60, LONG);
    admit(&tickets[3], 1, SHORT);
    gr_scratch_release(&queue, &tickets[3]);
    assert_false(gr_scratch_may_allocate(&queue, &tickets[2], 60, LONG));
    gr_scratch_release(&queue, &tickets[0]);
    admit(&tickets[2], 60, LONG);
}

TEST(a_task_does_not_wait_if_nobody_holds_memory)
{
    gr_scratch_ticket ticket = {0};
    gr_scratch_queue_init(&queue);
    assert_true(gr_scratch_may_allocate(&queue, &ticket, 60, LONG));
    assert_false(gr_scratch_wait_for_room(&queue, &ticket, 60));
    assert_false(gr_scratch_has_waiters(&queue));
}

TEST(a_cancelled_task_gives_up_its_place)
{
    gr_scratch_ticket tickets[3] = {0};
    gr_scratch_queue_init(&queue);
    admit(&tickets[0], 60, LONG);
    run_out(&tickets[1], 60, LONG);
    gr_scratch_release(&queue, &tickets[1]);
    admit(&tickets[2], 1, LONG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_get_memory_in_the_order_that_they_waited),
        cmocka_unit_test(a_short_task_goes_ahead_only_while_a_long_one_holds_memory),
        cmocka_unit_test(a_failed_allocation_is_tried_again_only_once_there_is_more_room),
        cmocka_unit_test(a_task_does_not_wait_if_nobody_holds_memory),
        cmocka_unit_test(a_cancelled_task_gives_up_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
