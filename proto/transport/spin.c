#include "proto/transport/spin.h"

#include <sched.h>
#include <time.h>

enum {
    /* How long to spin: twice a graph launch on an H100, so that a small job needs no system call.
     */
    SPIN_NS = 20000,
    /* Yielding ends once it has lasted this long and this many yields. Among many clients a few
     * yields span a long time at little cost, and each client that sleeps takes a system call from
     * the daemon's one thread. */
    YIELD_NS = 200000,
    MIN_YIELDS = 64,
    /* A yield that takes longer than this ran another thread, which spinning would hold up. The
     * next waits then yield at once, until this many yields in a row have been quick. */
    SHARED_NS = 5000,
    YIELDS_AFTER_SHARING = 16,
    /* A yield that takes longer than this met a thread that keeps the core for its whole time
     * slice. A sleeper would have preempted it, so sleep for a multiple of the time lost. */
    PREEMPTED_NS = 1000000,
    BACKOFF_FACTOR = 16,
    MAX_BACKOFF_NS = 100000000
};

int64_t gr_now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void yield(gr_contention *contention, int64_t now)
{
    sched_yield();
    int64_t took = gr_now() - now;
    if (took > PREEMPTED_NS) {
        int64_t backoff = took * BACKOFF_FACTOR;
        contention->sleep_until =
            now + took + (backoff < MAX_BACKOFF_NS ? backoff : MAX_BACKOFF_NS);
    }
    if (took > SHARED_NS)
        contention->yields_owed = YIELDS_AFTER_SHARING;
    else if (contention->yields_owed)
        contention->yields_owed--;
}

bool gr_spin_once(gr_spin *spin, gr_contention *contention, int64_t now)
{
    if (now < contention->sleep_until)
        return false;
    if (now - spin->start < SPIN_NS && !contention->yields_owed) {
        relax();
    } else {
        spin->yields++;
        yield(contention, now);
    }
    return true;
}

bool gr_spin_should_sleep(const gr_spin *spin, int64_t now)
{
    return now - spin->start >= YIELD_NS && spin->yields >= MIN_YIELDS;
}
