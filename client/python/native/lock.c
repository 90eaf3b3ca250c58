#include "client/python/native/lock.h"

#include <semaphore.h>

typedef struct gr_lock_waiter {
    TAILQ_ENTRY(gr_lock_waiter) queue;
    pthread_t thread;
    sem_t granted;
} waiter;

bool gr_lock_try(gr_lock *lock)
{
    if (lock->held)
        return false;
    lock->held = true;
    lock->holder = pthread_self();
    return true;
}

bool gr_lock_wait(gr_lock *lock)
{
    if (gr_lock_try(lock))
        return true;
    /* This is not on the stack, because Python may end a daemon thread while it is queued. */
    waiter *self = malloc(sizeof *self);
    if (!self)
        return false;
    self->thread = pthread_self();
    sem_init(&self->granted, 0, 0);
    TAILQ_INSERT_TAIL(&lock->waiters, self, queue);

    int64_t deadline = gr_milliseconds() + GR_SIGNAL_CHECK_MS;
    PyThreadState *thread = PyEval_SaveThread();
    sem_clockwait(&self->granted, CLOCK_MONOTONIC,
                  &(struct timespec){deadline / 1000, deadline % 1000 * 1000000});
    PyEval_RestoreThread(thread);

    bool granted = gr_lock_is_mine(lock);
    if (!granted)
        TAILQ_REMOVE(&lock->waiters, self, queue);
    sem_destroy(&self->granted);
    free(self);
    return granted;
}

void gr_lock_release(gr_lock *lock)
{
    waiter *next = TAILQ_FIRST(&lock->waiters);
    lock->held = next != NULL;
    if (!next)
        return;
    TAILQ_REMOVE(&lock->waiters, next, queue);
    lock->holder = next->thread;
    sem_post(&next->granted);
}
