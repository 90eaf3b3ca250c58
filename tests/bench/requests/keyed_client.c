/* bench-keyed SEED ROWS WAY: a worker whose request reads one large table, with the ids and the
 * result in device memory. WAY is one of these:
 *
 *   find      tests for a quarter as many keys as the table has
 *   keyed     sums bags of rows, by their keys
 *   numbered  sums the same bags in a table that is not keyed
 *
 * Only the first answer is checked, since the daemon would fall asleep during each later check.
 */
#include "tests/bench/requests/connection.h"
#include "tests/bench/requests/problem.h"
#include "tests/bench/requests/worker.h"

#include <string.h>

/* The table is filled in so many chunks, and has so many rows for each bag that is looked up. */
enum { CHUNKS = 64, ROWS_PER_BAG = 1024, BAG = 64, ABSENT_ONE_IN = 1024 };

static gpureduce_client *client;
static gpureduce_array table;
static gpureduce_job job;
static size_t rows, width;
static bool keyed, checked;
static void *wanted;

/* Both steps can be undone, so no two rows have the same key. */
static int64_t id_of(uint64_t row)
{
    uint64_t product = row * UINT64_C(0x9e3779b97f4a7c15);
    return (int64_t)(keyed ? product ^ product >> 29 : row);
}

/* Each chunk starts one row further on in the same values, and this gives a row's place in those.
 */
static int32_t source_of(size_t row)
{
    size_t chunk = rows / CHUNKS;
    return (int32_t)(row % chunk + row / chunk);
}

static gpureduce_array on_device(gpureduce_array host)
{
    gpureduce_array copy = gr_bench_device_array(client, host.dtype, host.rows, host.cols);
    gr_bench_copy(client, host, copy);
    return copy;
}

static void fill_table(void)
{
    gpureduce_table_options options = {.size = sizeof options,
                                       .flags = keyed ? GPUREDUCE_KEYED : 0,
                                       .dtype = GPUREDUCE_F32,
                                       .width = (uint32_t)width,
                                       .rows = rows};
    gr_bench_require(gpureduce_table_new(client, "bench-keyed", &options, &table));
    size_t chunk = rows / CHUNKS;
    gpureduce_array values = gr_bench_host_array(client, GPUREDUCE_F32, chunk + CHUNKS, width);
    for (size_t i = 0; i < values.rows * width; i++)
        ((float *)values.data)[i] =
            gr_problem_table_value((int32_t)(i / width), (int32_t)(i % width));

    gpureduce_array ids = gr_bench_host_array(client, GPUREDUCE_I64, chunk, 1);
    gpureduce_job set = gpureduce_job_of(GPUREDUCE_SET, GPUREDUCE_SUM);
    set.x = on_device(values);
    set.x.rows = chunk;
    set.index = ids;
    set.out = table;
    for (size_t first = 0; first < rows; first += chunk) {
        for (size_t i = 0; i < chunk; i++)
            ((int64_t *)ids.data)[i] = id_of(first + i);
        gr_bench_require(gpureduce_call(client, &set));
        set.x.offset += width * sizeof(float);
    }
}

/* A few of the keys are absent, so that the answer is not all ones. */
static void draw_find(gr_random *random)
{
    gpureduce_array ids = gr_bench_host_array(client, GPUREDUCE_I64, rows / 4, 1);
    int32_t *found = wanted = gr_worker_allocate(ids.rows * sizeof *found);
    for (size_t e = 0; e < ids.rows; e++) {
        found[e] = !gr_random_one_in(random, ABSENT_ONE_IN);
        ((int64_t *)ids.data)[e] = id_of(gr_random_below(random, rows) + (found[e] ? 0 : rows));
    }
    job = gpureduce_job_of(GPUREDUCE_CONTAINS, GPUREDUCE_SUM);
    job.x = table;
    job.index = on_device(ids);
    job.out = gr_bench_device_array(client, GPUREDUCE_I32, ids.rows, 1);
}

static void draw_lookup(gr_random *random)
{
    gpureduce_array ids = gr_bench_host_array(client, GPUREDUCE_I64, rows / ROWS_PER_BAG, BAG);
    float *sums = wanted = gr_worker_allocate(ids.rows * width * sizeof *sums);
    for (size_t e = 0; e < ids.rows * BAG; e++) {
        size_t row = gr_random_below(random, rows);
        ((int64_t *)ids.data)[e] = id_of(row);
        int32_t source = source_of(row);
        for (size_t col = 0; col < width; col++)
            sums[e / BAG * width + col] += gr_problem_table_value(source, (int32_t)col);
    }
    job = gpureduce_job_of(GPUREDUCE_LOOKUP, GPUREDUCE_SUM);
    job.tables = &table;
    job.table_count = 1;
    job.index = on_device(ids);
    job.out = gr_bench_device_array(client, GPUREDUCE_F32, ids.rows, width);
}

void gr_workload_open(int count, char **arguments)
{
    if (count != 3)
        gr_worker_fail("usage: bench-keyed SEED ROWS WAY");
    gr_random random = {gr_worker_count(arguments[0])};
    bool finds = strcmp(arguments[2], "find") == 0;
    rows = gr_worker_count(arguments[1]);
    width = finds ? 1 : GR_PROBLEM_WIDTH;
    keyed = strcmp(arguments[2], "numbered") != 0;
    client = gr_bench_connect();
    fill_table();
    (finds ? draw_find : draw_lookup)(&random);
}

void gr_workload_vary(void) {}

void gr_workload_request(void)
{
    gr_bench_require(gpureduce_call(client, &job));
}

bool gr_workload_is_right(void)
{
    if (checked)
        return true;
    checked = true;
    gpureduce_array got = gr_bench_host_array(client, job.out.dtype, job.out.rows, job.out.cols);
    gr_bench_copy(client, job.out, got);
    return memcmp(got.data, wanted, gr_problem_bytes(&got)) == 0;
}

void gr_workload_close(void)
{
    gr_bench_require(gpureduce_remove(client, "bench-keyed"));
    gpureduce_close(client);
}
