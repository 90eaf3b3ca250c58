#include "server/persist/recovery.h"

#include "server/base/log.h"
#include "server/persist/snapshot.h"
#include "server/schedule/own_jobs.h"

#include <sched.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct recovery {
    gr_registry *registry;
    gr_store *store;
    gr_catalogue_memory *catalogue;
    gr_journal *journal;
    void *stems; /* of the files that are accounted for, in a tsearch() tree */
    size_t kept, undone;

    gr_internal_task task;
    bool job_ended;
    gr_error job_error;
} recovery;

static void on_job_done(gr_internal_task *task, const gr_error *error)
{
    recovery *self = GR_CONTAINER(task, recovery, task);
    self->job_ended = true;
    self->job_error = error ? *error : (gr_error){0};
}

static gpureduce_status run_job(recovery *self, gr_job job, gr_error *error)
{
    gr_engine *engine = self->registry->worker.engine;
    self->job_ended = false;
    gr_worker_locate(&self->registry->worker, &job);
    gr_internal_task_run(&self->task, &job, NULL, GR_WRITE);
    while (!self->job_ended) {
        gr_scheduler_dispatch(&engine->scheduler);
        if (!gr_scheduler_collect(&engine->scheduler))
            sched_yield();
        if (gr_engine_failed(engine))
            gr_scheduler_fail_all(&engine->scheduler);
    }
    *error = self->job_error;
    return error->status;
}

/* ---- Adding names ---- */

static int compare_stems(const void *left, const void *right)
{
    return strcmp(left, right);
}

static gpureduce_status note_stem(recovery *self, const char *stem, gr_error *error)
{
    if (tfind(stem, &self->stems, compare_stems))
        return GPUREDUCE_OK;
    size_t size = strlen(stem) + 1;
    char *copy = malloc(size);
    if (copy && tsearch(memcpy(copy, stem, size), &self->stems, compare_stems))
        return GPUREDUCE_OK;
    free(copy);
    return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for the persistent names");
}

/* Adds a persistent name that has no buffer yet. Returns NULL on failure. */
static gr_persistent *add_name(recovery *self, const gr_record *record, gr_record_slot *slot,
                               const char *stem, gr_error *error)
{
    gr_names *names = &self->store->names;
    gr_error_set(error, GPUREDUCE_NO_MEMORY, "there is no memory for the persistent names");
    gr_account *owner = gr_account_of_user(&self->store->quotas, record->uid);
    gr_name *name = owner ? gr_names_add(names, owner, record->name, error) : NULL;
    gr_account_unref(owner);
    gr_persistent *persistent = name ? gr_persistent_new(self->registry, name, slot, error) : NULL;
    if (!persistent)
        return NULL;
    gr_names_assign(names, name, record->access, &record->shape, NULL);
    if (stem)
        snprintf(persistent->stem, sizeof persistent->stem, "%s", stem);
    gr_persistent_charge(persistent, gr_persistent_measure(persistent));
    return note_stem(self, persistent->stem, error) == GPUREDUCE_OK ? persistent : NULL;
}

/* ---- Names in lasting memory ---- */

/* Returns the slot of the name that a note is about, or NULL if it was replaced or removed. */
static gr_record_slot *slot_of(const recovery *self, const gr_undo_note *note)
{
    gr_record_slot *slot = &self->catalogue->slots[note->slot];
    return slot->current && gr_slot_record(slot)->state == GR_RECORD_LIVE &&
                   gr_same_place(&gr_slot_record(slot)->place, &note->place)
               ? slot
               : NULL;
}

static void mark_torn_names(recovery *self, bool has_journal)
{
    for (gr_undo_log *log = self->catalogue->logs; log < self->catalogue->logs + GR_UNDO_LOGS;
         log++)
        for (const gr_undo_note *note = log->notes; note < log->notes + log->begun; note++) {
            gr_record_slot *slot = slot_of(self, note);
            if (slot && (note->method == GR_UNDO_NOTHING || !has_journal)) {
                gr_slot_edit(slot)->state = GR_RECORD_TORN;
                gr_slot_commit(slot);
            }
        }
}

static gpureduce_status adopt_data(recovery *self, const gr_record *record, gr_buffer **data,
                                   gr_error *error)
{
    gr_buffer_spec spec = gr_spec_of_shape(&record->shape);
    if (spec.kind == GR_BUFFER_KEYED)
        spec = (gr_buffer_spec){.kind = GR_BUFFER_ROWS, .bytes = record->place.bytes, .fd = -1};
    spec.lasting = true;
    gr_account *owner = gr_account_of_user(&self->store->quotas, record->uid);
    gpureduce_status status =
        owner ? gr_buffer_adopt(&self->store->allocator, owner, &spec, &record->place, data, error)
              : gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for an account");
    gr_account_unref(owner);
    return status;
}

