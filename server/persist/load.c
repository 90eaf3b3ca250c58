#include "server/persist/load.h"

#include "proto/base/date.h"
#include "server/base/log.h"
#include "server/persist/snapshot.h"
#include "server/schedule/own_jobs.h"

#include <string.h>
#include <sys/param.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_DAMAGED, __VA_ARGS__)

typedef struct loading {
    XXH3_state_t hashes[GR_MAX_TENSORS];
    gr_persistent *persistent;
    gr_worker *worker;
    gr_file_kind kind;
    gr_file file;
    gr_snapshot snapshot;
    gr_buffer *buffer;
    gr_buffer *index; /* of a plan, until it has been sorted */
    size_t pieces_used;
} loading;

/* ---- On the loop thread ---- */

/* The snapshot before the latest leaves the name unsaved, so the next save mends the latest.
 * No write counts as lost if the owner takes a name back that was in working order. */
static gpureduce_status install(void *context, gr_error *error)
{
    const loading *self = context;
    const gr_snapshot *snapshot = &self->snapshot;
    gr_persistent *persistent = self->persistent;
    gr_catalogue *catalogue = &persistent->registry->store->catalogue;
    TRY(gr_persistent_check_kept(persistent, error));
    catalogue->memory->clock = MAX(catalogue->memory->clock, snapshot->saved_at);
    uint64_t now = gr_catalogue_now(catalogue);
    gr_catalogue_commit(&persistent->slot->written_at, now);

    gr_record *draft = gr_slot_edit(persistent->slot);
    draft->access = snapshot->access;
    draft->shape = snapshot->shape;
    draft->saved_at = snapshot->saved_at;
    draft->snapshot_is_bad = self->kind != GR_LATEST;
    if (!persistent->name->buffer)
        draft->lost = (gr_lost_writes){snapshot->saved_at, now};
    gr_persistent_assign(persistent, draft, self->buffer);
    if (self->kind == GR_LATEST) {
        gr_catalogue_commit(&persistent->slot->written_at, snapshot->saved_at);
        persistent->save_failed = false;
    }
    gr_log(GR_INFO, "loaded %s as it was at %s", persistent->name->text,
           gr_date_of(snapshot->saved_at).text);
    return GPUREDUCE_OK;
}

typedef struct failure {
    gr_persistent *persistent;
    const gr_error *error;
} failure;

static gpureduce_status refuse_name(void *context, gr_error *error)
{
    (void)error;
    const failure *self = context;
    gr_record_slot *slot = self->persistent->slot;
    gr_slot_edit(slot)->snapshot_is_bad = self->error->status == GPUREDUCE_DAMAGED;
    gr_slot_commit(slot);
    gr_persistent_refuse(self->persistent, self->error->message);
    return GPUREDUCE_OK;
}

/* A name that is still in memory then counts as unsaved, so the next save mends its snapshot. */
static gpureduce_status distrust_latest(void *context, gr_error *error)
{
    (void)error;
    gr_record_slot *slot = ((gr_persistent *)context)->slot;
    gr_record *draft = gr_slot_edit(slot);
    draft->saved_at = 0;
    draft->snapshot_is_bad = true;
    gr_slot_commit(slot);
    return GPUREDUCE_OK;
}

/* ---- On the worker's thread ---- */

static gpureduce_status allocate(loading *self, gr_buffer_spec spec, gr_error *error)
{
    spec.lasting = true;
    return gr_worker_allocate(self->worker, gr_persistent_owner(self->persistent), spec,
                              &self->buffer, error);
}

static gpureduce_status next_piece(loading *self, gr_piece **piece, gr_error *error)
{
    *piece = &self->worker->pieces[self->pieces_used++ % GR_PIECES];
    return gr_piece_finish(*piece, error);
}

/* A tensor must be read in order. */
static gpureduce_status read_part(loading *self, size_t number, uint64_t at, size_t size, void *to,
                                  gr_error *error)
{
    TRY(gr_file_read(&self->file, to, size, self->snapshot.tensors[number].offset + at, error));
    XXH3_64bits_update(&self->hashes[number], to, size);
    return GPUREDUCE_OK;
}

