/* Checks how the CUDA back end runs a chain of small jobs: which steps it has in the mailboxes
 * together, and what it does when one fails or is skipped. */
#include "tests/support/random.h"
#include "tests/unit/simulation.h"

enum { STEPS = GPUREDUCE_MAX_CHAIN, ALL_BUT_THE_FIRST = GR_BIT(STEPS) - 2 };

typedef struct chain {
    gr_job jobs[STEPS];
    fake_step steps[STEPS];
} chain;

static client *add_chain(chain *made, unsigned parts, uint32_t independent_steps)
{
    for (int i = 0; i < STEPS; i++) {
        made->steps[i] = (fake_step){0};
        made->jobs[i] = fake_request(parts);
        made->jobs[i].fields.out.data = &made->steps[i];
    }
    client *own = add(made->jobs[0], NEVER);
    own->chain = (gr_chain){
        .steps = made->jobs, .step_count = STEPS, .independent_steps = independent_steps};
    return own;
}

TEST(independent_steps_share_one_launch_and_need_no_graph)
{
    chain lookups;
    gr_error error;
    open_backend(0);
    client *own = add_chain(&lookups, 1, ALL_BUT_THE_FIRST);
    assert_int_equal(backend->ops->graph_new(backend, lookups.jobs, STEPS, ALL_BUT_THE_FIRST,
                                             &own->chain.graph, &error),
                     GPUREDUCE_OK);
    assert_null(own->chain.graph);
    run_for(MS);
    assert_int_equal(own->answers, 1);
    assert_int_equal(backend->counters.batches, 1);
    assert_int_equal(backend->counters.batched_jobs, STEPS);
}

TEST(two_chains_share_one_launch)
{
    chain lookups[2];
    open_backend(0);
    add_chain(&lookups[0], 1, ALL_BUT_THE_FIRST);
    add_chain(&lookups[1], 1, ALL_BUT_THE_FIRST);
    run_for(MS);
    assert_int_equal(backend->counters.batches, 1);
    assert_int_equal(backend->counters.batched_jobs, 2 * STEPS);
}

TEST(a_wave_spreads_over_the_mailboxes_and_the_rest_follows)
{
    chain lookups;
    open_backend_with(0, true);
    client *own = add_chain(&lookups, 8, ALL_BUT_THE_FIRST);
    turn();
    assert_int_equal(backend->counters.resident_jobs, 12);
    run_for(MS);
    assert_int_equal(own->answers, 1);
    assert_int_equal(backend->counters.resident_jobs, STEPS);
}

TEST(a_chain_with_one_large_step_runs_on_a_stream)
{
    chain mixed;
    open_backend(0);
    client *own = add_chain(&mixed, 1, ALL_BUT_THE_FIRST);
    mixed.jobs[STEPS - 1] = fake_job(0, 0);
    run_for(MS);
    assert_int_equal(own->answers, 1);
    assert_int_equal(backend->counters.batched_jobs, 0);
}

TEST(chains_get_graphs_without_branches_once_those_have_half_of_the_share)
{
    enum { CHAINS = 60 };
    gr_job jobs[STEPS] = {fake_job(MIB, 0)};
    gr_chain_graph *graphs[CHAINS];
    gr_error error;
    open_backend(0);
    uint64_t captures = backend->counters.graph_captures;
    uint64_t scratch_bytes = backend->counters.scratch_bytes;
    for (int i = 0; i < CHAINS; i++)
        assert_int_equal(
            backend->ops->graph_new(backend, jobs, STEPS, ALL_BUT_THE_FIRST, &graphs[i], &error),
            GPUREDUCE_OK);
    assert_int_equal(backend->counters.graph_captures - captures, CHAINS);
    assert_int_equal(backend->counters.scratch_bytes - scratch_bytes,
                     (4 * STEPS + CHAINS - 4) * MIB);
    for (int i = 0; i < CHAINS; i++)
        backend->ops->graph_free(backend, graphs[i]);
}

TEST(a_cancelled_chain_stops_after_its_wave)
{
    chain lookups;
    open_backend_with(0, true);
    client *own = add_chain(&lookups, 1, ALL_BUT_THE_FIRST & ~GR_BIT(4));
    turn();
    cancel(own);
    run_for(MS);
    assert_int_equal(own->queued.task.error.status, GPUREDUCE_CANCELLED);
    assert_int_equal(backend->counters.resident_jobs, 4);
}

static void check_outcome(const client *own, const chain *ran)
{
    size_t first_bad = 0;
    while (first_bad < STEPS && !ran->steps[first_bad].bad)
        first_bad++;
    assert_int_equal(own->answers, first_bad == STEPS);
    assert_int_equal(own->failures, first_bad < STEPS);
    assert_int_equal(own->queued.task.failed_step, first_bad % STEPS);

    uint64_t earlier_waves_end_us = 0;
    uint64_t end_us = 0;
    for (size_t i = 0; i < first_bad; i++) {
        const fake_step *step = &ran->steps[i];
        if (!(own->chain.independent_steps & GR_BIT(i)))
            earlier_waves_end_us = end_us;
        assert_int_equal(step->parts_run, GR_BIT(ran->jobs[i].fields.groups) - 1);
        assert_true(step->first_sent_us >= earlier_waves_end_us);
        end_us = step->answered_us > end_us ? step->answered_us : end_us;
    }
    for (size_t i = first_bad + 1; i < STEPS; i++)
        assert_int_equal(ran->steps[i].parts_run, 0);
}

TEST(random_chains_keep_their_order_and_stop_at_the_first_fault)
{
    enum { CLIENTS = 12 };
    static chain chains[CLIENTS];
    gr_random random = {1};
    for (unsigned round = 0; round < 40; round++) {
        if (round)
            close_backend(NULL);
        open_backend_with(0, round % 2);
        turn_us = 1 + round % 7;
        gpu.skip_one_in = round % 4 < 2 ? 0 : 5;
        for (chain *each = chains; each < chains + CLIENTS; each++) {
            uint64_t waves = gr_random_next(&random);
            waves &= waves >> 32;
            add_chain(each, 1, ALL_BUT_THE_FIRST & ~(uint32_t)waves)->may_fail = true;
            for (int i = 0; i < STEPS; i++) {
                each->jobs[i].fields.groups = 1 + gr_random_below(&random, 1 + round % 16);
                each->steps[i].bad = gr_random_one_in(&random, STEPS);
            }
        }
        run_for(20L * MS);
        for (int i = 0; i < CLIENTS; i++)
            check_outcome(&clients[i], &chains[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SIMULATION(independent_steps_share_one_launch_and_need_no_graph),
        SIMULATION(two_chains_share_one_launch),
        SIMULATION(a_wave_spreads_over_the_mailboxes_and_the_rest_follows),
        SIMULATION(a_chain_with_one_large_step_runs_on_a_stream),
        SIMULATION(chains_get_graphs_without_branches_once_those_have_half_of_the_share),
        SIMULATION(a_cancelled_chain_stops_after_its_wave),
        SIMULATION(random_chains_keep_their_order_and_stop_at_the_first_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
