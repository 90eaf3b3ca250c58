#include "server/rpc/peer.h"

gr_handle *gr_peer_add_handle(gr_peer *peer, gr_resource resource, gr_error *error)
{
    gr_handle *handle = gr_handles_add(&peer->handles, error);
    if (!handle || gr_charge_take(&handle->charge, peer->connection.account, resource, 1, error) ==
                       GPUREDUCE_OK)
        return handle;
    gr_handles_remove(&peer->handles, handle);
    return NULL;
}

gpureduce_status gr_peer_open(gr_peer *peer, const char *text, gr_reply *reply, gr_error *error)
{
    gr_name *name = NULL;
    bool knows_persistence = peer->features & GR_FEATURE_PERSIST;
    if (gr_names_open(&peer->service->store->names, peer->connection.account->uid, text, &name,
                      error) != GPUREDUCE_OK) {
        if (error->status == GPUREDUCE_DAMAGED && !knows_persistence)
            error->status = GPUREDUCE_SYSTEM;
        return error->status;
    }
    const gr_name_shape *shape = &name->shape;
    gr_handle *handle = NULL;
    if ((shape->flags & GPUREDUCE_TABLE) && !(peer->features & GR_FEATURE_TABLES))
        gr_error_set(error, GPUREDUCE_UNSUPPORTED,
                     "\"%.120s\" is a table, and this client is too old to use tables", text);
    else
        handle = gr_peer_add_handle(peer, GR_BUFFERS, error);
    if (!handle) {
        gr_name_unref(name);
        return error->status;
    }
    gr_handle_set_name(handle, name);
    *reply = (gr_reply){.buffer = handle->number,
                        .bytes = name->bytes,
                        .dtype = shape->dtype,
                        .rows = shape->rows,
                        .cols = shape->cols,
                        .max_rows = shape->max_rows,
                        .flags = shape->flags};
    if (name->persistent && knows_persistence) {
        reply->flags |= GPUREDUCE_PERSIST;
        reply->lost = gr_slot_record(name->persistent->slot)->lost;
    }
    return GPUREDUCE_OK;
}
