/* Tests buffers, plans, prepared chains and named arrays. */
#include "proto/transport/memfd.h"
#include "tests/client/fixture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { PINNED_LIMIT = 40 << 20 };

TEST(an_address_finds_its_buffer)
{
    /* Each buffer fills one page, so that their mappings are adjacent. */
    enum { BUFFERS = 20, ROWS = 512 };
    gpureduce_array arrays[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        arrays[i] = new_series(1000 * i, ROWS);
    for (int i = 0; i < BUFFERS; i++) {
        int64_t *values = arrays[i].data;
        expect_sum(gpureduce_array_at(values, GPUREDUCE_I64, 1, 1), 1000 * i);
        gpureduce_array last = gpureduce_array_at(values + ROWS - 2, GPUREDUCE_I64, 1, 1);
        last.offset = 8;
        expect_sum(last, 1000 * i + ROWS - 1);

        int64_t total = 0;
        gpureduce_job job = sum_of(last, &total);
        job.x.offset = i % 2 ? 16 : UINT64_MAX - 7;
        EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "x ");
        gpureduce_buffer_free(arrays[i].buffer);
    }
}

TEST(memory_outside_buffers_is_refused_with_advice)
{
    int64_t plain[64] = {0};
    gpureduce_job job = sum_of(gpureduce_array_at(plain, GPUREDUCE_I64, 4, 1), &plain[8]);
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID,
           "x is in memory that the daemon cannot see");
    job.x.data = NULL;
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "x has no memory");
    job.x = new_series(0, 33);
    job.flags = GPUREDUCE_ACCUMULATE;
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "accumulate needs it in one");
    job.flags = 0;
    job.per = GPUREDUCE_PER_ROW;
    job.out.rows = 33;
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "out has 264 bytes");

    gpureduce_client *other = gr_test_connect(&server, transport);
    job = sum_of(job.x, plain);
    EXPECT(gpureduce_call(other, &job), GPUREDUCE_INVALID, "another client");
    gpureduce_close(other);
}

TEST(empty_arrays_need_no_memory)
{
    gpureduce_array host = new_series(0, 0);
    assert_non_null(host.data);
    assert_int_equal(gpureduce_buffer_size(host.buffer), 0);
    expect_sum(host, 0);
    expect_sum(new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 0), 0);
    expect_sum(gpureduce_array_at(NULL, GPUREDUCE_I64, 0, 1), 0);
    OK(gpureduce_put(client, "empty", &host, 0));
    OK(gpureduce_open(client, "empty", &host));
    OK(gpureduce_get(client, &host, NULL, 0));
    OK(gpureduce_remove(client, "empty"));
}

TEST(a_callers_memfd_is_shared_and_stays_the_callers)
{
    static const int64_t values[] = {3, 4};
    gpureduce_buffer *buffer = NULL;
    gr_error error;
    int fd = -1;
    OK(gr_memfd_new("test", sizeof values, &fd, &error));
    OK(gpureduce_buffer_from_memfd(client, fd, &buffer));
    assert_int_equal(write(fd, values, sizeof values), sizeof values);
    assert_int_equal(close(fd), 0);
    assert_memory_equal(gpureduce_buffer_data(buffer), values, sizeof values);
    expect_sum(gpureduce_array_in(buffer, 0, GPUREDUCE_I64, 2, 1), 7);
    EXPECT(gpureduce_buffer_from_memfd(client, -1, &buffer), GPUREDUCE_INVALID, "not a memfd");
    EXPECT(gpureduce_buffer_from_cuda_fd(client, -1, 1, &buffer), GPUREDUCE_INVALID, "not open");
    EXPECT(gpureduce_buffer_from_cuda_ipc(client, (char[64]){0}, &buffer), GPUREDUCE_DENIED,
           "--allow-cuda-ipc");
}

TEST(a_refused_buffer_leaves_nothing_behind)
{
    gpureduce_buffer *buffer = NULL;
    EXPECT(gpureduce_buffer_new(client, GPUREDUCE_HOST, PINNED_LIMIT + 1, &buffer), GPUREDUCE_LIMIT,
           "max-pinned-bytes");
    EXPECT(gpureduce_buffer_new(client, GPUREDUCE_HOST, UINT64_C(1) << 60, &buffer),
           GPUREDUCE_NO_MEMORY, "this host has");
    EXPECT(gpureduce_buffer_new(client, 2, 1, &buffer), GPUREDUCE_INVALID, "memory is 2");
    assert_null(buffer);
    await_counter("gpureduce_buffers", 0);
}

/* Shared memory counts as a file, so under this limit an attempt to make it fails in another way.
 */
