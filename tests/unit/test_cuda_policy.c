/* Checks, one case at a time, when the CUDA back end runs each job and who gets its scratch memory.
 * A "holder" is a job that has scratch memory, and a "waiter" is one in the scratch queue. */
#include "tests/unit/simulation.h"

#include <sys/prctl.h>

static void run_one_large_job(uint64_t scratch_bytes)
{
    client *large = add(fake_job(scratch_bytes, 3), NEVER);
    run_for(100L * MS);
    assert_int_equal(large->answers, 1);
}

TEST(only_the_context_is_made_with_timer_slack)
{
    int own_slack_ns = prctl(PR_GET_TIMERSLACK);
    open_backend(0);
    assert_int_equal(gpu.context_slack_ns, 900000000);
    assert_int_equal(gpu.max_slack_ns, own_slack_ns);
    assert_int_equal(prctl(PR_GET_TIMERSLACK), own_slack_ns);
}

TEST(full_batches_do_not_starve_a_small_one)
{
    open_backend(0);
    turn_us = 1;
    client *small = add(fake_request(1), 10);
    add_many(12, fake_request(16), 10);
    run_for(100L * MS);
    assert_in_range(small->worst_us, 1, 10 * FAKE_BATCH_US);
}

TEST(small_requests_do_not_starve_one_that_fills_a_mailbox)
{
    open_backend_with(0, true);
    turn_us = 1;
    add_many(40, fake_request(3), 0);
    client *large = add(fake_request(16), 10);
    run_for(10L * MS);
    assert_in_range(large->worst_us, 1, 10 * FAKE_BATCH_US);
}

TEST(requests_wait_to_share_a_launch)
{
    open_backend(0);
    turn_us = 1;
    for (int i = 0; i < 8; i++) {
        add(fake_request(1), NEVER);
        turn();
    }
    run_for(MS);
    assert_int_equal(backend->counters.batched_jobs, 8);
    assert_int_equal(backend->counters.batches, 4);
}

TEST(only_a_job_that_differs_is_written_into_its_graph)
{
    open_backend(0);
    client *own = add(fake_job(MIB, 0), MS);
    run_for(20L * MS);
    assert_in_range(own->answers, 10, 20);
    assert_int_equal(gpu.rewrites, 1);
    own->step.fields.fill = 1;
    run_for(20L * MS);
    assert_int_equal(gpu.rewrites, 2);
}

/* The fake GPU checks that no two launches share a block. */
TEST(a_repeated_job_follows_its_scratch_memory)
{
    open_backend(0);
    for (int64_t pause_us = 0; pause_us < 600; pause_us += 100)
        add(fake_job(MIB, 0), pause_us);
    run_for(200L * MS);
    assert_in_range(gpu.rewrites, 2 * client_count, backend->counters.graph_replays);
}

TEST(a_refused_launch_fails_one_job)
{
    for (unsigned nth = 1; nth <= 60; nth++) {
        if (nth > 1)
            close_backend(NULL);
        open_backend(64 * MIB);
        add_many(3, fake_job(MIB, 0), 100);
        add_many(2, fake_job(40 * MIB, 2), 0);
        add_prepared(fake_job(MIB, 0), 100);
        for (size_t i = 0; i < client_count; i++)
            clients[i].may_fail = true;
        gpu.refuse_in = nth;
        run_for(100L * MS);
        unsigned failures = 0;
        for (size_t i = 0; i < client_count; i++) {
            assert_in_range(clients[i].answers, 2, SECOND);
            failures += clients[i].failures;
        }
        assert_int_equal(failures, 1);
    }
}

TEST(a_refused_launch_never_leaves_half_a_write_in_service)
{
    open_backend(64 * MIB);
    gpu.commits = true;
    client *whole = add(fake_job(MIB, 0), NEVER);
    whole->may_fail = true;
    gpu.refuse_in = 1;
    run_for(MS);
    assert_int_equal(whole->failures, 1);
    assert_int_equal(backend->failure.status, GPUREDUCE_OK);

    add(fake_job(MIB, 2), NEVER);
    run_for(MS);
    gpu.refuse_in = 1;
    run_for(10L * MS);
    assert_int_equal(backend->failure.status, GPUREDUCE_DEVICE_FAULT);
}

