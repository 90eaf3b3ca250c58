/* Lasting memory is device memory that outlives the daemon, because the descriptor store holds a
 * descriptor of it. It is allocated in arenas, and a buffer has an extent of one.
 *
 * A GPU allocates such memory in steps of 2 MiB, and the descriptor store has room for only so many
 * descriptors, so the small extents of one uid share arenas. An arena goes with its last extent.
 *
 * These functions block, and one thread at a time may call them. */
#ifndef GR_SERVER_STORE_ARENAS_H
#define GR_SERVER_STORE_ARENAS_H

#include "server/backend/backend.h"
#include "server/base/spans.h"
#include "server/store/fd_store.h"

#include <sys/types.h>

/* Where an extent lies, in terms that the next daemon understands. No arena has the number 0. */
typedef struct gr_place {
    uint64_t arena, arena_bytes;
    uint64_t offset, bytes;
} gr_place;

static inline bool gr_same_place(const gr_place *a, const gr_place *b)
{
    return a->arena == b->arena && a->offset == b->offset;
}

/* Once an extent has been taken, any thread may read `place` and `address`. */
typedef struct gr_extent {
    gr_place place;
    char *address;
    struct gr_arena *arena;
    gr_span span;
} gr_extent;

typedef struct gr_arenas {
    gr_backend *backend;
    gr_fd_store *fd_store;
    uint64_t user_limit; /* the device memory that one uid may have */
    gr_list all;
} gr_arenas;

/* An extent starts at a multiple of this, and its size is rounded up to one. */
enum { GR_EXTENT_ALIGNMENT = 256 };

/* The owner of what the daemon takes for itself, to whom no limit applies. */
#define GR_NO_UID ((uid_t)-1)

void gr_arenas_init(gr_arenas *arenas, gr_backend *backend, gr_fd_store *fd_store,
                    uint64_t user_limit);

/* Takes zeroed memory. */
gpureduce_status gr_extent_take(gr_extent *extent, gr_arenas *arenas, uid_t uid, uint64_t bytes,
                                gr_error *error);

/* Takes over an extent of an earlier daemon, with its contents. Every such extent must be adopted
 * before any is taken. */
gpureduce_status gr_extent_adopt(gr_extent *extent, gr_arenas *arenas, uid_t uid,
                                 const gr_place *place, gr_error *error);

void gr_extent_give_back(gr_extent *extent, gr_arenas *arenas);

#endif
