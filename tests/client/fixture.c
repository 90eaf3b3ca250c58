/* Starts the daemon and the client for each test, and builds the arrays and jobs that tests
 * share. */
#include "tests/client/fixture.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

gr_test_daemon server;
gpureduce_client *client;
uint32_t transport;

static long descriptors_before;

void expect_status(gpureduce_status got, gpureduce_status wanted, const char *part,
                   const char *file, int line)
{
    if (got != wanted || !strstr(gpureduce_last_error(), part))
        fail_msg("%s:%d: got %s, not %s \"%s\"; the last error is \"%s\"", file, line,
                 gpureduce_status_name(got), gpureduce_status_name(wanted), part,
                 gpureduce_last_error());
}

int open_client(void **state)
{
    (void)state;
    descriptors_before = gr_count_descriptors(getpid());
    client = gr_test_connect(&server, transport);
    return 0;
}

int close_client(void **state)
{
    (void)state;
    gpureduce_close(client);
    client = NULL;
    if (server.pid)
        thaw();
    else
        gr_test_daemon_restart(&server);
    assert_int_equal(gr_count_descriptors(getpid()), descriptors_before);
    return 0;
}

int run_both_ways(const struct CMUnitTest *tests, size_t count, const char *const *arguments)
{
    int failures = 0;
    for (int rings = 1; rings >= 0; rings--) {
        transport = rings ? 0 : GPUREDUCE_NO_RINGS;
        gr_test_daemon_start(&server, arguments);
        failures += _cmocka_run_group_tests(rings ? "rings" : "socket", tests, count, NULL, NULL);
        gr_test_daemon_stop(&server);
    }
    return failures;
}

void reconnect_with(uint32_t flags, int64_t timeout_ms)
{
    gpureduce_options options = {sizeof options, transport | flags, server.socket, NULL,
                                 timeout_ms};
    gpureduce_close(client);
    OK(gpureduce_connect(&options, &client));
}

void freeze(void)
{
    int status = 0;
    assert_int_equal(kill(server.pid, SIGSTOP), 0);
    assert_int_equal(waitpid(server.pid, &status, WUNTRACED), server.pid);
}

void thaw(void)
{
    assert_int_equal(kill(server.pid, SIGCONT), 0);
}

void await_counter(const char *name, double value)
{
    for (int tries = 0; gr_test_counter(client, name) != value; tries++) {
        if (tries == 6000)
            fail_msg("%s stays at %g, not %g", name, gr_test_counter(client, name), value);
        poll(NULL, 0, 5);
    }
}

gpureduce_array new_array(gpureduce_memory memory, gpureduce_dtype dtype, uint64_t rows)
{
    gpureduce_array array;
    OK(gpureduce_array_new(client, memory, dtype, rows, 1, &array));
    return array;
}

gpureduce_array new_series(int64_t first, uint64_t count)
{
    gpureduce_array array = new_array(GPUREDUCE_HOST, GPUREDUCE_I64, count);
    for (uint64_t i = 0; i < count; i++)
        ((int64_t *)array.data)[i] = first + (int64_t)i;
    return array;
}

gpureduce_job sum_of(gpureduce_array x, int64_t *total)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = x;
    job.out = gpureduce_array_at(total, GPUREDUCE_I64, 1, 1);
    return job;
}

gpureduce_job add_into(gpureduce_array x, gpureduce_array out)
{
    gpureduce_job job = sum_of(x, NULL);
    job.out = out;
    job.flags = GPUREDUCE_ACCUMULATE;
    return job;
}

void expect_sum(gpureduce_array x, int64_t expected)
{
    int64_t total = ~expected;
    gpureduce_job job = sum_of(x, &total);
    OK(gpureduce_call(client, &job));
    assert_int_equal(total, expected);
}
