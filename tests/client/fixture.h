/* The fixture of the client library's tests. It starts a daemon for each run of a file's tests, and
 * connects a client for each test. Every test runs twice, once over rings and once over the socket
 * alone, and fails if it leaves a descriptor open. */
#ifndef GR_TESTS_CLIENT_FIXTURE_H
#define GR_TESTS_CLIENT_FIXTURE_H

#include "tests/support/client.h"
#include "tests/support/descriptors.h"
#include "tests/support/unit.h"

extern gr_test_daemon server;
extern gpureduce_client *client;
extern uint32_t transport; /* Either 0 or GPUREDUCE_NO_RINGS. */

#define OK(call) EXPECT(call, GPUREDUCE_OK, "")

/* Asserts that the call returns this status, with an error message that contains `part`. */
#define EXPECT(call, status, part) expect_status((call), (status), (part), __FILE__, __LINE__)
void expect_status(gpureduce_status got, gpureduce_status wanted, const char *part,
                   const char *file, int line);

int open_client(void **state);
int close_client(void **state);
#define CLIENT_TEST(name) cmocka_unit_test_setup_teardown(name, open_client, close_client)

/* Runs the tests over each transport. `arguments` go to the daemon, as in
 * gr_test_daemon_start(). */
int run_both_ways(const struct CMUnitTest *tests, size_t count, const char *const *arguments);

/* Replaces `client` with one that has these options. */
void reconnect_with(uint32_t flags, int64_t timeout_ms);

/* These stop and resume the daemon's process. While it is stopped, no request is answered. */
void freeze(void);
void thaw(void);

/* Waits until the daemon's counter has this value. */
void await_counter(const char *name, double value);

gpureduce_array new_array(gpureduce_memory memory, gpureduce_dtype dtype, uint64_t rows);

/* Returns a new host array of the i64 values first, first + 1, and so on. */
gpureduce_array new_series(int64_t first, uint64_t count);

/* Returns a job that sums x into `*total`, as an inline result. */
gpureduce_job sum_of(gpureduce_array x, int64_t *total);

/* Returns a job that adds the sum of x to the single i64 in `out`. */
gpureduce_job add_into(gpureduce_array x, gpureduce_array out);

void expect_sum(gpureduce_array x, int64_t expected);

#endif
