/* What the library adds to tables: making and describing them, the lists of a lookup, and the
 * staging of their jobs. The conformance suite checks what the jobs compute. */
#include "proto/job/shapes.h"
#include "tests/client/fixture.h"

#include <stdlib.h>
#include <sys/wait.h>

static gpureduce_array new_table(const char *name, uint32_t flags, gpureduce_dtype dtype,
                                 uint32_t width, uint64_t rows)
{
    gpureduce_table_options options = {sizeof options, flags, dtype, width, rows, 0};
    gpureduce_array table;
    OK(gpureduce_table_new(client, name, &options, &table));
    return table;
}

static gpureduce_job indexed_job(gpureduce_operation operation, gpureduce_array out,
                                 gpureduce_array index, gpureduce_array x)
{
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    job.x = x;
    job.index = index;
    job.out = out;
    return job;
}

static gpureduce_job lookup_of(const gpureduce_array *tables, size_t count, gpureduce_array ids,
                               gpureduce_array out)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = tables;
    job.table_count = count;
    job.index = ids;
    job.out = out;
    return job;
}

/* Makes a keyed table of width 1 that holds `value` under the key 7. */
static gpureduce_array table_holding(const char *name, float value)
{
    gpureduce_array table = new_table(name, GPUREDUCE_KEYED, GPUREDUCE_F32, 1, 0);
    gpureduce_array row = new_array(GPUREDUCE_HOST, GPUREDUCE_F32, 1);
    *(float *)row.data = value;
    gpureduce_job job = indexed_job(GPUREDUCE_SET, table, new_series(7, 1), row);
    OK(gpureduce_call(client, &job));
    return table;
}

TEST(an_opened_name_says_what_it_is)
{
    gpureduce_table_options options = {sizeof options, GPUREDUCE_KEYED, GPUREDUCE_INT4, 6, 10, 99};
    gpureduce_array made;
    gpureduce_array opened;
    OK(gpureduce_table_new(client, "keyed", &options, &made));
    OK(gpureduce_open(client, "keyed", &opened));
    for (const gpureduce_array *table = &made; table; table = table == &made ? &opened : NULL) {
        assert_true(table->dtype == GPUREDUCE_INT4 && table->rows == 0 && table->cols == 6);
        assert_int_equal(gpureduce_buffer_flags(table->buffer), GPUREDUCE_TABLE | GPUREDUCE_KEYED);
        assert_int_equal(gpureduce_buffer_max_rows(table->buffer), 99);
    }
    EXPECT(gpureduce_get(client, &opened, &options, 0), GPUREDUCE_INVALID, "is a keyed table");
    EXPECT(gpureduce_put(client, "copy", &opened, 0), GPUREDUCE_INVALID, "is a keyed table");

    made = new_table("numbered", 0, GPUREDUCE_F16, 3, 5);
    assert_int_equal(made.rows, 5);
    assert_int_equal(gpureduce_buffer_flags(made.buffer), GPUREDUCE_TABLE);
    made = new_series(0, 1);
    OK(gpureduce_put(client, "plain", &made, 0));
    OK(gpureduce_open(client, "plain", &opened));
    assert_int_equal(gpureduce_buffer_flags(opened.buffer) | gpureduce_buffer_flags(NULL), 0);
}

TEST(bad_options_make_no_table)
{
    static const struct {
        gpureduce_table_options options;
        const char *cause;
    } cases[] = {
        {{8, 0, GPUREDUCE_F32, 1, 1, 0}, "options.size"},
        {{sizeof cases->options, GPUREDUCE_ACCUMULATE, GPUREDUCE_F32, 1, 1, 0}, "flags"},
        {{sizeof cases->options, 0, GPUREDUCE_NONE, 1, 1, 0}, "type 0"},
        {{sizeof cases->options, 0, GPUREDUCE_INT4, 3, 1, 0}, "even"},
        {{sizeof cases->options, 0, GPUREDUCE_I64, 1, 1, 0}, "i64"},
    };
    gpureduce_array table;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        EXPECT(gpureduce_table_new(client, "bad", &cases[i].options, &table), GPUREDUCE_INVALID,
               cases[i].cause);
        assert_null(table.buffer);
    }
    EXPECT(gpureduce_table_new(client, "bad", NULL, &table), GPUREDUCE_INVALID, "NULL");
    EXPECT(gpureduce_open(client, "bad", &table), GPUREDUCE_NOT_FOUND, "bad");
}

