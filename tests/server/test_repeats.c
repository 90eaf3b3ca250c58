/* Tests that a repeated job, which takes over the binding of an earlier repeat, has the memory and
 * the rights that binding it afresh would give. */
#include "server/rpc/peer.h"
#include "tests/server/exchange.h"
#include "tests/support/unit.h"

#include <string.h>

enum { OWNER = 0, GUEST, PEERS, OWNER_UID = 1000, ROWS = 16, MAX_KEPT = 16 };

static const gpureduce_array INLINE = {.dtype = GPUREDUCE_I64, .rows = 1, .cols = 1};

static peer peers[PEERS];

static gpureduce_job sum_job(gpureduce_array x, gpureduce_array out)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = x;
    job.out = out;
    return job;
}

/* Runs the job, and returns it as the back end saw it. */
static gpureduce_job run(int who, gpureduce_job job)
{
    uint32_t id = send_job(&peers[who], job);
    assert_int_equal(mock.in_flight_count, 1);
    gpureduce_job bound = mock.in_flight[0]->steps->fields;
    mock_end_slice(0, true);
    expect_reply(&peers[who], id, GPUREDUCE_OK);
    return bound;
}

/* A refusal must leave nothing behind that would let the job through the second time. */
static void expect_refused(int who, gpureduce_job job, gpureduce_status status)
{
    for (int attempt = 0; attempt < 2; attempt++)
        expect_reply(&peers[who], send_job(&peers[who], job), status);
    assert_int_equal(mock.in_flight_count, 0);
}

static size_t kept_bindings(void)
{
    size_t count = 0;
    GR_LIST_EACH (at, &server->service.connections.all)
        count += gr_peer_of(GR_CONTAINER(at, gr_connection, link))->bound_spares.count;
    return count;
}

/* Repeats the job until its next run would take over a binding. */
static gpureduce_job run_until_kept(int who, gpureduce_job job)
{
    run(who, job);
    gpureduce_job bound = run(who, job);
    assert_true(kept_bindings() > 0);
    return bound;
}

static void release(int who, gpureduce_array array)
{
    peer_call(&peers[who],
              (gr_request){.method = GR_METHOD_RELEASE, .buffer = gr_array_handle(&array)}, -1);
}

/* Gives the name a new buffer, which nothing else holds, and returns the buffer's address. */
static void *publish(uint64_t rows, uint32_t flags)
{
    gpureduce_array stored = peer_array(&peers[OWNER], rows);
    peer_call(&peers[OWNER],
              (gr_request){.method = GR_METHOD_PUBLISH,
                           .buffer = gr_array_handle(&stored),
                           .name = "a",
                           .dtype = GPUREDUCE_I64,
                           .rows = rows,
                           .cols = 1,
                           .flags = flags},
              -1);
    release(OWNER, stored);
    return gr_names_find(&server->store.names, OWNER_UID, "a")->buffer->address;
}

static gpureduce_array open_as_guest(uint64_t rows)
{
    gpureduce_array array = gpureduce_array_at(NULL, GPUREDUCE_I64, rows, 1);
    gr_request open = {.method = GR_METHOD_OPEN, .name = "1000/a"};
    gr_array_set_handle(&array, peer_call(&peers[GUEST], open, -1).buffer);
    return array;
}

static int set_up(void **state)
{
    (void)state;
    mock_start(NULL);
    for (int i = 0; i < PEERS; i++)
        peer_open_as(&peers[i], i % 2, (uid_t)(OWNER_UID + i));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    mock_stop(peers, PEERS);
    return 0;
}

TEST(a_repeat_takes_over_the_binding)
{
    gpureduce_array x = peer_array(&peers[GUEST], ROWS);
    x.offset = 8;
    x.rows--;
    void *address = run_until_kept(GUEST, sum_job(x, INLINE)).x.data;
    send_job(&peers[GUEST], sum_job(x, INLINE));
    assert_int_equal(kept_bindings(), 0);
    assert_ptr_equal(mock.in_flight[0]->steps->fields.x.data, address);
}

