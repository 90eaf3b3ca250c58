/* Lets run.py call the CPU back end on NumPy's own f32 arrays. */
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
    gr_step step = {0};
    gr_task task = {.steps = &step, .step_count = 1};
    step.job = gpureduce_job_of(gr_operation_find(operation, strlen(operation)), GPUREDUCE_SUM);
    step.job.x = gpureduce_array_at(x, GPUREDUCE_F32, rows, cols);
    step.job.out = gpureduce_array_at(out, GPUREDUCE_F32, out_rows, cols);
    if (index)
        step.job.index = gpureduce_array_at(index, GPUREDUCE_I32, rows, 1);
    if (gr_job_check(&step.job, &task.error) || gr_job_place(&step.job, &task.error))
        return (int)task.error.status;
    return (int)gr_driver_finish(&driver, &task);
}
