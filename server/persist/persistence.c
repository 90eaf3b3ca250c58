#include "server/persist/persistence.h"

#include "server/persist/recovery.h"

#include <sys/param.h>

static void start_round(gr_persistence *persistence, gr_persist_request_kind kind)
{
    persistence->in_round = true;
    persistence->save_next = false;
    gr_persist_request_start_for_all(&persistence->round, kind, &persistence->registry, GR_NO_UID);
}

static void save_or_finish(gr_persistence *persistence)
{
    void (*done)(void *) = persistence->done;
    if (persistence->save_next && gr_persistence_count(persistence).unsaved) {
        start_round(persistence, GR_PERSIST_SAVE);
        return;
    }
    persistence->in_round = persistence->save_next = false;
    persistence->done = NULL;
    if (done)
        done(persistence->context);
}

static void on_round_done(gr_persist_request *round)
{
    save_or_finish(round->context);
}

void gr_persistence_save_all(gr_persistence *persistence, void (*done)(void *context),
                             void *context)
{
    persistence->done = done;
    persistence->context = context;
    persistence->save_next = persistence->round.cancelled = true;
    if (!persistence->in_round)
        save_or_finish(persistence);
}

static void on_timer(uv_timer_t *timer)
{
    gr_persistence *persistence = GR_CONTAINER(timer, gr_persistence, timer);
    if (!persistence->in_round)
        gr_persistence_save_all(persistence, NULL, NULL);
}

gpureduce_status gr_persistence_init(gr_persistence *persistence,
                                     const gr_persistence_config *config, gr_loop *loop,
                                     gr_store *store, gr_engine *engine, gr_error *error)
{
    gr_registry *registry = &persistence->registry;
    *persistence = (gr_persistence){.registry.store = store,
                                    .round = {.done = on_round_done, .context = persistence}};
    TRY(gr_fd_store_init(&store->fd_store, config->folder != NULL, error));
    if (!config->folder) {
        gr_fd_store_discard_unclaimed(&store->fd_store);
        return GPUREDUCE_OK;
    }
    TRY(gr_folder_open(&registry->folder, config->folder, error));
    TRY(gr_catalogue_open(&store->catalogue, &store->fd_store, engine->backend->name, error));
    TRY(gr_worker_init(&registry->worker, loop, engine, &store->allocator, error));
    TRY(gr_recover(registry, &persistence->journal, error));
    start_round(persistence, GR_PERSIST_LOAD);
    uv_timer_init(&loop->uv, &persistence->timer);
    if (config->save_seconds)
        uv_timer_start(&persistence->timer, on_timer, config->save_seconds * 1000,
                       config->save_seconds * 1000);
    return GPUREDUCE_OK;
}

void gr_persistence_stop(gr_persistence *persistence)
{
    persistence->round.cancelled = true;
    persistence->save_next = false;
    persistence->done = NULL;
    if (persistence->timer.loop && !uv_is_closing((uv_handle_t *)&persistence->timer))
        uv_close((uv_handle_t *)&persistence->timer, NULL);
}

void gr_persistence_destroy(gr_persistence *persistence)
{
    gr_registry *registry = &persistence->registry;
    gr_store *store = registry->store;
    if (!store)
        return;
    gr_fd_store_destroy(&store->fd_store);
    GR_LIST_EACH (at, &store->names.list)
        if (GR_CONTAINER(at, gr_name, link)->persistent)
            gr_persistent_free(GR_CONTAINER(at, gr_name, link)->persistent);
    if (persistence->journal.address)
        gr_extent_give_back(&persistence->journal, &store->allocator.arenas);
    if (registry->worker.engine)
        gr_journal_close(&registry->worker.engine->scheduler.journal);
    gr_worker_destroy(&registry->worker);
    gr_catalogue_close(&store->catalogue);
    gr_folder_close(&registry->folder);
}

gr_persistence_census gr_persistence_count(const gr_persistence *persistence)
{
    gr_persistence_census census = {0};
    GR_LIST_EACH (at, &persistence->registry.store->names.list) {
        const gr_persistent *persistent = GR_CONTAINER(at, gr_name, link)->persistent;
        if (!persistent)
            continue;
        census.names++;
        census.unsaved += gr_slot_is_unsaved(persistent->slot);
        census.failing += persistent->save_failed;
        census.refused += persistent->name->refusal != NULL;
        census.last_saved_at =
            MAX(census.last_saved_at, gr_slot_record(persistent->slot)->saved_at);
    }
    return census;
}
