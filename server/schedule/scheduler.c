/* Orders tasks by their range locks, and gives connections turns at the back end. See
 * scheduler.h. */
#include "server/schedule/scheduler.h"

#include <string.h>

/* A task weighs one unit for each BYTES_PER_UNIT that it moves, and a connection's tasks queue
 * their locks only while its load is under MAX_LOAD. That allows 64 small tasks or two large ones:
 * enough to fill a batch, or to copy for one task while another computes, but too few to crowd
 * other connections out of the back end. */
enum { MAX_LOAD = 64, MAX_WEIGHT = MAX_LOAD / 2, BYTES_PER_UNIT = 256 << 10 };

static unsigned weight_of(const gr_chain *chain)
{
    uint64_t units = chain->bytes_moved / BYTES_PER_UNIT + 1;
    return units < MAX_WEIGHT ? (unsigned)units : MAX_WEIGHT;
}

static gr_queued_task *first_of(const gr_list *tasks)
{
    return GR_CONTAINER(tasks->next, gr_queued_task, link);
}

/* Returns the nearest lock of another task that is ahead of `lock` and overlaps it, or NULL. The
 * search goes back from `from`, through one of the region's two lists. */
static const gr_range_lock *find_ahead(const gr_range_lock *lock, const gr_list *list,
                                       const gr_list *from)
{
    for (const gr_list *at = from->prev; at != list; at = at->prev) {
        const gr_range_lock *other = GR_CONTAINER(at, gr_range_lock, link);
        if (other->serial < lock->serial && other->owner != lock->owner &&
            gr_range_locks_overlap(lock, other))
            return other;
    }
    return NULL;
}

/* Returns a task whose lock conflicts with one of this task's, or NULL. It picks the nearest lock
 * ahead, so that tasks queued on one buffer each wait for the one before, and each ending wakes
 * only one of them. A reader never looks at the other readers, of which there may be thousands. */
static gr_queued_task *find_blocker(const gr_queued_task *queued)
{
    const gr_chain *chain = queued->chain;
    for (const gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count;
         lock++) {
        const gr_region *region = lock->buffer->region;
        const gr_range_lock *writer =
            find_ahead(lock, &region->writers, lock->writes ? &lock->link : &region->writers);
        const gr_range_lock *reader =
            lock->writes ? find_ahead(lock, &region->readers, &region->readers) : NULL;
        const gr_range_lock *ahead =
            reader && (!writer || reader->serial > writer->serial) ? reader : writer;
        if (ahead)
            return GR_CONTAINER(ahead->owner, gr_queued_task, task);
    }
    return NULL;
}

/* Returns the link of the ready list before which a task goes after one of its slices. Tasks that
 * have started take turns at the front of the list, because they may hold resources that the others
 * are waiting for. The scratch queue makes one exception. A transaction that is between two legs
 * holds only room in the journal, so it goes behind those, but before any that has not begun. */
static gr_list *place_to_resume(gr_connection_queue *queue, const gr_task *task)
{
    gr_list *at = queue->ready.next;
    for (; at != &queue->ready; at = at->next) {
        const gr_queued_task *other = GR_CONTAINER(at, gr_queued_task, link);
        if (!other->started && !gr_scratch_goes_before(&other->task.scratch, &task->scratch))
            break;
    }
    return at;
}

/* Gives the connections whose tasks were refused the next turns, in the order of their refusal. */
static void retry_refused(gr_scheduler *scheduler)
{
    gr_list_splice(&scheduler->turns, &scheduler->refused);
}

static void make_ready(gr_scheduler *scheduler, gr_queued_task *queued)
{
    gr_connection_queue *queue = queued->queue;
    queued->state = GR_TASK_READY;
    gr_list_remove(&queued->link);
    bool resumes = queued->started || queued->write.transaction;
    gr_list_append(resumes ? place_to_resume(queue, &queued->task) : &queue->ready, &queued->link);
    if (!gr_list_linked(&queue->turn))
        gr_list_append(&scheduler->turns, &queue->turn);
}

static void start_holding(gr_queued_task *queued)
{
    queued->state = GR_TASK_HOLDING;
    gr_list_remove(&queued->link);
    queued->queue->holding(queued);
}