/* Makes a keyed table of its block. `*buffer` is the block at first, and then the anchor. */
static gpureduce_status make_anchor(recovery *self, const gr_record *record, gr_buffer **buffer,
                                    gr_error *error)
{
    gr_buffer *block = *buffer;
    gr_buffer_spec spec = gr_spec_of_shape(&record->shape);
    spec.lasting = true;
    TRY(gr_buffer_adopt(&self->store->allocator, gr_buffer_payer(block), &spec, NULL, buffer,
                        error));
    (*buffer)->table = (gr_keyed_table){record->shape, block, record->capacity, NULL};
    char *pinned = self->registry->worker.pieces->memory;
    memcpy(pinned, &block->address, sizeof block->address);
    return run_job(self, gr_copy_job((*buffer)->address, gr_words_at(pinned, spec.bytes)), error);
}

static gpureduce_status revive(recovery *self, gr_record_slot *slot, gr_buffer **buffer,
                               gr_error *error)
{
    const gr_record *record = gr_slot_record(slot);
    if (record->shape.flags & GPUREDUCE_KEYED)
        TRY(make_anchor(self, record, buffer, error));
    gr_persistent *persistent = add_name(self, record, slot, NULL, error);
    if (!persistent)
        return error->status;
    gr_record *draft = gr_slot_edit(slot);
    if (!gr_folder_file_bytes(&self->registry->folder, persistent->stem, GR_LATEST))
        draft->saved_at = 0;
    gr_persistent_assign(persistent, draft, *buffer);
    self->kept++;
    return GPUREDUCE_OK;
}

/* After a failure the daemon exits, and must leave the buffer in the descriptor store. */
static gpureduce_status recover_live(recovery *self, gr_record_slot *slot, gr_error *error)
{
    const gr_record *record = gr_slot_record(slot);
    gr_buffer *buffer = NULL;
    if (adopt_data(self, record, &buffer, error) != GPUREDUCE_OK) {
        gr_log(GR_WARNING, "%u/%s goes back to its snapshot, if it has one: %s",
               (unsigned)record->uid, record->name, error->message);
        gr_catalogue_remove(&self->store->catalogue, slot);
        return GPUREDUCE_OK;
    }
    gpureduce_status status = revive(self, slot, &buffer, error);
    if (status != GPUREDUCE_OK)
        gr_fd_store_stop(&self->store->fd_store);
    gr_buffer_unref(buffer);
    return status;
}

static gpureduce_status recover_torn(recovery *self, gr_record_slot *slot, gr_error *error)
{
    gr_persistent *persistent = add_name(self, gr_slot_record(slot), slot, NULL, error);
    if (!persistent)
        return error->status;
    char reason[GR_MESSAGE_MAX];
    snprintf(reason, sizeof reason,
             "\"%.80s\" is damaged: the daemon ended during a write that was too large to undo",
             persistent->name->local);
    gr_persistent_refuse(persistent, reason);
    return GPUREDUCE_OK;
}

/* A failure must not stop the daemon, or systemd would let go of every other name. The record then
 * stays for the next daemon, and the files are not loaded. */
static gpureduce_status finish_removal(recovery *self, gr_record_slot *slot, gr_error *error)
{
    char stem[GR_STEM_SIZE];
    gr_stem_of(gr_slot_record(slot)->uid, gr_slot_record(slot)->name, stem);
    if (gr_folder_remove(&self->registry->folder, stem, error) != GPUREDUCE_OK) {
        gr_log(GR_ERROR, "%s", error->message);
        return note_stem(self, stem, error);
    }
    gr_catalogue_remove(&self->store->catalogue, slot);
    return GPUREDUCE_OK;
}

static gpureduce_status forget(recovery *self, gr_record_slot *slot, gr_error *error)
{
    (void)error;
    gr_catalogue_remove(&self->store->catalogue, slot);
    return GPUREDUCE_OK;
}

static gpureduce_status for_each_record(recovery *self, gr_record_state state,
                                        gpureduce_status (*visit)(recovery *, gr_record_slot *,
                                                                  gr_error *),
                                        gr_error *error)
{
    gr_record_slot *slots = self->catalogue->slots;
    for (gr_record_slot *slot = slots; slot < slots + self->catalogue->slots_used; slot++)
        if (slot->current && gr_slot_record(slot)->state == state)
            TRY(visit(self, slot, error));
    return GPUREDUCE_OK;
}

