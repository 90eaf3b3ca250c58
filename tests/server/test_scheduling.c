/* Tests the order of jobs, fairness between clients, and the lifetimes of buffers. Each test
 * decides when every slice ends. */
#include "proto/transport/memfd.h"
#include "tests/server/exchange.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LARGE = 1 << 21 };

static const gpureduce_array INLINE = {.dtype = GPUREDUCE_I64, .rows = 1, .cols = 1};

static gpureduce_array part(gpureduce_array array, uint64_t first, uint64_t rows)
{
    array.offset = 8 * first;
    array.rows = rows;
    return array;
}

/* `fill` has no effect on these jobs, so it carries a tag that identifies the task. */
static gpureduce_job sum_job(gpureduce_array x, gpureduce_array out, int tag)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = x;
    job.out = out;
    job.fill = tag;
    return job;
}

static uint32_t send_only(peer *client, gpureduce_array x, gpureduce_array out, int tag)
{
    gpureduce_job job = sum_job(x, out, tag);
    return peer_send(client, (gr_request){.method = GR_METHOD_JOB, .jobs = &job, .job_count = 1},
                     -1);
}

static uint32_t send_sum(peer *client, gpureduce_array x, gpureduce_array out, int tag)
{
    return send_job(client, sum_job(x, out, tag));
}

static int tag_at(size_t place)
{
    assert_true(place < mock.in_flight_count);
    return (int)mock.in_flight[place]->steps->fields.fill;
}

/* `tags` has one digit for each task that should be in flight, oldest first. */
static void expect_in_flight(const char *tags)
{
    char seen[MOCK_MAX_TASKS + 1] = "";
    for (size_t i = 0; i < mock.in_flight_count; i++)
        seen[i] = (char)('0' + tag_at(i));
    assert_string_equal(seen, tags);
}

static uint32_t send_cancel(peer *client, uint32_t target)
{
    return send_request(client, (gr_request){.method = GR_METHOD_CANCEL, .target = target});
}

enum { PEERS = 4 };
static peer peers[PEERS];

/* Half of the peers use rings. `*state` is the server's settings. */
static int set_up(void **state)
{
    mock_start(*state);
    for (int i = 0; i < PEERS; i++)
        peer_open(&peers[i], i % 2);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mock_stop(peers, PEERS);
    return 0;
}

/* Gives each peer a handle to one named array. */
static void share(gpureduce_array *views, uint64_t rows)
{
    gpureduce_array stored = peer_array(&peers[0], rows);
    peer_call(&peers[0],
              (gr_request){.method = GR_METHOD_PUBLISH,
                           .buffer = gr_array_handle(&stored),
                           .name = "shared",
                           .dtype = GPUREDUCE_I64,
                           .rows = rows,
                           .cols = 1},
              -1);
    for (int i = 0; i < PEERS; i++) {
        gr_request open = {.method = GR_METHOD_OPEN, .name = "shared"};
        views[i] = stored;
        gr_array_set_handle(&views[i], peer_call(&peers[i], open, -1).buffer);
    }
}

TEST(independent_jobs_overlap_and_dependent_ones_wait)
{
    peer *client = &peers[0];
    gpureduce_array a = peer_array(client, 16);
    send_sum(client, part(a, 0, 4), part(a, 8, 1), 1);
    send_sum(client, part(a, 0, 4), part(a, 9, 1), 2);
    send_sum(client, part(a, 8, 2), part(a, 10, 1), 3); /* reads what both write */
    send_sum(client, part(a, 4, 4), part(a, 9, 1), 4);  /* overwrites what the third reads */
    expect_in_flight("12");
    mock_end_slice(1, true);
    expect_in_flight("1");
    mock_end_slice(0, false);
    expect_in_flight("1");
    mock_end_slice(0, true);
    expect_in_flight("3");
    mock_end_slice(0, true);
    expect_in_flight("4");
}

