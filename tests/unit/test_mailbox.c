/* Checks the host's side of a mailbox: which jobs it takes, and how it reads a response. No kernel
 * runs, so the tests write the responses themselves, in the format of mailbox_format.cuh. */
#include "server/backend/cuda/mailbox_request.h"
#include "tests/support/fields.h"
#include "tests/support/unit.h"

static int64_t result;

/* The inputs are never read, so any address serves for them. */
static gpureduce_job vector_job(gpureduce_operation operation, gpureduce_operator op, uint64_t rows)
{
    gpureduce_job job = gpureduce_job_of(operation, op);
    job.x = gpureduce_array_at(&result, GPUREDUCE_I64, rows, 1);
    job.out = gpureduce_array_at(&result, GPUREDUCE_I64, 1, 1);
    return job;
}

static gpureduce_job embedding_bag(uint64_t bags, uint64_t lookups, uint64_t width)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SEGMENT, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(&result, GPUREDUCE_F32, 1000000, width);
    job.gather = gpureduce_array_at(&result, GPUREDUCE_I32, lookups, 1);
    job.offsets = gpureduce_array_at(&result, GPUREDUCE_I32, bags + 1, 1);
    job.out = gpureduce_array_at(&result, GPUREDUCE_F32, bags, width);
    return job;
}

static gpureduce_job lookup(size_t table_count, uint64_t bags, uint64_t ids, uint64_t width)
{
    static gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    static char addresses[GPUREDUCE_MAX_TABLES];
    for (size_t i = 0; i < table_count; i++)
        tables[i] = gpureduce_array_at(&addresses[i], GPUREDUCE_INT8, 1000, width);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = tables;
    job.table_count = table_count;
    job.index = gpureduce_array_at(&result, GPUREDUCE_I32, ids, 1);
    job.lengths = gpureduce_array_at(&result, GPUREDUCE_I32, table_count, bags);
    job.out = gpureduce_array_at(&result, GPUREDUCE_F32, bags, table_count * width);
    return job;
}

static unsigned parts_of(gpureduce_job fields, uint32_t host_roles)
{
    gr_job job = gr_job_located(&fields, host_roles, GR_ON_HOST);
    return gr_mailbox_parts(&job);
}

static void write_reduce(gr_mailbox_slot *slot, uint32_t host_roles)
{
    gpureduce_job fields = vector_job(GPUREDUCE_REDUCE, GPUREDUCE_SUM, 100);
    gr_job job = gr_job_located(&fields, host_roles, GR_ON_HOST);
    gr_mailbox_write_requests(slot, 1, &job, NULL);
}

static uint64_t response_word(const gr_mailbox_slot *slot, bool failed, uint32_t half)
{
    return (uint64_t)slot->head[0] << 33 | (uint64_t)failed << 32 | half;
}

TEST(only_small_jobs_of_a_few_kinds_are_taken)
{
    assert_int_equal(parts_of(vector_job(GPUREDUCE_REDUCE, GPUREDUCE_MAX, 32768), 0), 1);
    assert_int_equal(parts_of(vector_job(GPUREDUCE_REDUCE, GPUREDUCE_MAX, 32769), 0), 0);
    assert_int_equal(parts_of(vector_job(GPUREDUCE_OFFSETS, GPUREDUCE_SUM, 2048), 0), 1);
    assert_int_equal(parts_of(vector_job(GPUREDUCE_OFFSETS, GPUREDUCE_SUM, 2049), 0), 0);
    assert_int_equal(parts_of(vector_job(GPUREDUCE_SCAN, GPUREDUCE_SUM, 100), 0), 1);
    assert_int_equal(parts_of(vector_job(GPUREDUCE_SCAN, GPUREDUCE_MAX, 100), 0), 0);
    assert_int_equal(parts_of(vector_job(GPUREDUCE_COPY, GPUREDUCE_SUM, 100), 0), 0);
}

TEST(a_deterministic_sum_is_not_taken)
{
    gpureduce_job jobs[] = {vector_job(GPUREDUCE_REDUCE, GPUREDUCE_SUM, 100),
                            vector_job(GPUREDUCE_SCAN, GPUREDUCE_SUM, 100),
                            embedding_bag(4, 100, 64)};
    for (size_t i = 0; i < COUNT(jobs); i++) {
        assert_int_equal(parts_of(jobs[i], 0), 1);
        jobs[i].flags = GPUREDUCE_DETERMINISTIC;
        assert_int_equal(parts_of(jobs[i], 0), 0);
    }
}

TEST(an_embedding_bag_is_divided_by_elements_and_by_bags)
{
    assert_int_equal(parts_of(embedding_bag(128, 4096, 64), 0), 4);
    assert_int_equal(parts_of(embedding_bag(4096, 4096, 4), 0), GR_MAILBOX_POLLED_SLOTS);
    assert_int_equal(parts_of(embedding_bag(4097, 4096, 4), 0), 0);
    assert_int_equal(parts_of(embedding_bag(128, 4096, 64), GR_BIT(GR_X)), 0);
}

