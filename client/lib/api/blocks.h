/* The pool of pinned blocks through which ordinary memory is copied.
 *
 * Room is leased from the start of a block upwards, and a block starts afresh once it has no
 * leases. A client that runs one job at a time therefore keeps using the same bytes.
 */
#ifndef GR_CLIENT_LIB_API_BLOCKS_H
#define GR_CLIENT_LIB_API_BLOCKS_H

#include "client/lib/link/state.h"

/* Leases room for `bytes`, which gr_lease_end() gives back. If the pool or the daemon's limit is
 * full, this first waits for earlier requests to give back theirs. */
gpureduce_status gr_lease_begin(gpureduce_client *client, uint64_t bytes, gr_lease *lease);

/* Frees the idle blocks that the client is not meant to keep. */
void gr_blocks_trim(gpureduce_client *client);

/* Copies an input to pinned memory, in the way that suits the device that will read it. */
void gr_pinned_fill(const gpureduce_client *client, char *to, const char *from, size_t bytes);

static inline char *gr_lease_data(const gr_lease *lease)
{
    return lease->block->buffer->data + lease->offset;
}

#endif