TEST(readers_share_but_do_not_starve_a_writer)
{
    gpureduce_array table[PEERS];
    share(table, 4);
    send_sum(&peers[0], table[0], INLINE, 1);
    send_sum(&peers[1], table[1], INLINE, 2);
    send_sum(&peers[2], part(table[2], 0, 1), part(table[2], 1, 1), 3);
    send_sum(&peers[3], table[3], INLINE, 4);
    expect_in_flight("12");
    mock_end_slice(0, true);
    send_sum(&peers[0], table[0], INLINE, 5);
    mock_end_slice(0, true);
    expect_in_flight("3");
    mock_end_slice(0, true);
    expect_in_flight("45");
}

TEST(a_deep_pipeline_holds_one_place_in_line)
{
    gpureduce_array table[PEERS];
    share(table, 4);
    for (int i = 0; i < 20; i++)
        send_sum(&peers[0], part(table[0], 0, 1), part(table[0], 1, 1), 1);
    send_sum(&peers[1], part(table[1], 0, 1), part(table[1], 1, 1), 2);
    mock_end_slice(0, true);
    mock_end_slice(0, true);
    expect_in_flight("2");
}

TEST(clients_take_turns_slice_by_slice)
{
    gpureduce_array large[3];
    for (int i = 0; i < 3; i++)
        large[i] = peer_array(&peers[i], LARGE);
    for (int i = 0; i < 8; i++)
        send_sum(&peers[0], large[0], INLINE, 0);
    expect_in_flight("00");
    mock.room = 1;
    send_sum(&peers[1], large[1], INLINE, 1);
    send_sum(&peers[2], large[2], INLINE, 2);
    mock_end_slice(0, false);
    for (int i = 1; i <= 12; i++) {
        mock_end_slice(0, false);
        assert_int_equal(mock.in_flight_count, 1);
        assert_int_equal(tag_at(0), i % 3);
    }
}

TEST(waiting_requests_share_one_flush)
{
    gpureduce_array x[PEERS];
    for (int i = 0; i < PEERS; i++)
        x[i] = peer_array(&peers[i], 4);
    size_t flushes = mock.flushes;
    send_only(&peers[0], x[0], INLINE, 1);
    send_only(&peers[2], x[2], INLINE, 1);
    mock_run_until_idle();
    expect_in_flight("11");
    assert_int_equal(mock.flushes, flushes + 1);
}

TEST(cancelling_works_in_every_state)
{
    peer *client = &peers[1];
    gpureduce_array a = peer_array(client, 2);
    uint32_t ids[4];
    for (int i = 0; i < 4; i++)
        ids[i] = send_sum(client, part(a, 0, 1), part(a, 1, 1), i);
    for (int i = 2; i >= 1; i--) { /* job 2 is waiting, and job 1 is blocked */
        uint32_t cancel = send_cancel(client, ids[i]);
        expect_reply(client, ids[i], GPUREDUCE_CANCELLED);
        expect_reply(client, cancel, GPUREDUCE_OK);
    }
    expect_reply(client, send_cancel(client, ids[0]), GPUREDUCE_OK);
    expect_in_flight("0");
    mock_end_slice(0, false);
    expect_reply(client, ids[0], GPUREDUCE_CANCELLED);
    assert_int_equal(mock.abandoned, 1);

    expect_in_flight("3");
    expect_reply(client, send_cancel(client, ids[3]), GPUREDUCE_OK);
    mock.in_flight[0]->committed = true;
    mock_end_slice(0, false);
    mock_end_slice(0, true);
    expect_reply(client, ids[3], GPUREDUCE_OK);
    assert_int_equal(mock.abandoned, 1);
}

TEST(a_dead_clients_buffer_lives_until_its_slice_ends)
{
    int before = mock.allocations;
    gpureduce_array busy = peer_array(&peers[1], 2);
    peer_array(&peers[1], 2);
    send_sum(&peers[1], part(busy, 0, 1), part(busy, 1, 1), 1);
    send_sum(&peers[1], part(busy, 0, 1), part(busy, 1, 1), 2);
    peer_close(&peers[1]);
    assert_int_equal(mock.allocations, before + 1);
    mock_end_slice(0, false);
    expect_in_flight("");
    assert_int_equal(mock.allocations, before);
    assert_int_equal(server->store.quotas.daemon.used[GR_DEVICE_BYTES], 0);
    assert_int_equal(server->store.quotas.daemon.used[GR_REQUESTS], 0);
}

