#include "server/persist/worker.h"

#include "server/schedule/own_jobs.h"

#include <sys/mman.h>

/* ---- On the loop thread ---- */

static void end(gr_handover *handover, const gr_error *error)
{
    gr_worker *worker = handover->worker;
    if (error) {
        gr_engine_note_error(worker->engine, error);
        handover->error = *error;
    }
    pthread_mutex_lock(&worker->mutex);
    handover->pending = false;
    pthread_cond_signal(&worker->ended);
    pthread_mutex_unlock(&worker->mutex);
}

static gr_handover *take_handover(gr_worker *worker)
{
    pthread_mutex_lock(&worker->mutex);
    gr_list *first = gr_list_pop(&worker->handed_over);
    pthread_mutex_unlock(&worker->mutex);
    return first ? GR_CONTAINER(first, gr_handover, link) : NULL;
}

static void on_bell(uv_async_t *bell)
{
    gr_worker *worker = GR_CONTAINER(bell, gr_worker, bell);
    gr_loop_mark_active(worker->loop);
    for (gr_handover *handover; (handover = take_handover(worker));) {
        gr_error error;
        bool ends_later = handover->ends_later; /* once it has ended, it is the worker's again */
        if (handover->start(handover->context, &error) != GPUREDUCE_OK)
            end(handover, &error);
        else if (!ends_later)
            end(handover, NULL);
    }
}

void gr_worker_resume(void *context, const gr_error *error)
{
    end(&((gr_worker *)context)->call, error);
}

void gr_worker_locate(const gr_worker *worker, gr_job *job)
{
    GR_EACH_OPERAND (operand, job)
        for (const gr_piece *piece = worker->pieces; piece < worker->pieces + GR_PIECES; piece++)
            if ((uintptr_t)gr_operand_array(job, operand)->data - (uintptr_t)piece->memory <
                GR_PIECE_BYTES)
                operand->location = GR_ON_HOST;
}

static gpureduce_status start_job(void *context, gr_error *error)
{
    (void)error;
    gr_piece *piece = context;
    gr_worker_locate(piece->handover.worker, &piece->job);
    gr_internal_task_run(&piece->task, &piece->job, piece->written, GR_WRITE);
    return GPUREDUCE_OK;
}

static void on_job_done(gr_internal_task *task, const gr_error *error)
{
    end(&GR_CONTAINER(task, gr_piece, task)->handover, error);
}

