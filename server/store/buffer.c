#include "server/store/buffer.h"

#include "proto/transport/memfd.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static gr_buffer *buffer_of(gr_work_item *item)
{
    return GR_CONTAINER(item, gr_buffer, item);
}

static bool is_host(const gr_buffer *buffer)
{
    return buffer->spec.kind == GR_BUFFER_HOST;
}

static gr_work_queue *queue_of(const gr_buffer *buffer)
{
    return is_host(buffer) ? &buffer->allocator->pinning : &buffer->allocator->allocating;
}

/* Rounds up to whole pages. A memfd's size is below 2^63, so this cannot overflow. */
static uint64_t mapped_bytes(const gr_buffer *buffer)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    return (buffer->spec.bytes + page - 1) / page * page;
}

/* ---- On worker threads ---- */

static void map_memfd(gr_buffer *buffer)
{
    void *address =
        mmap(NULL, mapped_bytes(buffer), PROT_READ | PROT_WRITE, MAP_SHARED, buffer->spec.fd, 0);
    if (address == MAP_FAILED) {
        gr_error_set(&buffer->error, errno == ENOMEM ? GPUREDUCE_NO_MEMORY : GPUREDUCE_SYSTEM,
                     "cannot map the memfd of %" PRIu64 " bytes: %m", buffer->spec.bytes);
        return;
    }
    /* Keep clients' data out of the daemon's core dumps. */
    madvise(address, mapped_bytes(buffer), MADV_DONTDUMP);
    buffer->device = (gr_device_memory){.address = address, .bytes = buffer->spec.bytes};
    buffer->allocated = true;
}

static void close_memfd(gr_buffer *buffer)
{
    if (buffer->spec.fd >= 0)
        close(buffer->spec.fd);
    buffer->spec.fd = -1;
}

/* Pins the next piece of a host buffer. The first call maps the memfd. */
static void pin_piece(gr_work_item *item)
{
    gr_buffer *buffer = buffer_of(item);
    gr_backend *backend = buffer->allocator->backend;
    uint64_t left = mapped_bytes(buffer) - buffer->pinned;
    if (left && !buffer->allocated)
        map_memfd(buffer);
    close_memfd(buffer);
    if (!buffer->allocated)
        return;
    size_t piece = left < GR_PIN_PIECE ? left : GR_PIN_PIECE;
    buffer->error.status = backend->ops->pin(
        backend, (char *)buffer->device.address + buffer->pinned, piece, &buffer->error);
    if (buffer->error.status == GPUREDUCE_OK)
        buffer->pinned += piece;
}

/* Unpins and unmaps the last pinned piece, with anything beyond it. Unmapping is done in pieces
 * too, because freeing the pages of a large memfd takes a long time. */
static void unpin_piece(gr_work_item *item)
{
    gr_buffer *buffer = buffer_of(item);
    gr_backend *backend = buffer->allocator->backend;
    close_memfd(buffer);
    if (!buffer->allocated)
        return;
    if (buffer->pinned) {
        buffer->pinned = (buffer->pinned - 1) / GR_PIN_PIECE * GR_PIN_PIECE;
        backend->ops->unpin(backend, (char *)buffer->device.address + buffer->pinned);
    }
    munmap((char *)buffer->device.address + buffer->pinned, mapped_bytes(buffer) - buffer->pinned);
    buffer->spec.bytes = buffer->pinned;
    buffer->allocated = buffer->pinned != 0;
}

static void acquire_device(gr_work_item *item)
{
    gr_buffer *buffer = buffer_of(item);
    gr_backend *backend = buffer->allocator->backend;
    const gr_buffer_spec *spec = &buffer->spec;
    gr_error *error = &buffer->error;
    if (spec->kind == GR_BUFFER_VMM)
        error->status =
            backend->ops->import_fd(backend, spec->fd, spec->bytes, &buffer->device, error);
    else if (spec->kind == GR_BUFFER_IPC)
        error->status = backend->ops->import_ipc(backend, spec->ipc, &buffer->device, error);
    else
        error->status = backend->ops->allocate(
            backend, spec->kind == GR_BUFFER_ROWS ? GR_DEVICE_EXPORTABLE : GR_DEVICE_OWNED,
            spec->bytes, &buffer->device, error);
    buffer->allocated = error->status == GPUREDUCE_OK;
}

static void release_device(gr_work_item *item)
{
    gr_buffer *buffer = buffer_of(item);
    gr_backend *backend = buffer->allocator->backend;
    if (buffer->allocated)
        backend->ops->release(backend, &buffer->device);
    buffer->allocated = false;
}

/* ---- On the loop thread ---- */

