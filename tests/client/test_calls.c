/* Tests connecting, calling, pipelining, timeouts, cancelling, and the pollable descriptor. */
#include "tests/client/fixture.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>

/* TIMEOUT_MS is long enough for a loaded machine to connect, so only a stopped daemon exceeds
 * it. */
enum { TIMEOUT_MS = 1000, PATIENCE_MS = 60000 };

TEST(info_describes_the_connection)
{
    gpureduce_info info = {.size = sizeof info};
    OK(gpureduce_get_info(client, &info));
    assert_int_equal(info.rings, !transport);
    assert_string_equal(info.socket, server.socket);
    assert_string_equal(info.backend, gr_test_backend());
    assert_string_equal(info.version, gpureduce_version());
    struct {
        gpureduce_info known;
        uint64_t newer;
    } grown = {.known.size = sizeof grown, .newer = 7};
    OK(gpureduce_get_info(client, &grown.known));
    assert_int_equal(grown.known.size, sizeof info);
    assert_int_equal(grown.newer, 0);
    info.size = 4;
    EXPECT(gpureduce_get_info(client, &info), GPUREDUCE_INVALID, "info.size is 4");
}

TEST(the_headers_have_the_version_of_the_library)
{
    char joined[32];
    snprintf(joined, sizeof joined, "%d.%d.%d", GPUREDUCE_VERSION_MAJOR, GPUREDUCE_VERSION_MINOR,
             GPUREDUCE_VERSION_PATCH);
    assert_string_equal(joined, gpureduce_version());
    assert_string_equal(GPUREDUCE_VERSION, gpureduce_version());
}

TEST(a_flag_of_another_call_is_refused)
{
    const uint32_t of_jobs = 2 * GPUREDUCE_RESET - 1;
    const uint32_t of_put = GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE | GPUREDUCE_IF_ABSENT;
    const uint32_t of_connect = GPUREDUCE_NO_RINGS | GPUREDUCE_NO_SPIN | GPUREDUCE_NO_RECONNECT;
    int64_t total = 0;
    gpureduce_job job = sum_of(new_series(1, 1), &total);
    gpureduce_options options = {.size = sizeof options, .socket = server.socket};
    gpureduce_client *other = NULL;
    for (uint32_t bit = 1; bit; bit <<= 1) {
        job.flags = options.flags = bit;
        if (bit & (of_jobs | of_connect))
            EXPECT(gpureduce_put(client, "name", &job.x, bit), GPUREDUCE_INVALID, "flags");
        if (bit & (of_jobs | of_put))
            EXPECT(gpureduce_connect(&options, &other), GPUREDUCE_INVALID, "flags");
        if (bit & (of_put | of_connect))
            EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "flag");
    }
}

TEST(options_are_checked_and_may_grow)
{
    struct {
        gpureduce_options known;
        uint64_t newer;
    } options = {.known = {.size = sizeof options, .socket = server.socket}};
    gpureduce_client *other = NULL;
    OK(gpureduce_connect(&options.known, &other));
    gpureduce_close(other);
    options.newer = 1;
    EXPECT(gpureduce_connect(&options.known, &other), GPUREDUCE_UNSUPPORTED, "too old");
    options.known.size = sizeof options.known;
    options.known.flags = 1 << 9;
    EXPECT(gpureduce_connect(&options.known, &other), GPUREDUCE_INVALID, "flags is 0x200");
    options.known.flags = 0;
    options.known.socket = server.folder;
    EXPECT(gpureduce_connect(&options.known, &other), GPUREDUCE_UNREACHABLE, server.folder);
    assert_null(other);
}

TEST(null_arguments_are_errors)
{
    gpureduce_ticket ticket = 1;
    EXPECT(gpureduce_connect(NULL, NULL), GPUREDUCE_INVALID, "client is NULL");
    EXPECT(gpureduce_call(client, NULL), GPUREDUCE_INVALID, "job is NULL");
    EXPECT(gpureduce_submit(NULL, NULL, &ticket), GPUREDUCE_INVALID, "client is NULL");
    assert_int_equal(ticket, 0);
    EXPECT(gpureduce_run(NULL), GPUREDUCE_INVALID, "prepared is NULL");
    EXPECT(gpureduce_remove(client, NULL), GPUREDUCE_INVALID, "name is NULL");
    assert_int_equal(gpureduce_fd(NULL), -1);
    gpureduce_buffer_free(NULL);
    gpureduce_prepared_free(NULL);
    gpureduce_close(NULL);
    assert_string_equal(gpureduce_status_name(99), "unknown");
}

TEST(bad_data_comes_with_its_fault)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.x = job.index = new_series(0, 5);
    OK(gpureduce_job_output(&job, 3, &job.out));
    job.out = new_array(GPUREDUCE_HOST, job.out.dtype, job.out.rows);
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_BAD_DATA,
           "index[3] is 3, but the output has 3 rows");
    assert_int_equal(gpureduce_last_fault()->code, GPUREDUCE_FAULT_INDEX);
    assert_int_equal(gpureduce_last_fault()->position, 3);
    expect_sum(job.x, 10);
}

