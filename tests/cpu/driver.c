/* The back end posts a semaphore where it would wake the event loop. */
#include "tests/cpu/driver.h"

#include <err.h>

static void wake(void *context)
{
    sem_post(&((gr_driver *)context)->wakeups);
}

void gr_driver_open(gr_driver *driver, unsigned threads, uint64_t scratch_limit)
{
    gr_backend_config config = {
        .threads = threads, .scratch_limit = scratch_limit, .wake = wake, .context = driver};
    gr_error error;
    driver->flow = (gr_flow){0};
    sem_init(&driver->wakeups, 0, 0);
    if (gr_cpu_backend_new(&config, &driver->backend, &error) != GPUREDUCE_OK)
        errx(1, "%s", error.message);
}

void gr_driver_close(gr_driver *driver)
{
    driver->backend->ops->destroy(driver->backend);
    sem_destroy(&driver->wakeups);
}

bool gr_driver_submit(gr_driver *driver, gr_task *task)
{
    if (!task->flow)
        task->flow = &driver->flow;
    bool taken = driver->backend->ops->submit(driver->backend, task);
    driver->backend->ops->flush(driver->backend);
    return taken;
}

gr_task *gr_driver_wait(gr_driver *driver)
{
    for (;;) {
        driver->backend->ops->prepare_to_sleep(driver->backend);
        gr_task *task = driver->backend->ops->poll(driver->backend);
        if (task)
            return task;
        sem_wait(&driver->wakeups);
    }
}

gpureduce_status gr_driver_finish(gr_driver *driver, gr_task *task)
{
    do {
        if (!gr_driver_submit(driver, task) || gr_driver_wait(driver) != task)
            errx(1, "the back end did not run the only task that it had");
    } while (!task->finished);
    return task->error.status;
}
