#include "server/store/work_queue.h"

static void start_next(gr_work_queue *queue);

static void on_work(uv_work_t *work)
{
    gr_work_item *item = GR_CONTAINER(work, gr_work_queue, work)->running;
    item->work(item);
}

/* `running` stays set during `done`, so an item that adds itself again goes behind the others. */
static void on_done(uv_work_t *work, int status)
{
    (void)status;
    gr_work_queue *queue = GR_CONTAINER(work, gr_work_queue, work);
    queue->running->done(queue->running);
    start_next(queue);
}

static void start_next(gr_work_queue *queue)
{
    gr_list *first = gr_list_pop(&queue->waiting);
    queue->running = first ? GR_CONTAINER(first, gr_work_item, link) : NULL;
    if (first)
        uv_queue_work(queue->loop, &queue->work, on_work, on_done);
}

void gr_work_queue_init(gr_work_queue *queue, uv_loop_t *loop)
{
    *queue = (gr_work_queue){.loop = loop};
    gr_list_init(&queue->waiting);
}

static void add_before(gr_work_queue *queue, gr_list *next, gr_work_item *item)
{
    gr_list_append(next, &item->link);
    if (!queue->running)
        start_next(queue);
}

void gr_work_queue_add(gr_work_queue *queue, gr_work_item *item)
{
    add_before(queue, &queue->waiting, item);
}

void gr_work_queue_add_first(gr_work_queue *queue, gr_work_item *item)
{
    add_before(queue, queue->waiting.next, item);
}
