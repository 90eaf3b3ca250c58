/* The threads of the CPU back end.
 *
 * A small task runs from start to end on one thread, in that thread's own scratch memory. Any free
 * thread may take it, and one thread takes nothing else, so it never waits behind a large task.
 * Connections take turns, one small task each, however many they have waiting, and none may have
 * all the threads at once.
 *
 * Large tasks are divided into parts, and take turns on the other threads one part at a time. After
 * a slice of parts, a large task goes back to the loop.
 *
 * Only the loop thread may call these functions. */
#ifndef GR_SERVER_BACKEND_CPU_THREAD_POOL_H
#define GR_SERVER_BACKEND_CPU_THREAD_POOL_H

#include "kernels/cpu/compile.h"
#include "server/backend/cpu/scratch_pool.h"
#include "server/backend/task_queue.h"

/* The scratch memory that a small task may use. */
enum { GR_SMALL_SCRATCH = 1 << 20 };

/* How far a large task has got. It is stored in the header of the task's scratch block, which the
 * task's `state` points to. A small task has no `state`. */
typedef struct gr_progress {
    size_t step;
    unsigned parts_left; /* parts that may still begin in this slice */
    unsigned parts_running;
    gr_cpu_run run;
} gr_progress;

typedef struct gr_thread_pool gr_thread_pool;

/* `config->threads` is the number of threads for large tasks, and is not 0. */
gpureduce_status gr_thread_pool_new(const gr_backend_config *config, gr_thread_pool **pool,
                                    gr_error *error);
void gr_thread_pool_free(gr_thread_pool *pool);

/* Gives a large task its scratch block, and compiles its first step. */
void gr_thread_pool_prepare(gr_task *task, gr_host_block *scratch);

/* Empties the queue, and runs one slice of each of its tasks. */
void gr_thread_pool_start(gr_thread_pool *pool, gr_task_queue *tasks);

/* Has a thread of the pool free a list of blocks. */
void gr_thread_pool_discard(gr_thread_pool *pool, gr_host_block *blocks);

/* Returns the tasks whose slices have ended. It takes no lock if there are none. */
gr_task_queue gr_thread_pool_collect(gr_thread_pool *pool);

/* Asks for one call of the configuration's wake() when the next slice ends. */
void gr_thread_pool_request_wake(gr_thread_pool *pool);

#endif