TEST(a_short_job_is_tried_again_once_a_peak_has_passed)
{
    open_backend(256 * MIB);
    add(fake_job(128 * MIB, 400), NEVER);
    run_for(MS);
    add_many(6, fake_job(MIB, 0), 0);
    run_for(10L * MS);
    add(fake_job(48 * MIB, 0), NEVER);
    client *second = add(fake_job(48 * MIB, 0), NEVER);
    client *behind = add(fake_job(MIB, 1), NEVER);
    run_for(3L * FAKE_SLICE_US);
    assert_int_equal(second->answers, 1);
    assert_int_equal(behind->answers, 1);
}

static void expect_overlap_after_one_job_at(uint64_t scratch_limit)
{
    open_backend(scratch_limit);
    run_one_large_job(scratch_limit);
    add_many(8, fake_job(MIB, 0), 0);
    run_for(10L * MS);
    assert_int_equal(gpu.max_short, 8);
}

TEST(small_jobs_overlap_after_one_at_a_low_limit)
{
    expect_overlap_after_one_job_at(64 * MIB);
}

TEST(small_jobs_overlap_after_one_at_the_limit)
{
    expect_overlap_after_one_job_at(1024 * MIB);
    run_for(3L * SECOND);
    assert_int_equal(gpu.mapped_bytes, 64 * MIB);
}

TEST(an_evicted_graph_takes_room_from_a_spare_block)
{
    open_backend(1024 * MIB);
    client *prepared = add_prepared(fake_job(MIB, 0), NEVER);
    run_one_large_job(1024 * MIB);
    uint64_t graphs = backend->counters.graph_captures;
    prepared->due_us = gpu.now_us + SECOND;
    run_for(SECOND + MS);
    assert_int_equal(prepared->answers, 2);
    assert_int_equal(backend->counters.graph_captures, graphs + 1);
}

TEST(a_chain_prepared_without_room_gets_its_graph_later)
{
    open_backend(1024 * MIB);
    add(fake_job(1024 * MIB, 10), NEVER);
    run_for(MS);
    uint64_t graphs = backend->counters.graph_captures;
    add_prepared(fake_job(MIB, 0), MS);
    assert_int_equal(backend->counters.graph_captures, graphs);
    run_for(2L * SECOND);
    assert_int_equal(backend->counters.graph_captures, graphs + 1);
}

TEST(large_scratch_goes_back_under_light_traffic)
{
    open_backend(0);
    run_one_large_job(40000 * MIB);
    add(fake_job(MIB, 0), SECOND);
    run_for(3L * SECOND);
    assert_int_equal(gpu.mapped_bytes, RESERVE_MIB * MIB);
}

TEST(large_scratch_goes_back_though_the_loop_never_sleeps)
{
    open_backend(0);
    may_sleep = false;
    run_one_large_job(40000 * MIB);
    add_many(4, fake_job(MIB, 0), 0);
    run_for(3L * SECOND);
    assert_int_equal(gpu.mapped_bytes, RESERVE_MIB * MIB);
    assert_int_equal(gpu.trims, 1);
}

TEST(a_steady_load_is_never_trimmed)
{
    open_backend(0);
    add_many(2, fake_job(MIB, 0), 0);
    add(fake_job(0, 100), 0);
    add(fake_job(500 * MIB, 3), SECOND);
    add_many(6, fake_job(MIB, 0), 3L * SECOND);
    run_for(10L * SECOND);
    assert_int_equal(gpu.trims, 0);
}

TEST(nothing_is_trimmed_behind_a_hung_slice)
{
    open_backend(0);
    run_one_large_job(40000 * MIB);
    gpu.hung = true;
    add(fake_job(0, 1), NEVER);
    run_for(3L * SECOND);
    assert_int_equal(gpu.trims, 0);
}