TEST(a_released_buffer_is_freed_and_not_found)
{
    int allocations = mock.allocations;
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    run_until_kept(GUEST, job);
    release(GUEST, job.x);
    assert_int_equal(mock.allocations, allocations);
    peer_array(&peers[GUEST], ROWS);
    expect_refused(GUEST, job, GPUREDUCE_NOT_FOUND);
}

TEST(a_buffer_released_in_flight_lasts_for_that_run_alone)
{
    int allocations = mock.allocations;
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    run_until_kept(GUEST, job);
    uint32_t id = send_job(&peers[GUEST], job);
    release(GUEST, job.x);
    assert_int_equal(mock.allocations, allocations + 1);
    mock_end_slice(0, true);
    expect_reply(&peers[GUEST], id, GPUREDUCE_OK);
    assert_int_equal(mock.allocations, allocations);
    expect_refused(GUEST, job, GPUREDUCE_NOT_FOUND);
}

TEST(a_replaced_name_is_followed)
{
    publish(ROWS, GPUREDUCE_OTHERS_READ);
    gpureduce_job job = sum_job(open_as_guest(ROWS), INLINE);
    run_until_kept(GUEST, job);
    void *address = publish(ROWS, GPUREDUCE_OTHERS_READ);
    for (int i = 0; i < 2; i++)
        assert_ptr_equal(run(GUEST, job).x.data, address);
}

/* The run of the old buffer ends first, so its binding lies under one that is current. */
TEST(each_kept_binding_is_checked_for_itself)
{
    publish(ROWS, GPUREDUCE_OTHERS_READ);
    gpureduce_job job = sum_job(open_as_guest(ROWS), INLINE);
    run_until_kept(GUEST, job);
    send_job(&peers[GUEST], job);
    void *address = publish(ROWS, GPUREDUCE_OTHERS_READ);
    send_job(&peers[GUEST], job);
    mock_end_slice(0, true);
    mock_end_slice(0, true);
    for (size_t i = 0; i < 2; i++) {
        send_job(&peers[GUEST], job);
        assert_ptr_equal(mock.in_flight[i]->steps->fields.x.data, address);
    }
}

TEST(a_resized_name_is_stale)
{
    publish(ROWS, GPUREDUCE_OTHERS_READ);
    gpureduce_job job = sum_job(open_as_guest(ROWS), INLINE);
    run_until_kept(GUEST, job);
    publish(ROWS / 2, GPUREDUCE_OTHERS_READ);
    expect_refused(GUEST, job, GPUREDUCE_STALE);
}

TEST(a_removed_name_is_not_found_until_it_comes_back)
{
    int allocations = mock.allocations;
    publish(ROWS, GPUREDUCE_OTHERS_READ);
    gpureduce_job job = sum_job(open_as_guest(ROWS), INLINE);
    run_until_kept(GUEST, job);
    peer_call(&peers[OWNER], (gr_request){.method = GR_METHOD_REMOVE, .name = "a"}, -1);
    assert_int_equal(mock.allocations, allocations);
    expect_refused(GUEST, job, GPUREDUCE_NOT_FOUND);
    void *address = publish(ROWS, GPUREDUCE_OTHERS_READ);
    assert_ptr_equal(run(GUEST, job).x.data, address);
}

/* The `prepare` leads the handle to the new name, so the kept binding finds one with a buffer. */
TEST(a_name_that_came_back_between_two_repeats_is_bound_again)
{
    publish(ROWS, GPUREDUCE_OTHERS_READ);
    gpureduce_job job = sum_job(open_as_guest(ROWS), INLINE);
    run_until_kept(GUEST, job);
    peer_call(&peers[OWNER], (gr_request){.method = GR_METHOD_REMOVE, .name = "a"}, -1);
    peer_array(&peers[OWNER], ROWS); /* it may take the old buffer's address */
    void *address = publish(ROWS, GPUREDUCE_OTHERS_READ);
    peer_call(&peers[GUEST],
              (gr_request){.method = GR_METHOD_PREPARE, .jobs = &job, .job_count = 1}, -1);
    assert_int_equal(kept_bindings(), 1);
    assert_ptr_equal(run(GUEST, job).x.data, address);
}