static gpureduce_status pin_piece(gr_piece *piece, gr_backend *backend, gr_error *error)
{
    void *memory =
        mmap(NULL, GR_PIECE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for saving and loading");
    madvise(memory, GR_PIECE_BYTES, MADV_DONTDUMP);
    gpureduce_status status = backend->ops->pin(backend, memory, GR_PIECE_BYTES, error);
    if (status == GPUREDUCE_OK)
        piece->memory = memory;
    else
        munmap(memory, GR_PIECE_BYTES);
    return status;
}

gpureduce_status gr_worker_init(gr_worker *worker, gr_loop *loop, gr_engine *engine,
                                gr_allocator *allocator, gr_error *error)
{
    *worker = (gr_worker){.loop = loop,
                          .engine = engine,
                          .allocator = allocator,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .ended = PTHREAD_COND_INITIALIZER,
                          .call.worker = worker};
    gr_work_queue_init(&worker->queue, &loop->uv);
    gr_list_init(&worker->handed_over);
    for (gr_piece *piece = worker->pieces; piece < worker->pieces + GR_PIECES; piece++) {
        piece->handover.worker = worker;
        gr_internal_task_init(&piece->task, &engine->scheduler, on_job_done);
        TRY(pin_piece(piece, engine->backend, error));
    }
    int code = uv_async_init(&loop->uv, &worker->bell, on_bell);
    return code ? gr_fail_loop_start(error, code) : GPUREDUCE_OK;
}

void gr_worker_destroy(gr_worker *worker)
{
    if (uv_is_active((uv_handle_t *)&worker->bell))
        uv_close((uv_handle_t *)&worker->bell, NULL);
    for (gr_piece *piece = worker->pieces; piece < worker->pieces + GR_PIECES && piece->memory;
         piece++) {
        worker->engine->backend->ops->unpin(worker->engine->backend, piece->memory);
        munmap(piece->memory, GR_PIECE_BYTES);
    }
}

/* ---- On the worker's thread ---- */

static void hand_over(gr_handover *handover, gr_loop_fn *start, void *context, bool ends_later)
{
    gr_worker *worker = handover->worker;
    handover->start = start;
    handover->context = context;
    handover->ends_later = ends_later;
    worker->progress++;
    pthread_mutex_lock(&worker->mutex);
    handover->pending = true;
    gr_list_append(&worker->handed_over, &handover->link);
    pthread_mutex_unlock(&worker->mutex);
    uv_async_send(&worker->bell);
}

static gpureduce_status await(gr_handover *handover, gr_error *error)
{
    gr_worker *worker = handover->worker;
    pthread_mutex_lock(&worker->mutex);
    while (handover->pending)
        pthread_cond_wait(&worker->ended, &worker->mutex);
    pthread_mutex_unlock(&worker->mutex);
    gpureduce_status status = handover->error.status;
    if (status != GPUREDUCE_OK)
        *error = handover->error;
    handover->error.status = GPUREDUCE_OK;
    return status;
}

gpureduce_status gr_worker_call(gr_worker *worker, gr_loop_fn *function, void *context,
                                gr_error *error)
{
    hand_over(&worker->call, function, context, false);
    return await(&worker->call, error);
}

gpureduce_status gr_worker_await(gr_worker *worker, gr_loop_fn *start, void *context,
                                 gr_error *error)
{
    hand_over(&worker->call, start, context, true);
    return await(&worker->call, error);
}

void gr_piece_start(gr_piece *piece, const gr_job *job, gr_buffer *written)
{
    piece->job = *job;
    piece->written = written;
    hand_over(&piece->handover, start_job, piece, true);
}

gpureduce_status gr_piece_finish(gr_piece *piece, gr_error *error)
{
    return await(&piece->handover, error);
}

gpureduce_status gr_worker_finish_pieces(gr_worker *worker, gpureduce_status status,
                                         gr_error *error)
{
    for (gr_piece *piece = worker->pieces; piece < worker->pieces + GR_PIECES; piece++) {
        gr_error later;
        if (status == GPUREDUCE_OK)
            status = gr_piece_finish(piece, error);
        else
            gr_piece_finish(piece, &later);
    }
    return status;
}

gpureduce_status gr_worker_run(gr_worker *worker, gr_job job, gr_error *error)
{
    gr_piece_start(worker->pieces, &job, NULL);
    return gr_piece_finish(worker->pieces, error);
}

gpureduce_status gr_worker_count_keys(gr_worker *worker, void *block, uint64_t *keys,
                                      gr_error *error)
{
    gr_keyed_block *header = (gr_keyed_block *)worker->pieces->memory;
    TRY(gr_worker_run(worker, gr_copy_job(header, gr_words_at(block, sizeof *header)), error));
    *keys = header->count;
    return GPUREDUCE_OK;
}

/* ---- Buffers ---- */

typedef struct allocation {
    gr_allocator *allocator;
    gr_account *account;
    gr_buffer_spec spec;
    gr_buffer **buffer;
} allocation;

static gpureduce_status start_allocating(void *context, gr_error *error)
{
    allocation *self = context;
    return gr_buffer_new(self->allocator, self->account, &self->spec, self->buffer, error);
}

gpureduce_status gr_worker_allocate(gr_worker *worker, gr_account *account, gr_buffer_spec spec,
                                    gr_buffer **buffer, gr_error *error)
{
    spec.fd = -1;
    spec.on_created = gr_worker_resume;
    spec.context = worker;
    return gr_worker_await(worker, start_allocating,
                           &(allocation){worker->allocator, account, spec, buffer}, error);
}

typedef struct growth_request {
    gr_worker *worker;
    gr_buffer *anchor;
    gr_growth_waiter waiter;
} growth_request;

static void on_grown(gr_growth_waiter *waiter, const gr_error *error)
{
    gr_worker_resume(GR_CONTAINER(waiter, growth_request, waiter)->worker, error);
}

static gpureduce_status start_growing(void *context, gr_error *error)
{
    growth_request *self = context;
    return gr_grower_request(&self->worker->engine->grower, self->anchor, &self->waiter, error);
}

gpureduce_status gr_worker_grow(gr_worker *worker, gr_buffer *anchor, uint64_t keys,
                                gr_error *error)
{
    growth_request request = {worker, anchor, {.keys = keys, .done = on_grown}};
    return gr_worker_await(worker, start_growing, &request, error);
}

static gpureduce_status unref(void *buffer, gr_error *error)
{
    (void)error;
    gr_buffer_unref(buffer);
    return GPUREDUCE_OK;
}

void gr_worker_unref(gr_worker *worker, gr_buffer **buffer)
{
    gr_error none;
    if (*buffer)
        gr_worker_call(worker, unref, *buffer, &none);
    *buffer = NULL;
}