/* Whether the loop may sleep once a slice of that cost has run for so long. */
static bool may_sleep_after(uint64_t cost, uint64_t us)
{
    open_backend(0);
    turn_us = 1;
    gpu.hung = true;
    gpu.slice_cost = cost;
    add(fake_job(0, 1), NEVER);
    turn();
    fake_gpu_pass(us);
    return backend->ops->prepare_to_sleep(backend) != 0;
}

TEST(the_loop_stays_awake_for_a_slice_of_a_millisecond)
{
    assert_false(may_sleep_after(3000 * MIB, MS));
}

TEST(the_loop_sleeps_once_a_slice_is_overdue)
{
    assert_true(may_sleep_after(3000 * MIB, 2L * MS));
}

TEST(the_loop_sleeps_through_a_full_slice)
{
    assert_true(may_sleep_after(8192 * MIB, 0));
}

TEST(a_replay_does_not_wait_for_a_long_holder)
{
    open_backend(1024 * MIB);
    client *prepared = add_prepared(fake_job(2 * MIB, 0), 0);
    client *holder = add(fake_job(1021 * MIB, 400), NEVER);
    client *waiter = add(fake_job(3 * MIB / 2, 0), NEVER);
    run_for(SECOND);
    assert_true(holder->waiting && waiter->waiting);
    assert_in_range(prepared->worst_us, 1, 2 * FAKE_SHORT_US);
    run_for(2L * SECOND);
    assert_int_equal(waiter->answers, 1);
}

TEST(a_waiter_keeps_its_turn_while_it_has_no_stream)
{
    open_backend(1024 * MIB);
    add_many(4, fake_job(0, 20), 0);
    add_many(8, fake_job(MIB, 0), 0);
    client *waiter = add(fake_job(1020 * MIB, 1), 10L * MS);
    run_for(2L * SECOND);
    /* It waits a slice for a stream, joins the scratch queue, waits another slice for a stream, and
     * then runs its own. */
    assert_in_range(waiter->worst_us, 1, 3 * FAKE_SLICE_US + 2 * FAKE_SHORT_US);
}

TEST(a_waiter_keeps_its_turn_among_many_long_jobs)
{
    open_backend(1024 * MIB);
    add_many(63, fake_job(0, 1000), NEVER); /* one under the limit on long tasks */
    add(fake_job(600 * MIB, 0), 0);
    run_for(200L * MS);
    client *waiter = add(fake_job(600 * MIB, 1), NEVER);
    add(fake_job(0, 1000), NEVER);
    run_for(SECOND);
    assert_int_equal(waiter->answers, 1);
}

TEST(a_pipelining_client_does_not_keep_the_turn_to_itself)
{
    open_backend(1024 * MIB);
    add_many(3, fake_job(600 * MIB, 3), 0);
    clients[1].connection = clients[2].connection = clients[0].connection;
    run_for(20L * MS);
    client *other = add(fake_job(100 * MIB, 3), NEVER);
    run_for(SECOND);
    assert_int_equal(other->answers, 1);
}

TEST(a_waiter_is_not_held_behind_its_own_long_job)
{
    open_backend(1024 * MIB);
    add(fake_job(600 * MIB, 30), NEVER);
    run_for(MS);
    client *first = add(fake_job(0, 2000), 0);
    run_for(60L * MS);
    client *waiter = add(fake_job(600 * MIB, 1), NEVER);
    waiter->connection = first->connection;
    run_for(10L * MS);
    add_many(12, fake_job(0, 20), 0);
    client *victim = add(fake_job(MIB, 0), MS);
    run_for(2L * SECOND);
    assert_int_equal(waiter->answers, 1);
    assert_in_range(victim->worst_us, 1, FAKE_SLICE_US);
}

TEST(a_holder_is_not_held_behind_its_own_long_job)
{
    open_backend(1024 * MIB);
    client *holder = add(fake_job(600 * MIB, 10), NEVER);
    for (int i = 0; i < 3; i++)
        add(fake_job(0, 2000), NEVER)->connection = holder->connection;
    run_for(MS);
    add_many(12, fake_job(0, 20), 0);
    client *victim = add(fake_job(600 * MIB, 0), NEVER);
    run_for(2L * SECOND);
    assert_int_equal(victim->answers, 1);
}

