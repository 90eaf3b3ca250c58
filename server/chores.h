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

/* Closes a descriptor that a client chose. That can take as long as the client likes (a lingering
 * socket, a file on its own FUSE mount), so it counts against `account` until it is done. */
void gr_line_close(gr_line *line, int fd, gr_account *account);

#endif