TEST(a_buffer_is_not_filled_if_its_room_is_taken)
{
    gpureduce_buffer *buffer = NULL;
    OK(gpureduce_buffer_new(client, GPUREDUCE_HOST, PINNED_LIMIT / 2, &buffer));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, usual.rlim_max}), 0);
    gpureduce_status status =
        gpureduce_buffer_new(client, GPUREDUCE_HOST, PINNED_LIMIT - 1, &buffer);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    EXPECT(status, GPUREDUCE_LIMIT, "--max-pinned-bytes");
}

TEST(freeing_a_buffer_makes_room_for_the_next)
{
    for (int i = 0; i < 5; i++) {
        gpureduce_buffer *buffer = NULL;
        OK(gpureduce_buffer_new(client, GPUREDUCE_HOST, PINNED_LIMIT / 2 + 4096, &buffer));
        gpureduce_buffer_free(buffer);
    }
}

TEST(a_buffer_may_be_freed_under_its_job)
{
    int64_t total = 0;
    gpureduce_job job = sum_of(new_series(1, 100), &total);
    gpureduce_ticket ticket = 0;
    freeze();
    OK(gpureduce_submit(client, &job, &ticket));
    gpureduce_buffer_free(job.x.buffer);
    thaw();
    OK(gpureduce_wait(client, ticket, GPUREDUCE_FOREVER));
    assert_int_equal(total, 5050);
    await_counter("gpureduce_pinned_bytes", 0);
}

TEST(a_plan_can_be_used_and_named)
{
    int64_t out[3] = {0};
    gpureduce_array index = new_series(-1, 4);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.x = new_series(10, 4);
    job.out = gpureduce_array_at(out, GPUREDUCE_I64, 3, 1);
    EXPECT(gpureduce_plan_new(client, &index, 3, 0, &job.index), GPUREDUCE_BAD_DATA,
           "index[0] is -1");
    OK(gpureduce_plan_new(client, &index, 3, GPUREDUCE_SKIP_INVALID, &job.index));
    OK(gpureduce_put(client, "plan", &job.index, 0));
    gpureduce_buffer_free(job.index.buffer);
    OK(gpureduce_open(client, "plan", &job.index));
    OK(gpureduce_call(client, &job));
    assert_memory_equal(out, ((int64_t[]){11, 12, 13}), sizeof out);
    OK(gpureduce_remove(client, "plan"));
}

TEST(a_chain_reads_afresh_and_names_the_job_that_fails)
{
    int64_t total = 0;
    gpureduce_array picked = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 2);
    gpureduce_job jobs[3] = {gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM),
                             gpureduce_job_of(GPUREDUCE_GATHER, GPUREDUCE_SUM),
                             sum_of(picked, &total)};
    gpureduce_array ids = new_series(0, 2);
    jobs[0].x = ids;
    jobs[0].out = jobs[1].index = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 2);
    jobs[1].x = new_series(10, 5);
    jobs[1].out = picked;
    gpureduce_prepared *chain = NULL;
    gpureduce_ticket ticket = 0;
    OK(gpureduce_prepare(client, jobs, 3, &chain));
    OK(gpureduce_run(chain));
    assert_int_equal(total, 21);
    *(int64_t *)ids.data = 5;
    EXPECT(gpureduce_run(chain), GPUREDUCE_BAD_DATA, "jobs[1]: index[0] is 5");
    *(int64_t *)ids.data = 4;
    OK(gpureduce_submit_run(chain, &ticket));
    gpureduce_prepared_free(chain);
    OK(gpureduce_wait(client, ticket, GPUREDUCE_FOREVER));
    assert_int_equal(total, 25);

    OK(gpureduce_prepare(client, jobs, 3, &chain));
    gpureduce_buffer_free(jobs[1].x.buffer);
    EXPECT(gpureduce_run(chain), GPUREDUCE_STALE, "");
    jobs[1] = jobs[2];
    EXPECT(gpureduce_prepare(client, jobs, 3, &chain), GPUREDUCE_INVALID,
           "jobs[1]: out is in no buffer");
    EXPECT(gpureduce_prepare(client, jobs, 0, &chain), GPUREDUCE_INVALID, "0 jobs");
}

TEST(put_and_get_take_any_memory)
{
    enum { ROWS = (2 << 20) + 3 }; /* This is a little too large for a pinned block. */
    static int64_t values[ROWS];
    static int64_t back[ROWS];
    for (int i = 0; i < ROWS; i++)
        values[i] = 7 * i;
    gpureduce_array array = gpureduce_array_at(values, GPUREDUCE_I64, ROWS, 1);
    OK(gpureduce_put(client, "large", &array, 0));
    OK(gpureduce_open(client, "large", &array));
    OK(gpureduce_get(client, &array, back, GPUREDUCE_RESET));
    assert_int_equal(memcmp(back, values, sizeof back), 0);
    expect_sum(array, 0);
    OK(gpureduce_remove(client, "large"));
    await_counter("gpureduce_pinned_bytes", 0);
}

