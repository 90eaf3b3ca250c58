/* A lock that threads get in the order in which they asked. Its fields are guarded by the GIL.
 *
 * The order matters because a thread that waits for a job gives the lock up only for a moment
 * between two slices of its wait. An ordinary mutex would let it take the lock straight back.
 */
#ifndef GR_CLIENT_PYTHON_NATIVE_LOCK_H
#define GR_CLIENT_PYTHON_NATIVE_LOCK_H

#include "client/python/native/base.h"

#include <pthread.h>
#include <sys/queue.h>

typedef struct gr_lock {
    bool held;
    pthread_t holder;
    TAILQ_HEAD(, gr_lock_waiter) waiters;
} gr_lock;

/* Also forgets the waiters of a lock that is held, as the child of a fork must. */
static inline void gr_lock_init(gr_lock *lock)
{
    TAILQ_INIT(&lock->waiters);
}

static inline bool gr_lock_is_mine(const gr_lock *lock)
{
    return lock->held && pthread_equal(lock->holder, pthread_self());
}

bool gr_lock_try(gr_lock *lock);

/* Waits for the lock without the GIL, for at most GR_SIGNAL_CHECK_MS. */
bool gr_lock_wait(gr_lock *lock);

void gr_lock_release(gr_lock *lock);

#endif
