/* Stands in for the daemon's loop, to drive the CPU back end in process. */
#ifndef GR_TESTS_CPU_DRIVER_H
#define GR_TESTS_CPU_DRIVER_H

#include "server/backend/backend.h"

#include <semaphore.h>

typedef struct gr_driver {
    gr_backend *backend;
    sem_t wakeups;
} gr_driver;

/* Ends the program if it fails. */
void gr_driver_open(gr_driver *driver, unsigned threads, uint64_t scratch_limit);
void gr_driver_close(gr_driver *driver);

/* False if the back end has no room. */
bool gr_driver_submit(gr_driver *driver, gr_task *task);

/* Sleeps until a slice ends. */
gr_task *gr_driver_wait(gr_driver *driver);

/* Runs a task's slices until it is finished. No other may be in flight. */
gpureduce_status gr_driver_finish(gr_driver *driver, gr_task *task);

#endif
