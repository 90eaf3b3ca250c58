#include "proto/transport/ring.h"

#include "proto/base/system.h"
#include "proto/transport/memfd.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

/* The fences order only atomics, so ThreadSanitizer loses nothing by not modelling them. */
#if defined(__SANITIZE_THREAD__) && !defined(__clang__) && __GNUC__ >= 11
#pragma GCC diagnostic ignored "-Wtsan"
#endif

enum { CELL_BYTES = 60, LAP_SHIFT = 16 };

/* Every cell's stamp is rewritten on every lap, so one bit of the lap tells new from old. */
typedef struct cell {
    _Atomic uint32_t stamp; /* size | lap << LAP_SHIFT in a frame's first cell, else 0 */
    char bytes[CELL_BYTES];
} cell;

/* The two words are 128 bytes apart because CPUs fetch lines in pairs. While both sides are busy,
 * `read` stays in the reader's cache, and `wants` is shared and never written. */
struct gr_ring {
    _Atomic uint32_t read;
    char after_read[124];
    _Atomic uint32_t wants; /* of this ring's reader */
    char after_wants[124];
    cell cells[GR_RING_CELLS];
};

_Static_assert(2 * sizeof(struct gr_ring) == GR_RINGS_BYTES, "the layout is part of the protocol");
_Static_assert(GR_FRAME_MAX <= GR_RING_CELLS * CELL_BYTES, "any frame must fit an empty ring");

void gr_rings_init(gr_rings *rings, void *memory, gr_side side)
{
    struct gr_ring *pair = memory;
    *rings = (gr_rings){.memory = memory,
                        .in = &pair[side == GR_CLIENT_SIDE],
                        .out = &pair[side != GR_CLIENT_SIDE]};
}

gpureduce_status gr_rings_map(gr_rings *rings, int fd, gr_side side, gr_error *error)
{
    uint64_t bytes = 0;
    gpureduce_status status = gr_memfd_check(fd, &bytes, error);
    if (status != GPUREDUCE_OK)
        return status;
    if (bytes != GR_RINGS_BYTES)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "the memfd has %" PRIu64 " bytes, but a pair of rings has %d", bytes,
                       GR_RINGS_BYTES);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (memory == MAP_FAILED)
        return gr_fail_errno(error, errno, "cannot map the rings");
    gr_rings_init(rings, memory, side);
    return GPUREDUCE_OK;
}

void gr_rings_unmap(gr_rings *rings)
{
    if (rings->memory)
        munmap(rings->memory, GR_RINGS_BYTES);
    *rings = (gr_rings){0};
}

static cell *cell_at(struct gr_ring *ring, uint32_t position)
{
    return &ring->cells[position % GR_RING_CELLS];
}

static uint32_t lap_at(uint32_t position)
{
    return position / GR_RING_CELLS % 2 << LAP_SHIFT;
}

static uint32_t cells_for(size_t size)
{
    return (uint32_t)((size + CELL_BYTES - 1) / CELL_BYTES);
}

/* Copies a cell's share of the `left` bytes that remain of a frame. */
static void copy_share(char *to, const char *from, size_t left)
{
    if (left >= CELL_BYTES)
        memcpy(to, from, CELL_BYTES);
    else
        memmove(to, from, left); /* GCC would turn a memcpy() this short into a slow `rep movs` */
}

/* Whether `cells` cells are free. A peer that falsifies `read` can only lose its own frames. */
static bool has_room(gr_rings *rings, uint32_t cells)
{
    if (rings->written - rings->peer_read <= GR_RING_CELLS - cells)
        return true;
    /* Acquire: the peer has finished copying out of the cells that we are about to reuse. */
    rings->peer_read = atomic_load_explicit(&rings->out->read, memory_order_acquire);
    return rings->written - rings->peer_read <= GR_RING_CELLS - cells;
}

bool gr_rings_write(gr_rings *rings, const void *frame, size_t size)
{
    uint32_t cells = cells_for(size);
    if (!has_room(rings, cells)) {
        rings->refused = cells;
        return false;
    }
    /* Last cell first, so that the line which the reader polls is taken from it only once. */
    for (uint32_t i = cells; i-- > 0;) {
        cell *to = cell_at(rings->out, rings->written + i);
        size_t at = (size_t)i * CELL_BYTES;
        copy_share(to->bytes, (const char *)frame + at, size - at);
        /* Release: whoever sees the first cell's stamp sees the whole frame. */
        atomic_store_explicit(&to->stamp, i ? 0 : (uint32_t)size | lap_at(rings->written),
                              memory_order_release);
    }
    rings->written += cells;
    rings->news |= GR_WANT_FRAME;
    return true;
}

/* The frame size in the next cell's stamp, or 0 if that stamp is left from the lap before. */
static uint32_t waiting_size(const gr_rings *rings)
{
    /* Acquire: pairs with the release in gr_rings_write(). */
    uint32_t stamp =
        atomic_load_explicit(&cell_at(rings->in, rings->read)->stamp, memory_order_acquire);
    if (((stamp ^ lap_at(rings->read)) >> LAP_SHIFT) & 1)
        return 0;
    return stamp & ~(UINT32_C(1) << LAP_SHIFT);
}

void gr_rings_prefetch(const gr_rings *rings)
{
    __builtin_prefetch(cell_at(rings->in, rings->read));
}

ssize_t gr_rings_read(gr_rings *rings, void *frame)
{
    size_t size = waiting_size(rings);
    if (size == 0)
        return 0;
    if (size > GR_FRAME_MAX)
        return GR_RING_BROKEN;
    for (size_t at = 0; at < size; at += CELL_BYTES)
        copy_share((char *)frame + at, cell_at(rings->in, rings->read++)->bytes, size - at);
    /* Release: pairs with the acquire in has_room(). */
    atomic_store_explicit(&rings->in->read, rings->read, memory_order_release);
    rings->news |= GR_WANT_ROOM;
    return (ssize_t)size;
}

/* The waker stores a stamp or `read`, then loads `wants`; the sleeper stores `wants`, then loads
 * the stamp or `read`. With a full barrier between the two steps on each side, at least one of them
 * sees the other's store, so no wake-up is lost. Acquire and release would not do: they let a load
 * pass an earlier store. */

bool gr_rings_should_wake(gr_rings *rings)
{
    uint32_t news = rings->news;
    if (!news)
        return false;
    rings->news = 0;
    atomic_thread_fence(memory_order_seq_cst);
    /* Clearing the word keeps it to one packet for each sleep. */
    return (atomic_load_explicit(&rings->out->wants, memory_order_relaxed) & news) &&
           atomic_exchange_explicit(&rings->out->wants, 0, memory_order_relaxed);
}

bool gr_rings_sleep(gr_rings *rings, uint32_t wants)
{
    atomic_store_explicit(&rings->in->wants, wants, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    if (((wants & GR_WANT_FRAME) && waiting_size(rings)) ||
        ((wants & GR_WANT_ROOM) && has_room(rings, rings->refused))) {
        gr_rings_awake(rings);
        return false;
    }
    return true;
}

void gr_rings_awake(gr_rings *rings)
{
    /* Relaxed: if the peer sees this late, it sends one needless packet. */
    atomic_store_explicit(&rings->in->wants, 0, memory_order_relaxed);
}
