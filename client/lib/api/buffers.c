/* Creates and frees buffers, and keeps their handles valid across reconnections. */
#include "client/lib/api/buffers.h"

#include "client/lib/link/calls.h"
#include "client/lib/link/fork_lock.h"
#include "client/lib/link/session.h"
#include "proto/job/check.h"
#include "proto/transport/memfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Returns the length of a host buffer's mapping. An empty buffer maps one byte, so that it has an
 * address of its own. */
static size_t mapped_bytes(uint64_t bytes)
{
    return bytes ? bytes : 1;
}

/* Orders host buffers by address. Overlapping ranges compare as equal, so that a search for one
 * byte finds the buffer that contains it. */
static int compare_ranges(const void *left, const void *right)
{
    const gpureduce_buffer *a = left;
    const gpureduce_buffer *b = right;
    if ((uintptr_t)a->data + mapped_bytes(a->bytes) <= (uintptr_t)b->data)
        return -1;
    return (uintptr_t)b->data + mapped_bytes(b->bytes) <= (uintptr_t)a->data;
}

/* ---- Lifetime ---- */

/* Allocates a buffer that has no handle yet. It takes ownership of `fd`, and closes it on
 * failure. */
static gpureduce_buffer *buffer_alloc(gpureduce_client *client, gr_buffer_kind kind, int fd,
                                      const char *name)
{
    size_t name_size = strlen(name) + 1;
    gpureduce_buffer *buffer = malloc(sizeof *buffer + name_size);
    if (!buffer) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    *buffer = (gpureduce_buffer){.client = client,
                                 .kind = kind,
                                 .references = 1,
                                 .fd = fd,
                                 .fork_count = client->fork_count};
    memcpy(buffer->name, name, name_size);
    gr_fork_lock();
    LIST_INSERT_HEAD(&client->buffers, buffer, siblings);
    gr_fork_unlock();
    return buffer;
}

void gr_buffer_unref(gpureduce_buffer *buffer)
{
    if (--buffer->references == 0)
        free(buffer);
}

void gr_buffer_free(gpureduce_buffer *buffer)
{
    if (!buffer)
        return;
    gpureduce_client *client = buffer->client;
    if (buffer->session == client->session)
        gr_cleanup_send(client, GR_METHOD_RELEASE, buffer->handle);
    if (buffer->data) {
        tdelete(buffer, &client->host_tree, compare_ranges);
        if (!buffer->keeps_mapping)
            munmap(buffer->data, mapped_bytes(buffer->bytes));
    }
    gr_fork_lock();
    LIST_REMOVE(buffer, siblings);
    gr_fork_unlock();
    if (buffer->fd >= 0)
        close(buffer->fd);
    buffer->freed = true;
    gr_buffer_unref(buffer);
}

bool gr_idle_blocks_free(gpureduce_client *client, uint64_t kept_bytes)
{
    uint64_t before = client->block_bytes;
    for (gr_block *block = LIST_FIRST(&client->blocks), *next; block; block = next) {
        next = LIST_NEXT(block, siblings);
        bool stale = block->buffer->session != client->session;
        if (block->leases || (!stale && client->block_bytes <= kept_bytes))
            continue;
        client->block_bytes -= block->buffer->bytes;
        gr_buffer_free(block->buffer);
        LIST_REMOVE(block, siblings);
        free(block);
    }
    return client->block_bytes < before;
}

void gr_buffers_free_all(gpureduce_client *client)
{
    gr_idle_blocks_free(client, 0);
    for (gpureduce_buffer *buffer = LIST_FIRST(&client->buffers), *next; buffer; buffer = next) {
        next = LIST_NEXT(buffer, siblings);
        gr_buffer_free(buffer);
    }
}

/* ---- Handles ---- */

/* The daemon refuses a handle whose named array has changed its type or shape. A renewed handle
 * would accept the new shape, so the comparison with the old one has to be made here. */
static gpureduce_status check_unchanged(const gpureduce_buffer *buffer, const gr_reply *reply)
{
    if ((reply->flags ^ buffer->flags) & GPUREDUCE_KEYED)
        return FAIL(GPUREDUCE_STALE, "\"%s\" was replaced, and is %s a keyed table; open it again",
                    buffer->name, reply->flags & GPUREDUCE_KEYED ? "now" : "no longer");
    if (reply->dtype == buffer->dtype && reply->rows == buffer->rows && reply->cols == buffer->cols)
        return GPUREDUCE_OK;
    return FAIL(GPUREDUCE_STALE,
                "\"%s\" was replaced by %" PRIu64 " x %" PRIu64 " %s, but was %" PRIu64
                " x %" PRIu64 " %s; open it again",
                buffer->name, reply->rows, reply->cols, gr_dtype_word(reply->dtype), buffer->rows,
                buffer->cols, gr_dtype_word(buffer->dtype));
}

