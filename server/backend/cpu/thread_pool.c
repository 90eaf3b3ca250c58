/* One lock guards the queues and the progress of every large task. Kernels run outside it. */
#include "server/backend/cpu/thread_pool.h"

#include "proto/transport/spin.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Enough that threads seldom idle at the end of a slice, which then lasts 1 to 50 ms. */
    SLICE_PARTS_PER_THREAD = 48,
    /* A sleeping thread takes about this long to wake, so watching for as long costs no more. */
    LINGER_NS = 30000,
    /* After watching in vain, sleep at once this many times: the loop may need this very core. */
    LINGER_PAUSE = 16
};

typedef struct worker {
    gr_crew *crew;
    pthread_t thread;
    _Alignas(max_align_t) char scratch[GR_SMALL_SCRATCH];
} worker;

struct gr_crew {
    gr_backend_config config;
    pthread_mutex_t lock;
    pthread_cond_t small_work; /* for the first worker, which takes only small tasks */
    pthread_cond_t any_work;   /* for the others */
    gr_task_queue small, large, ended;
    gr_scratch *discarded;
    bool first_is_free, watched, stopping;
    /* Hints that can be read without the lock. */
    atomic_bool has_small, has_ended;
    unsigned started;
    worker workers[];
};

static void task_remove(gr_task_queue *queue, const gr_task *task)
{
    gr_task_queue rest = {0};
    for (gr_task *other; (other = gr_task_pop(queue));)
        if (other != task)
            gr_task_push(&rest, other);
    *queue = rest;
}

static gr_progress *progress_of(const gr_task *task)
{
    return (gr_progress *)((gr_scratch *)task->state)->header;
}

/* Takes in the outcome of a step, and says whether the task is finished. */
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

/* The wake-up is sent under the lock, so that the loop cannot collect the last task and take down
 * what wake() uses before it is called. */
static void hand_back(gr_crew *crew, gr_task *task)
{
    gr_task_push(&crew->ended, task);
    atomic_store_explicit(&crew->has_ended, true, memory_order_relaxed);
    if (crew->watched)
        crew->config.wake(crew->config.context);
    crew->watched = false;
}

/* Each serve_ function is called with the lock held, and says whether it found work. */
static bool serve_small(worker *self)
{
    gr_crew *crew = self->crew;
    gr_task *task = gr_task_pop(&crew->small);
    if (!task)
        return false;
    atomic_store_explicit(&crew->has_small, crew->small.first != NULL, memory_order_relaxed);
    if (crew->small.first)
        pthread_cond_signal(&crew->any_work);
    pthread_mutex_unlock(&crew->lock);
    for (size_t step = 0; !task->finished; step++) {
        gr_cpu_run run;
        gr_cpu_compile(&run, gr_cpu_simd(), &task->steps[step].job, self->scratch,
                       sizeof self->scratch);
        gr_cpu_run_all(&run);
        end_step(task, step, &run);
    }
    pthread_mutex_lock(&crew->lock);
    hand_back(crew, task);
    return true;
}

static void plan_step(gr_task *task, size_t step)
{
    const gr_scratch *scratch = task->state;
    gr_progress *progress = progress_of(task);
    progress->step = step;
    gr_cpu_compile(&progress->run, gr_cpu_simd(), &task->steps[step].job, scratch->bytes,
                   scratch->capacity);
}

/* Moves past the steps that are done, and says whether the slice has ended. */
static bool advance(gr_task *task)
{
    gr_progress *progress = progress_of(task);
    while (gr_cpu_done(&progress->run) && !end_step(task, progress->step, &progress->run))
        plan_step(task, progress->step + 1);
    task->committed |= progress->run.committed;
    return task->finished || (progress->parts_left == 0 && progress->parts_out == 0);
}

/* The first task with a part to give, which then goes to the back of the queue. */
static gr_task *claim_part(gr_crew *crew, gr_cpu_part *part)
{
    const gr_task *last = crew->large.last;
    for (gr_task *task; (task = gr_task_pop(&crew->large));) {
        gr_progress *progress = progress_of(task);
        gr_task_push(&crew->large, task);
        if (progress->parts_left && gr_cpu_begin_part(&progress->run, part)) {
            progress->parts_left--;
            progress->parts_out++;
            return task;
        }
        if (task == last)
            break;
    }
    return NULL;
}

static bool serve_large(gr_crew *crew)
{
    gr_cpu_part part;
    gr_task *task = claim_part(crew, &part);
    if (!task)
        return false;
    gr_progress *progress = progress_of(task);
    /* Each thread that finds work wakes the next. */
    if (gr_cpu_ready(&progress->run) || crew->large.first != task)
        pthread_cond_signal(&crew->any_work);
    pthread_mutex_unlock(&crew->lock);
    gr_cpu_run_part(&progress->run, &part);
    pthread_mutex_lock(&crew->lock);
    gr_cpu_end_part(&progress->run, &part);
    progress->parts_out--;
    if (advance(task)) {
        task_remove(&crew->large, task);
        hand_back(crew, task);
    }
    return true;
}

static bool serve_discarded(gr_crew *crew)
{
    gr_scratch *blocks = crew->discarded;
    if (!blocks)
        return false;
    crew->discarded = NULL;
    pthread_mutex_unlock(&crew->lock);
    gr_scratch_free(blocks);
    pthread_mutex_lock(&crew->lock);
    return true;
}

