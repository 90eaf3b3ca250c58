#include "proto/transport/spin.h"

#include <sched.h>
#include <time.h>

enum {
    /* Twice a graph launch on an H100, so that a small job ends with no system call. */
    SPIN_NS = 20000,
    /* Yielding ends after both of these. Among many clients a few yields span a long time at little
     * cost, and each client that sleeps takes a system call from the daemon's one thread. */
    YIELD_NS = 200000,
    LEAST_YIELDS = 64,
    /* A longer yield ran another thread, which our spinning would hold up. */
    SHARED_NS = 5000,
    CROWDED_YIELDS = 16,
    /* A longer one met a thread that keeps the core for its whole time slice. A sleeper would have
     * preempted it, so sleep for a multiple of the time lost. */
    HOGGED_NS = 1000000,
    HOGGED_FACTOR = 16,
    HOGGED_MOST_NS = 100000000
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
    if (took > HOGGED_NS) {
        int64_t rest = took * HOGGED_FACTOR;
        contention->sleep_until = now + took + (rest < HOGGED_MOST_NS ? rest : HOGGED_MOST_NS);
    }
    if (took > SHARED_NS)
        contention->crowded = CROWDED_YIELDS;
    else if (contention->crowded)
        contention->crowded--;
}

bool gr_spin_once(gr_spin *spin, gr_contention *contention, int64_t now)
{
    if (now < contention->sleep_until)
        return false;
    if (now - spin->start < SPIN_NS && !contention->crowded) {
        relax();
    } else {
        spin->yields++;
        yield(contention, now);
    }
    return true;
}

bool gr_spin_spent(const gr_spin *spin, int64_t now)
{
    return now - spin->start >= YIELD_NS && spin->yields >= LEAST_YIELDS;
}
