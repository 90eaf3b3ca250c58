/* Tests what a client does after a fork, and after its daemon dies. */
#include "tests/client/fixture.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATIENCE_MS = 60000 };

/* Forks, and returns true in the child. A failed assertion there ends the process, so that the
 * child does not go on to run the next test. */
static bool forked(pid_t *pid)
{
    *pid = fork();
    assert_true(*pid >= 0);
    if (*pid == 0)
        setenv("CMOCKA_TEST_ABORT", "1", 1);
    return *pid == 0;
}

static void reap(pid_t pid)
{
    int status = -1;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static gpureduce_array new_named(const char *name)
{
    gpureduce_array array = gpureduce_array_at((int64_t[]){5, 6}, GPUREDUCE_I64, 2, 1);
    OK(gpureduce_put(client, name, &array, 0));
    OK(gpureduce_open(client, name, &array));
    return array;
}

static void expect_refusal(gpureduce_array x, gpureduce_status status, const char *part)
{
    int64_t total = 0;
    gpureduce_job job = sum_of(x, &total);
    EXPECT(gpureduce_call(client, &job), status, part);
}

static uint64_t epoch(void)
{
    gpureduce_info info = {.size = sizeof info};
    OK(gpureduce_get_info(client, &info));
    assert_int_equal(info.rings, !transport);
    return info.epoch;
}

TEST(each_child_gets_its_own_answers)
{
    enum { CHILDREN = 32 };
    pid_t pids[CHILDREN];
    gpureduce_array own = new_series(1, 4);
    for (int i = 0; i < CHILDREN; i++) {
        if (!forked(&pids[i]))
            continue;
        gpureduce_array x = new_series(100 * i, 2);
        for (int round = 0; round < 10; round++)
            expect_sum(x, 200 * i + 1);
        gpureduce_close(client);
        _exit(0);
    }
    for (int i = 0; i < CHILDREN; i++) {
        expect_sum(own, 10);
        reap(pids[i]);
    }
}

TEST(a_child_has_its_parents_names_but_not_its_buffers)
{
    int64_t total = 0;
    reconnect_with(GPUREDUCE_NO_RECONNECT, 0);
    gpureduce_array host = new_series(1, 4);
    gpureduce_array device = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 4);
    gpureduce_job job = sum_of(new_named("shared"), &total);
    gpureduce_prepared *prepared = NULL;
    gpureduce_ticket ticket = 0;
    pid_t pid = 0;
    OK(gpureduce_prepare(client, &job, 1, &prepared));
    freeze();
    OK(gpureduce_submit(client, &job, &ticket));
    if (forked(&pid)) {
        EXPECT(gpureduce_wait(client, ticket, 0), GPUREDUCE_STALE, "before a fork");
        expect_refusal(host, GPUREDUCE_STALE, "parent process made before a fork");
        expect_refusal(gpureduce_array_at(host.data, GPUREDUCE_I64, 4, 1), GPUREDUCE_STALE, "fork");
        expect_refusal(device, GPUREDUCE_STALE, "fork");
        assert_int_equal(((int64_t *)host.data)[3], 4);
        expect_sum(job.x, 11);
        OK(gpureduce_run(prepared));
        assert_int_equal(total, 11);
        /* The parent's handle numbers refer to other buffers on the child's connection, so the
         * child must not release them. */
        gpureduce_buffer_free(host.buffer);
        gpureduce_buffer_free(device.buffer);
        OK(gpureduce_run(prepared));
        _exit(0);
    }
    thaw();
    reap(pid);
    OK(gpureduce_wait(client, ticket, PATIENCE_MS));
    expect_sum(host, 10);
    expect_sum(device, 0);
}

