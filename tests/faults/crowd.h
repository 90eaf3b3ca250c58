/* Client processes that a test forks, and the memory through which it watches them. */
#ifndef GR_TESTS_FAULTS_CROWD_H
#define GR_TESTS_FAULTS_CROWD_H

#include "tests/faults/workload.h"

#include <stdatomic.h>

enum { GR_MOST_CHECKERS = 1024, GR_STATUSES = 32 };

/* Clients that run rounds of exercises, half of them on rings, with no timeouts. */
typedef struct gr_crowd {
    unsigned count;
    gr_exercise end;  /* of a round */
    uint32_t excused; /* bits by status: errors that do not fail the test */
    atomic_bool leaving;
    atomic_long errors[GR_STATUSES];
    atomic_long rounds[GR_MOST_CHECKERS]; /* without any error */
    pid_t pids[GR_MOST_CHECKERS];
} gr_crowd;

/* Zeroed, and shared with the children forked afterwards. */
void *gr_shared_memory(size_t bytes);

/* The child dies with its parent, and yields the CPU to the daemon. */
pid_t gr_fork_client(void);

gr_crowd *gr_crowd_start(const gr_test_daemon *daemon, unsigned count, gr_exercise end,
                         uint32_t excused);

/* Waits until each client has run a whole round from now, without an error. */
void gr_crowd_await_round(gr_crowd *crowd);

/* Prints what they met. */
void gr_crowd_stop(gr_crowd *crowd);

#endif
