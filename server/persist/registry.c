#include "server/persist/registry.h"

#include "server/base/log.h"

#include <stdio.h>
#include <stdlib.h>

static void attach(gr_persistent *persistent, gr_name *name)
{
    persistent->name = name;
    name->refs++;
    name->persistent = persistent;
}

static void detach(gr_persistent *persistent)
{
    persistent->name->persistent = NULL;
    persistent->name->refusal = NULL;
    gr_name_unref(persistent->name);
}

/* An earlier daemon may have had this name, and have ended before it saved that. */
static gr_record_slot *add_record(gr_catalogue *catalogue, const gr_name *name, gr_error *error)
{
    gr_record record = {.state = GR_RECORD_UNLOADED,
                        .uid = name->uid,
                        .lost.before = catalogue->memory->created_at};
    snprintf(record.name, sizeof record.name, "%s", name->local);
    return gr_catalogue_add(catalogue, &record, error);
}

gr_persistent *gr_persistent_new(gr_registry *registry, gr_name *name, gr_record_slot *slot,
                                 gr_error *error)
{
    gr_persistent *self = calloc(1, sizeof *self);
    if (!self) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another name");
        return NULL;
    }
    self->slot = slot ? slot : add_record(&registry->store->catalogue, name, error);
    if (!self->slot) {
        free(self);
        return NULL;
    }
    self->registry = registry;
    attach(self, name);
    gr_stem_of(name->uid, name->local, self->stem);
    gr_charge_force(&self->disk, name->charge.account, GR_STATE_BYTES, 0);
    return self;
}

void gr_persistent_free(gr_persistent *persistent)
{
    detach(persistent);
    gr_charge_refund(&persistent->disk);
    free(persistent);
}

static void set_identified(gr_persistent *persistent)
{
    persistent->registry->unidentified -= persistent->unidentified;
    persistent->unidentified = false;
}

/* The old buffer must outlast its record, so the record changes first. */
void gr_persistent_assign(gr_persistent *persistent, gr_record *draft, gr_buffer *buffer)
{
    gr_name *name = persistent->name;
    draft->state = GR_RECORD_LIVE;
    draft->place = gr_buffer_data(buffer)->extent.place;
    draft->capacity = buffer->table.capacity;
    gr_slot_commit(persistent->slot);
    if (name->buffer)
        name->buffer->slot = NULL;
    buffer->slot = persistent->slot;
    gr_names_assign(&persistent->registry->store->names, name, draft->access, &draft->shape,
                    buffer);
}

void gr_persistent_refuse(gr_persistent *persistent, const char *reason)
{
    gr_error_set(&persistent->refusal, GPUREDUCE_DAMAGED, "%s; restore, replace or remove the name",
                 reason);
    persistent->name->refusal = &persistent->refusal;
    gr_log(GR_ERROR, "%s is refused: %s", persistent->name->text, reason);
}

void gr_persistent_charge(gr_persistent *persistent, uint64_t bytes)
{
    gr_charge old = persistent->disk;
    gr_charge_force(&persistent->disk, old.account, GR_STATE_BYTES, bytes);
    gr_charge_refund(&old);
}

uint64_t gr_persistent_measure(const gr_persistent *persistent)
{
    const gr_folder *folder = &persistent->registry->folder;
    return gr_folder_file_bytes(folder, persistent->stem, GR_LATEST) +
           gr_folder_file_bytes(folder, persistent->stem, GR_PREVIOUS);
}

/* An unidentified name's record does not lead to its files, so a crash may leave those in place. */
void gr_persistent_remove(gr_persistent *persistent)
{
    gr_name *name = persistent->name;
    gr_slot_edit(persistent->slot)->state = GR_RECORD_REMOVED;
    gr_slot_commit(persistent->slot);
    persistent->removed = true;
    set_identified(persistent);
    if (name->buffer)
        name->buffer->slot = NULL;
    gr_names_remove(&persistent->registry->store->names, name);
}

void gr_persistent_describe(const gr_persistent *persistent, gpureduce_entry *entry)
{
    entry->flags |= GPUREDUCE_PERSIST |
                    (gr_slot_is_unsaved(persistent->slot) ? GPUREDUCE_UNSAVED : 0) |
                    (persistent->save_failed ? GPUREDUCE_SAVE_FAILED : 0) |
                    (persistent->name->refusal ? GPUREDUCE_REFUSED : 0);
    entry->saved_at = gr_slot_record(persistent->slot)->saved_at;
}