/* Says whether a task came. It does not yield: a thread that has yielded waits until the spinning
 * loop gives up the core, whereas one that is woken takes it. */
static bool linger(gr_crew *crew)
{
    pthread_mutex_unlock(&crew->lock);
    int64_t deadline = gr_now() + LINGER_NS;
    while (!atomic_load_explicit(&crew->has_small, memory_order_relaxed) && gr_now() < deadline)
        continue;
    pthread_mutex_lock(&crew->lock);
    return crew->small.first;
}

static void *first_worker_main(void *argument)
{
    worker *self = argument;
    gr_crew *crew = self->crew;
    pthread_mutex_lock(&crew->lock);
    for (unsigned pause = 0; !crew->stopping;) {
        crew->first_is_free = false;
        bool served = serve_small(self);
        crew->first_is_free = true;
        if (!served)
            pthread_cond_wait(&crew->small_work, &crew->lock);
        else if (pause > 0)
            pause--;
        else if (!crew->small.first && !linger(crew))
            pause = LINGER_PAUSE;
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static void *worker_main(void *argument)
{
    worker *self = argument;
    gr_crew *crew = self->crew;
    pthread_mutex_lock(&crew->lock);
    /* Small tasks and parts alternate, so that a flood of the one cannot starve the other. */
    while (!crew->stopping) {
        bool served = serve_discarded(crew);
        served |= serve_small(self);
        served |= serve_large(crew);
        if (!served)
            pthread_cond_wait(&crew->any_work, &crew->lock);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* Workers block every signal, which are the loop's to handle. Returns an error number. */
static int start_workers(gr_crew *crew)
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
    while (!failure && crew->started <= crew->config.threads) {
        worker *next = &crew->workers[crew->started];
        next->crew = crew;
        failure = pthread_create(&next->thread, &attributes,
                                 crew->started ? worker_main : first_worker_main, next);
        crew->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

gpureduce_status gr_crew_new(const gr_backend_config *config, gr_crew **crew, gr_error *error)
{
    gr_crew *made = calloc(1, sizeof *made + ((size_t)config->threads + 1) * sizeof(worker));
    if (!made)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for %u threads",
                       config->threads);
    made->config = *config;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->small_work, NULL);
    pthread_cond_init(&made->any_work, NULL);
    int failure = start_workers(made);
    if (failure) {
        gr_crew_free(made);
        return gr_fail(error, GPUREDUCE_SYSTEM, "cannot start %u threads: %s", config->threads,
                       strerror(failure));
    }
    *crew = made;
    return GPUREDUCE_OK;
}

void gr_crew_free(gr_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->stopping = true;
    pthread_cond_broadcast(&crew->small_work);
    pthread_cond_broadcast(&crew->any_work);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->started; i++)
        pthread_join(crew->workers[i].thread, NULL);
    gr_scratch_free(crew->discarded);
    pthread_cond_destroy(&crew->any_work);
    pthread_cond_destroy(&crew->small_work);
    pthread_mutex_destroy(&crew->lock);
    free(crew);
}

void gr_crew_prepare(gr_task *task, gr_scratch *scratch)
{
    task->state = scratch;
    progress_of(task)->parts_out = 0;
    plan_step(task, 0);
}

void gr_crew_start(gr_crew *crew, gr_task_queue *tasks)
{
    bool small = false;
    bool others = false;
    pthread_mutex_lock(&crew->lock);
    for (gr_task *task; (task = gr_task_pop(tasks));) {
        if (task->state)
            progress_of(task)->parts_left = SLICE_PARTS_PER_THREAD * crew->config.threads;
        if (task->finished || (task->state && advance(task))) {
            hand_back(crew, task);
            continue;
        }
        gr_task_push(task->state ? &crew->large : &crew->small, task);
        small |= !task->state;
        others |= task->state || !crew->first_is_free;
    }
    atomic_store_explicit(&crew->has_small, crew->small.first != NULL, memory_order_relaxed);
    pthread_mutex_unlock(&crew->lock);
    if (small)
        pthread_cond_signal(&crew->small_work);
    if (others)
        pthread_cond_signal(&crew->any_work);
}

void gr_crew_discard(gr_crew *crew, gr_scratch *blocks)
{
    gr_scratch *last = blocks;
    while (last->next)
        last = last->next;
    pthread_mutex_lock(&crew->lock);
    last->next = crew->discarded;
    crew->discarded = blocks;
    pthread_cond_signal(&crew->any_work);
    pthread_mutex_unlock(&crew->lock);
}

gr_task_queue gr_crew_collect(gr_crew *crew)
{
    gr_task_queue ended = {0};
    if (!atomic_load_explicit(&crew->has_ended, memory_order_relaxed))
        return ended;
    pthread_mutex_lock(&crew->lock);
    ended = crew->ended;
    crew->ended = (gr_task_queue){0};
    atomic_store_explicit(&crew->has_ended, false, memory_order_relaxed);
    pthread_mutex_unlock(&crew->lock);
    return ended;
}

void gr_crew_watch(gr_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    crew->watched = true;
    pthread_mutex_unlock(&crew->lock);
}
