/* The worker saves, loads and deletes snapshots, one at a time, on a thread of libuv's pool.
 *
 * Such work is plain sequential code that blocks on the disk. Names, buffers and the scheduler
 * belong to the loop thread, so the worker hands whatever touches them to the loop, and waits. Data
 * passes between the device and a file through a few pieces of pinned memory. Each piece has a job
 * of its own, which runs while the worker is busy with another piece. */
#ifndef GR_SERVER_PERSIST_WORKER_H
#define GR_SERVER_PERSIST_WORKER_H

#include "server/base/loop.h"
#include "server/schedule/engine.h"
#include "server/schedule/internal_task.h"

#include <pthread.h>
#include <stdatomic.h>

enum { GR_PIECES = 3, GR_PIECE_BYTES = GR_PIN_PIECE };

/* Runs on the loop thread. */
typedef gpureduce_status gr_loop_fn(void *context, gr_error *error);

typedef struct gr_worker gr_worker;

/* What the worker has handed to the loop. */
typedef struct gr_handover {
    gr_worker *worker;
    gr_loop_fn *start;
    void *context;
    bool ends_later; /* it goes on after `start` has succeeded */
    bool pending;
    gr_error error;
    gr_list link;
} gr_handover;

typedef struct gr_piece {
    char *memory;
    gr_handover handover;
    gr_internal_task task;
    gr_job job;
    gr_buffer *written;
} gr_piece;

struct gr_worker {
    gr_loop *loop;
    gr_engine *engine;
    gr_allocator *allocator;
    gr_work_queue queue;
    atomic_ullong progress; /* rises with every handover */

    uv_async_t bell;
    pthread_mutex_t mutex; /* guards `handed_over`, and each handover's `pending` */
    pthread_cond_t ended;
    gr_list handed_over;
    gr_handover call;
    gr_piece pieces[GR_PIECES];
};

/* ---- On the loop thread ---- */

/* Blocks while it pins the pieces. Call gr_worker_destroy() after a failure too. */
gpureduce_status gr_worker_init(gr_worker *worker, gr_loop *loop, gr_engine *engine,
                                gr_allocator *allocator, gr_error *error);
void gr_worker_destroy(gr_worker *worker);

/* Marks the operands that lie in a piece as host memory. */
void gr_worker_locate(const gr_worker *worker, gr_job *job);

/* Ends the gr_worker_await() of the gr_worker at `context`. `error` is NULL on success. */
void gr_worker_resume(void *context, const gr_error *error);

/* ---- On the worker's thread ---- */

/* Has the loop call `function`, and returns its result. */
gpureduce_status gr_worker_call(gr_worker *worker, gr_loop_fn *function, void *context,
                                gr_error *error);

/* Does the same, but if `start` succeeds, goes on to wait for gr_worker_resume(). */
gpureduce_status gr_worker_await(gr_worker *worker, gr_loop_fn *start, void *context,
                                 gr_error *error);

/* These are gr_buffer_new(), gr_grower_request() and gr_buffer_unref(). `*buffer` may have been set
 * after a failure too. */
gpureduce_status gr_worker_allocate(gr_worker *worker, gr_account *account, gr_buffer_spec spec,
                                    gr_buffer **buffer, gr_error *error);
gpureduce_status gr_worker_grow(gr_worker *worker, gr_buffer *anchor, uint64_t keys,
                                gr_error *error);
void gr_worker_unref(gr_worker *worker, gr_buffer **buffer);

/* Starts a job on an idle piece. Jobs with the same `written`, unless NULL, run in order. */
void gr_piece_start(gr_piece *piece, const gr_job *job, gr_buffer *written);

/* Waits until the piece is idle, and gives the outcome of any job that it had. */
gpureduce_status gr_piece_finish(gr_piece *piece, gr_error *error);

/* Finishes every piece. If `status` is a failure, that and its error are kept. */
gpureduce_status gr_worker_finish_pieces(gr_worker *worker, gpureduce_status status,
                                         gr_error *error);

/* Runs a job on the first piece, and waits for it. */
gpureduce_status gr_worker_run(gr_worker *worker, gr_job job, gr_error *error);

/* Reads the number of keys from a keyed table's block, which alone knows it. */
gpureduce_status gr_worker_count_keys(gr_worker *worker, void *block, uint64_t *keys,
                                      gr_error *error);

#endif
