/* The daemon runs an internal task for itself. It takes its turns as a client of its own. */
#ifndef GR_SERVER_SCHEDULE_INTERNAL_TASK_H
#define GR_SERVER_SCHEDULE_INTERNAL_TASK_H

#include "server/schedule/scheduler.h"

typedef struct gr_internal_task gr_internal_task;

/* Is told that an internal task's job has ended, or that its hold has begun. `error` is NULL unless
 * the job failed. It must not call into the scheduler. */
typedef void gr_internal_task_fn(gr_internal_task *task, const gr_error *error);

struct gr_internal_task {
    gr_scheduler *scheduler;
    gr_internal_task_fn *done;
    gr_connection_queue queue;
    gr_queued_task queued;
    gr_chain chain;
    gr_job step;
    gr_range_lock lock;
};

void gr_internal_task_init(gr_internal_task *task, gr_scheduler *scheduler,
                           gr_internal_task_fn *done);

/* Runs a job whose arrays are addresses, with all of `locked` locked for reading or writing. That
 * may be NULL. The caller keeps the memory alive. */
void gr_internal_task_run(gr_internal_task *task, const gr_job *job, gr_buffer *locked,
                          gr_access access);

/* Takes such a lock and runs nothing. The hold lasts until gr_internal_task_release(). */
void gr_internal_task_hold(gr_internal_task *task, gr_buffer *locked, gr_access access);
void gr_internal_task_release(gr_internal_task *task);

#endif
