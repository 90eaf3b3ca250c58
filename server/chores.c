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
    gr_chore chore;
    gr_charge charge;
    int fd;
} closing;

static void close_descriptor(gr_chore *chore)
{
    int fd = GR_CONTAINER(chore, closing, chore)->fd;
    const struct linger never = {0};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &never, sizeof never);
    close(fd);
}

static void closed(gr_chore *chore)
{
    closing *self = GR_CONTAINER(chore, closing, chore);
    gr_charge_refund(&self->charge);
    free(self);
}

void gr_line_close(gr_line *line, int fd, gr_account *account)
{
    closing *self = malloc(sizeof *self);
    if (!self) {
        close(fd);
        return;
    }
    *self = (closing){.chore = {.work = close_descriptor, .done = closed}, .fd = fd};
    gr_charge_force(&self->charge, account, GR_DESCRIPTORS, 1);
    gr_line_join(line, &self->chore);
}
