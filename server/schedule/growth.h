/* Grows keyed tables, for the writes that have found them full.
 *
 * A growth allocates a larger block, and then runs two internal tasks. The first copies the table
 * into the block and points the anchor at it. It takes only a read lock, so lookups go on. The
 * second does nothing but take a write lock: once it has that, no job can still be reading the old
 * block, which is then freed. The writes wait with no lock, and run again afterwards. */
#ifndef GR_SERVER_SCHEDULE_GROWTH_H
#define GR_SERVER_SCHEDULE_GROWTH_H

#include "server/schedule/scheduler.h"

typedef struct gr_grower {
    gr_scheduler *scheduler;
    gr_allocator *allocator;
    size_t growing;
    gr_list due; /* growths whose next stage can begin */
} gr_grower;

/* A request that waits for a table to have room for `keys`. Unlinking it ends the wait. */
typedef struct gr_growth_waiter {
    gr_list link;
    uint64_t keys;
    /* `error` is NULL if the request should try again, although the room may be gone by then. */
    void (*done)(struct gr_growth_waiter *waiter, const gr_error *error);
} gr_growth_waiter;

void gr_grower_init(gr_grower *grower, gr_scheduler *scheduler, gr_allocator *allocator);

/* Starts to grow the table at its owner's cost, or joins the growth that is in progress. It calls
 * neither the scheduler nor `waiter->done`. */
gpureduce_status gr_grower_request(gr_grower *grower, gr_buffer *anchor, gr_growth_waiter *waiter,
                                   gr_error *error);

/* Waits for the table's growth, which must be in progress. */
void gr_grower_join(gr_buffer *anchor, gr_growth_waiter *waiter);

/* Begins the stages that are due. Returns true if there were any. */
bool gr_grower_advance(gr_grower *grower);

#endif
