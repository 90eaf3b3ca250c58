/* Threads are started for each large job and end with it, so nothing is left to survive a fork. */
#include "client/python/launcher/cpu.h"

#include "kernels/cpu/compile.h"
#include "proto/job/check.h"

#include <pthread.h>

enum {
    MAX_THREADS = 64,
    /* Summing this many elements takes several times as long as starting a thread. */
    ELEMENTS_PER_THREAD = 1 << 20
};

static PyObject *get_num_threads;

/* A run, and what its threads share. */
typedef struct team {
    gr_cpu_run run;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} team;

bool gr_cpu_launch_setup(PyObject *torch)
{
    get_num_threads = PyObject_GetAttrString(torch, "get_num_threads");
    return get_num_threads != NULL;
}

static void *run_parts(void *argument)
{
    team *shared = argument;
    pthread_mutex_lock(&shared->lock);
    while (!gr_cpu_done(&shared->run)) {
        gr_cpu_part part;
        if (!gr_cpu_begin_part(&shared->run, &part)) {
            pthread_cond_wait(&shared->changed, &shared->lock);
            continue;
        }
        pthread_mutex_unlock(&shared->lock);
        gr_cpu_run_part(&shared->run, &part);
        pthread_mutex_lock(&shared->lock);
        unsigned phase = shared->run.phase;
        gr_cpu_end_part(&shared->run, &part);
        if (shared->run.phase != phase)
            pthread_cond_broadcast(&shared->changed);
    }
    pthread_mutex_unlock(&shared->lock);
    return NULL;
}

/* The calling thread is one of `threads`, so the run ends even if no other can be started. */
static void run_on_threads(team *shared, long threads)
{
    pthread_t others[MAX_THREADS];
    long started = 0;
    while (started + 1 < threads && !pthread_create(&others[started], NULL, run_parts, shared))
        started++;
    run_parts(shared);
    while (started)
        pthread_join(others[--started], NULL);
}

/* Returns -1 after an exception. */
static long threads_for(const gpureduce_job *job)
{
    double useful = fmin(gr_job_elements_touched(job) / ELEMENTS_PER_THREAD, MAX_THREADS);
    if (useful < 2)
        return 1;
    PyObject *number = PyObject_CallNoArgs(get_num_threads);
    long allowed = number ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    return allowed < (long)useful ? allowed : (long)useful;
}

bool gr_cpu_launch(gr_launch *launch)
{
    gr_job job;
    gr_error error;
    if (!gr_launch_make_out(launch))
        return false;
    gr_job_init(&job, &launch->job);
    if (gr_job_check_listed(&job.fields, &job.operands, &error) || gr_job_place(&job, &error))
        return gr_raise(error.status, "%s", error.message);

    team shared = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    uint64_t bytes = gr_cpu_compile(&shared.run, gr_cpu_simd(), &job.fields, NULL, 0);
    void *scratch = NULL;
    long threads = threads_for(&job.fields);
    if (threads < 0 || !gr_launch_scratch(launch, bytes, &scratch))
        return false;
    if (scratch)
        gr_cpu_compile(&shared.run, gr_cpu_simd(), &job.fields, scratch, bytes);

    PyThreadState *python = PyEval_SaveThread();
    run_on_threads(&shared, threads);
    PyEval_RestoreThread(python);
    return !shared.run.fault.code || gr_raise_fault(&shared.run.fault);
}
