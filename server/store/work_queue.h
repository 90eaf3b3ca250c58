/* Calls that may block, run on libuv's worker threads. Received descriptors are the exception:
 * they close on threads of their own.
 *
 * Each line runs one chore at a time, oldest first, so a slow kind of call holds up no other
 * kind. A long task is a chore that joins its line again after each piece: clients then take
 * turns, and the loop gets to launch between pieces. */
#ifndef GR_SERVER_STORE_WORK_QUEUE_H
#define GR_SERVER_STORE_WORK_QUEUE_H

#include "proto/base/list.h"
#include "proto/transport/ring.h"
#include "server/store/quota.h"

#include <uv.h>

typedef struct gr_work_item {
    void (*work)(struct gr_work_item *item); /* on a worker thread */
    void (*done)(struct gr_work_item *item); /* afterwards, on the loop thread */
    gr_list link;
} gr_work_item;

typedef struct gr_work_queue {
    uv_loop_t *loop;
    uv_work_t work;
    gr_work_item *running;
    gr_list waiting;
} gr_work_queue;

void gr_work_queue_init(gr_work_queue *queue, uv_loop_t *loop);
void gr_work_queue_add(gr_work_queue *queue, gr_work_item *item);

static inline bool gr_work_queue_idle(const gr_work_queue *queue)
{
    return !queue->running;
}

/* Closes what clients had a hand in, since they can make that slow. A descriptor counts against its
 * account until it is closed.
 *
 * A signal ends most such waits, as for a lingering socket. It does not end the flush of a file on
 * a client's own FUSE mount. So the descriptors that a uid sent are closed one at a time, on a
 * thread outside the pool, and no one else waits for them. Those still unread in a connection's
 * socket are never flushed, so all sockets can share a line. */
typedef struct gr_closer {
    uv_async_t thread_finished;
    gr_list received; /* the oldest of each uid is being closed */
    gr_work_queue sockets;
    size_t socket_count;
} gr_closer;

/* Gives libuv's error code. Either way it is idle, and needs gr_closer_destroy() once it is idle
 * for good. */
int gr_closer_init(gr_closer *closer, uv_loop_t *loop);
void gr_closer_destroy(gr_closer *closer);

void gr_closer_add_received(gr_closer *closer, int fd, gr_account *account);

/* Ends a connection at once for its peer, and takes its socket and rings. The rings' memfd may have
 * grown since it was mapped, and be slow to free. `account` is NULL if there was no memory for one.
 */
void gr_closer_add_socket(gr_closer *closer, int fd, gr_rings rings, gr_account *account);

static inline bool gr_closer_idle(const gr_closer *closer)
{
    return gr_list_empty(&closer->received) && gr_work_queue_idle(&closer->sockets);
}

#endif