TEST(a_right_that_is_withdrawn_is_lost_at_once)
{
    publish(1, GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE);
    gpureduce_array named = open_as_guest(1);
    gpureduce_job write = sum_job(peer_array(&peers[GUEST], ROWS), named);
    run_until_kept(GUEST, write);
    publish(1, GPUREDUCE_OTHERS_READ);
    expect_refused(GUEST, write, GPUREDUCE_DENIED);
    run_until_kept(GUEST, sum_job(named, INLINE));
    publish(1, 0);
    expect_refused(GUEST, sum_job(named, INLINE), GPUREDUCE_NOT_FOUND);
}

TEST(another_job_never_gets_the_binding)
{
    gpureduce_job first = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    gpureduce_job second = sum_job(peer_array(&peers[GUEST], ROWS / 2), INLINE);
    run_until_kept(GUEST, first);
    send_job(&peers[GUEST], first);
    send_job(&peers[GUEST], first);
    mock_end_slice(0, true);
    send_job(&peers[GUEST], second);
    mock_end_slice(0, true); /* the first job's last run ends after the second job has come */
    send_job(&peers[GUEST], second);
    assert_int_equal(mock.in_flight[1]->steps->fields.x.rows, ROWS / 2);
}

TEST(a_job_that_fails_its_check_fails_it_again)
{
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    run_until_kept(GUEST, job);
    job.out.rows = 2;
    expect_refused(GUEST, job, GPUREDUCE_INVALID);
}

TEST(the_same_frame_means_each_connections_own_buffer)
{
    gpureduce_job job = sum_job(peer_array(&peers[OWNER], ROWS), INLINE);
    void *owners = run_until_kept(OWNER, job).x.data;
    expect_refused(GUEST, job, GPUREDUCE_NOT_FOUND);
    assert_ptr_equal(peer_array(&peers[GUEST], ROWS).buffer, job.x.buffer);
    assert_ptr_not_equal(run_until_kept(GUEST, job).x.data, owners);
    assert_ptr_equal(run(OWNER, job).x.data, owners);
}

TEST(a_repeat_gets_a_clean_reply_slot_of_its_own)
{
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    gpureduce_job others = sum_job(peer_array(&peers[OWNER], ROWS), INLINE);
    size_t free_slots = server->store.reply_slots.free_count;
    void *old_slot = run_until_kept(GUEST, job).out.data;
    assert_int_equal(server->store.reply_slots.free_count, free_slots);
    send_job(&peers[OWNER], others);
    assert_ptr_equal(mock.in_flight[0]->steps->fields.out.data, old_slot);
    memset(old_slot, 0xff, 8);
    uint32_t id = send_job(&peers[GUEST], job);
    int64_t *slot = mock.in_flight[1]->steps->fields.out.data;
    assert_int_equal(*slot, 0);
    *slot = 42;
    mock_end_slice(1, true);
    assert_memory_equal(expect_reply(&peers[GUEST], id, GPUREDUCE_OK).data.data, &(int64_t){42}, 8);
}

TEST(a_repeat_that_finds_no_reply_slot_is_refused_and_the_next_runs)
{
    gr_reply_slots *slots = &server->store.reply_slots;
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    size_t free_slots = slots->free_count;
    run_until_kept(GUEST, job);
    slots->free_count = 0;
    expect_refused(GUEST, job, GPUREDUCE_NO_MEMORY);
    assert_int_equal(slots->free_count, 0);
    slots->free_count = free_slots;
    assert_non_null(run(GUEST, job).out.data);
    assert_int_equal(slots->free_count, free_slots);
}