static void expect_child_to_notice(uint64_t rows, uint64_t cols)
{
    gpureduce_array table = new_named("reshaped");
    gpureduce_array other = gpureduce_array_at((int64_t[8]){1, 2, 3, 4}, GPUREDUCE_I64, rows, cols);
    pid_t pid = 0;
    OK(gpureduce_put(client, "reshaped", &other, 0));
    expect_refusal(table, GPUREDUCE_STALE, "was replaced");
    if (forked(&pid)) {
        expect_refusal(table, GPUREDUCE_STALE, "was replaced");
        expect_refusal(table, GPUREDUCE_STALE, "was replaced");
        new_named("reshaped");
        expect_sum(table, 11);
        _exit(0);
    }
    reap(pid);
}

TEST(a_child_notices_a_table_that_changed_its_shape)
{
    expect_child_to_notice(2, 2);
    expect_child_to_notice(8, 1);
}

TEST(an_idle_child_keeps_nothing_of_its_parent_alive)
{
    int gate[2];
    pid_t pid = 0;
    assert_int_equal(pipe(gate), 0);
    new_series(0, 1);
    if (forked(&pid)) {
        close(gate[1]);
        _exit((int)read(gate[0], &pid, 1));
    }
    reconnect_with(0, 0);
    await_counter("gpureduce_connections", 1);
    close(gate[0]);
    close(gate[1]);
    reap(pid);
}

TEST(host_buffers_and_chains_survive_a_restart)
{
    int64_t total = 0;
    gpureduce_job job = sum_of(new_series(1, 4), &total);
    gpureduce_job add = add_into(job.x, new_series(0, 1));
    gpureduce_prepared *prepared = NULL;
    OK(gpureduce_prepare(client, &job, 1, &prepared));
    gpureduce_buffer_free(new_series(0, 1).buffer); /* This leaves a reply unread. */
    uint64_t before = epoch();
    gr_test_daemon_restart(&server);
    OK(gpureduce_call(client, &add));
    assert_int_equal(*(int64_t *)add.out.data, 10);
    OK(gpureduce_run(prepared));
    assert_int_equal(total, 10);
    assert_int_not_equal(epoch(), before);
}

TEST(what_was_on_the_device_says_that_it_is_gone)
{
    int64_t total = 0;
    gpureduce_array device = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 4);
    gpureduce_array named = new_named("lost");
    gpureduce_job planned = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    planned.x = new_series(0, 1);
    planned.out = new_series(0, 1);
    OK(gpureduce_plan_new(client, &planned.x, 1, 0, &planned.index));
    gpureduce_job jobs[2] = {sum_of(named, &total), sum_of(new_series(0, 1), &total)};
    gpureduce_prepared *prepared[2];
    for (int i = 0; i < 2; i++)
        OK(gpureduce_prepare(client, &jobs[i], 1, &prepared[i]));
    gpureduce_buffer_free(jobs[1].x.buffer);

    gr_test_daemon_restart(&server);
    expect_refusal(device, GPUREDUCE_RESTARTED, "lost when the daemon restarted");
    EXPECT(gpureduce_call(client, &planned), GPUREDUCE_RESTARTED, "index is in device memory");
    EXPECT(gpureduce_run(prepared[0]), GPUREDUCE_RESTARTED, "\"lost\"");
    EXPECT(gpureduce_run(prepared[1]), GPUREDUCE_STALE, "has been freed");
    /* The old handle is refused even if the name exists again, because the values that were
     * accumulated under it are gone. */
    gpureduce_array again = new_named("lost");
    expect_refusal(named, GPUREDUCE_RESTARTED, "put and open it again");
    gpureduce_buffer_free(device.buffer);
    gpureduce_buffer_free(named.buffer);
    expect_sum(again, 11);
}

