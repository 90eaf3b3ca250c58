/* Drives the CPU back end within a test's own process, in place of the daemon's event loop. */
#ifndef GR_TESTS_CPU_DRIVER_H
#define GR_TESTS_CPU_DRIVER_H

#include "server/backend/backend.h"

#include <semaphore.h>

typedef struct gr_driver {
    gr_backend *backend;
    sem_t wakeups;
    gr_flow flow; /* for the tasks that have none of their own */
} gr_driver;

/* Starts a back end, or exits the program if that fails. */
void gr_driver_open(gr_driver *driver, unsigned threads, uint64_t scratch_limit);
void gr_driver_close(gr_driver *driver);

/* Submits the task's next slice. Returns false if the back end cannot accept it yet. */
bool gr_driver_submit(gr_driver *driver, gr_task *task);

/* Sleeps until a slice ends, and returns its task. */
gr_task *gr_driver_wait(gr_driver *driver);

/* Runs a task's slices until it is finished. No other task may be in flight. */
gpureduce_status gr_driver_finish(gr_driver *driver, gr_task *task);

#endif