/* Its locks and its list of tables are freed when its request ends. */
TEST(the_binding_of_a_job_with_tables_is_never_kept)
{
    gpureduce_array table = peer_array(&peers[GUEST], ROWS);
    table.dtype = GPUREDUCE_F32;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = &table;
    job.table_count = 1;
    job.index = peer_array(&peers[GUEST], 1);
    job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, 1, 1);
    for (int i = 0; i < 3; i++) {
        run(GUEST, job);
        assert_int_equal(kept_bindings(), 0);
    }
}

TEST(a_failure_or_a_cancellation_is_not_repeated)
{
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    run_until_kept(GUEST, job);
    uint32_t id = send_job(&peers[GUEST], job);
    gr_task *task = mock.in_flight[0];
    task->fault = (gpureduce_fault){.code = GPUREDUCE_FAULT_GATHER};
    gr_fail_fault(&task->error, &task->fault);
    mock_end_slice(0, true);
    expect_reply(&peers[GUEST], id, GPUREDUCE_BAD_DATA);
    run(GUEST, job);

    id = send_job(&peers[GUEST], job);
    peer_call(&peers[GUEST], (gr_request){.method = GR_METHOD_CANCEL, .target = id}, -1);
    mock_end_slice(0, false);
    expect_reply(&peers[GUEST], id, GPUREDUCE_CANCELLED);
    id = send_job(&peers[GUEST], job);
    mock_end_slice(0, false);
    mock_end_slice(0, true);
    expect_reply(&peers[GUEST], id, GPUREDUCE_OK);
}

TEST(repeats_that_write_one_buffer_stay_in_order)
{
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), peer_array(&peers[GUEST], 1));
    for (int round = 0; round < 3; round++) {
        uint32_t first = send_job(&peers[GUEST], job);
        send_job(&peers[GUEST], job);
        for (uint32_t id = first; id < first + 2; id++) {
            assert_int_equal(mock.in_flight_count, 1);
            mock_end_slice(0, true);
            expect_reply(&peers[GUEST], id, GPUREDUCE_OK);
        }
    }
}

TEST(few_bindings_are_kept_and_none_outlasts_its_connection)
{
    int allocations = mock.allocations;
    gpureduce_job job = sum_job(peer_array(&peers[GUEST], ROWS), INLINE);
    size_t runs = MAX_KEPT + 4;
    for (size_t i = 0; i < runs; i++)
        send_job(&peers[GUEST], job);
    while (mock.in_flight_count > 1)
        mock_end_slice(0, true);
    assert_int_equal(kept_bindings(), MAX_KEPT);
    peer_close(&peers[GUEST]);
    mock_end_slice(0, true);
    assert_int_equal(server->service.spares.count, runs);
    assert_int_equal(mock.allocations, allocations);
}

#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(a_repeat_takes_over_the_binding),
        SERVER_TEST(a_released_buffer_is_freed_and_not_found),
        SERVER_TEST(a_buffer_released_in_flight_lasts_for_that_run_alone),
        SERVER_TEST(a_replaced_name_is_followed),
        SERVER_TEST(each_kept_binding_is_checked_for_itself),
        SERVER_TEST(a_resized_name_is_stale),
        SERVER_TEST(a_removed_name_is_not_found_until_it_comes_back),
        SERVER_TEST(a_name_that_came_back_between_two_repeats_is_bound_again),
        SERVER_TEST(a_right_that_is_withdrawn_is_lost_at_once),
        SERVER_TEST(another_job_never_gets_the_binding),
        SERVER_TEST(a_job_that_fails_its_check_fails_it_again),
        SERVER_TEST(the_same_frame_means_each_connections_own_buffer),
        SERVER_TEST(a_repeat_gets_a_clean_reply_slot_of_its_own),
        SERVER_TEST(a_repeat_that_finds_no_reply_slot_is_refused_and_the_next_runs),
        SERVER_TEST(the_binding_of_a_job_with_tables_is_never_kept),
        SERVER_TEST(a_failure_or_a_cancellation_is_not_repeated),
        SERVER_TEST(repeats_that_write_one_buffer_stay_in_order),
        SERVER_TEST(few_bindings_are_kept_and_none_outlasts_its_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