static gpureduce_status verify(loading *self, gr_error *error)
{
    TRY(gr_worker_finish_pieces(self->worker, GPUREDUCE_OK, error));
    for (size_t i = 0; i < self->snapshot.tensor_count; i++)
        self->snapshot.tensors[i].hash = XXH3_64bits_digest(&self->hashes[i]);
    return gr_snapshot_verify(&self->snapshot, error);
}

static gpureduce_status check_index(const int64_t *index, size_t count, uint64_t groups,
                                    gr_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (index[i] != -1 && (uint64_t)index[i] >= groups)
            return REFUSE("its index holds %" PRId64 ", but its plan has %" PRIu64 " groups",
                          index[i], groups);
    return GPUREDUCE_OK;
}

/* Copies the only tensor to the device. Whole words are copied, so zeros pad the last. */
static gpureduce_status copy_tensor(loading *self, char *to, gr_error *error)
{
    const gr_name_shape *shape = &self->snapshot.shape;
    uint64_t bytes = self->snapshot.tensors->bytes;
    for (uint64_t at = 0; at < bytes; at += GR_PIECE_BYTES) {
        size_t size = MIN(bytes - at, GR_PIECE_BYTES);
        gr_piece *piece = NULL;
        TRY(next_piece(self, &piece, error));
        TRY(read_part(self, 0, at, size, piece->memory, error));
        gpureduce_array words = gr_words_at(piece->memory, size);
        memset(piece->memory + size, 0, gr_array_bytes(&words) - size);
        if (shape->dtype == GPUREDUCE_PLAN)
            TRY(check_index(words.data, words.rows, shape->cols, error));
        gr_job job = gr_copy_job(to + at, words);
        gr_piece_start(piece, &job, NULL);
    }
    return verify(self, error);
}

static gpureduce_status load_array(loading *self, gr_error *error)
{
    TRY(allocate(self, gr_spec_of_shape(&self->snapshot.shape), error));
    return copy_tensor(self, self->buffer->address, error);
}

static gpureduce_status load_plan(loading *self, gr_error *error)
{
    const gr_snapshot *snapshot = &self->snapshot;
    gr_account *daemon = &self->persistent->registry->store->quotas.daemon;
    gr_buffer_spec index = {
        .kind = GR_BUFFER_DEVICE, .bytes = snapshot->tensors->bytes, .borrowed = true};
    TRY(allocate(self, gr_spec_of_shape(&snapshot->shape), error));
    TRY(gr_worker_allocate(self->worker, daemon, index, &self->index, error));
    TRY(copy_tensor(self, self->index->address, error));
    gr_job job = gr_own_job(
        GPUREDUCE_MAKE_PLAN,
        (gpureduce_job){.flags = GPUREDUCE_SKIP_INVALID,
                        .index = gr_array_like(&snapshot->tensors->array, self->index->address),
                        .out = gr_whole_array(self->buffer, &snapshot->shape)});
    return gr_worker_run(self->worker, job, error);
}

/* The table gets the room that it had, if that is to be had. */
static gpureduce_status make_keyed_table(loading *self, gr_error *error)
{
    const gr_snapshot *snapshot = &self->snapshot;
    TRY(allocate(self, gr_spec_of_shape(&snapshot->shape), error));
    self->buffer->table.shape = snapshot->shape;
    if (snapshot->capacity > snapshot->keys &&
        gr_worker_grow(self->worker, self->buffer, snapshot->capacity, error) == GPUREDUCE_OK)
        return GPUREDUCE_OK;
    return gr_worker_grow(self->worker, self->buffer, snapshot->keys, error);
}

static gpureduce_status set_rows(loading *self, uint64_t first, uint64_t count, gr_error *error)
{
    const gr_name_shape *shape = &self->snapshot.shape;
    uint64_t row_bytes = gr_row_bytes(shape->dtype, shape->cols);
    gr_piece *piece = NULL;
    TRY(next_piece(self, &piece, error));
    char *keys = piece->memory;
    char *rows = keys + roundup(count * sizeof(int64_t), GR_BLOCK_ALIGNMENT);
    TRY(read_part(self, 0, first * sizeof(int64_t), count * sizeof(int64_t), keys, error));
    TRY(read_part(self, 1, first * row_bytes, count * row_bytes, rows, error));
    gr_job job =
        gr_own_job(GPUREDUCE_SET,
                   (gpureduce_job){.x = gpureduce_array_at(rows, shape->dtype, count, shape->cols),
                                   .index = gpureduce_array_at(keys, GPUREDUCE_I64, count, 1),
                                   .out = gr_whole_array(self->buffer, shape)});
    gr_piece_start(piece, &job, self->buffer);
    return GPUREDUCE_OK;
}