/* The reply that makes a table is the first write to it. */
static gpureduce_status check_history(gpureduce_buffer *buffer, const gr_reply *reply)
{
    if (!(reply->flags & GPUREDUCE_PERSIST))
        return GPUREDUCE_OK;
    buffer->history = gr_writes_history(&buffer->client->writes, buffer->name);
    if (!buffer->history)
        return FAIL_MEMORY();
    if (reply->written_at)
        buffer->history->written_at = reply->written_at;
    return gr_writes_check(buffer->history, reply);
}

/* Sends a request that returns a handle, and stores the handle in the buffer. */
static gpureduce_status get_handle(gpureduce_buffer *buffer, gr_request *request)
{
    gpureduce_client *client = buffer->client;
    const gr_reply *reply = &client->reply;
    TRY(gr_round_trip(client, request, buffer->fd));
    gpureduce_status status = buffer->session ? check_unchanged(buffer, reply) : GPUREDUCE_OK;
    if (status == GPUREDUCE_OK)
        status = check_history(buffer, reply);
    if (status != GPUREDUCE_OK) {
        gr_cleanup_send(client, GR_METHOD_RELEASE, reply->buffer);
        return status;
    }
    buffer->dtype = reply->dtype;
    buffer->rows = reply->rows;
    buffer->cols = reply->cols;
    buffer->flags = reply->flags;
    buffer->max_rows = reply->max_rows;
    buffer->handle = reply->buffer;
    buffer->session = client->session;
    buffer->epoch = client->epoch;
    if (buffer->kind != GR_BUFFER_HOST)
        buffer->bytes = reply->bytes;
    return GPUREDUCE_OK;
}

/* Gets a handle for the buffer on the current connection. This is not possible for a
 * GR_BUFFER_DEVICE, whose memory the daemon frees when the connection ends. */
static gpureduce_status renew_handle(gpureduce_buffer *buffer)
{
    static const gr_method methods[] = {[GR_BUFFER_HOST] = GR_METHOD_REGISTER,
                                        [GR_BUFFER_IMPORTED] = GR_METHOD_IMPORT,
                                        [GR_BUFFER_NAMED] = GR_METHOD_OPEN};
    gr_request request = {
        .method = methods[buffer->kind], .bytes = buffer->bytes, .name = buffer->name};
    return get_handle(buffer, &request);
}

/* Makes sure that the buffer has a handle on the current connection, or explains why it cannot.
 * `name` names the array in the error message. */
static gpureduce_status ensure_handle(gpureduce_client *client, gpureduce_buffer *buffer,
                                      const char *name)
{
    if (buffer->client != client)
        return FAIL(GPUREDUCE_INVALID, "%s is in a buffer of another client", name);
    if (buffer->freed)
        return FAIL(GPUREDUCE_STALE, "%s is in a buffer that has been freed", name);
    if (buffer->session == client->session)
        return GPUREDUCE_OK;
    if (buffer->kind == GR_BUFFER_NAMED && buffer->epoch != client->epoch &&
        !(buffer->flags & GPUREDUCE_PERSIST))
        return FAIL(GPUREDUCE_RESTARTED,
                    "%s is \"%s\", which was lost when the daemon restarted; put and open it again",
                    name, buffer->name);
    if (buffer->kind != GR_BUFFER_NAMED && buffer->fork_count != client->fork_count)
        return FAIL(GPUREDUCE_STALE,
                    "%s is in a buffer that the parent process made before a fork; a child must "
                    "make its own, or open a named one",
                    name);
    if (buffer->kind != GR_BUFFER_DEVICE)
        return renew_handle(buffer);
    if (buffer->epoch != client->epoch)
        return FAIL(GPUREDUCE_RESTARTED,
                    "%s is in device memory that was lost when the daemon restarted", name);
    return FAIL(GPUREDUCE_STALE,
                "%s is in device memory that the daemon freed when the connection was lost", name);
}

void gr_array_locate(const gpureduce_client *client, gpureduce_array *array)
{
    if (array->buffer || !array->data)
        return;
    /* The buffer is found from the pointer without the offset, so that a bad offset cannot select a
     * neighbouring buffer. */
    gpureduce_buffer key = {.data = array->data};
    gpureduce_buffer *const *found = tfind(&key, &client->host_tree, compare_ranges);
    if (!found)
        return;
    array->buffer = *found;
    if (__builtin_add_overflow(array->offset, (uint64_t)(key.data - (*found)->data),
                               &array->offset))
        array->offset = UINT64_MAX;
}