TEST(nothing_in_flight_is_repeated)
{
    int64_t total = 0;
    gpureduce_job sum = sum_of(new_series(1, 4), &total);
    gpureduce_job add = add_into(sum.x, new_series(0, 1));
    /* The second job overwrites what the first has read. */
    gpureduce_job feedback[2] = {gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_SUM),
                                 gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM)};
    feedback[0].x = feedback[1].out = sum.x;
    feedback[0].out = feedback[1].x = new_series(0, 4);
    gpureduce_prepared *chain = NULL;
    gpureduce_ticket tickets[3];
    OK(gpureduce_prepare(client, feedback, 2, &chain));
    freeze();
    OK(gpureduce_submit(client, &sum, &tickets[0]));
    OK(gpureduce_submit(client, &add, &tickets[1]));
    OK(gpureduce_submit_run(chain, &tickets[2]));
    gr_test_daemon_restart(&server);
    EXPECT(gpureduce_wait(client, tickets[0], GPUREDUCE_FOREVER), GPUREDUCE_DISCONNECTED,
           "was lost");
    expect_sum(sum.x, 10);
    EXPECT(gpureduce_wait(client, tickets[1], 0), GPUREDUCE_OUTCOME_UNKNOWN, "it is unknown");
    EXPECT(gpureduce_wait(client, tickets[2], 0), GPUREDUCE_OUTCOME_UNKNOWN, "not repeated");
    expect_sum(add.out, 0);
}

TEST(a_missing_daemon_is_an_error_until_it_returns)
{
    gpureduce_array x = new_series(1, 4);
    gpureduce_array spare = new_series(0, 1);
    gr_test_daemon_kill(&server, SIGKILL);
    poll(NULL, 0, 1); /* Let the liveness check fall due: it is skipped just after a reply. */
    /* This writes to a dead socket, and must not raise SIGPIPE. */
    gpureduce_buffer_free(spare.buffer);
    expect_refusal(x, GPUREDUCE_UNREACHABLE, "start gpureduced");
    gr_test_daemon_restart(&server);
    expect_sum(x, 10);
}

TEST(reconnecting_can_be_turned_off)
{
    reconnect_with(GPUREDUCE_NO_RECONNECT, 0);
    gpureduce_array x = new_series(1, 4);
    gr_test_daemon_restart(&server);
    expect_refusal(x, GPUREDUCE_DISCONNECTED, "does not reconnect");
}

static void expect_event(int fd, gpureduce_ticket ticket, gpureduce_status status)
{
    gpureduce_ticket ready = 0;
    while (!ready) {
        assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS), 1);
        ready = gpureduce_next(client);
    }
    assert_int_equal(ready, ticket);
    EXPECT(gpureduce_wait(client, ticket, 0), status, "");
}

TEST(an_event_loop_hears_of_a_death_and_keeps_its_descriptor)
{
    int64_t total = 0;
    gpureduce_job job = sum_of(new_series(1, 4), &total);
    gpureduce_ticket ticket = 0;
    int fd = gpureduce_fd(client);
    freeze();
    OK(gpureduce_submit(client, &job, &ticket));
    gr_test_daemon_restart(&server);
    expect_event(fd, ticket, GPUREDUCE_DISCONNECTED);
    assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0);
    OK(gpureduce_submit(client, &job, &ticket));
    expect_event(fd, ticket, GPUREDUCE_OK);
    assert_int_equal(gpureduce_fd(client), fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(each_child_gets_its_own_answers),
        CLIENT_TEST(a_child_has_its_parents_names_but_not_its_buffers),
        CLIENT_TEST(a_child_notices_a_table_that_changed_its_shape),
        CLIENT_TEST(an_idle_child_keeps_nothing_of_its_parent_alive),
        CLIENT_TEST(host_buffers_and_chains_survive_a_restart),
        CLIENT_TEST(what_was_on_the_device_says_that_it_is_gone),
        CLIENT_TEST(nothing_in_flight_is_repeated),
        CLIENT_TEST(a_missing_daemon_is_an_error_until_it_returns),
        CLIENT_TEST(reconnecting_can_be_turned_off),
        CLIENT_TEST(an_event_loop_hears_of_a_death_and_keeps_its_descriptor),
    };
    return run_both_ways(tests, COUNT(tests), NULL);
}
