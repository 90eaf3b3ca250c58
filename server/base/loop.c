#include "server/base/loop.h"

#include <time.h>

#include "proto/transport/spin.h"

gpureduce_status gr_loop_init(gr_loop *loop, gr_error *error)
{
    *loop = (gr_loop){0};
    int code = uv_loop_init(&loop->uv);
    if (code)
        return gr_fail_loop_start(error, code);
    code = uv_async_init(&loop->uv, &loop->wake, NULL);
    if (code) {
        uv_loop_close(&loop->uv);
        return gr_fail_loop_start(error, code);
    }
    uv_timer_init(&loop->uv, &loop->sleep_timer);
    gr_loop_update_time(loop);
    return GPUREDUCE_OK;
}

void gr_loop_destroy(gr_loop *loop)
{
    uv_close((uv_handle_t *)&loop->wake, NULL);
    uv_close((uv_handle_t *)&loop->sleep_timer, NULL);
    while (uv_run(&loop->uv, UV_RUN_DEFAULT)) {
    }
    uv_loop_close(&loop->uv);
}

uint64_t gr_wall_clock_us(void)
{
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    return (uint64_t)date.tv_sec * 1000000U + (uint64_t)date.tv_nsec / 1000U;
}

void gr_loop_update_time(gr_loop *loop)
{
    loop->now = (uint64_t)gr_now();
}

void gr_loop_mark_active(gr_loop *loop)
{
    if (loop->asleep)
        gr_loop_update_time(loop);
    loop->asleep = false;
    loop->active_at = loop->now;
}

/* libuv runs the timers that are due before it blocks. If this one fires then, only uv_stop() keeps
 * libuv from blocking with no timer left to wake it. */
static void on_sleep_timer(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

void gr_loop_sleep(gr_loop *loop, int timeout_ms)
{
    uv_update_time(&loop->uv);
    if (timeout_ms >= 0)
        uv_timer_start(&loop->sleep_timer, on_sleep_timer, (uint64_t)timeout_ms, 0);
    loop->asleep = true;
    uv_run(&loop->uv, UV_RUN_ONCE);
    loop->asleep = false;
    uv_timer_stop(&loop->sleep_timer);
}

void gr_loop_wake(void *context)
{
    gr_loop *loop = context;
    uv_async_send(&loop->wake);
}
