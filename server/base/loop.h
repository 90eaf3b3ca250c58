/* The event loop's clock and its sleep, on top of libuv.
 *
 * The daemon spins for a moment after each piece of activity, and only then sleeps. Every layer
 * that handles an event records it here. Times are nanoseconds on the monotonic clock. */
#ifndef GR_SERVER_BASE_LOOP_H
#define GR_SERVER_BASE_LOOP_H

#include "proto/base/error.h"

#include <stdbool.h>
#include <uv.h>

typedef struct gr_loop {
    uint64_t now;       /* read once in each turn, since reading the clock is not free */
    uint64_t active_at; /* when something last happened */
    bool asleep;        /* the loop has slept since it read `now` */
    uv_loop_t uv;
    uv_async_t wake;
    uv_timer_t sleep_timer;
} gr_loop;

/* After a failure there is nothing to destroy. */
gpureduce_status gr_loop_init(gr_loop *loop, gr_error *error);

/* All other libuv handles on the loop must be closed or closing. Their close callbacks run here. */
void gr_loop_destroy(gr_loop *loop);

/* The time of day, in microseconds since 1970. */
uint64_t gr_wall_clock_us(void);

void gr_loop_update_time(gr_loop *loop);

/* Records that something has happened, so that the loop spins again. A libuv callback calls this
 * before it uses `now`, which is out of date after a sleep. */
void gr_loop_mark_active(gr_loop *loop);

/* Sleeps until there are events, and runs their callbacks. A negative timeout means no limit. */
void gr_loop_sleep(gr_loop *loop, int timeout_ms);

/* Ends the sleep of the gr_loop at `context`. Any thread may call this. */
void gr_loop_wake(void *context);

/* Reports that a libuv call failed with `code` during start-up. */
static inline gpureduce_status gr_fail_loop_start(gr_error *error, int code)
{
    return gr_fail(error, GPUREDUCE_SYSTEM, "cannot start the loop: %s", uv_strerror(code));
}

#endif
