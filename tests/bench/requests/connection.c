#include "tests/bench/requests/connection.h"

#include "tests/bench/requests/problem.h"
#include "tests/bench/requests/worker.h"

void gr_bench_require(gpureduce_status status)
{
    if (status != GPUREDUCE_OK)
        gr_worker_fail("%s: %s", gpureduce_status_name(status), gpureduce_last_error());
}

gpureduce_client *gr_bench_connect(void)
{
    gpureduce_client *client = NULL;
    gpureduce_options options = {.size = sizeof options, .flags = GPUREDUCE_NO_RECONNECT};
    gr_bench_require(gpureduce_connect(&options, &client));
    return client;
}

gpureduce_array gr_bench_host_array(gpureduce_client *client, gpureduce_dtype dtype, uint64_t rows,
                                    uint64_t cols)
{
    gpureduce_array array = gpureduce_array_at(NULL, dtype, rows, cols);
    gpureduce_buffer *buffer = NULL;
    gr_bench_require(
        gpureduce_buffer_new(client, GPUREDUCE_HOST, gr_problem_bytes(&array), &buffer));
    array.data = gpureduce_buffer_data(buffer);
    return array;
}

gpureduce_array gr_bench_device_array(gpureduce_client *client, gpureduce_dtype dtype,
                                      uint64_t rows, uint64_t cols)
{
    gpureduce_array array = gpureduce_array_at(NULL, dtype, rows, cols);
    gr_bench_require(
        gpureduce_buffer_new(client, GPUREDUCE_DEVICE, gr_problem_bytes(&array), &array.buffer));
    return array;
}

void gr_bench_copy(gpureduce_client *client, gpureduce_array from, gpureduce_array to)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = from;
    job.out = to;
    gr_bench_require(gpureduce_call(client, &job));
}
