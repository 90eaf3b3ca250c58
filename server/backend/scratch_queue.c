/* The order in which tasks get scratch memory. The header states the rules. */
#include "server/backend/scratch_queue.h"

void gr_scratch_queue_init(gr_scratch_queue *queue)
{
    *queue = (gr_scratch_queue){0};
    gr_list_init(&queue->waiting);
}

static void join(gr_scratch_queue *queue, gr_scratch_ticket *ticket)
{
    if (!gr_scratch_is_waiting(ticket))
        gr_list_append(&queue->waiting, &ticket->link);
}

static void leave(gr_scratch_ticket *ticket)
{
    if (gr_scratch_is_waiting(ticket))
        gr_list_remove(&ticket->link);
    ticket->link = (gr_list){0};
}

static unsigned *holders_like(gr_scratch_queue *queue, const gr_scratch_ticket *ticket)
{
    return ticket->is_long ? &queue->long_holders : &queue->short_holders;
}

bool gr_scratch_may_allocate(gr_scratch_queue *queue, gr_scratch_ticket *ticket, uint64_t bytes,
                             bool is_long)
{
    ticket->is_long = is_long;
    bool has_turn = gr_scratch_is_next(queue, ticket) || (!is_long && queue->long_holders);
    bool may_fit = !queue->refused_bytes || bytes < queue->refused_bytes;
    if (has_turn && may_fit)
        return true;
    join(queue, ticket);
    return false;
}

void gr_scratch_hold(gr_scratch_queue *queue, gr_scratch_ticket *ticket, uint64_t bytes)
{
    leave(ticket);
    ticket->holds = true;
    ticket->held_bytes = bytes;
    queue->held_bytes += bytes;
    ++*holders_like(queue, ticket);
}

bool gr_scratch_wait_for_room(gr_scratch_queue *queue, gr_scratch_ticket *ticket, uint64_t bytes)
{
    if (!queue->short_holders && !queue->long_holders)
        return false;
    queue->refused_bytes = bytes;
    queue->held_at_refusal = queue->held_bytes;
    join(queue, ticket);
    return true;
}

void gr_scratch_release(gr_scratch_queue *queue, gr_scratch_ticket *ticket)
{
    leave(ticket);
    if (!ticket->holds)
        return;
    ticket->holds = false;
    queue->held_bytes -= ticket->held_bytes;
    --*holders_like(queue, ticket);

    /* Short tasks end thousands of times a second, and most free only what they took after the
     * refusal. They make room only if less is held than then, or if the last of them has ended. */
    if (ticket->is_long || !queue->short_holders || queue->held_bytes < queue->held_at_refusal)
        queue->refused_bytes = 0;
}
