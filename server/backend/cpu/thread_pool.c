/* Runs tasks on worker threads, as thread_pool.h describes. One lock guards the queues and the
 * progress of every large task. Kernels run outside it. */
#include "server/backend/cpu/thread_pool.h"

#include "proto/transport/spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* With this many parts, threads are seldom idle at the end of a slice, which lasts 1 to 50
     * ms. */
    SLICE_PARTS_PER_THREAD = 48,
    /* A sleeping thread takes about this long to wake, so spinning for as long costs no more. */
    SPIN_NS = 30000,
    /* After a spin that finds no task, the next this many tasks are not followed by a spin, because
     * the loop may need the very core that the spinning thread occupies. */
    SPIN_BACKOFF = 16
};

typedef struct worker {
    gr_thread_pool *pool;
    pthread_t thread;
    _Alignas(max_align_t) char scratch[GR_SMALL_SCRATCH];
} worker;

struct gr_thread_pool {
    gr_backend_config config;
    pthread_mutex_t lock;
    pthread_cond_t small_work;   /* for the first worker, which takes only small tasks */
    pthread_cond_t any_work;     /* for the others */
    gr_flow *small, *last_small; /* the line of flows whose small tasks may start */
    gr_task_queue large, ended;
    gr_host_block *discarded;
    bool small_worker_is_free, wake_requested, stopping;
    /* These say whether `small` and `ended` have tasks. They are hints, read without the lock. */
    atomic_bool has_small, has_ended;
    unsigned started;
    worker workers[];
};

static void task_remove(gr_task_queue *queue, const gr_task *task)
{
    gr_task_queue others = {0};
    for (gr_task *other; (other = gr_task_pop(queue));)
        if (other != task)
            gr_task_push(&others, other);
    *queue = others;
}

/* A flow is in the line while it has a small task that may start. It may not take every worker, so
 * that one is left for the next task of another flow. */
static bool belongs_in_line(const gr_thread_pool *pool, const gr_flow *flow)
{
    return flow->small.first && flow->small_running < pool->config.threads;
}

static void join_line_if_ready(gr_thread_pool *pool, gr_flow *flow)
{
    if (!flow->in_line && belongs_in_line(pool, flow)) {
        flow->in_line = true;
        flow->next = NULL;
        *(pool->small ? &pool->last_small->next : &pool->small) = flow;
        pool->last_small = flow;
    }
    atomic_store_explicit(&pool->has_small, pool->small != NULL, memory_order_relaxed);
}

static void push_small(gr_thread_pool *pool, gr_task *task)
{
    gr_task_push(&task->flow->small, task);
    join_line_if_ready(pool, task->flow);
}

/* Takes a task of the first flow, which then goes to the end of the line. */
static gr_task *pop_small(gr_thread_pool *pool)
{
    gr_flow *flow = pool->small;
    if (!flow)
        return NULL;
    pool->small = flow->next;
    flow->in_line = false;
    flow->small_running++;
    gr_task *task = gr_task_pop(&flow->small);
    join_line_if_ready(pool, flow);
    return task;
}

static void end_small(gr_thread_pool *pool, gr_flow *flow)
{
    flow->small_running--;
    join_line_if_ready(pool, flow);
    /* This worker may turn to a large task next. */
    if (pool->small && pool->large.first)
        pthread_cond_signal(&pool->small_work);
}

static gr_progress *progress_of(const gr_task *task)
{
    return (gr_progress *)((gr_host_block *)task->state)->header;
}

/* Records the outcome of a step in its task. Returns true if the task has finished. */
static bool end_step(gr_task *task, size_t step, const gr_cpu_run *run)
{
    task->committed |= run->committed;
    task->finished = run->fault.code || step + 1 == task->step_count;
    if (run->fault.code) {
        task->fault = run->fault;
        task->failed_step = step;
        gr_fail_fault(&task->error, &run->fault);
    }
    return task->finished;
}

/* Queues a task for the loop to collect. wake() is called under the lock, or else the loop could
 * collect the last task and destroy what wake() uses before the call is made. */
static void return_to_loop(gr_thread_pool *pool, gr_task *task)
{
    gr_task_push(&pool->ended, task);
    atomic_store_explicit(&pool->has_ended, true, memory_order_relaxed);
    if (pool->wake_requested)
        pool->config.wake(pool->config.context);
    pool->wake_requested = false;
}

