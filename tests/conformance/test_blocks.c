/* What the kernels do to a keyed table's block. Unlike a client, these tests can read its seed, and
 * so can choose keys that collide. */
#include "tests/conformance/elements.h"
#include "tests/conformance/kernels.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* So many keys with one home fill the most buckets that a write may read. */
enum { CHAIN = GR_MAX_PROBES * GR_BUCKET_SLOTS, CAPACITY = 4 * CHAIN };

/* Everything that a job reads or writes, but for the block. A key's row is its low 16 bits. */
typedef struct operands {
    gr_keyed_block *anchor;
    int64_t ids[CAPACITY], listed[CAPACITY], count;
    float rows[CAPACITY], found[CAPACITY];
} operands;

static operands *memory;
static gr_random random_keys = {1};

static size_t block_bytes(uint64_t capacity)
{
    return gr_rows_offset(capacity) + capacity * sizeof(float);
}

static gpureduce_array the_table(void)
{
    gpureduce_array table = gpureduce_array_at((void *)&memory->anchor, GPUREDUCE_F32, 0, 1);
    gr_array_mark_keyed(&table);
    return table;
}

static float row_of(int64_t key)
{
    return (uint16_t)key;
}

/* Returns the old block. */
static gr_keyed_block *grow_to(uint64_t capacity)
{
    gr_keyed_block *old = memory->anchor;
    uint64_t words = block_bytes(capacity) / 8 + 1;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_GROW, GPUREDUCE_SUM);
    job.x = the_table();
    job.out = gpureduce_array_at(gr_kernels_allocate(8 * words), GPUREDUCE_I64, words, 1);
    job.groups = capacity;
    assert_int_equal(gr_kernels_run(&job).code, GPUREDUCE_FAULT_NONE);
    assert_ptr_equal(memory->anchor, job.out.data);
    return old;
}

/* Runs a set, an add or a delete of `count` ids from `first` on. */
static gpureduce_fault change(gpureduce_operation operation, size_t first, size_t count)
{
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    for (size_t i = first; i < first + count; i++)
        memory->rows[i] = row_of(memory->ids[i]);
    if (operation != GPUREDUCE_DELETE)
        job.x = gpureduce_array_at(memory->rows + first, GPUREDUCE_F32, count, 1);
    job.index = gpureduce_array_at(memory->ids + first, GPUREDUCE_I64, count, 1);
    job.out = the_table();
    return gr_kernels_run(&job);
}

static void must_change(gpureduce_operation operation, size_t first, size_t count)
{
    assert_int_equal(change(operation, first, count).code, GPUREDUCE_FAULT_NONE);
}

/* Both a set and an add of these ids must ask for room for `keys`, and change no byte. */
static void assert_needs_room(size_t first, size_t count, int64_t keys)
{
    size_t bytes = block_bytes(memory->anchor->capacity);
    void *before = memcpy(gr_must_allocate(bytes, 1), memory->anchor, bytes);
    for (gpureduce_operation operation = GPUREDUCE_SET; operation <= GPUREDUCE_ADD; operation++) {
        gpureduce_fault fault = change(operation, first, count);
        assert_int_equal(fault.code, GPUREDUCE_FAULT_CAPACITY);
        assert_int_equal(fault.value, keys);
        assert_int_equal(fault.bound, memory->anchor->capacity);
        assert_memory_equal(memory->anchor, before, bytes);
    }
    free(before);
}

/* Whether a lookup finds the first `count` ids, each with its row. */
static bool finds_rows(size_t count)
{
    gpureduce_array table = the_table();
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = &table;
    job.table_count = 1;
    job.index = gpureduce_array_at(memory->ids, GPUREDUCE_I64, count, 1);
    job.out = gpureduce_array_at(memory->found, GPUREDUCE_F32, count, 1);
    bool right = gr_kernels_run(&job).code == GPUREDUCE_FAULT_NONE;
    for (size_t i = 0; i < count; i++)
        right &= memory->found[i] == row_of(memory->ids[i]);
    return right;
}

