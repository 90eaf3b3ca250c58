/* The store: all the memory that the daemon keeps for its clients, and the quotas that bound it. It
 * knows nothing of connections or jobs. */
#ifndef GR_SERVER_STORE_STORE_H
#define GR_SERVER_STORE_STORE_H

#include "server/store/buffer.h"
#include "server/store/closer.h"
#include "server/store/names.h"
#include "server/store/quota.h"
#include "server/store/reply_slots.h"

typedef struct gr_store {
    gr_quotas quotas;
    gr_closer closer;
    gr_fd_store fd_store;
    gr_catalogue catalogue;
    gr_allocator allocator;
    gr_names names;
    gr_reply_slots reply_slots;
} gr_store;

/* Blocks while it pins the reply slots. Call gr_store_destroy() after a failure too. */
gpureduce_status gr_store_init(gr_store *store, uv_loop_t *loop, gr_backend *backend,
                               const gr_quota_limits *limits, gr_error *error);

/* Every name and buffer must be gone, and the store must be idle. */
void gr_store_destroy(gr_store *store);

/* Returns true if no other thread has work to do for the store. */
bool gr_store_idle(const gr_store *store);

#endif
