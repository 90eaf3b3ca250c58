#include "server/schedule/internal_task.h"

static gr_internal_task *internal_task_of(gr_queued_task *queued)
{
    return GR_CONTAINER(queued, gr_internal_task, queued);
}

static bool on_ended(gr_queued_task *queued)
{
    const gr_error *error = &queued->task.error;
    if (queued->chain->step_count)
        internal_task_of(queued)->done(internal_task_of(queued), error->status ? error : NULL);
    return false;
}

static void on_holding(gr_queued_task *queued)
{
    internal_task_of(queued)->done(internal_task_of(queued), NULL);
}

void gr_internal_task_init(gr_internal_task *task, gr_scheduler *scheduler,
                           gr_internal_task_fn *done)
{
    task->scheduler = scheduler;
    task->done = done;
    gr_connection_queue_init(&task->queue, on_ended);
    task->queue.holding = on_holding;
}

static void start(gr_internal_task *task, size_t step_count, gr_buffer *locked, gr_access access)
{
    if (locked)
        task->lock =
            (gr_range_lock){.buffer = locked, .end = locked->bytes, .writes = access & GR_WRITE};
    task->chain = (gr_chain){.steps = &task->step,
                             .step_count = step_count,
                             .locks = &task->lock,
                             .lock_count = locked != NULL};
    gr_scheduler_add(task->scheduler, &task->queue, &task->queued, &task->chain, false);
}

void gr_internal_task_run(gr_internal_task *task, const gr_job *job, gr_buffer *locked,
                          gr_access access)
{
    task->step = *job;
    start(task, 1, locked, access);
}

void gr_internal_task_hold(gr_internal_task *task, gr_buffer *locked, gr_access access)
{
    start(task, 0, locked, access);
}

void gr_internal_task_release(gr_internal_task *task)
{
    gr_scheduler_end(task->scheduler, &task->queued);
}
