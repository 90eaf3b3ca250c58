/* Calls that may block, run on libuv's worker threads.
 *
 * Each line runs one chore at a time, oldest first, so a slow kind of call holds up no other
 * kind. A long task is a chore that joins its line again after each piece: clients then take
 * turns, and the loop gets to launch between pieces. */
#ifndef GR_SERVER_CHORES_H
#define GR_SERVER_CHORES_H

#include "server/list.h"
#include "server/quota.h"

#include <uv.h>

typedef struct gr_chore {
    void (*work)(struct gr_chore *chore); /* on a worker thread */
    void (*done)(struct gr_chore *chore); /* afterwards, on the loop thread */
    gr_list link;
} gr_chore;

typedef struct gr_line {
    uv_loop_t *loop;
    uv_work_t work;
    gr_chore *running;
    gr_list waiting;
} gr_line;

void gr_line_init(gr_line *line, uv_loop_t *loop);
void gr_line_join(gr_line *line, gr_chore *chore);

static inline bool gr_line_idle(const gr_line *line)
{
    return !line->running;
}

/* Closes descriptors that clients chose. That can take as long as a client likes (a lingering
 * socket, a file on its own FUSE mount), so each uid waits only for its own, and a descriptor
 * counts against its account until it is closed. */
typedef struct gr_closer {
    uv_loop_t *loop;
    gr_list pending; /* the oldest of each uid is with a worker */
} gr_closer;

void gr_closer_init(gr_closer *closer, uv_loop_t *loop);
void gr_closer_add(gr_closer *closer, int fd, gr_account *account);

#endif
