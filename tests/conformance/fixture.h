/* What the tests with fixed inputs share: one daemon, one client, and arrays written as lists. */
#ifndef GR_TESTS_CONFORMANCE_FIXTURE_H
#define GR_TESTS_CONFORMANCE_FIXTURE_H

#include "tests/conformance/elements.h"
#include "tests/support/client.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define GR_CASE(name) static void name(void **state __attribute__((unused)))

extern gr_test_daemon gr_daemon;
extern gpureduce_client *gr_client;
extern gpureduce_memory gr_memory; /* where gr_run() and gr_put_in_place() put arrays */

void gr_fixture_start(const char *const *daemon_arguments);
void gr_fixture_stop(void);

#define assert_status(call, status) gr_assert_status((call), (status), __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, GPUREDUCE_OK)
void gr_assert_status(gpureduce_status got, gpureduce_status wanted, const char *file, int line);

#define GR_LIST(...)                                                                               \
    (const double[]){__VA_ARGS__}, sizeof((const double[]){__VA_ARGS__}) / sizeof(double)

/* A vector in host memory: of these values, or of `count` times one value. */
#define GR_VECTOR(dtype, ...) gr_vector((dtype), GR_LIST(__VA_ARGS__))
gpureduce_array gr_vector(gpureduce_dtype dtype, const double *values, size_t count);
gpureduce_array gr_repeated(gpureduce_dtype dtype, double value, uint64_t count);

/* Compares exactly; NaN matches NaN alone. */
#define assert_values(array, ...)                                                                  \
    gr_assert_values((array), GR_LIST(__VA_ARGS__), __FILE__, __LINE__)
void gr_assert_values(const gpureduce_array *array, const double *values, size_t count,
                      const char *file, int line);

/* The daemon frees memory a little after it is told to. The second waits until it holds no more
 * than this, in host and device buffers together. */
double gr_bytes_held(void);
void gr_await_bytes_held(double most);

void gr_copy(const gpureduce_array *to, const gpureduce_array *from);

/* The array itself, or a copy on the device. */
gpureduce_array gr_put_in_place(gpureduce_array array);

/* Runs a job of host arrays, on copies of them if gr_memory is the device. */
gpureduce_status gr_run(const gpureduce_job *job);

/* Gives the job an `out` of `groups` rows that holds neither 0 nor 1, and runs it. */
const gpureduce_array *gr_result(gpureduce_job *job, uint64_t groups);

#endif
