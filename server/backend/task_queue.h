/* A first-in, first-out queue of tasks, linked by their `next` fields. All zero is an empty
 * queue. */
#ifndef GR_SERVER_BACKEND_TASK_QUEUE_H
#define GR_SERVER_BACKEND_TASK_QUEUE_H

#include "server/backend/backend.h"

static inline void gr_task_push(gr_task_queue *queue, gr_task *task)
{
    task->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = task;
    queue->last = task;
}

static inline gr_task *gr_task_pop(gr_task_queue *queue)
{
    gr_task *task = queue->first;
    if (task)
        queue->first = task->next;
    return task;
}

#endif
