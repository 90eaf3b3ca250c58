/* Decides when each task runs. A task is one run of a chain.
 *
 * Ordering comes from range locks. A task queues a lock for each range of a buffer that it touches,
 * and may start once no lock ahead of its own conflicts with it. Two locks conflict if they overlap
 * and either one writes. That one rule keeps a connection's dependent jobs in order, makes each
 * accumulate atomic, and lets no writer starve. The oldest task can always run, so nothing
 * deadlocks.
 *
 * Fairness is by connection. A connection's tasks queue their locks in order, and none does so
 * while an earlier one is blocked. However deep its pipeline is, a connection therefore has only
 * one task waiting for a shared buffer. Connections that have a task ready take turns at the back
 * end, one slice each, and a connection whose task is refused keeps its place. */
#ifndef GR_SERVER_SCHEDULE_SCHEDULER_H
#define GR_SERVER_SCHEDULE_SCHEDULER_H

#include "server/schedule/journal.h"

typedef struct gr_queued_task gr_queued_task;

/* Is told that a task has left the scheduler, with its outcome in `task.error`. It must not call
 * back into the scheduler. If it returns true, the task has had no effect and is to run again: it
 * goes back to its place among the connection's waiting tasks, held. */
typedef bool gr_task_ended_fn(gr_queued_task *queued);

/* One connection's tasks. */
typedef struct gr_connection_queue {
    gr_task_ended_fn *ended;
    /* Is told that a chain of no steps has its locks, which it keeps until it is ended. It must not
     * call back into the scheduler either. */
    void (*holding)(gr_queued_task *queued);
    /* May be NULL. Is asked just before a task queues its locks, and returns true to hold it
     * instead. It must not call back into the scheduler either. */
    bool (*holds_back)(gr_queued_task *queued);
    gr_list waiting;         /* tasks that have not queued their locks yet */
    gr_list ready;           /* tasks that may start, or are between two slices */
    gr_queued_task *blocked; /* the newest task to have queued its locks, if it is blocked */
    unsigned load;           /* the total weight of the tasks that have queued their locks */
    gr_list turn;            /* in the scheduler's `turns` or `refused`, while `ready` has a task */
    gr_flow flow;
} gr_connection_queue;

typedef enum gr_task_state {
    GR_TASK_WAITING,
    GR_TASK_BLOCKED,
    GR_TASK_READY,
    GR_TASK_RUNNING,
    GR_TASK_HOLDING /* it is in no list */
} gr_task_state;

struct gr_queued_task {
    gr_chain *chain;
    gr_connection_queue *queue;
    gr_task_state state;
    bool held;    /* it keeps its place in `waiting` until gr_scheduler_release() */
    bool started; /* a slice of it, or of its transaction's current leg, has run */
    bool cancelled;
    gr_list link;    /* in the list that `state` names; if blocked, in its blocker's `waiters` */
    gr_list waiters; /* tasks that this one blocks */
    gr_write_state write;
    gr_task task;
};

typedef struct gr_scheduler {
    gr_backend *backend;
    gr_list turns;   /* connection queues that have a ready task, in the order of their turns */
    gr_list refused; /* connection queues whose first ready task the back end has refused */
    gr_list running;
    size_t unflushed; /* tasks submitted since the back end's last flush() */
    gr_journal journal;
} gr_scheduler;

void gr_scheduler_init(gr_scheduler *scheduler, gr_backend *backend);
void gr_connection_queue_init(gr_connection_queue *queue, gr_task_ended_fn *ended);

/* Queues one run of `chain` behind the connection's other tasks. If it is `held`, neither it nor
 * the tasks behind it start until it is released or ended. */
void gr_scheduler_add(gr_scheduler *scheduler, gr_connection_queue *queue, gr_queued_task *queued,
                      gr_chain *chain, bool held);
void gr_scheduler_release(gr_scheduler *scheduler, gr_queued_task *queued);

/* Ends the task as cancelled, either now or when its running slice ends. A task that has begun to
 * change an accumulator runs to its end instead. */
void gr_scheduler_cancel(gr_scheduler *scheduler, gr_queued_task *queued);

/* Ends the task now, with the outcome in its `task.error`. The back end must be done with it. */
void gr_scheduler_end(gr_scheduler *scheduler, gr_queued_task *queued);

/* Ends every running or ready task with a device fault. Call it once the back end has failed. */
void gr_scheduler_fail_all(gr_scheduler *scheduler);

/* Submits the ready tasks to the back end, which may start some of them at once. */
void gr_scheduler_submit(gr_scheduler *scheduler);

/* Submits the ready tasks, and then has the back end start all that it has been given since the
 * last dispatch. Returns how many that is. */
size_t gr_scheduler_dispatch(gr_scheduler *scheduler);

/* Ends or requeues each task whose slice has ended. Returns true if there were any. */
bool gr_scheduler_collect(gr_scheduler *scheduler);

#endif
