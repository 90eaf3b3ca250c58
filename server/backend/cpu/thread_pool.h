/* The threads of the CPU back end.
 *
 * A small task runs whole on one thread, in that thread's own scratch memory. Any free thread takes
 * it first, and one thread takes nothing else, so it never waits behind a large task. Large tasks
 * take turns a part at a time on the other threads, and go back to the loop after each slice.
 *
 * All functions are for the loop thread.
 */
#ifndef GR_SERVER_BACKEND_CPU_THREAD_POOL_H
#define GR_SERVER_BACKEND_CPU_THREAD_POOL_H

#include "kernels/cpu/compile.h"
#include "server/backend/cpu/scratch_pool.h"
#include "server/backend/task_queue.h"

/* The scratch memory that a small task may use. */
enum { GR_SMALL_SCRATCH = 1 << 20 };

/* Where a large task has got to. It is the header of the gr_host_block in the task's `state`, which
 * a small task does not have. */
typedef struct gr_progress {
    size_t step;
    unsigned parts_left; /* of this slice */
    unsigned parts_running;
    gr_cpu_run run;
} gr_progress;

/* First in, first out, through gr_task.next. */
typedef struct gr_thread_pool gr_thread_pool;

/* `config->threads` is the number of threads for large tasks, and is not 0. */
gpureduce_status gr_thread_pool_new(const gr_backend_config *config, gr_thread_pool **pool,
                                    gr_error *error);
void gr_thread_pool_free(gr_thread_pool *pool);

/* Plans the first step of a large task in `scratch`. */
void gr_thread_pool_prepare(gr_task *task, gr_host_block *scratch);

/* Takes every task of the queue, each for one slice. */
void gr_thread_pool_start(gr_thread_pool *pool, gr_task_queue *tasks);

/* Takes blocks to free. */
void gr_thread_pool_discard(gr_thread_pool *pool, gr_host_block *blocks);

/* The tasks whose slices have ended. Cheap if there are none. */
gr_task_queue gr_thread_pool_collect(gr_thread_pool *pool);

/* Asks for one wake() when the next slice ends. */
void gr_thread_pool_request_wake(gr_thread_pool *pool);

#endif
