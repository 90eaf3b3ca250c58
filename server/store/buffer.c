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

static bool has_extent(const gr_buffer *buffer)
{
    return buffer->spec.lasting && buffer->spec.kind != GR_BUFFER_KEYED;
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
    if (has_extent(buffer))
        error->status = gr_extent_take(&buffer->extent, &buffer->allocator->arenas,
                                       buffer->account->uid, spec->bytes, error);
    else if (spec->kind == GR_BUFFER_VMM)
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
    if (buffer->allocated && has_extent(buffer))
        gr_extent_give_back(&buffer->extent, &buffer->allocator->arenas);
    else if (buffer->allocated)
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
    buffer->address = has_extent(buffer) ? buffer->extent.address : buffer->device.address;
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

static void promise_refund(gr_buffer *buffer)
{
    if (gr_list_linked(&buffer->freeing_link))
        return;
    buffer->frees_begun = buffer->allocator->frees_begun++;
    gr_list_append(&buffer->allocator->freeing, &buffer->freeing_link);
}

static void start_creating(gr_buffer *buffer)
{
    if (buffer->spec.borrowed)
        promise_refund(buffer);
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
    promise_refund(buffer);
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

/* Returns a buffer that has neither memory nor charges yet, or NULL. */
static gr_buffer *buffer_new(gr_allocator *allocator, const gr_buffer_spec *spec, gr_error *error)
{
    gr_buffer *self = malloc(sizeof *self);
    if (!self) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another buffer");
        return NULL;
    }
    *self = (gr_buffer){
        .refs = 1, .spec = *spec, .allocator = allocator, .frees_begun = allocator->frees_begun};
    gr_list_init(&self->item.link);
    gr_list_init(&self->freeing_link);
    if (describe(self, error) == GPUREDUCE_OK)
        return self;
    buffer_free(self);
    return NULL;
}

gpureduce_status gr_buffer_adopt(gr_allocator *allocator, gr_account *account,
                                 const gr_buffer_spec *spec, const gr_place *place,
                                 gr_buffer **buffer, gr_error *error)
{
    gr_buffer *self = buffer_new(allocator, spec, error);
    if (!self)
        return error->status;
    gr_backend *backend = allocator->backend;
    if (place
            ? gr_extent_adopt(&self->extent, &allocator->arenas, account->uid, place, error)
            : backend->ops->allocate(backend, GR_DEVICE_OWNED, spec->bytes, &self->device, error)) {
        buffer_free(self);
        return error->status;
    }
    self->allocated = true;
    self->address = place ? self->extent.address : self->device.address;
    self->bytes = spec->bytes;
    gr_charge_force(&self->charges[0], account, GR_BUFFERS, 1);
    gr_charge_force(&self->charges[1], account, GR_DEVICE_BYTES, spec->bytes);
    gr_charge_force(&self->charges[2], account, GR_PLANS, spec->kind == GR_BUFFER_PLAN);
    *buffer = self;
    return GPUREDUCE_OK;
}

gpureduce_status gr_buffer_new(gr_allocator *allocator, gr_account *account,
                               const gr_buffer_spec *spec, gr_buffer **buffer, gr_error *error)
{
    gr_buffer *self = buffer_new(allocator, spec, error);
    if (!self)
        return error->status;
    self->account = account;
    bool charged = charge(self);
    if (!charged && !refund_is_due(self)) {
        *error = self->error;
        buffer_free(self);
        return error->status;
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

gr_buffer_spec gr_spec_of_shape(const gr_name_shape *shape)
{
    if (shape->flags & GPUREDUCE_KEYED)
        return (gr_buffer_spec){
            .kind = GR_BUFFER_KEYED, .bytes = sizeof(gr_keyed_block *), .fd = -1};
    gpureduce_array array = gpureduce_array_at(NULL, shape->dtype, shape->rows, shape->cols);
    return (gr_buffer_spec){.kind =
                                shape->dtype == GPUREDUCE_PLAN ? GR_BUFFER_PLAN : GR_BUFFER_DEVICE,
                            .bytes = gr_array_bytes(&array),
                            .fd = -1,
                            .entries = shape->rows,
                            .groups = shape->cols};
}

void gr_buffer_charge_to_user(gr_buffer *buffer)
{
    for (int i = 0; i < GR_BUFFER_CHARGES; i++)
        gr_charge_move_to_user(&buffer->charges[i]);
}

void gr_allocator_init(gr_allocator *allocator, uv_loop_t *loop, gr_backend *backend,
                       gr_closer *closer, gr_fd_store *fd_store, uint64_t user_limit)
{
    *allocator = (gr_allocator){.backend = backend, .closer = closer};
    gr_arenas_init(&allocator->arenas, backend, fd_store, user_limit);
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