/* Each serve_ function is called with the lock held, and returns true if it found work. */
static bool serve_small(worker *self)
{
    gr_thread_pool *pool = self->pool;
    gr_task *task = pop_small(pool);
    if (!task)
        return false;
    if (pool->small)
        pthread_cond_signal(&pool->any_work);
    pthread_mutex_unlock(&pool->lock);
    for (size_t step = 0; !task->finished; step++) {
        gr_cpu_run run;
        gr_cpu_compile(&run, gr_cpu_simd(), &task->steps[step].fields, self->scratch,
                       sizeof self->scratch);
        gr_cpu_run_all(&run);
        end_step(task, step, &run);
    }
    pthread_mutex_lock(&pool->lock);
    end_small(pool, task->flow);
    return_to_loop(pool, task);
    return true;
}

static void compile_step(gr_task *task, size_t step)
{
    const gr_host_block *scratch = task->state;
    gr_progress *progress = progress_of(task);
    progress->step = step;
    gr_cpu_compile(&progress->run, gr_cpu_simd(), &task->steps[step].fields, scratch->bytes,
                   scratch->capacity);
}

/* Moves a large task past the steps that are done. Returns true if its slice has ended. */
static bool advance(gr_task *task)
{
    gr_progress *progress = progress_of(task);
    while (gr_cpu_done(&progress->run) && !end_step(task, progress->step, &progress->run))
        compile_step(task, progress->step + 1);
    task->committed |= progress->run.committed;
    return task->finished || (progress->parts_left == 0 && progress->parts_running == 0);
}

/* Begins a part of the first large task that has one ready, and returns that task, or NULL. The
 * queue rotates on the way, so that tasks take turns. */
static gr_task *begin_next_part(gr_thread_pool *pool, gr_cpu_part *part)
{
    const gr_task *last = pool->large.last;
    for (gr_task *task; (task = gr_task_pop(&pool->large));) {
        gr_progress *progress = progress_of(task);
        gr_task_push(&pool->large, task);
        if (progress->parts_left && gr_cpu_begin_part(&progress->run, part)) {
            progress->parts_left--;
            progress->parts_running++;
            return task;
        }
        if (task == last)
            break;
    }
    return NULL;
}

static bool serve_large(gr_thread_pool *pool)
{
    gr_cpu_part part;
    gr_task *task = begin_next_part(pool, &part);
    if (!task)
        return false;
    gr_progress *progress = progress_of(task);
    /* Each thread that finds work wakes the next. */
    if (gr_cpu_ready(&progress->run) || pool->large.first != task)
        pthread_cond_signal(&pool->any_work);
    pthread_mutex_unlock(&pool->lock);
    gr_cpu_run_part(&progress->run, &part);
    pthread_mutex_lock(&pool->lock);
    gr_cpu_end_part(&progress->run, &part);
    progress->parts_running--;
    if (advance(task)) {
        task_remove(&pool->large, task);
        return_to_loop(pool, task);
    }
    return true;
}

static bool serve_discarded(gr_thread_pool *pool)
{
    gr_host_block *blocks = pool->discarded;
    if (!blocks)
        return false;
    pool->discarded = NULL;
    pthread_mutex_unlock(&pool->lock);
    gr_host_blocks_free(blocks);
    pthread_mutex_lock(&pool->lock);
    return true;
}

/* Spins briefly, and returns true if a small task has arrived. It does not yield its core. A thread
 * that has yielded runs again only when the spinning loop thread gives the core up, whereas one
 * that is woken from sleep preempts it. */
static bool spin_for_task(gr_thread_pool *pool)
{
    pthread_mutex_unlock(&pool->lock);
    int64_t deadline = gr_now() + SPIN_NS;
    while (!atomic_load_explicit(&pool->has_small, memory_order_relaxed) && gr_now() < deadline)
        continue;
    pthread_mutex_lock(&pool->lock);
    return pool->small;
}

