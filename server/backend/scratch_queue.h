/* Decides which task may take scratch memory next. Both back ends use it, each with its own pool of
 * memory, and only on the loop thread.
 *
 * A task keeps its scratch memory from its first slice to its last. One that finds too little joins
 * this queue, and the tasks that come after it wait behind it even if they would fit. The holders
 * therefore run out, and the first in the queue then gets its memory or fails. No task starves.
 *
 * There is one exception. While a long task holds scratch memory, the wait may last for seconds, so
 * a short task that fits goes ahead. The exception ends when the last long holder does.
 *
 * The queue wakes nobody. The scheduler submits refused tasks again whenever a slice ends or a task
 * leaves the queue, and each time a back end goes through these steps:
 *
 *   1. It calls gr_scratch_may_allocate(), and refuses the task if that is false.
 *   2. It tries to allocate, and calls gr_scratch_hold() if that succeeds.
 *   3. Otherwise it calls gr_scratch_wait_for_room(). It refuses the task if that is true, and
 *      fails the task if it is false.
 *
 * However the task ends, the back end then calls gr_scratch_release().
 */
#ifndef GR_SERVER_BACKEND_SCRATCH_QUEUE_H
#define GR_SERVER_BACKEND_SCRATCH_QUEUE_H

#include "proto/base/list.h"

#include <stdint.h>

/* One task's standing with the queue. A ticket that is all zero neither waits nor holds. */
typedef struct gr_scratch_ticket {
    gr_list link; /* in the queue while the task waits, and otherwise all zero */
    uint64_t held_bytes;
    bool holds;
    bool is_long; /* as given to gr_scratch_may_allocate() */
} gr_scratch_ticket;

typedef struct gr_scratch_queue {
    gr_list waiting; /* tickets, the oldest first */
    unsigned short_holders, long_holders;
    uint64_t held_bytes;

    /* The smallest allocation that has failed since room was last made, or 0, and `held_bytes` at
     * that time. A failed allocation can be slow, so none of that size or more is tried. */
    uint64_t refused_bytes, held_at_refusal;
} gr_scratch_queue;

void gr_scratch_queue_init(gr_scratch_queue *queue);

/* Returns true if the task may try to allocate `bytes` now. Otherwise the task joins the queue, or
 * keeps its place there. */
bool gr_scratch_may_allocate(gr_scratch_queue *queue, gr_scratch_ticket *ticket, uint64_t bytes,
                             bool is_long);

/* Records that the task has taken `bytes` from the pool, and removes it from the queue. */
void gr_scratch_hold(gr_scratch_queue *queue, gr_scratch_ticket *ticket, uint64_t bytes);

/* Records that `bytes` could not be allocated. If other tasks hold scratch memory, the task waits
 * for them in the queue, and this returns true. If none does, waiting cannot help. */
bool gr_scratch_wait_for_room(gr_scratch_queue *queue, gr_scratch_ticket *ticket, uint64_t bytes);

/* Gives up the task's place in the queue, or its memory, if it has either. */
void gr_scratch_release(gr_scratch_queue *queue, gr_scratch_ticket *ticket);

static inline bool gr_scratch_has_waiters(const gr_scratch_queue *queue)
{
    return !gr_list_empty(&queue->waiting);
}

/* Returns true if no other task waits ahead of this one. */
static inline bool gr_scratch_is_next(const gr_scratch_queue *queue,
                                      const gr_scratch_ticket *ticket)
{
    return !gr_scratch_has_waiters(queue) || queue->waiting.next == &ticket->link;
}

static inline bool gr_scratch_is_waiting(const gr_scratch_ticket *ticket)
{
    return ticket->link.next != NULL;
}

/* For two tasks of one connection, returns true if `other` must be submitted before the next slice
 * of `started`. Other connections may be queued behind a task that waits, so its own connection
 * must not delay it. A holder goes first all the same, since its memory may be what is awaited. */
static inline bool gr_scratch_goes_before(const gr_scratch_ticket *other,
                                          const gr_scratch_ticket *started)
{
    return gr_scratch_is_waiting(other) && !started->holds;
}

#endif
