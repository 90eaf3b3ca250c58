/* A queue of blocking work, which runs on libuv's worker threads so that the loop never waits.
 *
 * A queue runs one item at a time, oldest first. Each kind of work has its own queue, so that a
 * slow kind does not delay the others. Long work is done in pieces, by an item that adds itself to
 * its queue again after each piece. Clients then take turns, and the loop can launch kernels
 * between the pieces. */
#ifndef GR_SERVER_STORE_WORK_QUEUE_H
#define GR_SERVER_STORE_WORK_QUEUE_H

#include "proto/base/list.h"

#include <uv.h>

typedef struct gr_work_item {
    void (*work)(struct gr_work_item *item); /* runs on a worker thread */
    void (*done)(struct gr_work_item *item); /* runs afterwards, on the loop thread */
    gr_list link;
} gr_work_item;

typedef struct gr_work_queue {
    uv_loop_t *loop;
    uv_work_t work;
    gr_work_item *running;
    gr_list waiting;
} gr_work_queue;

void gr_work_queue_init(gr_work_queue *queue, uv_loop_t *loop);

/* The item must stay in memory until its `done` is called. `done` may free it or add it again. */
void gr_work_queue_add(gr_work_queue *queue, gr_work_item *item);

/* Does the same, but the item goes before those that are waiting. */
void gr_work_queue_add_first(gr_work_queue *queue, gr_work_item *item);

static inline bool gr_work_queue_idle(const gr_work_queue *queue)
{
    return !queue->running;
}

#endif