gpureduce_status gr_array_to_wire(gpureduce_client *client, gpureduce_array *array,
                                  const char *name)
{
    if (gr_dtype_is_quantised(array->dtype))
        TRY(gr_require_tables(client, gr_dtype_word(array->dtype)));
    if (array->buffer) {
        TRY(ensure_handle(client, array->buffer, name));
        gr_array_set_handle(array, array->buffer->handle);
    } else if (gr_array_bytes(array) == 0) {
        array->offset = 0;
    } else if (array->data) {
        return FAIL(
            GPUREDUCE_INVALID,
            "%s is in memory that the daemon cannot see; make it with gpureduce_array_new()", name);
    } else {
        return FAIL(GPUREDUCE_INVALID, "%s has no memory", name);
    }
    array->data = NULL;
    return GPUREDUCE_OK;
}

/* ---- Creation ---- */

/* Gives a new buffer to the caller if `status` is GPUREDUCE_OK, and otherwise frees it. */
static gpureduce_status return_or_free(gpureduce_buffer *made, gpureduce_status status,
                                       gpureduce_buffer **buffer)
{
    if (status == GPUREDUCE_OK)
        *buffer = made;
    else
        gr_buffer_free(made);
    return status;
}

gpureduce_status gr_buffer_request(gpureduce_client *client, gr_request *request,
                                   gpureduce_buffer **buffer)
{
    gpureduce_buffer *made = request->name
                                 ? buffer_alloc(client, GR_BUFFER_NAMED, -1, request->name)
                                 : buffer_alloc(client, GR_BUFFER_DEVICE, -1, "");
    return made ? return_or_free(made, get_handle(made, request), buffer) : FAIL_MEMORY();
}

/* Registers a memfd with the daemon and then maps it. In that order, the daemon's quota refuses a
 * huge sparse memfd before MAP_POPULATE allocates its pages. */
static gpureduce_status register_and_map(gpureduce_buffer *buffer)
{
    TRY(renew_handle(buffer));
    void *data = mmap(NULL, mapped_bytes(buffer->bytes), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_POPULATE, buffer->fd, 0);
    if (data == MAP_FAILED)
        return FAIL_ERRNO("cannot map the buffer");
    buffer->data = data;
    return tsearch(buffer, &buffer->client->host_tree, compare_ranges) ? GPUREDUCE_OK
                                                                       : FAIL_MEMORY();
}

/* Makes a buffer from a descriptor, and takes ownership of the descriptor. */
static gpureduce_status from_fd(gpureduce_client *client, gr_buffer_kind kind, int fd,
                                uint64_t bytes, gpureduce_buffer **buffer)
{
    gpureduce_buffer *made = buffer_alloc(client, kind, fd, "");
    if (!made)
        return FAIL_MEMORY();
    made->bytes = bytes;
    return return_or_free(
        made, kind == GR_BUFFER_HOST ? register_and_map(made) : renew_handle(made), buffer);
}

static gpureduce_status from_callers_fd(gpureduce_client *client, gr_buffer_kind kind, int fd,
                                        uint64_t bytes, gpureduce_buffer **buffer)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return errno == EBADF ? FAIL(GPUREDUCE_INVALID, "fd is %d, which is not open", fd)
                              : FAIL_ERRNO("cannot keep the descriptor");
    return from_fd(client, kind, copy, bytes, buffer);
}

/* A host buffer is filled before it is registered, so that its pages are charged to this process.
 * Filling a large one costs far more than asking first whether the limits have room for it. */
static gpureduce_status probe_limits(gpureduce_client *client, uint64_t bytes)
{
    enum { MAX_UNPROBED_BYTES = 1 << 20 };
    if (bytes <= MAX_UNPROBED_BYTES || !(client->features & GR_FEATURE_PROBE))
        return GPUREDUCE_OK;
    TRY(gr_memfd_check_size(bytes, gr_thread_error()));
    return gr_round_trip(client, &(gr_request){.method = GR_METHOD_PROBE, .bytes = bytes}, -1);
}

static gpureduce_status make_host_buffer(gpureduce_client *client, uint64_t bytes,
                                         gpureduce_buffer **buffer)
{
    int fd = -1;
    TRY(probe_limits(client, bytes));
    TRY(gr_memfd_new("gpureduce", mapped_bytes(bytes), &fd, gr_thread_error()));
    return from_fd(client, GR_BUFFER_HOST, fd, bytes, buffer);
}