static gpureduce_status check_keys_differ(loading *self, gr_error *error)
{
    uint64_t keys = 0;
    TRY(gr_worker_count_keys(self->worker, self->buffer->table.block->address, &keys, error));
    return keys == self->snapshot.keys ? GPUREDUCE_OK : REFUSE("it has a key twice");
}

static gpureduce_status load_keyed_table(loading *self, gr_error *error)
{
    const gr_snapshot *snapshot = &self->snapshot;
    uint64_t entry_bytes =
        sizeof(int64_t) + gr_row_bytes(snapshot->shape.dtype, snapshot->shape.cols);
    uint64_t each = (GR_PIECE_BYTES - GR_BLOCK_ALIGNMENT) / entry_bytes;
    TRY(make_keyed_table(self, error));
    for (uint64_t first = 0; first < snapshot->keys; first += each)
        TRY(set_rows(self, first, MIN(snapshot->keys - first, each), error));
    TRY(verify(self, error));
    return check_keys_differ(self, error);
}

static gpureduce_status read_file(loading *self, gr_error *error)
{
    const gr_persistent *persistent = self->persistent;
    const gr_name_shape *shape = &self->snapshot.shape;
    TRY(gr_file_open(&self->file, &persistent->registry->folder, persistent->stem, self->kind,
                     error));
    TRY(gr_snapshot_read_header(&self->snapshot, &self->file, persistent->stem, error));
    if (persistent->unidentified)
        return REFUSE("it has changed since the daemon started; restore it by its own name");
    for (size_t i = 0; i < GR_MAX_TENSORS; i++)
        XXH3_64bits_reset(&self->hashes[i]);
    if (shape->flags & GPUREDUCE_KEYED)
        return load_keyed_table(self, error);
    return shape->dtype == GPUREDUCE_PLAN ? load_plan(self, error) : load_array(self, error);
}

static gpureduce_status load(gr_persistent *persistent, gr_file_kind kind, gr_error *error)
{
    gr_worker *worker = &persistent->registry->worker;
    loading self = {.persistent = persistent, .worker = worker, .kind = kind};
    gpureduce_status status = gr_worker_finish_pieces(worker, read_file(&self, error), error);
    if (status == GPUREDUCE_BAD_DATA)
        status = REFUSE("it has a row whose scale or bias is not finite");
    if (status == GPUREDUCE_OK)
        status = gr_worker_call(worker, install, &self, error);
    if (status != GPUREDUCE_OK)
        gr_file_blame(&persistent->registry->folder, persistent->stem, kind, "load", error);
    gr_file_close(&self.file);
    gr_worker_unref(worker, &self.index);
    gr_worker_unref(worker, &self.buffer);
    return status;
}

gpureduce_status gr_load(gr_persistent *persistent, gr_error *error)
{
    gr_error none;
    gpureduce_status status = load(persistent, GR_LATEST, error);
    if (status != GPUREDUCE_OK)
        gr_worker_call(&persistent->registry->worker, refuse_name, &(failure){persistent, error},
                       &none);
    return status;
}

gpureduce_status gr_restore(gr_persistent *persistent, gr_error *error)
{
    gpureduce_status status = load(persistent, GR_LATEST, error);
    if (status != GPUREDUCE_DAMAGED && status != GPUREDUCE_NOT_FOUND)
        return status;
    gr_worker_call(&persistent->registry->worker, distrust_latest, persistent, error);
    if (!gr_folder_file_bytes(&persistent->registry->folder, persistent->stem, GR_PREVIOUS))
        return status;
    return load(persistent, GR_PREVIOUS, error);
}