static const int64_t *keys_of(const gr_keyed_block *block)
{
    return (const int64_t *)((const char *)block + gr_keys_offset(block->capacity));
}

static uint32_t home_of(uint64_t key)
{
    return gr_home_bucket(key, memory->anchor->seed, gr_bucket_count(memory->anchor->capacity));
}

/* The index must be exactly that of the block's keys, and each key must have its own row. */
static void assert_sound(uint32_t count)
{
    const gr_keyed_block *block = memory->anchor;
    const gr_bucket *buckets = (const gr_bucket *)((const char *)block + GR_BLOCK_ALIGNMENT);
    const float *rows = (const float *)((const char *)block + gr_rows_offset(block->capacity));
    uint32_t bucket_count = gr_bucket_count(block->capacity);
    uint32_t *passed = gr_must_allocate(bucket_count, sizeof *passed);
    uint32_t used = 0;
    assert_int_equal(block->count, count);
    for (uint32_t at = 0; at < bucket_count; at++)
        for (int slot = 0; slot < GR_BUCKET_SLOTS; slot++) {
            uint64_t key = buckets[at].keys[slot];
            uint32_t row = buckets[at].rows[slot];
            if (row-- == 0)
                continue;
            used++;
            assert_true(row < count);
            assert_int_equal(keys_of(block)[row], key);
            assert_true(rows[row] == row_of((int64_t)key));
            for (uint32_t on = home_of(key); on != at; on = (on + 1) % bucket_count)
                passed[on]++;
        }
    assert_int_equal(used, count);
    for (uint32_t at = 0; at < bucket_count; at++)
        assert_int_equal(buckets[at].passed, passed[at]);
    free(passed);
}

static void draw_keys(size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        memory->ids[i] = (int64_t)gr_random_next(&random_keys);
}

/* Their home is the last bucket, so their searches wrap around. */
static void draw_colliding_keys(size_t count)
{
    for (size_t i = 0; i < count; i++)
        do
            draw_keys(i, 1);
        while (home_of((uint64_t)memory->ids[i]) + 1 != gr_bucket_count(memory->anchor->capacity));
}

TEST(a_table_without_a_block_is_empty_and_has_no_room)
{
    draw_keys(0, 3);
    gpureduce_fault fault = change(GPUREDUCE_SET, 0, 3);
    assert_int_equal(fault.code, GPUREDUCE_FAULT_CAPACITY);
    assert_int_equal(fault.value, 3);
    assert_int_equal(fault.bound, 0);
    assert_int_equal(change(GPUREDUCE_DELETE, 0, 3).code, GPUREDUCE_FAULT_ABSENT);
    assert_false(finds_rows(1));
}

TEST(a_write_that_does_not_fit_counts_each_new_key_once)
{
    grow_to(100);
    draw_keys(0, 101);
    memcpy(memory->ids + 101, memory->ids, 101 * sizeof *memory->ids);
    must_change(GPUREDUCE_SET, 0, 60);
    assert_needs_room(0, 202, 101);
    must_change(GPUREDUCE_ADD, 60, 40);
    assert_sound(100);
    assert_needs_room(100, 1, 101);
}

TEST(a_long_search_stops_a_write_until_the_index_is_rebuilt)
{
    grow_to(CAPACITY);
    draw_colliding_keys(CHAIN + 2);
    must_change(GPUREDUCE_SET, 0, CHAIN);
    /* This search reads GR_MAX_PROBES buckets, and its key goes into the one after them. */
    must_change(GPUREDUCE_SET, CHAIN, 1);
    assert_needs_room(CHAIN + 1, 1, CHAIN + 2);
    assert_needs_room(CHAIN, 1, CHAIN + 1);
    assert_true(finds_rows(CHAIN + 1));

    gr_keyed_block *old = grow_to(CAPACITY);
    assert_int_not_equal(memory->anchor->seed, old->seed);
    assert_memory_equal(keys_of(memory->anchor), keys_of(old), (CHAIN + 1) * sizeof(int64_t));
    gr_kernels_free(old);
    must_change(GPUREDUCE_SET, CHAIN + 1, 1);
    assert_sound(CHAIN + 2);
}

