/* Short initialisers for jobs whose arrays have no memory. */
#ifndef GR_TESTS_UNIT_JOBS_H
#define GR_TESTS_UNIT_JOBS_H

#include "proto/job/check.h"
#include "tests/support/unit.h"

#define A(type, height, width)                                                                     \
    {                                                                                              \
        .dtype = GPUREDUCE_##type, .rows = (height), .cols = (width)                               \
    }
#define JOB(name, ...)                                                                             \
    {                                                                                              \
        .operation = GPUREDUCE_##name, __VA_ARGS__                                                 \
    }
#define MATRIX .x = A(F32, 6, 2)
#define INDEXED MATRIX, .index = A(I32, 6, 1)

typedef struct gr_refusal {
    gpureduce_job job;
    const char *message; /* a part of it */
} gr_refusal;

static inline void gr_assert_refused(const gr_refusal *cases, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        gr_error error = {0};
        gpureduce_status status = gr_job_check(&cases[i].job, &error);
        assert_contains(error.message, cases[i].message);
        assert_int_equal(status, GPUREDUCE_INVALID);
    }
}

#endif