static void *fail_elsewhere(void *unused)
{
    gpureduce_run(NULL);
    return unused;
}

TEST(the_last_error_is_each_threads_own)
{
    pthread_t thread;
    gpureduce_status status = gpureduce_call(client, NULL);
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    EXPECT(status, GPUREDUCE_INVALID, "job is NULL");
}

TEST(an_inline_result_is_written_by_its_wait_alone)
{
    int64_t total = -1;
    gpureduce_job job = sum_of(new_series(1, 4), &total);
    gpureduce_ticket ticket = 0;
    OK(gpureduce_submit(client, &job, &ticket));
    expect_sum(job.x, 10);
    assert_int_equal(total, -1);
    OK(gpureduce_wait(client, ticket, GPUREDUCE_FOREVER));
    assert_int_equal(total, 10);

    gpureduce_ticket later = 0;
    OK(gpureduce_submit(client, &job, &later));
    EXPECT(gpureduce_wait(client, ticket, 0), GPUREDUCE_NOT_FOUND, "taken already");
    EXPECT(gpureduce_cancel(client, 0), GPUREDUCE_NOT_FOUND, "ticket 0");
    OK(gpureduce_wait(client, later, INT64_MAX));
}

/* Submits far more jobs than the rings, the socket and the daemon's queue can hold. Their replies
 * are longer than their requests, so both directions fill up. */
static void pipeline(useconds_t pause_before_waiting)
{
    enum { JOBS = 3000, WIDTH = GPUREDUCE_MAX_INLINE / 8 };
    static gpureduce_ticket tickets[JOBS];
    static int64_t results[JOBS][WIDTH];
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = new_series(0, JOBS + WIDTH);
    job.x.rows = WIDTH;
    memset(results, 0, sizeof results);
    for (int i = 0; i < JOBS; i++) {
        job.x.offset = 8 * (uint64_t)i;
        job.out = gpureduce_array_at(results[i], GPUREDUCE_I64, WIDTH, 1);
        OK(gpureduce_submit(client, &job, &tickets[i]));
    }
    usleep(pause_before_waiting);
    for (int i = JOBS - 1; i >= 0; i--) {
        OK(gpureduce_wait(client, tickets[i], PATIENCE_MS));
        assert_int_equal(results[i][WIDTH - 1], i + WIDTH - 1);
    }
}

/* The daemon runs with --unread-ms=100. */
TEST(a_client_may_collect_its_results_late)
{
    pipeline(300000);
}

TEST(a_deep_pipeline_never_deadlocks)
{
    pipeline(0);
    reconnect_with(GPUREDUCE_NO_SPIN, 0);
    pipeline(0);
}

static void on_alarm(int number)
{
    (void)number;
}

TEST(signals_do_not_cut_calls_short)
{
    struct sigaction action = {.sa_handler = on_alarm};
    reconnect_with(GPUREDUCE_NO_SPIN, 0);
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    gpureduce_array x = new_series(1, 1 << 20);
    for (int i = 0; i < 20; i++)
        expect_sum(x, (INT64_C(1) << 39) + (1 << 19));
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
}

TEST(a_timeout_leaves_the_job_running)
{
    int64_t total = 0;
    reconnect_with(0, TIMEOUT_MS);
    gpureduce_job job = sum_of(new_series(1, 4), &total);
    freeze();
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_TIMEOUT, "goes on");
    gpureduce_ticket ticket = gpureduce_last_ticket(client);
    EXPECT(gpureduce_wait(client, ticket, 0), GPUREDUCE_TIMEOUT, "0 ms");
    EXPECT(gpureduce_wait(client, ticket, 5), GPUREDUCE_TIMEOUT, "5 ms");
    thaw();
    OK(gpureduce_wait(client, ticket, PATIENCE_MS));
    assert_int_equal(total, 10);
}

TEST(a_request_that_finds_no_room_is_not_sent)
{
    reconnect_with(0, TIMEOUT_MS);
    gpureduce_array spare = new_series(0, 1);
    gpureduce_job job = add_into(new_series(1, 1), new_series(0, 1));
    gpureduce_ticket last = 0;
    int64_t sent = 0;
    freeze();
    for (gpureduce_ticket ticket = 0; gpureduce_submit(client, &job, &ticket) == GPUREDUCE_OK;
         sent++)
        last = ticket;
    assert_contains(gpureduce_last_error(), "was not sent");
    assert_int_equal(gpureduce_last_ticket(client), 0);
    gpureduce_buffer_free(spare.buffer); /* This must not block, although there is no room. */
    thaw();
    OK(gpureduce_wait(client, last, PATIENCE_MS));
    assert_int_equal(*(int64_t *)job.out.data, sent);
    await_counter("gpureduce_buffers", 2);
}

