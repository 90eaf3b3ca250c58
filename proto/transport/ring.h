/* A pair of single-producer, single-consumer rings of frames in one memfd: requests one way,
 * replies the other.
 *
 * A ring is a circle of cache lines, each a stamp and 60 bytes of a frame. The reader polls the
 * stamp of the next cell, not a shared index, so a short frame costs one cache-line transfer.
 * Positions are private, and a frame is copied out before anyone looks at it: whatever the peer
 * writes, the worst result is a bad frame or GR_RING_BROKEN.
 *
 * Each side works like this, with wake-up packets on the socket:
 *     read and write some frames;
 *     if (gr_rings_should_wake(rings)) gr_wake_send(socket);
 *     when idle: if (gr_rings_sleep(rings, wants)) { poll the socket; gr_rings_awake(rings); }
 */
#ifndef GR_PROTO_TRANSPORT_RING_H
#define GR_PROTO_TRANSPORT_RING_H

#include "proto/base/error.h"
#include "proto/transport/frame.h"

#include <stdbool.h>
#include <sys/types.h>

enum {
    GR_RING_CELLS = 512,
    GR_RINGS_BYTES = 2 * (256 + 64 * GR_RING_CELLS), /* the memfd's size */
    GR_RING_BROKEN = -1
};

/* What a sleeper waits for. */
enum { GR_WANT_FRAME = 1 << 0, GR_WANT_ROOM = 1 << 1 };

typedef enum gr_side { GR_CLIENT_SIDE, GR_DAEMON_SIDE } gr_side;

/* One side's private view. All zero means no rings. */
typedef struct gr_rings {
    void *memory;
    struct gr_ring *in, *out;
    uint32_t read, written; /* cells, modulo 2^32 */
    uint32_t peer_read;     /* as last seen */
    uint32_t refused;       /* cells of the frame that last found no room */
    uint32_t news;          /* GR_WANT_ bits that the peer has not been checked for */
} gr_rings;

/* Checks and maps a memfd of GR_RINGS_BYTES. The caller keeps `fd`. */
gpureduce_status gr_rings_map(gr_rings *rings, int fd, gr_side side, gr_error *error);
/* Does nothing if there are no rings. */
void gr_rings_unmap(gr_rings *rings);

/* The same view of memory that the caller owns: GR_RINGS_BYTES, aligned to 64. */
void gr_rings_init(gr_rings *rings, void *memory, gr_side side);

/* Writes a frame of 1 to GR_FRAME_MAX bytes. False if there is no room for it yet. */
bool gr_rings_write(gr_rings *rings, const void *frame, size_t size);

/* Starts fetching the next frame, so that one reader of many rings waits for all at once. */
void gr_rings_prefetch(const gr_rings *rings);

/* Copies the next frame into GR_FRAME_MAX bytes at `frame`, and gives its size, 0 if there is none,
 * or GR_RING_BROKEN. Cheap enough to spin on. */
ssize_t gr_rings_read(gr_rings *rings, void *frame);

/* True, once, if the peer sleeps and wants what was written or freed since the last call. Free if
 * nothing was; otherwise a full barrier, so call it after a batch, and always before sleeping. */
bool gr_rings_should_wake(gr_rings *rings);

/* Asks to be woken for `wants`. False, with the request withdrawn, if that is there already.
 * GR_WANT_ROOM means room for the frame that gr_rings_write() last refused. */
bool gr_rings_sleep(gr_rings *rings, uint32_t wants);
void gr_rings_awake(gr_rings *rings);

#endif