/* Chains that were in flight together wrote different bytes, so only their own order matters. */
static gpureduce_status undo(recovery *self, gr_undo_log *log, gr_error *error)
{
    for (size_t i = log->begun; i-- > 0;) {
        const gr_record_slot *slot = slot_of(self, &log->notes[i]);
        if (!slot)
            continue;
        const gr_record *record = gr_slot_record(slot);
        const gr_name *name = gr_names_find(&self->store->names, record->uid, record->name);
        TRY(run_job(self, gr_journal_undo_job(self->journal, &log->notes[i], name->buffer), error));
        self->undone++;
    }
    gr_catalogue_commit(&log->begun, 0);
    return GPUREDUCE_OK;
}

/* Removals come first, since a later name may have taken the same files' names. */
static gpureduce_status recover_memory(recovery *self, gr_extent *journal, gr_error *error)
{
    gr_arenas *arenas = &self->store->allocator.arenas;
    gr_extent_adopt(journal, arenas, GR_NO_UID, &self->catalogue->journal, error);
    self->journal->memory = journal->address;
    mark_torn_names(self, journal->address != NULL);
    TRY(for_each_record(self, GR_RECORD_REMOVED, finish_removal, error));
    TRY(for_each_record(self, GR_RECORD_UNLOADED, forget, error));
    TRY(for_each_record(self, GR_RECORD_LIVE, recover_live, error));
    TRY(for_each_record(self, GR_RECORD_TORN, recover_torn, error));
    for (size_t i = 0; i < GR_UNDO_LOGS; i++)
        TRY(undo(self, &self->catalogue->logs[i], error));
    gr_fd_store_discard_unclaimed(&self->store->fd_store);
    if (self->kept)
        gr_log(GR_INFO, "persistent names still in memory: %zu; unfinished writes undone: %zu",
               self->kept, self->undone);
    return GPUREDUCE_OK;
}

/* No note refers to the journal by now, so a place that is only half recorded does no harm. */
static gpureduce_status make_journal(recovery *self, gr_extent *journal, gr_error *error)
{
    if (journal->address || !self->store->fd_store.capacity)
        return GPUREDUCE_OK;
    gr_place *place = &self->catalogue->journal;
    TRY(gr_extent_take(journal, &self->store->allocator.arenas, GR_NO_UID, GR_JOURNAL_BYTES,
                       error));
    gr_catalogue_commit(&place->arena, 0);
    *place = (gr_place){0, journal->place.arena_bytes, journal->place.offset, journal->place.bytes};
    gr_catalogue_commit(&place->arena, journal->place.arena);
    self->journal->memory = journal->address;
    return GPUREDUCE_OK;
}

/* ---- Names that have only snapshots ---- */

static bool read_header(const gr_folder *folder, const char *stem, gr_file_kind kind,
                        gr_snapshot *snapshot)
{
    gr_file file;
    gr_error ignored; /* loading reports it */
    bool valid = gr_file_open(&file, folder, stem, kind, &ignored) == GPUREDUCE_OK &&
                 gr_snapshot_read_header(snapshot, &file, stem, &ignored) == GPUREDUCE_OK;
    gr_file_close(&file);
    return valid;
}

/* The header's checksum is not yet checked, so only the owner sees the name until it is loaded. */
static gpureduce_status add_snapshot(void *context, uid_t uid, const char *stem, gr_error *error)
{
    recovery *self = context;
    const gr_folder *folder = &self->registry->folder;
    if (tfind(stem, &self->stems, compare_stems))
        return GPUREDUCE_OK;
    gr_snapshot snapshot;
    bool known = read_header(folder, stem, GR_LATEST, &snapshot) ||
                 read_header(folder, stem, GR_PREVIOUS, &snapshot);
    gr_record record = {.uid = uid, .shape = {.dtype = GPUREDUCE_F32}};
    snprintf(record.name, sizeof record.name, "%s", known ? snapshot.name : stem);
    if (known)
        record.shape = snapshot.shape;
    gr_persistent *persistent = add_name(self, &record, NULL, stem, error);
    if (!persistent)
        return error->status;
    persistent->unidentified = !known;
    self->registry->unidentified += !known;
    return GPUREDUCE_OK;
}

gpureduce_status gr_recover(gr_registry *registry, gr_extent *journal, gr_error *error)
{
    gr_store *store = registry->store;
    gr_scheduler *scheduler = &registry->worker.engine->scheduler;
    recovery self = {.registry = registry,
                     .store = store,
                     .catalogue = store->catalogue.memory,
                     .journal = &scheduler->journal};
    gr_internal_task_init(&self.task, scheduler, on_job_done);
    TRY(gr_journal_open(self.journal, &store->catalogue, error));
    gpureduce_status status = recover_memory(&self, journal, error);
    if (status == GPUREDUCE_OK)
        status = make_journal(&self, journal, error);
    if (status == GPUREDUCE_OK)
        status = gr_folder_scan(&registry->folder, add_snapshot, &self, error);
    tdestroy(self.stems, free);
    return status;
}
