/* Checkers are well-behaved client processes that a test forks. They verify every answer while the
 * test disturbs the daemon, and report to the test through shared memory. */
#ifndef GR_TESTS_FAULTS_CHECKERS_H
#define GR_TESTS_FAULTS_CHECKERS_H

#include "tests/faults/workload.h"

#include <stdatomic.h>

enum { GR_MAX_CHECKERS = 1024, GR_STATUSES = 32 };

/* The checkers run rounds of exercises with no timeouts. Half of them use rings. */
typedef struct gr_checkers {
    unsigned count;
    gr_exercise end;  /* a round runs the exercises below this one */
    uint32_t excused; /* bits by status: errors that do not fail the test */
    atomic_bool stopping;
    atomic_long errors[GR_STATUSES];
    atomic_long rounds[GR_MAX_CHECKERS]; /* rounds that each has finished without an error */
    pid_t pids[GR_MAX_CHECKERS];
} gr_checkers;

/* Returns zeroed memory that is shared with the children forked afterwards. */
void *gr_shared_memory(size_t bytes);

/* Forks a child that is killed when its parent ends, and that runs at a lower priority than the
 * daemon. */
pid_t gr_fork_client(void);

gr_checkers *gr_checkers_start(const gr_test_daemon *daemon, unsigned count, gr_exercise end,
                               uint32_t excused);

/* Waits until each client has run a whole round from now, without an error. */
void gr_checkers_await_round(gr_checkers *checkers);

/* Stops the checkers, and prints how many rounds they ran and which errors they met. */
void gr_checkers_stop(gr_checkers *checkers);

#endif
