#include "server/store/arenas.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

/* A uid's new arena is as large as its earlier ones together, within these bounds, so few names
 * waste little and many need few descriptors. An extent of over a quarter of the upper bound gets
 * an arena of its own size. */
enum { MIN_ARENA = 2 << 20, MAX_SHARED_ARENA = 64 << 20 };

typedef struct gr_arena {
    gr_list link, extents;
    gr_device_memory memory;
    uint32_t number;
    uid_t uid;
} arena;

void gr_arenas_init(gr_arenas *arenas, gr_backend *backend, gr_fd_store *fd_store,
                    uint64_t user_limit)
{
    *arenas = (gr_arenas){.backend = backend, .fd_store = fd_store, .user_limit = user_limit};
    gr_list_init(&arenas->all);
}

/* Takes ownership of `memory` and of `number` in the descriptor store. Returns NULL on failure. */
static arena *arena_new(gr_arenas *arenas, uid_t uid, uint32_t number,
                        const gr_device_memory *memory, gr_error *error)
{
    arena *self = malloc(sizeof *self);
    if (!self) {
        gr_fd_store_remove(arenas->fd_store, number);
        arenas->backend->ops->release(arenas->backend, memory);
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another arena");
        return NULL;
    }
    *self = (arena){.memory = *memory, .number = number, .uid = uid};
    gr_list_init(&self->extents);
    gr_list_append(&arenas->all, &self->link);
    return self;
}

static arena *allocate_arena(gr_arenas *arenas, uid_t uid, uint64_t bytes, gr_error *error)
{
    gr_backend *backend = arenas->backend;
    gr_device_memory memory;
    int fd = -1;
    if (backend->ops->allocate_exported(backend, bytes, &memory, &fd, error) != GPUREDUCE_OK)
        return NULL;
    uint32_t number = ++arenas->fd_store->last_number;
    gpureduce_status status = gr_fd_store_add(arenas->fd_store, number, fd, error);
    close(fd);
    if (status == GPUREDUCE_OK)
        return arena_new(arenas, uid, number, &memory, error);
    backend->ops->release(backend, &memory);
    return NULL;
}

static arena *map_arena(gr_arenas *arenas, uid_t uid, const gr_place *place, gr_error *error)
{
    gr_backend *backend = arenas->backend;
    uint32_t number = (uint32_t)place->arena;
    int fd = gr_fd_store_claim(arenas->fd_store, number);
    if (fd < 0) {
        gr_error_set(error, GPUREDUCE_NOT_FOUND, "systemd did not keep its memory");
        return NULL;
    }
    gr_device_memory memory;
    gpureduce_status status =
        backend->ops->map_exported(backend, fd, place->arena_bytes, &memory, error);
    close(fd);
    if (status == GPUREDUCE_OK)
        return arena_new(arenas, uid, number, &memory, error);
    gr_fd_store_remove(arenas->fd_store, number);
    return NULL;
}

static bool fit(gr_extent *extent, arena *in, uint64_t lowest, uint64_t end)
{
    if (!gr_spans_fit(&in->extents, &extent->span, lowest, end))
        return false;
    extent->arena = in;
    extent->place =
        (gr_place){in->number, in->memory.bytes, extent->span.offset, extent->span.bytes};
    extent->address = (char *)in->memory.address + extent->span.offset;
    return true;
}

/* Quotas count extents, so this keeps a uid from holding far more in nearly empty arenas. */
static gpureduce_status check_waste(const gr_arenas *arenas, uid_t uid, uint64_t held,
                                    uint64_t more, gr_error *error)
{
    if (uid == GR_NO_UID || held + more <= arenas->user_limit + MAX_SHARED_ARENA)
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_LIMIT,
                   "the limit --max-device-bytes-per-user is %" PRIu64 "; with the gaps between "
                   "them, the persistent names of uid %u hold %" PRIu64 " and need %" PRIu64
                   " more",
                   arenas->user_limit, (unsigned)uid, held, more);
}

static gpureduce_status clear(gr_extent *extent, gr_arenas *arenas, gr_error *error)
{
    gr_backend *backend = arenas->backend;
    gpureduce_status status =
        backend->ops->clear(backend, extent->address, extent->place.bytes, error);
    if (status != GPUREDUCE_OK)
        gr_extent_give_back(extent, arenas);
    return status;
}

gpureduce_status gr_extent_take(gr_extent *extent, gr_arenas *arenas, uid_t uid, uint64_t bytes,
                                gr_error *error)
{
    uint64_t held = 0;
    bytes = extent->span.bytes = roundup(MAX(bytes, 1), GR_EXTENT_ALIGNMENT);
    GR_LIST_EACH (at, &arenas->all) {
        arena *candidate = GR_CONTAINER(at, arena, link);
        uint64_t size = candidate->memory.bytes;
        if (candidate->uid != uid)
            continue;
        if (size <= MAX_SHARED_ARENA && fit(extent, candidate, 0, size))
            return clear(extent, arenas, error);
        held += size;
    }
    if (bytes <= MAX_SHARED_ARENA / 4)
        bytes = MAX(bytes, MIN(MAX(held, MIN_ARENA), MAX_SHARED_ARENA));
    bytes = roundup(bytes, arenas->backend->exportable_granule);
    TRY(check_waste(arenas, uid, held, bytes, error));
    arena *fresh = allocate_arena(arenas, uid, bytes, error);
    if (!fresh)
        return error->status;
    fit(extent, fresh, 0, bytes);
    return GPUREDUCE_OK;
}

static arena *find(gr_arenas *arenas, uint64_t number)
{
    GR_LIST_EACH (at, &arenas->all)
        if (GR_CONTAINER(at, arena, link)->number == number)
            return GR_CONTAINER(at, arena, link);
    return NULL;
}

gpureduce_status gr_extent_adopt(gr_extent *extent, gr_arenas *arenas, uid_t uid,
                                 const gr_place *place, gr_error *error)
{
    arena *in = find(arenas, place->arena);
    if (!in)
        in = map_arena(arenas, uid, place, error);
    if (!in)
        return error->status;
    extent->span.bytes = place->bytes;
    if (fit(extent, in, place->offset, MIN(place->offset + place->bytes, in->memory.bytes)))
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_INVALID, "the catalogue gives its memory to another name too");
}

void gr_extent_give_back(gr_extent *extent, gr_arenas *arenas)
{
    arena *in = extent->arena;
    gr_list_remove(&extent->span.link);
    if (!gr_list_empty(&in->extents))
        return;
    gr_fd_store_remove(arenas->fd_store, in->number);
    arenas->backend->ops->release(arenas->backend, &in->memory);
    gr_list_remove(&in->link);
    free(in);
}