static void ready_or_block(gr_scheduler *scheduler, gr_queued_task *queued)
{
    gr_queued_task *blocker = find_blocker(queued);
    queued->queue->blocked = blocker ? queued : NULL;
    if (blocker) {
        queued->state = GR_TASK_BLOCKED;
        gr_list_move(&blocker->waiters, &queued->link);
    } else if (queued->chain->step_count) {
        make_ready(scheduler, queued);
    } else {
        start_holding(queued);
    }
}

static void lock_ranges(gr_queued_task *queued)
{
    gr_chain *chain = queued->chain;
    for (gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count; lock++) {
        gr_region *region = lock->buffer->region;
        lock->owner = &queued->task;
        lock->serial = ++region->serials;
        gr_list_append(lock->writes ? &region->writers : &region->readers, &lock->link);
    }
    chain->busy = true;
    queued->queue->load += weight_of(chain);
    queued->task.graph = chain->graph;
    /* Clear the reply slot, so that it cannot show earlier data. A client that rewrites its index
     * during the job can make a kernel skip part of the result. */
    if (chain->reply_slot)
        memset(chain->reply_slot, 0, chain->inline_bytes);
}

static void unlock_ranges(gr_queued_task *queued)
{
    gr_chain *chain = queued->chain;
    for (gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count; lock++)
        gr_list_remove(&lock->link);
    chain->busy = false;
    queued->queue->load -= weight_of(chain);
}

/* Queues the locks of the connection's waiting tasks, in order, for as long as it may. */
static void advance(gr_scheduler *scheduler, gr_connection_queue *queue)
{
    while (!queue->blocked && queue->load < MAX_LOAD && !gr_list_empty(&queue->waiting)) {
        gr_queued_task *queued = first_of(&queue->waiting);
        if (queued->held || queued->chain->busy)
            return;
        queued->held = queue->holds_back && queue->holds_back(queued);
        if (queued->held)
            return;
        lock_ranges(queued);
        ready_or_block(scheduler, queued);
    }
}

static void start_waiting(gr_queued_task *queued, gr_list *before, bool held)
{
    gr_chain *chain = queued->chain;
    queued->state = GR_TASK_WAITING;
    queued->held = held;
    queued->started = queued->cancelled = false;
    queued->write = (gr_write_state){.to_begin = chain->writes_lasting};
    gr_list_init(&queued->waiters);
    gr_task_init(&queued->task, chain->steps, chain->step_count);
    queued->task.independent_steps = chain->independent_steps;
    queued->task.flow = &queued->queue->flow;
    gr_list_append(before, &queued->link);
}

void gr_scheduler_add(gr_scheduler *scheduler, gr_connection_queue *queue, gr_queued_task *queued,
                      gr_chain *chain, bool held)
{
    queued->chain = chain;
    queued->queue = queue;
    start_waiting(queued, &queue->waiting, held);
    advance(scheduler, queue);
}

void gr_scheduler_release(gr_scheduler *scheduler, gr_queued_task *queued)
{
    queued->held = false;
    advance(scheduler, queued->queue);
}

/* Takes a task out of its list and gives up its locks. The tasks that it blocked join `waiters`. */
static void withdraw(gr_queued_task *queued, gr_list *waiters)
{
    gr_connection_queue *queue = queued->queue;
    gr_list_splice(waiters, &queued->waiters);
    gr_list_remove(&queued->link);
    if (queued->state != GR_TASK_WAITING)
        unlock_ranges(queued);
    if (queued->state == GR_TASK_BLOCKED)
        queue->blocked = NULL;
    if (gr_list_empty(&queue->ready))
        gr_list_remove(&queue->turn);
}

/* Of the connection's later tasks, only one that is blocked can depend on this one. That one goes
 * back too, so other connections can use its buffers while both wait. */
static void hold_again(gr_queued_task *queued, gr_list *waiters)
{
    gr_connection_queue *queue = queued->queue;
    gr_queued_task *blocked = queue->blocked;
    if (blocked) {
        withdraw(blocked, waiters);
        start_waiting(blocked, queue->waiting.next, false);
    }
    start_waiting(queued, queue->waiting.next, true);
}

void gr_scheduler_end(gr_scheduler *scheduler, gr_queued_task *queued)
{
    gr_connection_queue *queue = queued->queue;
    gr_list waiters;
    gr_list_init(&waiters);
    if (queued->write.transaction)
        gr_transaction_end(queued->write.transaction, &queued->task);
    withdraw(queued, &waiters);
    /* Report the end before another task queues its locks, because the next run of the same chain
     * clears the reply slot when it does. */
    if (queue->ended(queued))
        hold_again(queued, &waiters);

    while (!gr_list_empty(&waiters)) {
        gr_queued_task *waiter = first_of(&waiters);
        ready_or_block(scheduler, waiter);
        advance(scheduler, waiter->queue);
    }
    advance(scheduler, queue);
}