TEST(what_a_timed_out_request_made_is_released)
{
    gpureduce_buffer *buffer = NULL;
    reconnect_with(0, TIMEOUT_MS);
    double allocations = gr_test_counter(client, "gpureduce_device_allocations_total");
    freeze();
    EXPECT(gpureduce_buffer_new(client, GPUREDUCE_DEVICE, 4096, &buffer), GPUREDUCE_TIMEOUT,
           "`allocate`");
    thaw();
    await_counter("gpureduce_device_allocations_total", allocations + 1);
    await_counter("gpureduce_buffers", 0);
}

TEST(a_cancelled_job_either_counts_or_says_so)
{
    enum { JOBS = 8 };
    gpureduce_job job = add_into(new_series(1, 1), new_series(0, 1));
    gpureduce_ticket tickets[JOBS];
    int64_t done = 0;
    freeze();
    for (int i = 0; i < JOBS; i++) {
        OK(gpureduce_submit(client, &job, &tickets[i]));
        if (i % 2)
            OK(gpureduce_cancel(client, tickets[i]));
    }
    thaw();
    for (int i = 0; i < JOBS; i++) {
        gpureduce_status status = gpureduce_wait(client, tickets[i], PATIENCE_MS);
        assert_true(status == GPUREDUCE_OK || (status == GPUREDUCE_CANCELLED && i % 2));
        done += status == GPUREDUCE_OK;
    }
    assert_int_equal(*(int64_t *)job.out.data, done);
    /* The daemon reads all these requests from the ring in one turn of its loop, while the first
     * job is still running, so every cancellation arrives in time. */
    if (!transport)
        assert_int_equal(done, JOBS / 2);
}

static bool readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

TEST(an_event_loop_gets_each_ticket_once)
{
    enum { ROUNDS = 100, DEPTH = 5 };
    int64_t total = 0;
    gpureduce_job job = sum_of(new_series(1, 4), &total);
    int fd = gpureduce_fd(client);
    assert_int_equal(gpureduce_next(client), 0);
    assert_false(readable(fd, 0));
    for (int round = 0; round < ROUNDS; round++) {
        gpureduce_ticket tickets[DEPTH];
        int count = 0;
        for (int i = 0; i < DEPTH; i++)
            OK(gpureduce_submit(client, &job, &tickets[i]));
        while (count < DEPTH) {
            assert_true(readable(fd, PATIENCE_MS));
            while (gpureduce_next(client))
                count++;
        }
        assert_int_equal(count, DEPTH);
        for (int i = 0; i < DEPTH; i++)
            OK(gpureduce_wait(client, tickets[i], 0));
    }
    assert_int_equal(total, 10);
}

TEST(an_answer_taken_in_by_another_call_still_shows)
{
    gpureduce_job job = add_into(new_series(1, 1), new_series(0, 1));
    gpureduce_ticket ticket = 0;
    OK(gpureduce_submit(client, &job, &ticket));
    OK(gpureduce_call(client, &job));
    assert_true(readable(gpureduce_fd(client), 0));
    assert_int_equal(gpureduce_next(client), ticket);
    OK(gpureduce_wait(client, ticket, 0));
}

TEST(no_descriptor_survives_exec)
{
    enum { MAX_DESCRIPTORS = 256 };
    bool inherited[MAX_DESCRIPTORS];
    gpureduce_close(client);
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        inherited[fd] = fcntl(fd, F_GETFD) == 0;
    client = gr_test_connect(&server, transport);
    new_series(0, 1);
    assert_in_range(gpureduce_fd(client), 0, MAX_DESCRIPTORS - 1);
    for (int fd = 0; fd < MAX_DESCRIPTORS; fd++)
        assert_int_equal(fcntl(fd, F_GETFD) == 0, inherited[fd]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(info_describes_the_connection),
        CLIENT_TEST(the_headers_have_the_version_of_the_library),
        CLIENT_TEST(a_flag_of_another_call_is_refused),
        CLIENT_TEST(options_are_checked_and_may_grow),
        CLIENT_TEST(null_arguments_are_errors),
        CLIENT_TEST(bad_data_comes_with_its_fault),
        CLIENT_TEST(the_last_error_is_each_threads_own),
        CLIENT_TEST(an_inline_result_is_written_by_its_wait_alone),
        CLIENT_TEST(a_client_may_collect_its_results_late),
        CLIENT_TEST(a_deep_pipeline_never_deadlocks),
        CLIENT_TEST(signals_do_not_cut_calls_short),
        CLIENT_TEST(a_timeout_leaves_the_job_running),
        CLIENT_TEST(a_request_that_finds_no_room_is_not_sent),
        CLIENT_TEST(what_a_timed_out_request_made_is_released),
        CLIENT_TEST(a_cancelled_job_either_counts_or_says_so),
        CLIENT_TEST(an_event_loop_gets_each_ticket_once),
        CLIENT_TEST(an_answer_taken_in_by_another_call_still_shows),
        CLIENT_TEST(no_descriptor_survives_exec),
    };
    return run_both_ways(tests, COUNT(tests), (const char *[]){"--unread-ms=100", NULL});
}