TEST(a_result_never_holds_an_earlier_one)
{
    const char zeros[8] = {0};
    gpureduce_array x[] = {peer_array(&peers[0], 1), peer_array(&peers[1], 1)};
    send_sum(&peers[0], x[0], INLINE, 1);
    void *slot = memset(mock.in_flight[0]->steps->fields.out.data, 7, sizeof zeros);
    mock_end_slice(0, true);
    uint32_t id = send_sum(&peers[1], x[1], INLINE, 2);
    assert_ptr_equal(mock.in_flight[0]->steps->fields.out.data, slot);
    mock_end_slice(0, true);
    assert_memory_equal(expect_reply(&peers[1], id, GPUREDUCE_OK).data.data, zeros, sizeof zeros);
}

TEST(chain_graphs_are_bounded_and_serve_one_run_at_a_time)
{
    peer *client = &peers[0];
    gpureduce_job job = sum_job(peer_array(client, 1), INLINE, 1);
    gr_request prepare = {.method = GR_METHOD_PREPARE, .jobs = &job, .job_count = 1};
    uint64_t handles[5];
    for (int i = 0; i < 5; i++)
        handles[i] = peer_call(client, prepare, -1).prepared;
    assert_int_equal(mock.graphs, 2);
    for (int i = 0; i < 10; i++)
        peer_send(client, (gr_request){.method = GR_METHOD_RUN, .prepared = handles[i % 5]}, -1);
    for (int i = 0; i < 5; i++)
        peer_send(client, (gr_request){.method = GR_METHOD_UNPREPARE, .prepared = handles[i]}, -1);
    mock_run_until_idle();
    expect_in_flight("11111");
    for (int i = 0; i < 10; i++) {
        assert_in_range(mock.graphs, 0, 2);
        mock_end_slice(0, true);
    }
    assert_int_equal(mock.graphs, 0);
}

TEST(a_step_that_conflicts_with_its_wave_starts_the_next)
{
    /* Each step sums one cell into another. */
    static const struct {
        uint64_t from, to;
        bool independent;
    } steps[] = {
        {0, 1, false}, {0, 2, true},  {1, 3, false}, /* It reads what the first step wrote. */
        {2, 4, true},                                /* That was written in an earlier wave. */
        {0, 1, false},                               /* It overwrites an input. */
        {0, 5, true},  {0, 1, false},                /* It overwrites an output. */
    };
    enum { STEPS = sizeof steps / sizeof *steps };
    peer *client = &peers[0];
    gpureduce_array cells = peer_array(client, STEPS);
    gpureduce_job jobs[STEPS];
    uint32_t independent = 0;
    for (size_t i = 0; i < STEPS; i++) {
        jobs[i] = sum_job(part(cells, steps[i].from, 1), part(cells, steps[i].to, 1), 1);
        independent |= (uint32_t)steps[i].independent << i;
    }
    gr_request prepare = {.method = GR_METHOD_PREPARE, .jobs = jobs, .job_count = STEPS};
    uint64_t handle = peer_call(client, prepare, -1).prepared;
    send_request(client, (gr_request){.method = GR_METHOD_RUN, .prepared = handle});
    expect_in_flight("1");
    assert_int_equal(mock.in_flight[0]->independent_steps, independent);
    mock_end_slice(0, true);
}

static uint32_t send_register(peer *client, uint64_t bytes)
{
    gr_error error;
    int fd = -1;
    assert_int_equal(gr_memfd_new("test", bytes, &fd, &error), GPUREDUCE_OK);
    uint32_t id = peer_send(client, (gr_request){.method = GR_METHOD_REGISTER}, fd);
    close(fd);
    mock_run_until_idle();
    return id;
}

static void release(peer *client, uint64_t handle)
{
    peer_call(client, (gr_request){.method = GR_METHOD_RELEASE, .buffer = handle}, -1);
}