TEST(a_lookup_is_divided_by_elements_bags_tables_and_bands)
{
    assert_int_equal(parts_of(lookup(26, 64, 13312, 64), 0), 13);
    assert_int_equal(parts_of(lookup(2, 2048, 4096, 4), 0), GR_MAILBOX_POLLED_SLOTS);
    assert_int_equal(parts_of(lookup(2, 2049, 4096, 4), 0), 0);
    assert_int_equal(parts_of(lookup(256, 1, 256, 4), 0), GR_MAILBOX_POLLED_SLOTS);
    assert_int_equal(parts_of(lookup(1, 4, 100, 257), 0), 3);
    assert_int_equal(parts_of(lookup(1, 4, 100, 2049), 0), 0);
    assert_int_equal(parts_of(lookup(1, 1, 16384, 64), 0), 0);
    assert_int_equal(parts_of(lookup(1, 0, 0, 64), 0), 0);
}

TEST(each_part_of_a_lookup_carries_its_own_tables)
{
    enum { TABLES = 240, PARTS = 15 };
    static gr_mailbox_slot slots[PARTS];
    gpureduce_job fields = lookup(TABLES, 3, 1000, 4);
    gr_job job = gr_job_located(&fields, 0, GR_ON_HOST);
    assert_int_equal(gr_mailbox_parts(&job), PARTS);
    gr_mailbox_write_requests(slots, GR_BIT(PARTS) - 1, &job, NULL);
    for (size_t part = 0; part < PARTS; part++)
        for (size_t table = 0; table < TABLES; table++) {
            const void *address = fields.tables[table].data;
            bool found = memmem(slots[part].body, sizeof slots->body, &address, sizeof address);
            assert_int_equal(found, table / (TABLES / PARTS) == part);
        }
}

TEST(a_result_is_stored_once_both_words_have_arrived)
{
    gr_mailbox_slot slot = {0};
    gpureduce_fault fault = {0};
    result = 0;
    write_reduce(&slot, GR_BIT(GR_OUT));
    slot.response[0] = response_word(&slot, false, 5);
    assert_false(gr_mailbox_read_response(&slot, &fault));
    slot.response[1] = response_word(&slot, false, 7);
    assert_true(gr_mailbox_read_response(&slot, &fault));
    assert_int_equal(result, INT64_C(7) << 32 | 5);

    /* The old response does not answer the next request, whose output the host must not touch. */
    result = 0;
    write_reduce(&slot, 0);
    assert_false(gr_mailbox_read_response(&slot, &fault));
    slot.response[0] = slot.response[1] = response_word(&slot, false, 9);
    assert_true(gr_mailbox_read_response(&slot, &fault));
    assert_int_equal(result, 0);
}

/* The kernel takes a request only if the top bit of every word has changed. */
TEST(every_word_of_a_request_shows_its_phase)
{
    gr_mailbox_slot slot = {0};
    for (uint32_t number = 1; number <= 4; number++) {
        write_reduce(&slot, GR_BIT(GR_OUT));
        for (size_t i = 0; i < COUNT(slot.head); i++)
            assert_int_equal(slot.head[i] >> 31, number % 2);
    }
}

TEST(the_earliest_fault_of_all_parts_is_kept)
{
    static const uint64_t positions[] = {20, 10, 30};
    gr_mailbox_slot slot = {0};
    gpureduce_fault fault = {0};
    for (size_t i = 0; i < COUNT(positions); i++) {
        write_reduce(&slot, 0);
        slot.fault = (gpureduce_fault){.code = GPUREDUCE_FAULT_GATHER, .position = positions[i]};
        slot.response[0] = response_word(&slot, true, 0);
        slot.response[1] = response_word(&slot, false, 0);
        assert_true(gr_mailbox_read_response(&slot, &fault));
    }
    assert_int_equal(fault.position, 10);
}

TEST(a_skipped_part_stores_no_result_and_outranks_every_fault)
{
    static const uint32_t codes[] = {GPUREDUCE_FAULT_OFFSET_END, GR_MAILBOX_SKIPPED,
                                     GPUREDUCE_FAULT_OFFSET_START};
    gr_mailbox_slot slot = {0};
    gpureduce_fault fault = {0};
    result = 7;
    for (size_t i = 0; i < COUNT(codes); i++) {
        write_reduce(&slot, GR_BIT(GR_OUT));
        slot.fault = (gpureduce_fault){.code = codes[i], .position = i % 2};
        slot.response[0] = response_word(&slot, true, 0);
        slot.response[1] = response_word(&slot, false, 0);
        assert_true(gr_mailbox_read_response(&slot, &fault));
    }
    assert_int_equal(fault.code, GR_MAILBOX_SKIPPED);
    assert_int_equal(result, 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_small_jobs_of_a_few_kinds_are_taken),
        cmocka_unit_test(a_deterministic_sum_is_not_taken),
        cmocka_unit_test(an_embedding_bag_is_divided_by_elements_and_by_bags),
        cmocka_unit_test(a_lookup_is_divided_by_elements_bags_tables_and_bands),
        cmocka_unit_test(each_part_of_a_lookup_carries_its_own_tables),
        cmocka_unit_test(a_result_is_stored_once_both_words_have_arrived),
        cmocka_unit_test(every_word_of_a_request_shows_its_phase),
        cmocka_unit_test(the_earliest_fault_of_all_parts_is_kept),
        cmocka_unit_test(a_skipped_part_stores_no_result_and_outranks_every_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