gpureduce_status gr_buffer_make(gpureduce_client *client, gpureduce_memory memory, uint64_t bytes,
                                gpureduce_buffer **buffer)
{
    if (memory == GPUREDUCE_DEVICE || memory == GPUREDUCE_LASTING) {
        gr_request request = {.method = GR_METHOD_ALLOCATE, .bytes = bytes};
        if (memory == GPUREDUCE_LASTING && (client->features & GR_FEATURE_PERSIST))
            request.flags = GPUREDUCE_PERSIST;
        return gr_buffer_request(client, &request, buffer);
    }
    if (memory != GPUREDUCE_HOST)
        return FAIL(GPUREDUCE_INVALID,
                    "memory is %d, but it must be GPUREDUCE_HOST, _DEVICE or _LASTING",
                    (int)memory);
    gpureduce_status status = make_host_buffer(client, bytes, buffer);
    /* The idle blocks of the pool give way if they may be what fills the limit. */
    if (status == GPUREDUCE_LIMIT && bytes <= client->pinned_limit &&
        gr_idle_blocks_free(client, 0))
        return make_host_buffer(client, bytes, buffer);
    return status;
}

/* ---- Public functions ---- */

static gpureduce_status check_arguments(const gpureduce_client *client, gpureduce_buffer **buffer)
{
    REQUIRE(buffer);
    *buffer = NULL;
    REQUIRE(client);
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_buffer_new(gpureduce_client *client, gpureduce_memory memory,
                                      uint64_t bytes, gpureduce_buffer **buffer)
{
    TRY(check_arguments(client, buffer));
    return GR_CONNECTED(client, gr_buffer_make(client, memory, bytes, buffer));
}

gpureduce_status gpureduce_buffer_from_memfd(gpureduce_client *client, int fd,
                                             gpureduce_buffer **buffer)
{
    uint64_t bytes = 0;
    TRY(check_arguments(client, buffer));
    TRY(gr_memfd_check(fd, &bytes, gr_thread_error()));
    return GR_CONNECTED(client, from_callers_fd(client, GR_BUFFER_HOST, fd, bytes, buffer));
}

gpureduce_status gpureduce_buffer_from_cuda_fd(gpureduce_client *client, int fd, uint64_t bytes,
                                               gpureduce_buffer **buffer)
{
    TRY(check_arguments(client, buffer));
    return GR_CONNECTED(client, from_callers_fd(client, GR_BUFFER_IMPORTED, fd, bytes, buffer));
}

gpureduce_status gpureduce_buffer_from_cuda_ipc(gpureduce_client *client, const void *handle,
                                                gpureduce_buffer **buffer)
{
    TRY(check_arguments(client, buffer));
    REQUIRE(handle);
    gr_request request = {.method = GR_METHOD_IMPORT, .ipc = {handle, GR_IPC_HANDLE_BYTES}};
    return GR_CONNECTED(client, gr_buffer_request(client, &request, buffer));
}

void *gpureduce_buffer_data(const gpureduce_buffer *buffer)
{
    return buffer ? buffer->data : NULL;
}

uint64_t gpureduce_buffer_size(const gpureduce_buffer *buffer)
{
    return buffer ? buffer->bytes : 0;
}

uint32_t gpureduce_buffer_flags(const gpureduce_buffer *buffer)
{
    return buffer ? buffer->flags : 0;
}

uint64_t gpureduce_buffer_max_rows(const gpureduce_buffer *buffer)
{
    return buffer ? buffer->max_rows : 0;
}

void gpureduce_buffer_keep_mapping(gpureduce_buffer *buffer)
{
    if (buffer)
        buffer->keeps_mapping = true;
}

void gpureduce_buffer_free(gpureduce_buffer *buffer)
{
    if (!buffer)
        return;
    gpureduce_client *client = buffer->client;
    gr_enter(client, 0);
    gr_buffer_free(buffer);
    gr_leave(client, GPUREDUCE_OK);
}

gpureduce_status gpureduce_array_new(gpureduce_client *client, gpureduce_memory memory,
                                     gpureduce_dtype dtype, uint64_t rows, uint64_t cols,
                                     gpureduce_array *array)
{
    REQUIRE(array);
    *array = (gpureduce_array){0};
    gpureduce_array made = gpureduce_array_at(NULL, dtype, rows, cols);
    TRY(gr_array_check(&made, "the array", gr_thread_error()));
    if (dtype == GPUREDUCE_PLAN)
        return FAIL(GPUREDUCE_INVALID, "a plan is made by gpureduce_plan_new()");
    TRY(gpureduce_buffer_new(client, memory, gr_array_bytes(&made), &made.buffer));
    made.data = gpureduce_buffer_data(made.buffer);
    *array = made;
    return GPUREDUCE_OK;
}