TEST(a_refund_is_awaited_whatever_else_is_freed_meanwhile)
{
    gpureduce_array unrelated = peer_array(&peers[2], 1);
    uint64_t first =
        expect_reply(&peers[0], send_register(&peers[0], 1 << 16), GPUREDUCE_OK).buffer;
    mock.pins_held = true;
    send_register(&peers[1], 1);
    release(&peers[0], first);
    uint32_t second = send_register(&peers[0], 1 << 16);
    release(&peers[2], gr_array_handle(&unrelated));
    while (server->store.quotas.daemon.used[GR_DEVICE_BYTES])
        mock_run_until_idle();
    mock.pins_held = false;
    mock_run_until_idle();
    expect_reply(&peers[0], second, GPUREDUCE_OK);
}

TEST(a_small_registration_overtakes_a_large_one)
{
    mock.pins_held = true;
    send_register(&peers[0], 4 * (uint64_t)GR_PIN_PIECE);
    send_register(&peers[1], 1);
    mock.pins_held = false;
    mock_run_until_idle();
    assert_int_equal(mock.pin_count, 5);
    assert_ptr_equal(mock.pins[2], mock.pins[0] + GR_PIN_PIECE);
}

TEST(a_flood_is_pushed_back_and_answered_whole)
{
    for (int i = 0; i < 2; i++) {
        gpureduce_array x = peer_array(&peers[i], 1);
        size_t sent = 0;
        while (send_sum(&peers[i], x, INLINE, 1))
            sent++;
        assert_int_equal(server->store.quotas.daemon.used[GR_REQUESTS], 8);

        /* Now the replies back up too. */
        mock.instant = true;
        while (mock.in_flight_count)
            mock_end_slice(0, true);
        while (send_sum(&peers[i], x, INLINE, 1))
            sent++;
        gr_reply reply;
        for (; sent; sent--) {
            if (!peer_receive(&peers[i], &reply)) {
                mock_run_until_idle();
                assert_true(peer_receive(&peers[i], &reply));
            }
            assert_int_equal(reply.status, GPUREDUCE_OK);
        }
        mock.instant = false;
    }
}

TEST(a_full_shared_queue_still_takes_one_request_from_each)
{
    gpureduce_array arrays[] = {peer_array(&peers[0], 1), peer_array(&peers[1], 1)};
    for (int i = 0; i < 2; i++)
        for (int sent = 0; sent < 6; sent++)
            send_sum(&peers[i], arrays[i], INLINE, 1 + i);
    expect_in_flight("11112");
}

TEST(a_failed_device_fails_every_request)
{
    gpureduce_array table[PEERS];
    uint32_t ids[PEERS];
    share(table, 2);
    for (int i = 0; i < PEERS; i++)
        ids[i] = send_sum(&peers[i], part(table[i], 0, 1), part(table[i], 1, 1), i);
    int allocations = mock.allocations;
    gr_error_set(&mock.base.failure, GPUREDUCE_DEVICE_FAULT, "it fell off the bus");
    gr_server_run(server);
    assert_int_equal(server->state, GR_FAILED);
    for (int i = 0; i < PEERS; i++)
        assert_string_equal(expect_reply(&peers[i], ids[i], GPUREDUCE_DEVICE_FAULT).message,
                            "it fell off the bus");
    assert_int_equal(mock.allocations, allocations);
}

TEST(draining_is_bounded_by_time)
{
    send_sum(&peers[0], peer_array(&peers[0], 1), INLINE, 1);
    gr_server_drain(server);
    gr_server_run(server);
    assert_int_equal(server->state, GR_OVERDUE);
}

static bool touches(const gpureduce_array *a, const gpureduce_array *b)
{
    return (uintptr_t)a->data < (uintptr_t)b->data + 8 * b->rows &&
           (uintptr_t)b->data < (uintptr_t)a->data + 8 * a->rows;
}

static void expect_no_conflict(void)
{
    for (size_t i = 0; i < mock.in_flight_count; i++)
        for (size_t j = 0; j < mock.in_flight_count; j++) {
            const gpureduce_job *a = &mock.in_flight[i]->steps->fields;
            const gpureduce_job *b = &mock.in_flight[j]->steps->fields;
            assert_true(i == j || !(touches(&a->out, &b->out) || touches(&a->out, &b->x)));
        }
}

