/* The fork lock is one mutex for all the clients of the process. */
#include "client/lib/link/fork_lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void gr_fork_lock(void)
{
    pthread_mutex_lock(&lock);
}

void gr_fork_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
