/* Lets run.py call the CPU back end on NumPy's own f32 arrays. */
#include "proto/job/check.h"
#include "tests/cpu/driver.h"

#include <string.h>

GPUREDUCE_API void gr_bench_open(unsigned threads);
GPUREDUCE_API void gr_bench_close(void);

/* Sums by the named operation, and returns the status. `index` is i32, or NULL. */
GPUREDUCE_API int gr_bench_run(const char *operation, void *x, uint64_t rows, uint64_t cols,
                               void *index, void *out, uint64_t out_rows);

static gr_driver driver;

void gr_bench_open(unsigned threads)
{
    gr_driver_open(&driver, threads, 0);
}

void gr_bench_close(void)
{
    gr_driver_close(&driver);
}

int gr_bench_run(const char *operation, void *x, uint64_t rows, uint64_t cols, void *index,
                 void *out, uint64_t out_rows)
{
    gr_job step = {0};
    gr_task task = {.steps = &step, .step_count = 1};
    gpureduce_job job = gpureduce_job_of(
        gr_word_find(&gr_operation_words, operation, strlen(operation)), GPUREDUCE_SUM);
    job.x = gpureduce_array_at(x, GPUREDUCE_F32, rows, cols);
    job.out = gpureduce_array_at(out, GPUREDUCE_F32, out_rows, cols);
    if (index)
        job.index = gpureduce_array_at(index, GPUREDUCE_I32, rows, 1);
    gr_job_init(&step, &job);
    if (gr_job_check(&job, &task.error) || gr_job_place(&step, &task.error))
        return (int)task.error.status;
    return (int)gr_driver_finish(&driver, &task);
}