void gr_scheduler_cancel(gr_scheduler *scheduler, gr_queued_task *queued)
{
    queued->cancelled = true;
    if (queued->state == GR_TASK_RUNNING || queued->task.committed)
        return;
    if (queued->started || gr_scratch_is_waiting(&queued->task.scratch))
        scheduler->backend->ops->abandon(scheduler->backend, &queued->task);
    retry_refused(scheduler); /* they may have been waiting behind this task */
    gr_error_set(&queued->task.error, GPUREDUCE_CANCELLED, "the request was cancelled");
    gr_scheduler_end(scheduler, queued);
}

void gr_scheduler_fail_all(gr_scheduler *scheduler)
{
    retry_refused(scheduler);
    while (!gr_list_empty(&scheduler->running) || !gr_list_empty(&scheduler->turns)) {
        gr_queued_task *queued =
            first_of(gr_list_empty(&scheduler->running)
                         ? &GR_CONTAINER(scheduler->turns.next, gr_connection_queue, turn)->ready
                         : &scheduler->running);
        gr_error_set(&queued->task.error, GPUREDUCE_DEVICE_FAULT, "the device has failed");
        gr_scheduler_end(scheduler, queued);
    }
}

/* Returns false if the journal or the back end has no room for the task at present. */
static bool submit(gr_scheduler *scheduler, gr_queued_task *queued)
{
    if (queued->write.to_begin &&
        !gr_journal_begin(&scheduler->journal, &queued->write, queued->chain, &queued->task))
        return false;
    return scheduler->backend->ops->submit(scheduler->backend, &queued->task);
}

void gr_scheduler_submit(gr_scheduler *scheduler)
{
    for (gr_list *turn; (turn = gr_list_pop(&scheduler->turns));) {
        gr_connection_queue *queue = GR_CONTAINER(turn, gr_connection_queue, turn);
        gr_queued_task *queued = first_of(&queue->ready);
        bool was_waiting = gr_scratch_is_waiting(&queued->task.scratch);
        if (!submit(scheduler, queued)) {
            gr_list_append(&scheduler->refused, turn);
            continue;
        }
        if (was_waiting) /* the next task in the scratch queue may be able to start too */
            retry_refused(scheduler);
        scheduler->unflushed++;
        queued->state = GR_TASK_RUNNING;
        gr_list_move(&scheduler->running, &queued->link);
        if (!gr_list_empty(&queue->ready))
            gr_list_append(&scheduler->turns, turn);
    }
}

size_t gr_scheduler_dispatch(gr_scheduler *scheduler)
{
    gr_scheduler_submit(scheduler);
    size_t count = scheduler->unflushed;
    scheduler->unflushed = 0;
    if (count)
        scheduler->backend->ops->flush(scheduler->backend);
    return count;
}

bool gr_scheduler_collect(gr_scheduler *scheduler)
{
    gr_backend *backend = scheduler->backend;
    gr_task *task = backend->ops->poll(backend);
    if (!task)
        return false;
    /* Tasks that have waited for room go before those whose slice has just ended. */
    retry_refused(scheduler);
    for (; task; task = backend->ops->poll(backend)) {
        gr_queued_task *queued = GR_CONTAINER(task, gr_queued_task, task);
        gr_transaction *transaction = queued->write.transaction;
        queued->started = !task->finished;
        if (task->finished && !(transaction && gr_transaction_continue(transaction, task))) {
            gr_scheduler_end(scheduler, queued);
            continue;
        }
        make_ready(scheduler, queued);
        if (queued->cancelled)
            gr_scheduler_cancel(scheduler, queued);
    }
    return true;
}

void gr_connection_queue_init(gr_connection_queue *queue, gr_task_ended_fn *ended)
{
    *queue = (gr_connection_queue){.ended = ended};
    gr_list_init(&queue->waiting);
    gr_list_init(&queue->ready);
    gr_list_init(&queue->turn);
}

void gr_scheduler_init(gr_scheduler *scheduler, gr_backend *backend)
{
    *scheduler = (gr_scheduler){.backend = backend};
    gr_list_init(&scheduler->turns);
    gr_list_init(&scheduler->refused);
    gr_list_init(&scheduler->running);
}
