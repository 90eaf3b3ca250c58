#include "server/rpc/snapshots.h"

#include "server/rpc/pending_state.h"

#include <stdlib.h>

static void on_request_done(gr_persist_request *request)
{
    gr_pending *pending = request->context;
    if (request->error.status) {
        gr_pending_refuse(pending, &request->error);
        return;
    }
    gr_connection_reply(&pending->reply_to, &(gr_reply){0});
    gr_pending_free(pending);
}

/* Returns the request of a new pending request, or NULL. */
static gr_persist_request *request_new(const gr_reply_to *reply_to, gr_error *error)
{
    gr_pending *pending = gr_pending_new(reply_to, error);
    if (!pending)
        return NULL;
    pending->persist = malloc(sizeof *pending->persist);
    if (!pending->persist) {
        gr_pending_free(pending);
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another request");
        return NULL;
    }
    *pending->persist = (gr_persist_request){.done = on_request_done, .context = pending};
    return pending->persist;
}

static gpureduce_status start(const gr_reply_to *reply_to, gr_persist_request_kind kind,
                              gr_persistent *persistent, gr_error *error)
{
    gr_persist_request *request = request_new(reply_to, error);
    if (!request)
        return error->status;
    if (persistent)
        gr_persist_request_start(request, kind, persistent);
    else
        gr_persist_request_start_for_all(request, kind,
                                         gr_peer_registry(gr_peer_of(reply_to->connection)),
                                         reply_to->connection->account->uid);
    return GPUREDUCE_OK;
}

gpureduce_status gr_snapshots_start(const gr_reply_to *reply_to, gr_persist_request_kind kind,
                                    const char *text, gr_error *error)
{
    gr_registry *registry = gr_peer_registry(gr_peer_of(reply_to->connection));
    TRY(gr_registry_require_folder(registry, error));
    if (!text)
        return start(reply_to, kind, NULL, error);
    gr_name *name = NULL;
    TRY(gr_names_find_to_change(&registry->store->names, reply_to->connection->account->uid, false,
                                text, &name, error));
    if (!name->persistent)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "\"%.120s\" is not persistent; put it again with persist", text);
    if (kind == GR_PERSIST_SAVE && name->refusal) {
        *error = *name->refusal;
        return error->status;
    }
    return start(reply_to, kind, name->persistent, error);
}

gpureduce_status gr_snapshots_remove(const gr_reply_to *reply_to, gr_persistent *persistent,
                                     gr_error *error)
{
    return start(reply_to, GR_PERSIST_REMOVE, persistent, error);
}
