/* Client processes that a test forks, and the memory through which it watches them. */
#ifndef GR_TESTS_FAULTS_CHECKERS_H
#define GR_TESTS_FAULTS_CHECKERS_H

#include "tests/faults/workload.h"

#include <stdatomic.h>

enum { GR_MAX_CHECKERS = 1024, GR_STATUSES = 32 };

/* Clients that run rounds of exercises, half of them on rings, with no timeouts. */
typedef struct gr_checkers {
    unsigned count;
    gr_exercise end;  /* of a round */
    uint32_t excused; /* bits by status: errors that do not fail the test */
    atomic_bool stopping;
    atomic_long errors[GR_STATUSES];
    atomic_long rounds[GR_MAX_CHECKERS]; /* without any error */
    pid_t pids[GR_MAX_CHECKERS];
} gr_checkers;

/* Zeroed, and shared with the children forked afterwards. */
void *gr_shared_memory(size_t bytes);

/* The child dies with its parent, and yields the CPU to the daemon. */
pid_t gr_fork_client(void);

gr_checkers *gr_checkers_start(const gr_test_daemon *daemon, unsigned count, gr_exercise end,
                               uint32_t excused);

/* Waits until each client has run a whole round from now, without an error. */
void gr_checkers_await_round(gr_checkers *checkers);

/* Prints what they met. */
void gr_checkers_stop(gr_checkers *checkers);

#endif