TEST(short_jobs_do_not_keep_the_turn_among_themselves)
{
    open_backend(1024 * MIB);
    add_many(3, fake_job(600 * MIB, 0), 0);
    add_many(12, fake_job(0, 20), 0);
    client *victim = add(fake_job(MIB, 1), 0);
    client *prepared = add_prepared(fake_job(MIB, 0), 0);
    run_for(SECOND);
    assert_in_range(victim->worst_us, 1, 10 * FAKE_SLICE_US);
    assert_in_range(prepared->worst_us, 1, 10 * FAKE_SLICE_US);
}

TEST(a_cancelled_waiter_holds_nobody_up)
{
    open_backend(1024 * MIB);
    client *holder = add(fake_job(600 * MIB, 400), NEVER);
    client *waiter = add(fake_job(600 * MIB, 1), NEVER);
    client *modest = add(fake_job(100 * MIB, 1), NEVER);
    run_for(100L * MS);
    assert_true(waiter->waiting && modest->waiting);
    stop(waiter);
    run_for(2L * FAKE_SLICE_US);
    assert_true(holder->waiting);
    assert_int_equal(modest->answers, 1);
}

TEST(a_cancelled_job_lets_the_next_of_its_connection_start)
{
    open_backend(0);
    add_many(4, fake_job(0, 20), NEVER);
    client *first = add(fake_job(0, 1), NEVER);
    client *second = add(fake_job(0, 0), NEVER);
    second->connection = first->connection;
    run_for(MS);
    stop(first);
    run_for(2L * FAKE_SHORT_US);
    assert_int_equal(second->answers, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIMULATION(only_the_context_is_made_with_timer_slack),
        SIMULATION(full_batches_do_not_starve_a_small_one),
        SIMULATION(small_requests_do_not_starve_one_that_fills_a_mailbox),
        SIMULATION(only_a_job_that_differs_is_written_into_its_graph),
        SIMULATION(a_repeated_job_follows_its_scratch_memory),
        SIMULATION(a_refused_launch_fails_one_job),
        SIMULATION(a_short_job_is_tried_again_once_a_peak_has_passed),
        SIMULATION(requests_wait_to_share_a_launch),
        SIMULATION(small_jobs_overlap_after_one_at_the_limit),
        SIMULATION(an_evicted_graph_takes_room_from_a_spare_block),
        SIMULATION(a_chain_prepared_without_room_gets_its_graph_later),
        SIMULATION(large_scratch_goes_back_under_light_traffic),
        SIMULATION(large_scratch_goes_back_though_the_loop_never_sleeps),
        SIMULATION(a_steady_load_is_never_trimmed),
        SIMULATION(nothing_is_trimmed_behind_a_hung_slice),
        SIMULATION(the_loop_stays_awake_for_a_slice_of_a_millisecond),
        SIMULATION(the_loop_sleeps_once_a_slice_is_overdue),
        SIMULATION(the_loop_sleeps_through_a_full_slice),
        SIMULATION(a_replay_does_not_wait_for_a_long_holder),
        SIMULATION(a_waiter_keeps_its_turn_while_it_has_no_stream),
        SIMULATION(a_waiter_keeps_its_turn_among_many_long_jobs),
        SIMULATION(a_pipelining_client_does_not_keep_the_turn_to_itself),
        SIMULATION(small_jobs_overlap_after_one_at_a_low_limit),
        SIMULATION(a_waiter_is_not_held_behind_its_own_long_job),
        SIMULATION(a_holder_is_not_held_behind_its_own_long_job),
        SIMULATION(short_jobs_do_not_keep_the_turn_among_themselves),
        SIMULATION(a_cancelled_waiter_holds_nobody_up),
        SIMULATION(a_cancelled_job_lets_the_next_of_its_connection_start),
        /* A back end that has failed cannot be closed, so this test is the last. */
        cmocka_unit_test(a_refused_launch_never_leaves_half_a_write_in_service),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
