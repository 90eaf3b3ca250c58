/* Arrays made here last until the client is closed. */
#include "tests/conformance/fixture.h"

#include "tests/support/fields.h"

#include <math.h>
#include <poll.h>
#include <string.h>

gr_test_daemon gr_daemon;
gpureduce_client *gr_client;
gpureduce_memory gr_memory;

void gr_fixture_start(const char *const *daemon_arguments)
{
    gr_test_daemon_start(&gr_daemon, daemon_arguments);
    gr_client = gr_test_connect(&gr_daemon, 0);
}

void gr_fixture_stop(void)
{
    gpureduce_close(gr_client);
    gr_test_daemon_stop(&gr_daemon);
}

void gr_assert_status(gpureduce_status got, gpureduce_status wanted, const char *file, int line)
{
    if (got != wanted)
        fail_msg("%s:%d: got %s (%s), wanted %s", file, line, gpureduce_status_name(got),
                 got ? gpureduce_last_error() : "no error", gpureduce_status_name(wanted));
}

gpureduce_array gr_repeated(gpureduce_dtype dtype, double value, uint64_t count)
{
    gpureduce_array array;
    assert_ok(gpureduce_array_new(gr_client, GPUREDUCE_HOST, dtype, count, 1, &array));
    if (count > 0)
        gr_store_element(&array, 0, value);
    size_t bytes = gr_array_bytes(&array);
    for (size_t done = gr_dtype_size(dtype); done < bytes; done *= 2)
        memcpy((char *)array.data + done, array.data, done < bytes - done ? done : bytes - done);
    return array;
}

gpureduce_array gr_vector(gpureduce_dtype dtype, const double *values, size_t count)
{
    gpureduce_array array = gr_repeated(dtype, 0, count);
    for (size_t i = 0; i < count; i++)
        gr_store_element(&array, i, values[i]);
    return array;
}

void gr_assert_values(const gpureduce_array *array, const double *values, size_t count,
                      const char *file, int line)
{
    assert_int_equal(gr_array_elements(array), count);
    for (size_t i = 0; i < count; i++) {
        double got = (double)gr_load_element(array, i);
        if (got != values[i] && !(isnan(got) && isnan(values[i])))
            fail_msg("%s:%d: element %zu is %.17g, wanted %.17g", file, line, i, got, values[i]);
    }
}

double gr_bytes_held(void)
{
    return gr_test_counter(gr_client, "gpureduce_pinned_bytes") +
           gr_test_counter(gr_client, "gpureduce_device_bytes");
}

void gr_await_bytes_held(double most)
{
    for (int naps = 0; naps < 6000 && gr_bytes_held() > most; naps++)
        poll(NULL, 0, 10);
    assert_true(gr_bytes_held() <= most);
}

void gr_copy(const gpureduce_array *to, const gpureduce_array *from)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = *from;
    job.out = *to;
    assert_ok(gpureduce_call(gr_client, &job));
}

gpureduce_array gr_put_in_place(gpureduce_array array)
{
    gpureduce_array placed = array;
    if (gr_memory == GPUREDUCE_DEVICE && array.dtype != GPUREDUCE_PLAN) {
        assert_ok(gpureduce_array_new(gr_client, gr_memory, array.dtype, array.rows, array.cols,
                                      &placed));
        gr_copy(&placed, &array);
    }
    return placed;
}

gpureduce_status gr_run(const gpureduce_job *job)
{
    gpureduce_job placed = *job;
    GR_EACH_FIELD (field, gr_fields_present(job))
        *gr_field_array(&placed, field) = gr_put_in_place(*gr_field_array(job, field));
    gpureduce_status status = gpureduce_call(gr_client, &placed);
    GR_EACH_FIELD (field, gr_fields_present(job)) {
        const gpureduce_array *original = gr_field_array(job, field);
        const gpureduce_array *copy = gr_field_array(&placed, field);
        if (copy->buffer == original->buffer)
            continue;
        if (gr_fields_written(job) & GR_BIT(field))
            gr_copy(original, copy);
        gpureduce_buffer_free(copy->buffer);
    }
    return status;
}

const gpureduce_array *gr_result(gpureduce_job *job, uint64_t groups)
{
    gpureduce_array shape = {0};
    assert_ok(gpureduce_job_output(job, groups, &shape));
    job->out = gr_repeated(shape.dtype, 77, gr_array_elements(&shape));
    job->out.rows = shape.rows;
    job->out.cols = shape.cols;
    assert_ok(gr_run(job));
    return &job->out;
}
