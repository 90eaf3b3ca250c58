#include "server/persist/request.h"

#include "server/persist/load.h"
#include "server/persist/save.h"

static gr_persist_request *request_of(gr_work_item *item)
{
    return GR_CONTAINER(item, gr_persist_request, item);
}

static bool concerns(const gr_persist_request *request, const gr_name *name)
{
    if (!name->persistent || (request->uid != GR_NO_UID && request->uid != name->uid))
        return false;
    if (request->kind == GR_PERSIST_SAVE)
        return gr_slot_is_unsaved(name->persistent->slot);
    return request->kind == GR_PERSIST_RESTORE || (!name->buffer && !name->refusal);
}

static gr_persistent *find_next(const gr_persist_request *request)
{
    GR_LIST_EACH (at, &request->registry->store->names.list) {
        const gr_name *name = GR_CONTAINER(at, gr_name, link);
        if (name->serial > request->last_serial || request->cancelled)
            break;
        if (name->serial >= request->next_serial && concerns(request, name))
            return name->persistent;
    }
    return NULL;
}

/* A name is chosen only when the worker is free for it, since until then it may change or go. */
static gpureduce_status choose(void *context, gr_error *error)
{
    (void)error;
    gr_persist_request *request = context;
    request->current = find_next(request);
    if (request->current)
        request->next_serial = request->current->name->serial + 1;
    return GPUREDUCE_OK;
}

static void do_next_name(gr_work_item *item)
{
    static gpureduce_status (*const actions[])(gr_persistent *,
                                               gr_error *) = {[GR_PERSIST_SAVE] = gr_save,
                                                              [GR_PERSIST_LOAD] = gr_load,
                                                              [GR_PERSIST_RESTORE] = gr_restore};
    gr_persist_request *request = request_of(item);
    gr_error *outcome = &request->outcome;
    gr_worker_call(&request->registry->worker, choose, request, outcome);
    outcome->status =
        request->current ? actions[request->kind](request->current, outcome) : GPUREDUCE_OK;
}

static void after_name(gr_work_item *item)
{
    gr_persist_request *request = request_of(item);
    gr_loop_mark_active(request->registry->worker.loop);
    if (!request->error.status)
        request->error = request->outcome;
    if (request->current && request->next_serial <= request->last_serial) {
        gr_work_queue_add(&request->registry->worker.queue, item);
        return;
    }
    if (!request->current && request->cancelled)
        gr_error_set(&request->error, GPUREDUCE_CANCELLED, "the request was cancelled");
    request->done(request);
}

static void delete_files(gr_work_item *item)
{
    gr_persist_request *request = request_of(item);
    request->error.status =
        gr_folder_remove(&request->registry->folder, request->current->stem, &request->error);
}

/* After a failure the record stays, so that the next daemon tries again. */
static void after_deleting(gr_work_item *item)
{
    gr_persist_request *request = request_of(item);
    gr_loop_mark_active(request->registry->worker.loop);
    if (!request->error.status)
        gr_catalogue_remove(&request->registry->store->catalogue, request->current->slot);
    gr_persistent_free(request->current);
    request->done(request);
}

static void init(gr_persist_request *request, gr_persist_request_kind kind, gr_registry *registry)
{
    *request = (gr_persist_request){.done = request->done,
                                    .context = request->context,
                                    .registry = registry,
                                    .kind = kind,
                                    .uid = GR_NO_UID,
                                    .item = {.work = do_next_name, .done = after_name}};
}

/* A new name with the same files may be made at once. Deleting therefore goes before every request
 * that is waiting, any of which might save that name. */
static void start_removing(gr_persist_request *request, gr_persistent *persistent)
{
    gr_persistent_remove(persistent);
    request->current = persistent;
    request->item = (gr_work_item){.work = delete_files, .done = after_deleting};
    gr_work_queue_add_first(&request->registry->worker.queue, &request->item);
}

void gr_persist_request_start(gr_persist_request *request, gr_persist_request_kind kind,
                              gr_persistent *persistent)
{
    init(request, kind, persistent->registry);
    request->next_serial = request->last_serial = persistent->name->serial;
    if (kind == GR_PERSIST_REMOVE)
        start_removing(request, persistent);
    else
        gr_work_queue_add(&request->registry->worker.queue, &request->item);
}

void gr_persist_request_start_for_all(gr_persist_request *request, gr_persist_request_kind kind,
                                      gr_registry *registry, uid_t uid)
{
    init(request, kind, registry);
    request->uid = uid;
    request->last_serial = registry->store->names.serials;
    gr_work_queue_add(&registry->worker.queue, &request->item);
}
