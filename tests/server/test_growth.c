/* Tests the order of events while a keyed table grows. The tests play the kernels' part: they say
 * when a write finds the table full. */
#include "tests/server/exchange.h"
#include "tests/support/unit.h"

enum { WIDTH = 8, WRITER = 0, READER, OTHER, PEERS };

static peer peers[PEERS];
static gpureduce_array tables[PEERS], keys[PEERS], rows[PEERS];

/* `operations` has the first letter of each task that should be in flight, oldest first. */
static void expect_in_flight(const char *operations)
{
    char seen[MOCK_MAX_TASKS + 1] = "";
    for (size_t i = 0; i < mock.in_flight_count; i++)
        seen[i] = gr_operation((int)mock.in_flight[i]->steps->fields.operation)->name[0];
    assert_string_equal(seen, operations);
}

/* Expects these tasks to be in flight one at a time, and ends each. */
static void end_each_alone(const char *operations)
{
    for (; *operations; operations++) {
        expect_in_flight((const char[]){*operations, 0});
        mock_end_slice(0, true);
    }
}

static uint32_t send_set(int who)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SET, GPUREDUCE_SUM);
    job.x = rows[who];
    job.index = keys[who];
    job.out = tables[who];
    return send_job(&peers[who], job);
}

static uint32_t send_lookup(int who)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = &tables[who];
    job.table_count = 1;
    job.index = keys[who];
    job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, 1, WIDTH);
    return send_job(&peers[who], job);
}

static void end_as_full(size_t place, int64_t needed)
{
    gr_task *task = mock.in_flight[place];
    task->fault = (gpureduce_fault){.code = GPUREDUCE_FAULT_CAPACITY, .value = needed};
    gr_fail_fault(&task->error, &task->fault);
    mock_end_slice(place, true);
}

static int set_up(void **state)
{
    (void)state;
    mock_start((const char *[]){"max-device-bytes-per-user", "1M", NULL});
    mock.instant = true;
    for (int i = 0; i < PEERS; i++) {
        peer_open(&peers[i], i % 2);
        gr_request request = {.method = GR_METHOD_OPEN, .name = "t"};
        if (i == 0)
            request = (gr_request){.method = GR_METHOD_CREATE_TABLE,
                                   .name = "t",
                                   .dtype = GPUREDUCE_F32,
                                   .cols = WIDTH,
                                   .flags = GPUREDUCE_KEYED};
        tables[i] = gpureduce_array_at(NULL, GPUREDUCE_F32, 0, WIDTH);
        gr_array_set_handle(&tables[i], peer_call(&peers[i], request, -1).buffer);
        keys[i] = peer_array(&peers[i], 1);
        rows[i] =
            gpureduce_array_in(peer_array(&peers[i], WIDTH).buffer, 0, GPUREDUCE_F32, 1, WIDTH);
    }
    mock.instant = false;
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mock_stop(peers, PEERS);
    return 0;
}

TEST(lookups_go_on_and_keep_the_old_block)
{
    int allocations = mock.allocations;
    uint32_t set = send_set(WRITER);
    send_lookup(READER);
    expect_in_flight("s");
    end_as_full(0, 1000);
    expect_in_flight("lg");
    assert_in_range(mock.in_flight[1]->steps->fields.groups, 1000, 1100);
    send_lookup(OTHER);
    expect_in_flight("lgl");
    mock_end_slice(1, true);
    mock_end_slice(0, true);
    expect_in_flight("l");
    assert_int_equal(mock.allocations, allocations + 1);
    mock_end_slice(0, true);
    assert_int_equal(mock.allocations, allocations);
    expect_in_flight("s");
    mock_end_slice(0, true);
    expect_reply(&peers[WRITER], set, GPUREDUCE_OK);
}

TEST(a_writers_own_lookup_waits_without_blocking_others)
{
    uint32_t set = send_set(WRITER);
    uint32_t lookup = send_lookup(WRITER);
    end_as_full(0, 1000);
    send_lookup(READER);
    expect_in_flight("gl");
    mock_end_slice(1, true);
    end_each_alone("gsl");
    expect_reply(&peers[WRITER], set, GPUREDUCE_OK);
    expect_reply(&peers[WRITER], lookup, GPUREDUCE_OK);
}

TEST(two_writers_share_one_growth)
{
    uint32_t first = send_set(WRITER);
    uint32_t second = send_set(OTHER);
    end_as_full(0, 1000);
    expect_in_flight("s");
    end_as_full(0, 1001);
    end_each_alone("gss");
    expect_reply(&peers[WRITER], first, GPUREDUCE_OK);
    expect_reply(&peers[OTHER], second, GPUREDUCE_OK);
}

TEST(a_write_during_a_growth_holds_up_no_lookup)
{
    uint32_t first = send_set(WRITER);
    end_as_full(0, 1000);
    uint32_t second = send_set(OTHER);
    send_lookup(READER);
    expect_in_flight("gl");
    mock_end_slice(1, true);
    end_each_alone("gss");
    expect_reply(&peers[WRITER], first, GPUREDUCE_OK);
    expect_reply(&peers[OTHER], second, GPUREDUCE_OK);
}