TEST(publishing_names_the_array_itself)
{
    gpureduce_array series = new_series(1, 4);
    gpureduce_array total = new_array(GPUREDUCE_DEVICE, GPUREDUCE_I64, 1);
    gpureduce_array named;
    EXPECT(gpureduce_publish(client, "total", &series, 0), GPUREDUCE_INVALID, "device buffer");
    OK(gpureduce_publish(client, "total", &total, 0));
    gpureduce_job job = add_into(series, total);
    OK(gpureduce_call(client, &job));
    gpureduce_buffer_free(total.buffer);
    OK(gpureduce_open(client, "total", &named));
    expect_sum(named, 10);
}

TEST(a_lookup_neither_changes_nor_keeps_the_callers_list)
{
    enum { COUNT = GPUREDUCE_MAX_TABLES };
    const gpureduce_array two[] = {table_holding("even", 2), table_holding("odd", 3)};
    gpureduce_array *tables = malloc(COUNT * sizeof *tables);
    gpureduce_array ids = new_array(GPUREDUCE_HOST, GPUREDUCE_I32, COUNT);
    gpureduce_array lengths = new_array(GPUREDUCE_HOST, GPUREDUCE_I32, COUNT);
    gpureduce_array out = new_array(GPUREDUCE_HOST, GPUREDUCE_F32, COUNT);
    out.rows = 1;
    out.cols = COUNT;
    gpureduce_job job = lookup_of(tables, COUNT, ids, out);
    job.lengths = lengths;
    float expected[COUNT];
    for (int i = 0; i < COUNT; i++) {
        tables[i] = two[i % 2];
        ((int32_t *)ids.data)[i] = 7;
        ((int32_t *)lengths.data)[i] = 1;
        expected[i] = (float)(2 + i % 2);
    }
    OK(gpureduce_call(client, &job));
    assert_memory_equal(out.data, expected, sizeof expected);

    gpureduce_prepared *prepared = NULL;
    OK(gpureduce_prepare(client, &job, 1, &prepared));
    assert_memory_equal(tables, two, sizeof two);
    memset(tables, 0xFF, COUNT * sizeof *tables);
    free(tables);
    memset(out.data, 0, sizeof expected);
    OK(gpureduce_run(prepared));
    assert_memory_equal(out.data, expected, sizeof expected);
}

