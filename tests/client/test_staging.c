/* Jobs on ordinary memory, under a daemon whose limit on pinned memory is below their size. */
#include "client/lib/api/uncached_copy.h"
#include "tests/client/fixture.h"

#include <poll.h>
#include <stdlib.h>

enum { SMALL = 1000, LARGE = (5 << 20) + 3, PINNED_LIMIT = 24 << 20 };

static int64_t values[LARGE], results[LARGE];

static gpureduce_job scan_of(uint64_t rows)
{
    for (uint64_t i = 0; i < rows; i++) {
        values[i] = (int64_t)(i * 7919 % 1001) - 500;
        results[i] = -1;
    }
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCAN, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(values, GPUREDUCE_I64, rows, 1);
    job.out = gpureduce_array_at(results, GPUREDUCE_I64, rows, 1);
    return job;
}

static void expect_running_sums(uint64_t rows)
{
    int64_t total = 0;
    for (uint64_t i = 0; i < rows; i++) {
        total += values[i];
        if (results[i] != total)
            fail_msg("result %lu is %ld, not %ld", i, results[i], total);
    }
}

TEST(jobs_of_any_size_take_ordinary_memory)
{
    gpureduce_job job = scan_of(1);
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "the daemon cannot see");
    gpureduce_allow_staging(client);
    const uint64_t sizes[] = {1, 33, SMALL, 1 << 20, 2 << 20, LARGE, SMALL};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        job = scan_of(sizes[i]);
        OK(gpureduce_call(client, &job));
        expect_running_sums(sizes[i]);
    }
    await_counter("gpureduce_device_bytes", 0);
}

TEST(a_staged_output_is_accumulated_into_or_left_alone)
{
    gpureduce_allow_staging(client);
    for (uint64_t rows = 2; rows <= LARGE; rows += LARGE - 2) {
        int64_t bins[2] = {1, (int64_t)rows};
        gpureduce_job job = gpureduce_job_of(GPUREDUCE_BINCOUNT, GPUREDUCE_SUM);
        job.flags = GPUREDUCE_ACCUMULATE;
        job.x = gpureduce_array_at(bins, GPUREDUCE_I64, 2, 1);
        job.out = scan_of(rows).x;
        memcpy(results, values, rows * sizeof *values);
        EXPECT(gpureduce_call(client, &job), GPUREDUCE_BAD_DATA, "x[1]");
        bins[1] = 1;
        OK(gpureduce_call(client, &job));
        results[1] += 2;
        assert_int_equal(memcmp(values, results, rows * sizeof *values), 0);
    }
}

TEST(jobs_in_flight_wait_for_room_and_keep_their_own_inputs)
{
    enum { JOBS = 100, ROWS = 1 << 17 };
    gpureduce_ticket tickets[JOBS];
    int64_t totals[JOBS];
    gpureduce_allow_staging(client);
    memset(values, 0, ROWS * sizeof *values);
    for (int i = 0; i < JOBS; i++) {
        values[i] = 1;
        gpureduce_job job = sum_of(gpureduce_array_at(values, GPUREDUCE_I64, ROWS, 1), &totals[i]);
        OK(gpureduce_submit(client, &job, &tickets[i]));
    }
    for (int i = 0; i < JOBS; i++) {
        OK(gpureduce_wait(client, tickets[i], GPUREDUCE_FOREVER));
        assert_int_equal(totals[i], i + 1);
    }
}

TEST(an_abandoned_job_keeps_its_input_and_writes_nothing)
{
    int64_t one = 1;
    gpureduce_ticket ticket = 0;
    gpureduce_allow_staging(client);
    gpureduce_array total = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 1);
    gpureduce_job add = add_into(gpureduce_array_at(&one, GPUREDUCE_I64, 1, 1), total);
    OK(gpureduce_call(client, &add));
    freeze();
    OK(gpureduce_submit(client, &add, &ticket));
    gpureduce_abandon(client, ticket);
    gpureduce_job scan = scan_of(SMALL);
    OK(gpureduce_submit(client, &scan, &ticket));
    gpureduce_abandon(client, ticket);
    thaw();
    EXPECT(gpureduce_wait(client, ticket, 0), GPUREDUCE_NOT_FOUND, "ticket");
    expect_sum(total, 2);
    assert_int_equal(results[SMALL - 1], -1);
}