static void refund(gr_buffer *buffer)
{
    for (int i = 0; i < GR_BUFFER_CHARGES; i++)
        gr_charge_refund(&buffer->charges[i]);
}

/* Takes all of the buffer's charges or none. On failure `buffer->error` names the limit. */
static bool charge(gr_buffer *buffer)
{
    bool host = is_host(buffer);
    gr_account *account = buffer->account;
    gr_error *error = &buffer->error;
    error->status = GPUREDUCE_OK;
    if (gr_charge_take(&buffer->charges[0], account, GR_BUFFERS, 1, error) == GPUREDUCE_OK &&
        gr_charge_take(&buffer->charges[1], account, host ? GR_PINNED_BYTES : GR_DEVICE_BYTES,
                       host ? mapped_bytes(buffer) : buffer->spec.bytes, error) == GPUREDUCE_OK &&
        buffer->spec.kind == GR_BUFFER_PLAN)
        gr_charge_take(&buffer->charges[2], account, GR_PLANS, 1, error);
    if (error->status != GPUREDUCE_OK)
        refund(buffer);
    return error->status == GPUREDUCE_OK;
}

/* Gives up what only creation needed: the client's descriptor and the reference to its account. A
 * memfd is not closed here, because the worker thread that maps or unmaps it does that. */
static void release_creation_inputs(gr_buffer *buffer)
{
    if (!is_host(buffer) && buffer->spec.fd >= 0) {
        gr_closer_add_received(buffer->allocator->closer, buffer->spec.fd, buffer->account);
        buffer->spec.fd = -1;
    }
    gr_charge_refund(&buffer->descriptor);
    gr_account_unref(buffer->account);
    buffer->account = NULL;
}

static void buffer_free(gr_buffer *buffer)
{
    refund(buffer);
    gr_region_unref(buffer->region);
    free(buffer);
}

static void finish_creating(gr_buffer *buffer)
{
    buffer->creating = false;
    release_creation_inputs(buffer);
    buffer->address = buffer->device.address;
    buffer->bytes = buffer->spec.kind == GR_BUFFER_IPC ? buffer->device.bytes : buffer->spec.bytes;
    buffer->spec.on_created(buffer->spec.context, buffer->error.status ? &buffer->error : NULL);
}

static void after_free_work(gr_work_item *item);

static void queue_free_work(gr_buffer *buffer)
{
    release_creation_inputs(buffer);
    buffer->item.work = is_host(buffer) ? unpin_piece : release_device;
    buffer->item.done = after_free_work;
    gr_work_queue_add(queue_of(buffer), &buffer->item);
}

/* Host memory is pinned one piece at a time, so its item is queued again until all is pinned. */
static void after_create_work(gr_work_item *item)
{
    gr_buffer *buffer = buffer_of(item);
    if (buffer->allocated && !is_host(buffer) && !gr_buffer_is_imported(buffer))
        buffer->allocator->device_allocations++;
    if (buffer->refs == 0)
        queue_free_work(buffer);
    else if (is_host(buffer) && !buffer->error.status && buffer->pinned < mapped_bytes(buffer))
        gr_work_queue_add(queue_of(buffer), item);
    else
        finish_creating(buffer);
}

static void start_creating(gr_buffer *buffer)
{
    buffer->creating = true;
    buffer->item.work = is_host(buffer) ? pin_piece : acquire_device;
    buffer->item.done = after_create_work;
    gr_work_queue_add(queue_of(buffer), &buffer->item);
}

/* A client that frees a buffer and at once asks for another must not be refused merely because the
 * freeing has not finished. A new buffer that exceeds its quota therefore waits while this is true:
 * some buffer that began to be freed before the request is still being freed. Buffers that are
 * freed later do not count, so the wait is bounded. */
static bool refund_is_due(const gr_buffer *buffer)
{
    const gr_list *freeing = &buffer->allocator->freeing;
    return !gr_list_empty(freeing) &&
           GR_CONTAINER(freeing->next, gr_buffer, freeing_link)->frees_begun < buffer->frees_begun;
}

static void retry_awaiting_refund(gr_allocator *allocator)
{
    gr_list awaiting_refund;
    gr_list_init(&awaiting_refund);
    gr_list_splice(&awaiting_refund, &allocator->awaiting_refund);
    for (gr_list *at; (at = gr_list_pop(&awaiting_refund));) {
        gr_buffer *buffer = GR_CONTAINER(at, gr_buffer, item.link);
        if (charge(buffer))
            start_creating(buffer);
        else if (refund_is_due(buffer))
            gr_list_append(&allocator->awaiting_refund, at);
        else
            finish_creating(buffer);
    }
}