TEST(a_table_outlives_a_fork_but_not_a_indexed_job_kind)
{
    gpureduce_array tables[] = {table_holding("kept", 5), table_holding("changed", 6)};
    gpureduce_array empty = gpureduce_array_at(NULL, GPUREDUCE_F32, 0, 1);
    OK(gpureduce_put(client, "changed", &empty, 0));
    pid_t child = fork();
    if (child == 0) {
        int64_t id = 7;
        float value = 0;
        gpureduce_job job = lookup_of(tables, 1, gpureduce_array_at(&id, GPUREDUCE_I64, 1, 1),
                                      gpureduce_array_at(&value, GPUREDUCE_F32, 1, 1));
        gpureduce_allow_staging(client);
        bool found = gpureduce_call(client, &job) == GPUREDUCE_OK && value == 5;
        job.tables++;
        _exit(!(found && gpureduce_call(client, &job) == GPUREDUCE_STALE));
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(every_job_of_a_table_takes_ordinary_memory)
{
    gpureduce_array table = new_table("staged", GPUREDUCE_KEYED, GPUREDUCE_F32, 1, 0);
    int64_t ids[] = {INT64_MIN, -1, 5};
    float values[] = {1, 2, 3};
    gpureduce_array index = gpureduce_array_at(ids, GPUREDUCE_I64, 3, 1);
    gpureduce_array rows = gpureduce_array_at(values, GPUREDUCE_F32, 3, 1);
    gpureduce_array first = gpureduce_array_at(ids, GPUREDUCE_I64, 1, 1);
    int32_t present[3];
    int64_t keys[3];
    int64_t count = 0;
    gpureduce_job jobs[] = {
        indexed_job(GPUREDUCE_SET, table, index, rows),
        indexed_job(GPUREDUCE_ADD, table, index, rows),
        lookup_of(&table, 1, index, rows),
        indexed_job(GPUREDUCE_DELETE, table, first, (gpureduce_array){0}),
        indexed_job(GPUREDUCE_CONTAINS, gpureduce_array_at(present, GPUREDUCE_I32, 3, 1), index,
                    table),
        indexed_job(GPUREDUCE_KEYS, gpureduce_array_at(keys, GPUREDUCE_I64, 3, 1),
                    (gpureduce_array){0}, table)};
    jobs[5].count = gpureduce_array_at(&count, GPUREDUCE_I64, 1, 1);
    gpureduce_allow_staging(client);
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        OK(gpureduce_call(client, &jobs[i]));
    assert_memory_equal(values, ((float[]){2, 4, 6}), sizeof values);
    assert_memory_equal(present, ((int32_t[]){0, 1, 1}), sizeof present);
    assert_true(count == 2 && keys[0] * keys[1] == -5 && keys[2] == 0);
}

TEST(a_set_keeps_the_other_rows_of_ordinary_memory)
{
    int64_t rows[] = {10, 20, 30};
    gpureduce_job job = indexed_job(GPUREDUCE_SET, gpureduce_array_at(rows, GPUREDUCE_I64, 3, 1),
                                    new_series(1, 1), new_series(99, 1));
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_INVALID, "set needs it in one");
    gpureduce_allow_staging(client);
    OK(gpureduce_call(client, &job));
    assert_memory_equal(rows, ((int64_t[]){10, 99, 30}), sizeof rows);
}

/* No row's size here divides a piece of a stream, and the last array is too large to lease. */
TEST(packed_rows_are_put_and_got_as_bytes)
{
    static const gpureduce_array shapes[] = {{.dtype = GPUREDUCE_INT4, .rows = 1, .cols = 2},
                                             {.dtype = GPUREDUCE_INT8, .rows = 2, .cols = 65535},
                                             {.dtype = GPUREDUCE_INT4, .rows = 3001, .cols = 6},
                                             {.dtype = GPUREDUCE_INT8, .rows = 170003, .cols = 93}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        gpureduce_array source = shapes[i];
        gpureduce_array named;
        uint64_t bytes = gr_array_bytes(&source);
        uint8_t *back = calloc(2, bytes);
        source.data = back + bytes;
        /* Bytes below 0x7C make finite scales. */
        for (uint64_t at = 0; at < bytes; at++)
            back[bytes + at] = (uint8_t)(at % 113);
        OK(gpureduce_put(client, "packed", &source, 0));
        OK(gpureduce_open(client, "packed", &named));
        assert_int_equal(gpureduce_buffer_flags(named.buffer), GPUREDUCE_TABLE);
        OK(gpureduce_get(client, &named, back, 0));
        assert_int_equal(memcmp(back, source.data, bytes), 0);
        free(back);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLIENT_TEST(an_opened_name_says_what_it_is),
        CLIENT_TEST(bad_options_make_no_table),
        CLIENT_TEST(publishing_names_the_array_itself),
        CLIENT_TEST(a_lookup_neither_changes_nor_keeps_the_callers_list),
        CLIENT_TEST(a_table_outlives_a_fork_but_not_a_indexed_job_kind),
        CLIENT_TEST(every_job_of_a_table_takes_ordinary_memory),
        CLIENT_TEST(a_set_keeps_the_other_rows_of_ordinary_memory),
        CLIENT_TEST(packed_rows_are_put_and_got_as_bytes),
    };
    return run_both_ways(tests, sizeof tests / sizeof *tests, NULL);
}