gpureduce_status gr_registry_require_folder(const gr_registry *registry, gr_error *error)
{
    if (registry->folder.path)
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                   "nothing can outlive this daemon, because it was started without --state-dir");
}

gpureduce_status gr_registry_resolve_flags(gr_registry *registry, uid_t caller, const char *text,
                                           bool is_table, uint32_t *flags, gr_error *error)
{
    gr_name *name = NULL;
    if ((*flags & GPUREDUCE_PERSIST) && (*flags & GPUREDUCE_NO_PERSIST))
        return gr_fail(error, GPUREDUCE_INVALID, "persist and no_persist exclude each other");
    if (*flags & GPUREDUCE_PERSIST)
        TRY(gr_registry_require_folder(registry, error));
    TRY(gr_names_find_own(&registry->store->names, caller, text, *flags, &name, error));
    bool by_default = is_table && registry->folder.path && !(*flags & GPUREDUCE_NO_PERSIST);
    if (by_default || (name && name->persistent))
        *flags |= GPUREDUCE_PERSIST;
    return GPUREDUCE_OK;
}

static uint64_t publish_persistent(gr_persistent *persistent, uint32_t flags,
                                   const gr_name_shape *shape, gr_buffer *buffer)
{
    gr_record_slot *slot = persistent->slot;
    gr_catalogue_commit(&slot->written_at,
                        gr_catalogue_now(&persistent->registry->store->catalogue));
    gr_record *draft = gr_slot_edit(slot);
    draft->access = gr_access_of(flags);
    draft->shape = *shape;
    gr_persistent_assign(persistent, draft, buffer);
    return slot->written_at;
}

gpureduce_status gr_registry_publish(gr_registry *registry, gr_account *account, const char *text,
                                     uint32_t flags, const gr_name_shape *shape, gr_buffer *buffer,
                                     uint64_t *written_at, gr_error *error)
{
    gr_names *names = &registry->store->names;
    gr_name *name = NULL;
    TRY(gr_names_claim(names, account, text, flags, &name, error));
    *written_at = 0;
    if (name->persistent && (name->persistent->unidentified || !(flags & GPUREDUCE_PERSIST)))
        return gr_fail(error, GPUREDUCE_EXISTS, "\"%.120s\" %s", text,
                       name->persistent->unidentified
                           ? "stands for a damaged file, and can only be removed"
                           : "became persistent while this was being made; try again");
    if (!(flags & GPUREDUCE_PERSIST)) {
        gr_names_assign(names, name, flags, shape, buffer);
        return GPUREDUCE_OK;
    }
    if (!name->persistent && !gr_persistent_new(registry, name, NULL, error)) {
        if (!name->buffer)
            gr_names_remove(names, name);
        return error->status;
    }
    *written_at = publish_persistent(name->persistent, flags, shape, buffer);
    return GPUREDUCE_OK;
}

gpureduce_status gr_registry_identify(gr_registry *registry, uid_t caller, const char *text,
                                      gr_error *error)
{
    gr_names *names = &registry->store->names;
    const char *local = registry->unidentified ? gr_names_own_part(caller, text, error) : NULL;
    if (!local)
        return GPUREDUCE_OK;
    char stem[GR_STEM_SIZE];
    gr_stem_of(caller, local, stem);
    gr_name *stand_in = gr_names_find(names, caller, stem);
    gr_persistent *persistent = stand_in ? stand_in->persistent : NULL;
    if (!persistent || !persistent->unidentified)
        return GPUREDUCE_OK;

    gr_name *name = gr_names_add(names, gr_persistent_owner(persistent), local, error);
    if (!name)
        return error->status;
    gr_names_assign(names, name, 0, &stand_in->shape, NULL);
    name->refusal = stand_in->refusal;
    detach(persistent);
    gr_names_remove(names, stand_in);
    attach(persistent, name);
    set_identified(persistent);
    snprintf(gr_slot_edit(persistent->slot)->name, GR_TEXT_MAX + 1, "%s", local);
    gr_slot_commit(persistent->slot);
    return GPUREDUCE_OK;
}