static void *small_worker_main(void *argument)
{
    worker *self = argument;
    gr_thread_pool *pool = self->pool;
    pthread_mutex_lock(&pool->lock);
    for (unsigned pause = 0; !pool->stopping;) {
        pool->small_worker_is_free = false;
        bool served = serve_small(self);
        pool->small_worker_is_free = true;
        if (!served)
            pthread_cond_wait(&pool->small_work, &pool->lock);
        else if (pause > 0)
            pause--;
        else if (!pool->small && !spin_for_task(pool))
            pause = SPIN_BACKOFF;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void *worker_main(void *argument)
{
    worker *self = argument;
    gr_thread_pool *pool = self->pool;
    pthread_mutex_lock(&pool->lock);
    /* Alternate between small tasks and parts of large ones, so that neither can starve the
     * other. */
    while (!pool->stopping) {
        bool served = serve_discarded(pool);
        served |= serve_small(self);
        served |= serve_large(pool);
        if (!served)
            pthread_cond_wait(&pool->any_work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Starts the workers with all signals blocked, because the loop handles those. Returns 0 or an
 * error number. */
static int start_workers(gr_thread_pool *pool)
{
    pthread_attr_t attributes;
    sigset_t all;
    sigset_t before;
    int failure = pthread_attr_init(&attributes);
    if (failure)
        return failure;
    pthread_attr_setstacksize(&attributes, GR_CPU_STACK);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (!failure && pool->started <= pool->config.threads) {
        worker *next = &pool->workers[pool->started];
        next->pool = pool;
        failure = pthread_create(&next->thread, &attributes,
                                 pool->started ? worker_main : small_worker_main, next);
        pool->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

gpureduce_status gr_thread_pool_new(const gr_backend_config *config, gr_thread_pool **pool,
                                    gr_error *error)
{
    gr_thread_pool *made = calloc(1, sizeof *made + ((size_t)config->threads + 1) * sizeof(worker));
    if (!made)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for %u threads",
                       config->threads);
    made->config = *config;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->small_work, NULL);
    pthread_cond_init(&made->any_work, NULL);
    int failure = start_workers(made);
    if (failure) {
        gr_thread_pool_free(made);
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot start %u threads: %s", config->threads,
                       strerror(failure));
    }
    *pool = made;
    return GPUREDUCE_OK;
}

void gr_thread_pool_free(gr_thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->small_work);
    pthread_cond_broadcast(&pool->any_work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->started; i++)
        pthread_join(pool->workers[i].thread, NULL);
    gr_host_blocks_free(pool->discarded);
    pthread_cond_destroy(&pool->any_work);
    pthread_cond_destroy(&pool->small_work);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void gr_thread_pool_prepare(gr_task *task, gr_host_block *scratch)
{
    task->state = scratch;
    progress_of(task)->parts_running = 0;
    compile_step(task, 0);
}

void gr_thread_pool_start(gr_thread_pool *pool, gr_task_queue *tasks)
{
    bool small = false;
    bool others = false;
    pthread_mutex_lock(&pool->lock);
    for (gr_task *task; (task = gr_task_pop(tasks));) {
        if (task->state)
            progress_of(task)->parts_left = SLICE_PARTS_PER_THREAD * pool->config.threads;
        if (task->finished || (task->state && advance(task))) {
            return_to_loop(pool, task);
            continue;
        }
        if (task->state)
            gr_task_push(&pool->large, task);
        else
            push_small(pool, task);
        small |= !task->state;
        others |= task->state || !pool->small_worker_is_free;
    }
    pthread_mutex_unlock(&pool->lock);
    if (small)
        pthread_cond_signal(&pool->small_work);
    if (others)
        pthread_cond_signal(&pool->any_work);
}

void gr_thread_pool_discard(gr_thread_pool *pool, gr_host_block *blocks)
{
    gr_host_block *last = blocks;
    while (last->next)
        last = last->next;
    pthread_mutex_lock(&pool->lock);
    last->next = pool->discarded;
    pool->discarded = blocks;
    pthread_cond_signal(&pool->any_work);
    pthread_mutex_unlock(&pool->lock);
}

gr_task_queue gr_thread_pool_collect(gr_thread_pool *pool)
{
    gr_task_queue ended = {0};
    if (!atomic_load_explicit(&pool->has_ended, memory_order_relaxed))
        return ended;
    pthread_mutex_lock(&pool->lock);
    ended = pool->ended;
    pool->ended = (gr_task_queue){0};
    atomic_store_explicit(&pool->has_ended, false, memory_order_relaxed);
    pthread_mutex_unlock(&pool->lock);
    return ended;
}

void gr_thread_pool_request_wake(gr_thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->wake_requested = true;
    pthread_mutex_unlock(&pool->lock);
}