TEST(a_get_can_leave_a_fill)
{
    int64_t back[2] = {0};
    gpureduce_array source = new_series(1, 2);
    EXPECT(gpureduce_get_and_fill(client, &source, back, 0.5), GPUREDUCE_INVALID, "fill is 0.5");
    OK(gpureduce_get_and_fill(client, &source, back, INFINITY));
    assert_int_equal(back[1], 2);
    OK(gpureduce_get(client, &source, back, 0));
    assert_true(back[0] == INT64_MAX && back[1] == INT64_MAX);

    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = source;
    job.out = gpureduce_array_at(back, GPUREDUCE_I64, 2, 1);
    job.fill = 1;
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "only with the flag reset");
}

TEST(a_get_that_times_out_loses_nothing)
{
    enum { ROWS = 4 };
    int64_t back[ROWS] = {0};
    reconnect_with(0, 1000);
    gpureduce_array source = new_series(1, ROWS);
    freeze();
    EXPECT(gpureduce_get(client, &source, back, GPUREDUCE_RESET), GPUREDUCE_TIMEOUT, "goes on");
    thaw();
    OK(gpureduce_wait(client, gpureduce_last_ticket(client), GPUREDUCE_FOREVER));
    assert_int_equal(back[ROWS - 1], ROWS);
}

TEST(a_handle_follows_its_name)
{
    gpureduce_array first = new_series(1, 3);
    gpureduce_array second = new_series(10, 3);
    gpureduce_array named;
    EXPECT(gpureduce_open(client, "name", &named), GPUREDUCE_NOT_FOUND, "name");
    OK(gpureduce_put(client, "name", &first, GPUREDUCE_IF_ABSENT));
    OK(gpureduce_open(client, "name", &named));
    EXPECT(gpureduce_put(client, "name", &second, GPUREDUCE_IF_ABSENT), GPUREDUCE_EXISTS, "name");
    expect_sum(named, 6);
    OK(gpureduce_put(client, "name", &second, 0));
    expect_sum(named, 33);
    OK(gpureduce_get(client, &named, first.data, 0));
    expect_sum(first, 33);
    OK(gpureduce_remove(client, "name"));
    EXPECT(gpureduce_get(client, &named, first.data, 0), GPUREDUCE_NOT_FOUND, "name");
}

static void remove_entry(void *count, const gpureduce_entry *entry)
{
    OK(gpureduce_remove(client, entry->name));
    assert_int_equal(entry->rows, strtol(entry->name + 1, NULL, 10));
    assert_int_equal(entry->flags, GPUREDUCE_OTHERS_READ);
    assert_int_equal(entry->uid, getuid());
    ++*(int *)count;
}

TEST(a_list_spans_pages_and_its_visitor_may_call)
{
    enum { NAMES = 100 };
    for (int i = 0; i < NAMES; i++) {
        char name[16];
        gpureduce_array zeros = gpureduce_array_at(NULL, GPUREDUCE_F32, (uint64_t)i, 1);
        snprintf(name, sizeof name, "n%d", i);
        OK(gpureduce_put(client, name, &zeros, GPUREDUCE_OTHERS_READ));
    }
    int count = 0;
    OK(gpureduce_list(client, remove_entry, &count));
    assert_int_equal(count, NAMES);
    await_counter("gpureduce_names", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(an_address_finds_its_buffer),
        CLIENT_TEST(memory_outside_buffers_is_refused_with_advice),
        CLIENT_TEST(empty_arrays_need_no_memory),
        CLIENT_TEST(a_callers_memfd_is_shared_and_stays_the_callers),
        CLIENT_TEST(a_refused_buffer_leaves_nothing_behind),
        CLIENT_TEST(a_buffer_is_not_filled_if_its_room_is_taken),
        CLIENT_TEST(freeing_a_buffer_makes_room_for_the_next),
        CLIENT_TEST(a_buffer_may_be_freed_under_its_job),
        CLIENT_TEST(a_plan_can_be_used_and_named),
        CLIENT_TEST(a_chain_reads_afresh_and_names_the_job_that_fails),
        CLIENT_TEST(put_and_get_take_any_memory),
        CLIENT_TEST(a_get_can_leave_a_fill),
        CLIENT_TEST(a_get_that_times_out_loses_nothing),
        CLIENT_TEST(a_handle_follows_its_name),
        CLIENT_TEST(a_list_spans_pages_and_its_visitor_may_call),
    };
    return run_both_ways(tests, COUNT(tests),
                         (const char *[]){"--max-pinned-bytes-per-connection", "40M", NULL});
}