TEST(nor_does_a_write_that_was_sent_before_the_growth)
{
    send_set(WRITER);
    send_lookup(OTHER);
    uint32_t pipelined = send_set(OTHER);
    end_as_full(0, 1000);
    expect_in_flight("lg");
    mock_end_slice(0, true);
    send_lookup(READER);
    expect_in_flight("gl");
    mock_end_slice(1, true);
    end_each_alone("gss");
    expect_reply(&peers[OTHER], pipelined - 1, GPUREDUCE_OK);
    expect_reply(&peers[OTHER], pipelined, GPUREDUCE_OK);
}

/* From the third write on, each takes over the binding of the one before it. */
TEST(a_repeated_write_is_bound_to_the_anchor_across_growths)
{
    const void *anchor = NULL;
    for (int64_t needed = 100; needed < 2000; needed *= 2) {
        uint32_t set = send_set(WRITER);
        anchor = anchor ? anchor : mock.in_flight[0]->steps->fields.out.data;
        end_as_full(0, needed);
        end_each_alone("g");
        assert_ptr_equal(mock.in_flight[0]->steps->fields.out.data, anchor);
        end_each_alone("s");
        expect_reply(&peers[WRITER], set, GPUREDUCE_OK);
    }
    send_set(OTHER);
    end_as_full(0, 4000);
    uint32_t held = send_set(WRITER);
    end_each_alone("gss");
    expect_reply(&peers[WRITER], held, GPUREDUCE_OK);
}

TEST(a_write_past_the_quota_fails_and_the_next_job_runs)
{
    uint32_t set = send_set(WRITER);
    send_lookup(WRITER);
    end_as_full(0, 1000000);
    expect_reply(&peers[WRITER], set, GPUREDUCE_LIMIT);
    expect_in_flight("l");
}

TEST(a_table_near_its_quota_grows_by_less)
{
    send_set(WRITER);
    end_as_full(0, 8000);
    mock_end_slice(0, true);
    end_as_full(0, 8200);
    expect_in_flight("g");
    assert_in_range(mock.in_flight[0]->steps->fields.groups, 8200, 11000);
}

TEST(a_crowded_index_is_built_again_at_its_size)
{
    send_set(WRITER);
    end_as_full(0, 1000);
    uint64_t capacity = mock.in_flight[0]->steps->fields.groups;
    mock_end_slice(0, true);
    end_as_full(0, 5);
    expect_in_flight("g");
    assert_in_range(mock.in_flight[0]->steps->fields.groups, capacity, capacity + 8);
}

TEST(a_failed_copy_keeps_the_old_block)
{
    int allocations = mock.allocations;
    uint32_t set = send_set(WRITER);
    end_as_full(0, 1000);
    send_set(OTHER);
    gr_error_set(&mock.in_flight[0]->error, GPUREDUCE_SYSTEM, "the launch was refused");
    mock_end_slice(0, true);
    expect_reply(&peers[WRITER], set, GPUREDUCE_SYSTEM);
    expect_in_flight("s");
    assert_int_equal(mock.allocations, allocations);
}

TEST(a_growth_outlasts_its_writer_and_its_name)
{
    int allocations = mock.allocations;
    uint32_t set = send_set(WRITER);
    end_as_full(0, 1000);
    uint32_t cancel =
        send_request(&peers[WRITER], (gr_request){.method = GR_METHOD_CANCEL, .target = set});
    expect_reply(&peers[WRITER], set, GPUREDUCE_CANCELLED);
    expect_reply(&peers[WRITER], cancel, GPUREDUCE_OK);
    peer_call(&peers[OTHER], (gr_request){.method = GR_METHOD_REMOVE, .name = "t"}, -1);
    assert_int_equal(mock.allocations, allocations + 1);
    mock_end_slice(0, true);
    expect_in_flight("");
    assert_int_equal(mock.allocations, allocations - 2);
}

TEST(a_failed_device_ends_a_growth)
{
    uint32_t set = send_set(WRITER);
    end_as_full(0, 1000);
    gr_error_set(&mock.base.failure, GPUREDUCE_DEVICE_FAULT, "the device has failed");
    mock_run_until_idle();
    expect_reply(&peers[WRITER], set, GPUREDUCE_DEVICE_FAULT);
}

#define GROWTH_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GROWTH_TEST(lookups_go_on_and_keep_the_old_block),
        GROWTH_TEST(a_writers_own_lookup_waits_without_blocking_others),
        GROWTH_TEST(two_writers_share_one_growth),
        GROWTH_TEST(a_write_during_a_growth_holds_up_no_lookup),
        GROWTH_TEST(nor_does_a_write_that_was_sent_before_the_growth),
        GROWTH_TEST(a_repeated_write_is_bound_to_the_anchor_across_growths),
        GROWTH_TEST(a_write_past_the_quota_fails_and_the_next_job_runs),
        GROWTH_TEST(a_table_near_its_quota_grows_by_less),
        GROWTH_TEST(a_crowded_index_is_built_again_at_its_size),
        GROWTH_TEST(a_failed_copy_keeps_the_old_block),
        GROWTH_TEST(a_growth_outlasts_its_writer_and_its_name),
        GROWTH_TEST(a_failed_device_ends_a_growth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
