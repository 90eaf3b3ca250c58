#include "server/chores.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void start_next(gr_line *line);

static void on_work(uv_work_t *work)
{
    gr_chore *chore = GR_CONTAINER(work, gr_line, work)->running;
    chore->work(chore);
}

static void on_done(uv_work_t *work, int status)
{
    (void)status;
    gr_line *line = GR_CONTAINER(work, gr_line, work);
    line->running->done(line->running);
    start_next(line);
}

static void start_next(gr_line *line)
{
    gr_list *first = gr_list_pop(&line->waiting);
    line->running = first ? GR_CONTAINER(first, gr_chore, link) : NULL;
    if (first)
        uv_queue_work(line->loop, &line->work, on_work, on_done);
}

void gr_line_init(gr_line *line, uv_loop_t *loop)
{
    *line = (gr_line){.loop = loop};
    gr_list_init(&line->waiting);
}

void gr_line_join(gr_line *line, gr_chore *chore)
{
    gr_list_append(&line->waiting, &chore->link);
    if (!line->running)
        start_next(line);
}

typedef struct closing {
    uv_work_t work;
    gr_closer *closer;
    gr_list link;
    gr_charge charge;
    int fd;
} closing;

static closing *oldest_of(gr_closer *closer, uid_t uid)
{
    GR_LIST_EACH (at, &closer->pending) {
        closing *candidate = GR_CONTAINER(at, closing, link);
        if (candidate->charge.account->uid == uid)
            return candidate;
    }
    return NULL;
}

static void close_descriptor(uv_work_t *work)
{
    int fd = GR_CONTAINER(work, closing, work)->fd;
    const struct linger never = {0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &never, sizeof never);
    close(fd);
}

static void on_closed(uv_work_t *work, int status)
{
    (void)status;
    closing *self = GR_CONTAINER(work, closing, work);
    gr_list_remove(&self->link);
    closing *next = oldest_of(self->closer, self->charge.account->uid);
    if (next)
        uv_queue_work(self->closer->loop, &next->work, close_descriptor, on_closed);
    gr_charge_refund(&self->charge);
    free(self);
}

void gr_closer_init(gr_closer *closer, uv_loop_t *loop)
{
    closer->loop = loop;
    gr_list_init(&closer->pending);
}

void gr_closer_add(gr_closer *closer, int fd, gr_account *account)
{
    closing *self = malloc(sizeof *self);
    if (!self) {
        close(fd);
        return;
    }
    *self = (closing){.closer = closer, .fd = fd};
    gr_charge_force(&self->charge, account, GR_DESCRIPTORS, 1);
    if (!oldest_of(closer, account->uid))
        uv_queue_work(closer->loop, &self->work, close_descriptor, on_closed);
    gr_list_append(&closer->pending, &self->link);
}