TEST(colliding_keys_can_be_deleted_in_any_order)
{
    grow_to(CAPACITY);
    draw_colliding_keys(CHAIN + 1);
    must_change(GPUREDUCE_SET, 0, CHAIN + 1);
    for (size_t left = CHAIN + 1; left > 0;) {
        size_t count = 1 + gr_random_below(&random_keys, left / 4 + 1);
        for (size_t i = 0; i < count; i++) {
            int64_t *chosen = &memory->ids[gr_random_below(&random_keys, left--)];
            int64_t key = *chosen;
            *chosen = memory->ids[left];
            memory->ids[left] = key;
        }
        must_change(GPUREDUCE_DELETE, left, count);
        assert_sound((uint32_t)left);
        assert_true(finds_rows(left));
    }
}

TEST(keys_are_listed_in_the_order_of_their_rows)
{
    grow_to(CAPACITY);
    draw_keys(0, CAPACITY);
    must_change(GPUREDUCE_SET, 0, CAPACITY);
    must_change(GPUREDUCE_DELETE, 10, CHAIN);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_KEYS, GPUREDUCE_SUM);
    job.x = the_table();
    job.out = gpureduce_array_at(memory->listed, GPUREDUCE_I64, CAPACITY, 1);
    job.count = gpureduce_array_at(&memory->count, GPUREDUCE_I64, 1, 1);
    assert_int_equal(gr_kernels_run(&job).code, GPUREDUCE_FAULT_NONE);
    assert_int_equal(memory->count, CAPACITY - CHAIN);
    assert_memory_equal(memory->listed, keys_of(memory->anchor),
                        (CAPACITY - CHAIN) * sizeof(int64_t));
}

static void *read_until_stopped(void *stop)
{
    bool right = true;
    do
        right &= finds_rows(CAPACITY);
    while (!atomic_load((atomic_bool *)stop));
    return right ? stop : NULL;
}

TEST(lookups_go_on_while_a_table_grows)
{
    enum { GROWTHS = 20 };
    gr_keyed_block *old[GROWTHS];
    atomic_bool stop = false;
    pthread_t reader;
    void *succeeded = NULL;
    grow_to(CAPACITY);
    draw_keys(0, CAPACITY);
    must_change(GPUREDUCE_SET, 0, CAPACITY);
    assert_int_equal(pthread_create(&reader, NULL, read_until_stopped, &stop), 0);
    for (size_t i = 0; i < GROWTHS; i++)
        old[i] = grow_to(CAPACITY + 1000 * i);
    stop = true;
    pthread_join(reader, &succeeded);
    assert_non_null(succeeded);
    assert_sound(CAPACITY);
    for (size_t i = 0; i < GROWTHS; i++)
        gr_kernels_free(old[i]);
}

static int drop_block(void **state)
{
    (void)state;
    gr_kernels_free(memory->anchor);
    memory->anchor = NULL;
    return 0;
}

#define BLOCK_TEST(name) cmocka_unit_test_teardown(name, drop_block)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BLOCK_TEST(a_table_without_a_block_is_empty_and_has_no_room),
        BLOCK_TEST(a_write_that_does_not_fit_counts_each_new_key_once),
        BLOCK_TEST(a_long_search_stops_a_write_until_the_index_is_rebuilt),
        BLOCK_TEST(colliding_keys_can_be_deleted_in_any_order),
        BLOCK_TEST(keys_are_listed_in_the_order_of_their_rows),
        BLOCK_TEST(lookups_go_on_while_a_table_grows),
    };
    memory = gr_kernels_allocate(sizeof *memory);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_kernels_free(memory);
    return failures != 0;
}
