/* Who runs when.
 *
 * A task is one run of a chain. Before it starts, it stakes a claim on each range that it
 * touches, behind the claims already in that region, and it starts once no claim ahead of its own
 * conflicts. That one rule keeps a connection's jobs in order, keeps accumulates whole, and lets no
 * writer starve. The oldest claim always runs, so nothing deadlocks.
 *
 * A connection stakes its tasks in order, and none while one of them is blocked. So however deep
 * its pipeline, it holds one place in the line for a shared buffer. Connections with a task that
 * is ready take turns at the back end, one slice each, and one that is refused keeps its place. */
#ifndef GR_SERVER_SCHEDULE_SCHEDULER_H
#define GR_SERVER_SCHEDULE_SCHEDULER_H

#include "server/schedule/bind.h"

/* One connection's tasks. */
typedef struct gr_connection_queue {
    gr_list waiting; /* not yet staked */
    gr_list ready;   /* free to run, or between slices */
    bool blocked;    /* its newest staked task waits for another */
    unsigned load;   /* of those staked */
    gr_list turn;
} gr_connection_queue;

typedef enum gr_task_state {
    GR_TASK_WAITING,
    GR_TASK_BLOCKED,
    GR_TASK_READY,
    GR_TASK_RUNNING
} gr_task_state;

typedef struct gr_queued_task {
    gr_chain *chain;
    gr_connection_queue *queue;
    gr_task_state state;
    bool held;    /* keeps its place, but may not start */
    bool started; /* a slice of it has run */
    bool cancelled;
    gr_list link; /* in the list that `state` names; if blocked, its blocker's `waiters` */
    gr_list waiters;
    gr_task task;
} gr_queued_task;

typedef struct gr_scheduler {
    gr_backend *backend;
    gr_list turns;   /* queues with a ready task */
    gr_list refused; /* the same, but the back end has no room for it yet */
    gr_list running;
    /* The task is out of the scheduler, and `task.error` says how it went. This may not call the
     * scheduler back. */
    void (*ended)(gr_queued_task *queued);
    size_t unflushed; /* since the last flush */
} gr_scheduler;

void gr_scheduler_init(gr_scheduler *scheduler, gr_backend *backend,
                       void (*ended)(gr_queued_task *));
void gr_connection_queue_init(gr_connection_queue *queue);

void gr_scheduler_add(gr_scheduler *scheduler, gr_connection_queue *queue, gr_queued_task *queued,
                      gr_chain *chain, bool held);
void gr_scheduler_release(gr_scheduler *scheduler, gr_queued_task *queued);

/* Ends the task as cancelled: now, or after its slice. One that has committed runs to its end. */
void gr_scheduler_cancel(gr_scheduler *scheduler, gr_queued_task *queued);

/* Ends the task now, with what its `task.error` holds. The back end must be done with it. */
void gr_scheduler_end(gr_scheduler *scheduler, gr_queued_task *queued);

/* After the back end has failed: ends the tasks that it has, or was about to get. */
void gr_scheduler_fail_all(gr_scheduler *scheduler);

/* Hands ready tasks to the back end, which may start some of them at once. */
void gr_scheduler_submit(gr_scheduler *scheduler);

/* The same, and starts all that were offered. Gives their number. */
size_t gr_scheduler_dispatch(gr_scheduler *scheduler);

/* Takes in the slices that have ended. True if there were any. */
bool gr_scheduler_collect(gr_scheduler *scheduler);

#endif