static void after_free_work(gr_work_item *item)
{
    gr_buffer *buffer = buffer_of(item);
    gr_allocator *allocator = buffer->allocator;
    if (buffer->allocated) {
        gr_work_queue_add(queue_of(buffer), item);
        return;
    }
    gr_list_remove(&buffer->freeing_link);
    buffer_free(buffer);
    retry_awaiting_refund(allocator);
}

/* NOLINTNEXTLINE(misc-no-recursion): a block has no block of its own */
void gr_buffer_start_freeing(gr_buffer *buffer)
{
    if (buffer->table.block && --buffer->table.block->refs == 0)
        gr_buffer_start_freeing(buffer->table.block);
    buffer->frees_begun = buffer->allocator->frees_begun++;
    gr_list_append(&buffer->allocator->freeing, &buffer->freeing_link);
    if (buffer->creating)
        return; /* after_create_work() will see that no reference is left. */
    gr_list_remove(&buffer->item.link);
    queue_free_work(buffer);
}

/* Checks a host buffer's memfd and looks up its size, and gives any buffer its region. */
static gpureduce_status describe(gr_buffer *buffer, gr_error *error)
{
    struct stat memfd;
    if (is_host(buffer)) {
        if (gr_memfd_check(buffer->spec.fd, &buffer->spec.bytes, error) != GPUREDUCE_OK)
            return error->status;
        if (fstat(buffer->spec.fd, &memfd) != 0)
            return gr_fail(error, GPUREDUCE_SYSTEM, "cannot examine the memfd: %m");
    }
    buffer->region = gr_region_get(&buffer->allocator->regions, is_host(buffer) ? &memfd : NULL);
    if (!buffer->region)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another buffer");
    return GPUREDUCE_OK;
}

gpureduce_status gr_allocator_probe(const gr_allocator *allocator, const gr_account *account,
                                    uint64_t bytes, gr_error *error)
{
    uint64_t refunds = 0;
    GR_LIST_EACH (at, &allocator->freeing) {
        const gr_buffer *buffer = GR_CONTAINER(at, gr_buffer, freeing_link);
        refunds += is_host(buffer) ? buffer->charges[1].amount : 0;
    }
    if (gr_list_empty(&allocator->freeing))
        TRY(gr_account_check(account, GR_BUFFERS, 1, error));
    return bytes > refunds && gr_account_full(account, GR_PINNED_BYTES, bytes - refunds)
               ? gr_account_check(account, GR_PINNED_BYTES, bytes, error)
               : GPUREDUCE_OK;
}

gpureduce_status gr_buffer_new(gr_allocator *allocator, gr_account *account,
                               const gr_buffer_spec *spec, gr_buffer **buffer, gr_error *error)
{
    gr_buffer *self = malloc(sizeof *self);
    if (!self)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another buffer");
    *self = (gr_buffer){.refs = 1,
                        .spec = *spec,
                        .allocator = allocator,
                        .account = account,
                        .frees_begun = allocator->frees_begun};
    gr_list_init(&self->item.link);
    gpureduce_status status = describe(self, error);
    bool charged = status == GPUREDUCE_OK && charge(self);
    if (status == GPUREDUCE_OK && !charged && !refund_is_due(self)) {
        *error = self->error;
        status = error->status;
    }
    if (status != GPUREDUCE_OK) {
        buffer_free(self);
        return status;
    }
    account->refs++;
    gr_charge_force(&self->descriptor, account, GR_DESCRIPTORS, spec->fd >= 0);
    if (charged)
        start_creating(self);
    else
        gr_list_append(&allocator->awaiting_refund, &self->item.link);
    *buffer = self;
    return GPUREDUCE_OK;
}

void gr_buffer_charge_to_user(gr_buffer *buffer)
{
    for (int i = 0; i < GR_BUFFER_CHARGES; i++)
        gr_charge_move_to_user(&buffer->charges[i]);
}

void gr_allocator_init(gr_allocator *allocator, uv_loop_t *loop, gr_backend *backend,
                       gr_closer *closer)
{
    *allocator = (gr_allocator){.backend = backend, .closer = closer};
    gr_work_queue_init(&allocator->pinning, loop);
    gr_work_queue_init(&allocator->allocating, loop);
    gr_list_init(&allocator->regions);
    gr_list_init(&allocator->awaiting_refund);
    gr_list_init(&allocator->freeing);
}

bool gr_allocator_idle(const gr_allocator *allocator)
{
    return gr_work_queue_idle(&allocator->pinning) && gr_work_queue_idle(&allocator->allocating);
}