TEST(idle_blocks_give_way_to_a_buffer)
{
    gpureduce_buffer *buffer = NULL;
    gpureduce_job job = scan_of(1 << 20);
    gpureduce_allow_staging(client);
    OK(gpureduce_call(client, &job));
    EXPECT(gpureduce_buffer_new(client, GPUREDUCE_HOST, PINNED_LIMIT + 1, &buffer), GPUREDUCE_LIMIT,
           "--max-pinned-bytes");
    OK(gpureduce_buffer_new(client, GPUREDUCE_HOST, PINNED_LIMIT - (1 << 20), &buffer));
    job = scan_of(LARGE);
    job.out = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, LARGE);
    OK(gpureduce_call(client, &job));
    OK(gpureduce_get(client, &job.out, results, 0));
    expect_running_sums(LARGE);
}

/* Counts down the pieces of a stream, and interrupts at 0. */
static int interrupt_a_piece(void *context, int fd, short events, int64_t timeout_ms)
{
    int *pieces = context;
    poll(&(struct pollfd){fd, events, 0}, 1, (int)timeout_ms);
    return fd < 0 && --*pieces == 0;
}

TEST(an_interrupted_stream_loses_nothing)
{
    int pieces = 0;
    gpureduce_options options = {sizeof options, transport, server.socket, NULL, 0};
    gpureduce_close(client);
    OK(gpureduce_connect_with(&options, interrupt_a_piece, &pieces, &client));
    gpureduce_array array = scan_of(LARGE).x;
    pieces = 3;
    EXPECT(gpureduce_put(client, "large", &array, 0), GPUREDUCE_TIMEOUT, "to the device");
    EXPECT(gpureduce_remove(client, "large"), GPUREDUCE_NOT_FOUND, "large");
    OK(gpureduce_put(client, "large", &array, 0));
    OK(gpureduce_open(client, "large", &array));

    pieces = 3;
    gpureduce_status status = gpureduce_get(client, &array, results, GPUREDUCE_RESET);
    gpureduce_ticket ticket = gpureduce_last_ticket(client);
    int interrupts = 0;
    for (; status == GPUREDUCE_TIMEOUT; interrupts++) {
        pieces = 3;
        status = gpureduce_wait(client, ticket, GPUREDUCE_FOREVER);
    }
    OK(status);
    assert_true(interrupts > 3);
    assert_int_equal(memcmp(values, results, sizeof values), 0);
    OK(gpureduce_remove(client, "large"));
    await_counter("gpureduce_pinned_bytes", 0);
    await_counter("gpureduce_device_bytes", 0);
}

TEST(an_array_that_the_device_has_no_room_for_is_pinned_whole)
{
    gpureduce_buffer *filler = NULL;
    int64_t total = 0;
    gpureduce_allow_staging(client);
    OK(gpureduce_buffer_new(client, GPUREDUCE_DEVICE, 120 << 20, &filler));
    gpureduce_job job = sum_of(scan_of(LARGE / 2).x, &total);
    OK(gpureduce_call(client, &job));
    for (size_t i = 0; i < LARGE / 2; i++)
        total -= values[i];
    assert_int_equal(total, 0);
    await_counter("gpureduce_pinned_bytes", 0);
}

/* Only a client of a GPU uses this copy, so it is also tested by itself. */
TEST(the_uncached_copy_takes_any_size_and_source)
{
    static _Alignas(64) char to[200000];
    const char *from = (const char *)scan_of(sizeof to).x.data;
    for (size_t bytes = 0; bytes < sizeof to; bytes += 1 + bytes / 7) {
        memset(to, 0x5a, sizeof to);
        gr_uncached_copy(to, from + bytes % 64, bytes);
        assert_int_equal(memcmp(to, from + bytes % 64, bytes), 0);
        assert_int_equal(to[bytes], 0x5a);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(jobs_of_any_size_take_ordinary_memory),
        CLIENT_TEST(a_staged_output_is_accumulated_into_or_left_alone),
        CLIENT_TEST(jobs_in_flight_wait_for_room_and_keep_their_own_inputs),
        CLIENT_TEST(an_abandoned_job_keeps_its_input_and_writes_nothing),
        CLIENT_TEST(idle_blocks_give_way_to_a_buffer),
        CLIENT_TEST(an_interrupted_stream_loses_nothing),
        CLIENT_TEST(an_array_that_the_device_has_no_room_for_is_pinned_whole),
        cmocka_unit_test(the_uncached_copy_takes_any_size_and_source),
    };
    const char *arguments[] = {"--max-pinned-bytes=24M", "--max-device-bytes=128M",
                               "--max-scratch-bytes=256M", NULL};
    return run_both_ways(tests, sizeof tests / sizeof *tests, arguments);
}
