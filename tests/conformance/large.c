/* Arrays past 2^32 elements, and host arrays larger than the GPU's free memory. They take up to
 * 17 GiB, so they run only if $GPUREDUCE_TEST_LARGE is set.
 *
 * The long arrays stay on the device, where new memory is zero, and only single elements travel. */
#include "tests/conformance/fixture.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define LAST (UINT64_C(1) << 32)

static gpureduce_array on_device(gpureduce_dtype dtype, uint64_t rows)
{
    gpureduce_array array;
    assert_ok(gpureduce_array_new(gr_client, GPUREDUCE_DEVICE, dtype, rows, 1, &array));
    return array;
}

static gpureduce_array element(const gpureduce_array *array, uint64_t at)
{
    return gpureduce_array_in(array->buffer, at * gr_dtype_size(array->dtype), array->dtype, 1, 1);
}

static void poke(const gpureduce_array *array, uint64_t at, double value)
{
    gpureduce_array source = GR_VECTOR(array->dtype, value);
    gpureduce_array target = element(array, at);
    gr_copy(&target, &source);
}

static int64_t peek(const gpureduce_array *array, uint64_t at)
{
    gpureduce_array source = element(array, at);
    gpureduce_array target = GR_VECTOR(array->dtype, 77);
    gr_copy(&target, &source);
    return (int64_t)gr_load_element(&target, 0);
}

/* A job on 2^32 + 1 f16 elements, all zero but the first and the last, which are 1. */
static gpureduce_job long_job(gpureduce_operation operation, gpureduce_operator op)
{
    static gpureduce_array x;
    if (!x.buffer) {
        x = on_device(GPUREDUCE_F16, LAST + 1);
        poke(&x, 0, 1);
        poke(&x, LAST, 1);
    }
    gpureduce_job job = gpureduce_job_of(operation, op);
    job.x = x;
    return job;
}

GR_CASE(scan_past_32_bits)
{
    gpureduce_job job = long_job(GPUREDUCE_SCAN, GPUREDUCE_SUM);
    job.out = on_device(GPUREDUCE_F16, LAST + 1);
    assert_ok(gr_run(&job));
    assert_int_equal(peek(&job.out, 0), 1);
    assert_int_equal(peek(&job.out, LAST - 1), 1);
    assert_int_equal(peek(&job.out, LAST), 2);

    job.flags = GPUREDUCE_REVERSE | GPUREDUCE_EXCLUSIVE;
    assert_ok(gr_run(&job));
    assert_int_equal(peek(&job.out, 0), 1);
    assert_int_equal(peek(&job.out, LAST), 0);
    double held = gr_bytes_held();
    gpureduce_buffer_free(job.out.buffer);
    gr_await_bytes_held(held - (double)gr_array_bytes(&job.out));
}

GR_CASE(reduce_past_32_bits)
{
    gpureduce_job job = long_job(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    assert_values(gr_result(&job, 1), 2);
    job.op = GPUREDUCE_ARGMAX;
    poke(&job.x, 0, 0);
    const gpureduce_array *position = gr_result(&job, 1);
    poke(&job.x, 0, 1);
    assert_values(position, (double)LAST);
}

GR_CASE(segment_past_32_bits)
{
    gpureduce_job job = long_job(GPUREDUCE_SEGMENT, GPUREDUCE_ARGMAX);
    job.offsets = GR_VECTOR(GPUREDUCE_I64, 0, 1, (double)LAST + 1);
    assert_values(gr_result(&job, 2), 0, (double)LAST);
}

GR_CASE(gather_past_32_bits)
{
    gpureduce_job job = long_job(GPUREDUCE_GATHER, GPUREDUCE_SUM);
    job.index = GR_VECTOR(GPUREDUCE_I64, (double)LAST, (double)LAST - 1, 1);
    assert_values(gr_result(&job, 3), 1, 0, 0);
}

GR_CASE(histogram_past_32_bits)
{
    gpureduce_job job = long_job(GPUREDUCE_HISTOGRAM, GPUREDUCE_SUM);
    job.hi = 4;
    assert_values(gr_result(&job, 2), (double)LAST + 1, 0);
}

GR_CASE(the_most_bins)
{
    if (strcmp(gr_test_backend(), "cuda") != 0)
        skip();
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_BINCOUNT, GPUREDUCE_SUM);
    job.x = GR_VECTOR(GPUREDUCE_I32, INT32_MAX - 1, 0, INT32_MAX - 1);
    job.out = on_device(GPUREDUCE_I64, (uint64_t)INT32_MAX + 1);
    assert_status(gr_run(&job), GPUREDUCE_UNSUPPORTED);
    job.out.rows = INT32_MAX;
    assert_ok(gr_run(&job));
    assert_int_equal(peek(&job.out, 0), 1);
    assert_int_equal(peek(&job.out, INT32_MAX - 1), 2);
    double held = gr_bytes_held();
    gpureduce_buffer_free(job.out.buffer);
    gr_await_bytes_held(held - 8 * ((double)INT32_MAX + 1));
}

