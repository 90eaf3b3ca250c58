/* Runs conformance trials on the CPU kernels within this process. Trials alternate between two ways
 * of running, whose results must be bit-identical. One uses the back end's threads. The other uses
 * one thread and the portable loops, runs parts in reverse order, and gives the job exactly the
 * scratch memory that it asked for, filled with garbage. */
#include "kernels/cpu/compile.h"
#include "tests/conformance/runner.h"
#include "tests/cpu/driver.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 3, MAX_OPEN_PARTS = 8 };

const char gr_runner_usage[] = "";

struct gr_runner {
    gr_driver driver;
};

static gpureduce_fault run_backwards(const gpureduce_job *job)
{
    gr_cpu_run run;
    uint64_t bytes = gr_cpu_compile(&run, &gr_simd_portable, job, NULL, 0);
    void *scratch = gr_must_allocate(bytes + 1, 1);
    memset(scratch, 0xc3, bytes);
    gr_cpu_compile(&run, &gr_simd_portable, job, scratch, bytes);
    while (!gr_cpu_done(&run)) {
        gr_cpu_part parts[MAX_OPEN_PARTS];
        size_t count = 0;
        while (count < MAX_OPEN_PARTS && gr_cpu_begin_part(&run, &parts[count]))
            count++;
        while (count-- > 0) {
            gr_cpu_run_part(&run, &parts[count]);
            gr_cpu_end_part(&run, &parts[count]);
        }
    }
    free(scratch);
    return run.fault;
}

static void run_trial(gr_runner *runner, gr_trial *trial)
{
    gr_job steps[2] = {0};
    gr_task task = {.steps = steps + !trial->planned, .step_count = 1 + trial->planned};
    gpureduce_array plan = {0};
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    memcpy(trial->after, trial->before, trial->bytes);
    trial->inline_out = false;
    gpureduce_job job = gr_trial_job(trial, trial->after);
    for (size_t i = 0; i < job.table_count; i++) {
        tables[i] = gr_trial_table(trial, i, trial->after);
        job.tables = tables;
    }
    if (trial->planned) {
        plan = gr_trial_plan(trial);
        plan.data = gr_must_allocate(gr_array_bytes(&plan), 1);
        gpureduce_job planning = gr_trial_use_plan(trial, &job, plan);
        gr_job_init(&steps[0], &planning);
    }
    gr_job_init(&steps[1], &job);
    for (size_t i = !trial->planned; i < 2; i++)
        if (gr_job_place(&steps[i], &task.error) != GPUREDUCE_OK)
            errx(1, "%s", task.error.message);

    if ((trial->seed + trial->round) % 2) {
        for (size_t i = 0; i < task.step_count && !task.fault.code; i++)
            task.fault = run_backwards(&task.steps[i].fields);
        trial->status = task.fault.code ? GPUREDUCE_BAD_DATA : GPUREDUCE_OK;
    } else {
        trial->status = gr_driver_finish(&runner->driver, &task);
    }
    trial->fault = task.fault;
    free(plan.data);
}

void gr_runner_run(gr_runner *runner, gr_trial *const *trials, size_t count)
{
    for (size_t i = 0; i < count; i++)
        run_trial(runner, trials[i]);
}

gr_runner *gr_runner_new(void)
{
    gr_runner *runner = gr_must_allocate(1, sizeof *runner);
    gr_driver_open(&runner->driver, THREADS, 0);
    return runner;
}

void gr_runner_free(gr_runner *runner)
{
    gr_driver_close(&runner->driver);
    free(runner);
}

void gr_runners_start(char **arguments)
{
    if (*arguments)
        errx(2, "%s is not an option", *arguments);
}

bool gr_runners_stop(void)
{
    return true;
}