TEST(random_traffic_never_conflicts_and_always_ends)
{
    enum { ROWS = 24 };
    gr_random random = {1};
    gpureduce_array table[PEERS];
    size_t unanswered = 0;
    share(table, ROWS);
    mock.room = 5;
    for (int step = 0; step < 4000 || mock.in_flight_count; step++) {
        size_t who = gr_random_below(&random, PEERS);
        peer *client = &peers[who];
        uint64_t first = gr_random_below(&random, ROWS - 3);
        gpureduce_array out = part(table[who], gr_random_below(&random, ROWS), 1);
        if (step < 4000 && unanswered < 60 && gr_random_one_in(&random, 2))
            unanswered += send_sum(client, part(table[who], first, 3), out, 0) != 0;
        else if (step < 4000 && gr_random_one_in(&random, 8))
            unanswered += send_cancel(client, client->last_id - (uint32_t)first) != 0;
        else if (mock.in_flight_count)
            mock_end_slice(gr_random_below(&random, mock.in_flight_count),
                           !gr_random_one_in(&random, 3));
        expect_no_conflict();
        gr_reply reply;
        for (int i = 0; i < PEERS; i++)
            while (peer_receive(&peers[i], &reply))
                unanswered--;
    }
    assert_int_equal(unanswered, 0);
}

TEST(a_socket_that_no_account_counts_is_closed_at_once)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    assert_true(fd >= 0);
    mock_run_until_idle();
    gr_closer_add_socket(&server->store.closer, fd, (gr_rings){0}, NULL);
    assert_true(gr_closer_idle(&server->store.closer));
    assert_int_equal(fcntl(fd, F_GETFD), -1);
}

TEST(quantiles_are_within_an_eighth)
{
    for (uint64_t value = 0; value < UINT64_MAX / 4; value += value / 3 + 1) {
        gr_distribution distribution = {0};
        gr_distribution_add(&distribution, 0);
        gr_distribution_add(&distribution, value);
        gr_distribution_add(&distribution, UINT64_MAX);
        assert_in_range(gr_distribution_quantile(&distribution, 0.5), value, value + value / 8);
    }
}

#define SERVER_TEST_WITH(test, name, value)                                                        \
    cmocka_unit_test_prestate_setup_teardown(test, set_up, tear_down,                              \
                                             ((const char *[]){name, value, NULL}))
#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(independent_jobs_overlap_and_dependent_ones_wait),
        SERVER_TEST(readers_share_but_do_not_starve_a_writer),
        SERVER_TEST(a_deep_pipeline_holds_one_place_in_line),
        SERVER_TEST(clients_take_turns_slice_by_slice),
        SERVER_TEST(waiting_requests_share_one_flush),
        SERVER_TEST(cancelling_works_in_every_state),
        SERVER_TEST(a_dead_clients_buffer_lives_until_its_slice_ends),
        SERVER_TEST(a_result_never_holds_an_earlier_one),
        SERVER_TEST_WITH(chain_graphs_are_bounded_and_serve_one_run_at_a_time, "max-captures", "2"),
        SERVER_TEST(a_step_that_conflicts_with_its_wave_starts_the_next),
        SERVER_TEST_WITH(a_refund_is_awaited_whatever_else_is_freed_meanwhile,
                         "max-pinned-bytes-per-connection", "64K"),
        SERVER_TEST(a_small_registration_overtakes_a_large_one),
        SERVER_TEST_WITH(a_flood_is_pushed_back_and_answered_whole, "max-requests-per-connection",
                         "8"),
        SERVER_TEST_WITH(a_full_shared_queue_still_takes_one_request_from_each,
                         "max-requests-per-user", "4"),
        SERVER_TEST_WITH(a_full_shared_queue_still_takes_one_request_from_each, "max-requests",
                         "4"),
        SERVER_TEST(a_failed_device_fails_every_request),
        SERVER_TEST_WITH(draining_is_bounded_by_time, "drain-ms", "20"),
        SERVER_TEST(random_traffic_never_conflicts_and_always_ends),
        SERVER_TEST(a_socket_that_no_account_counts_is_closed_at_once),
        cmocka_unit_test(quantiles_are_within_an_eighth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