/* The same elements but the last, as 2^24 rows. */
GR_CASE(scatter_past_32_bits)
{
    enum { COLS = 256 };
    gpureduce_job job = long_job(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.x = gpureduce_array_in(job.x.buffer, 2, GPUREDUCE_F16, LAST / COLS, COLS);
    job.index = on_device(GPUREDUCE_I32, job.x.rows);
    poke(&job.index, job.x.rows - 1, 1);
    const gpureduce_array *sums = gr_result(&job, 2);
    for (uint64_t at = 0; at < 2 * COLS; at++)
        assert_true(gr_load_element(sums, at) == (at == 2 * COLS - 1));
}

/* Nearly the most groups that a GPU deals into bins. Each is visited once, as STEP is prime. */
GR_CASE(the_most_groups_in_bins)
{
    enum { GROUPS = 44500000, STEP = 611953 };
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_SUM);
    job.x = gr_repeated(GPUREDUCE_F32, 0, GROUPS);
    job.index = gr_repeated(GPUREDUCE_I32, 0, GROUPS);
    for (uint64_t e = 0; e < GROUPS; e++) {
        gr_store_element(&job.index, e, e * STEP % GROUPS);
        gr_store_element(&job.x, e, e * STEP % GROUPS % 9973);
    }
    gr_memory = GPUREDUCE_DEVICE;
    const float *sums = gr_result(&job, GROUPS)->data;
    gr_memory = GPUREDUCE_HOST;
    for (int group = 0; group < GROUPS; group++)
        if (sums[group] != (float)(group % 9973))
            fail_msg("group %d is wrong", group);
}

enum { SPARE_BYTES = 768 << 20, PIECE_BYTES = 256 << 20, WIDTH = 64 };

/* Takes all device memory but about SPARE_BYTES, for as long as the returned client lives. */
static gpureduce_client *fill_device(void)
{
    gpureduce_client *hog = gr_test_connect(&gr_daemon, 0);
    gpureduce_buffer *spare = NULL;
    assert_ok(gpureduce_buffer_new(hog, GPUREDUCE_DEVICE, SPARE_BYTES, &spare));
    for (uint64_t bytes = UINT64_C(16) << 30; bytes >= PIECE_BYTES;) {
        gpureduce_buffer *piece = NULL;
        gpureduce_status status = gpureduce_buffer_new(hog, GPUREDUCE_DEVICE, bytes, &piece);
        if (status != GPUREDUCE_OK && status != GPUREDUCE_LIMIT)
            assert_status(status, GPUREDUCE_NO_MEMORY);
        /* A quota that refuses a small piece would leave the device far from full. */
        if (status != GPUREDUCE_OK && bytes == PIECE_BYTES)
            assert_status(status, GPUREDUCE_NO_MEMORY);
        if (status != GPUREDUCE_OK)
            bytes /= 2;
    }
    double full = gr_bytes_held();
    gpureduce_buffer_free(spare);
    gr_await_bytes_held(full - SPARE_BYTES);
    return hog;
}

GR_CASE(host_arrays_larger_than_free_device_memory)
{
    enum { COUNT = 1 << 28, ROWS = COUNT / WIDTH, GROUPS = 1024 };
    if (strcmp(gr_test_backend(), "cuda") != 0)
        skip();
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = gr_repeated(GPUREDUCE_F64, 1, COUNT);
    gpureduce_array running = gr_repeated(GPUREDUCE_F64, 77, COUNT);
    gpureduce_array index = gr_repeated(GPUREDUCE_I32, 0, ROWS);
    for (uint64_t row = 0; row < ROWS; row++)
        gr_store_element(&index, row, row % GROUPS);
    gpureduce_client *hog = fill_device();

    assert_values(gr_result(&job, 1), COUNT);

    job.operation = GPUREDUCE_SCAN;
    job.out = running;
    assert_ok(gr_run(&job));
    for (uint64_t at = 0; at < COUNT; at++)
        if (((double *)running.data)[at] != (double)(at + 1))
            fail_msg("the scan is wrong at %zu", (size_t)at);

    job.operation = GPUREDUCE_SCATTER;
    job.x.rows = ROWS;
    job.x.cols = WIDTH;
    job.index = index;
    for (int deterministic = 0; deterministic < 2; deterministic++) {
        job.flags = deterministic ? GPUREDUCE_DETERMINISTIC : 0;
        const gpureduce_array *sums = gr_result(&job, GROUPS);
        for (uint64_t at = 0; at < GROUPS * WIDTH; at++)
            assert_true(gr_load_element(sums, at) * GROUPS == ROWS);
    }
    gpureduce_close(hog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scan_past_32_bits),
        cmocka_unit_test(reduce_past_32_bits),
        cmocka_unit_test(segment_past_32_bits),
        cmocka_unit_test(gather_past_32_bits),
        cmocka_unit_test(histogram_past_32_bits),
        cmocka_unit_test(the_most_bins),
        cmocka_unit_test(scatter_past_32_bits),
        cmocka_unit_test(the_most_groups_in_bins),
        cmocka_unit_test(host_arrays_larger_than_free_device_memory),
    };
    const char *const unlimited[] = {"--max-device-bytes=1024T",
                                     "--max-device-bytes-per-user=1024T",
                                     "--max-device-bytes-per-connection=1024T", NULL};
    if (!getenv("GPUREDUCE_TEST_LARGE"))
        errx(GR_TEST_SKIPPED, "skipped: set GPUREDUCE_TEST_LARGE=1 to run it");
    gr_fixture_start(unlimited);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    gr_fixture_stop();
    return failures != 0;
}
