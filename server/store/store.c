#include "server/store/store.h"

#include "server/base/loop.h"

gpureduce_status gr_store_init(gr_store *store, uv_loop_t *loop, gr_backend *backend,
                               const gr_quota_limits *limits, gr_error *error)
{
    *store = (gr_store){0};
    gr_quotas_init(&store->quotas, limits);
    gr_names_init(&store->names);
    gr_allocator_init(&store->allocator, loop, backend, &store->closer, &store->fd_store,
                      limits->values[GR_USER][GR_DEVICE_BYTES]);
    int code = gr_closer_init(&store->closer, loop);
    if (code)
        return gr_fail_loop_start(error, code);

    /* Each request and each prepared chain can hold one slot. Every connection may also have one
     * request beyond the limit on requests. */
    const uint64_t *max = limits->values[GR_DAEMON];
    return gr_reply_slots_init(&store->reply_slots, backend,
                               max[GR_REQUESTS] + max[GR_CONNECTIONS] + max[GR_PREPARED], error);
}

void gr_store_destroy(gr_store *store)
{
    gr_closer_destroy(&store->closer);
    gr_reply_slots_destroy(&store->reply_slots);
}

bool gr_store_idle(const gr_store *store)
{
    return gr_allocator_idle(&store->allocator) && gr_closer_idle(&store->closer);
}
