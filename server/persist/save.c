#include "server/persist/save.h"

#include "server/base/log.h"
#include "server/persist/snapshot.h"
#include "server/schedule/own_jobs.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

typedef struct saving {
    gr_persistent *persistent;
    gr_worker *worker;
    gr_internal_task hold;
    gr_buffer *held; /* a reference to the name's buffer, while that is locked */
    gr_buffer *copy;
    char *data;                    /* the array or the block that is locked */
    char *sources[GR_MAX_TENSORS]; /* where the tensors lie on the device */
    gr_snapshot snapshot;
    bool keep_latest;
    uint64_t disk_bytes; /* what the name's files will take, and in the end what they do take */
    const gr_error *failure;
} saving;

/* ---- On the loop thread ---- */

static uint64_t now(const saving *self)
{
    return gr_catalogue_now(&self->persistent->registry->store->catalogue);
}

/* If the name has been replaced meanwhile, the snapshot keeps a time from before that. */
static void on_locked(gr_internal_task *hold, const gr_error *error)
{
    saving *self = GR_CONTAINER(hold, saving, hold);
    if (self->held->slot)
        self->snapshot.saved_at = now(self);
    self->snapshot.capacity = self->held->table.capacity;
    self->data = gr_buffer_data(self->held)->address;
    gr_worker_resume(self->worker, error);
}

static gpureduce_status lock(void *context, gr_error *error)
{
    saving *self = context;
    TRY(gr_persistent_check_kept(self->persistent, error));
    const gr_name *name = self->persistent->name;
    self->snapshot = (gr_snapshot){
        .uid = name->uid, .access = name->access, .shape = name->shape, .saved_at = now(self)};
    snprintf(self->snapshot.name, sizeof self->snapshot.name, "%s", name->local);
    self->keep_latest = !gr_slot_record(self->persistent->slot)->snapshot_is_bad;
    self->held = gr_buffer_ref(name->buffer);
    gr_internal_task_init(&self->hold, &self->worker->engine->scheduler, on_locked);
    gr_internal_task_hold(&self->hold, self->held, GR_READ);
    return GPUREDUCE_OK;
}

static gpureduce_status unlock(void *context, gr_error *error)
{
    (void)error;
    saving *self = context;
    if (self->held)
        gr_internal_task_release(&self->hold);
    gr_buffer_unref(self->held);
    self->held = NULL;
    return GPUREDUCE_OK;
}

static gpureduce_status check_disk_limit(void *context, gr_error *error)
{
    const saving *self = context;
    const gr_charge *disk = &self->persistent->disk;
    return self->disk_bytes <= disk->amount
               ? GPUREDUCE_OK
               : gr_account_check(disk->account, GR_STATE_BYTES, self->disk_bytes - disk->amount,
                                  error);
}

static gpureduce_status record_outcome(void *context, gr_error *error)
{
    (void)error;
    saving *self = context;
    gr_persistent *persistent = self->persistent;
    gr_persistent_charge(persistent, self->disk_bytes);
    if (persistent->removed)
        return GPUREDUCE_OK;
    persistent->save_failed = self->failure != NULL;
    if (self->failure) {
        persistent->registry->save_failures++;
        gr_log_limited("%s", self->failure->message);
        return GPUREDUCE_OK;
    }
    persistent->registry->saves++;
    gr_record *record = gr_slot_edit(persistent->slot);
    record->saved_at = self->snapshot.saved_at;
    record->snapshot_is_bad = false;
    gr_slot_commit(persistent->slot);
    return GPUREDUCE_OK;
}

/* ---- On the worker's thread ---- */

static gpureduce_status find_tensors(saving *self, gr_error *error)
{
    gr_snapshot *snapshot = &self->snapshot;
    self->sources[0] = self->data;
    if (snapshot->shape.flags & GPUREDUCE_KEYED) {
        TRY(gr_worker_count_keys(self->worker, self->data, &snapshot->keys, error));
        self->sources[0] = self->data + gr_keys_offset(snapshot->capacity);
        self->sources[1] = self->data + gr_rows_offset(snapshot->capacity);
    }
    gr_snapshot_lay_out(snapshot);
    return GPUREDUCE_OK;
}

static uint64_t room_for(const gr_tensor *tensor)
{
    return roundup(tensor->bytes, GR_EXTENT_ALIGNMENT);
}

/* A plan's copy is its index, which is what is saved. */
static gr_job copying_job(const saving *self, size_t number, char *to)
{
    const gr_name_shape *shape = &self->snapshot.shape;
    const gr_tensor *tensor = &self->snapshot.tensors[number];
    if (shape->dtype != GPUREDUCE_PLAN)
        return gr_copy_job(to, gr_words_at(self->sources[number], tensor->bytes));
    return gr_own_job(GPUREDUCE_UNSORT,
                      (gpureduce_job){.index = gpureduce_array_at(self->data, GPUREDUCE_PLAN,
                                                                  shape->rows, shape->cols),
                                      .out = gr_array_like(&tensor->array, to)});
}

/* The copy counts against the daemon's limit, but not against the owner's. */
static gpureduce_status copy_if_room(saving *self, gr_error *error)
{
    const gr_snapshot *snapshot = &self->snapshot;
    gr_buffer_spec spec = {.kind = GR_BUFFER_DEVICE, .borrowed = true};
    for (size_t i = 0; i < snapshot->tensor_count; i++)
        spec.bytes += room_for(&snapshot->tensors[i]);
    gr_account *daemon = &self->persistent->registry->store->quotas.daemon;
    gpureduce_status status = gr_worker_allocate(self->worker, daemon, spec, &self->copy, error);
    if (status != GPUREDUCE_OK) {
        gr_worker_unref(self->worker, &self->copy);
        bool dispensable =
            snapshot->shape.dtype != GPUREDUCE_PLAN && status != GPUREDUCE_DEVICE_FAULT;
        return dispensable ? GPUREDUCE_OK : status;
    }
    char *to = self->copy->address;
    for (size_t i = 0; i < snapshot->tensor_count; i++) {
        TRY(gr_worker_run(self->worker, copying_job(self, i, to), error));
        self->sources[i] = to;
        to += room_for(&snapshot->tensors[i]);
    }
    return gr_worker_call(self->worker, unlock, self, error);
}

static gr_piece *piece_at(const saving *self, uint64_t at)
{
    return &self->worker->pieces[at / GR_PIECE_BYTES % GR_PIECES];
}

static gpureduce_status write_tensor(saving *self, size_t number, const gr_file *file,
                                     gr_error *error)
{
    gr_tensor *tensor = &self->snapshot.tensors[number];
    XXH3_state_t hash;
    XXH3_64bits_reset(&hash);
    uint64_t fetched = 0;
    for (uint64_t at = 0; at < tensor->bytes; at += GR_PIECE_BYTES) {
        for (; fetched < MIN(tensor->bytes, at + (uint64_t)GR_PIECES * GR_PIECE_BYTES);
             fetched += GR_PIECE_BYTES) {
            gr_job job = gr_copy_job(piece_at(self, fetched)->memory,
                                     gr_words_at(self->sources[number] + fetched,
                                                 MIN(tensor->bytes - fetched, GR_PIECE_BYTES)));
            gr_piece_start(piece_at(self, fetched), &job, NULL);
        }
        gr_piece *piece = piece_at(self, at);
        size_t size = MIN(tensor->bytes - at, GR_PIECE_BYTES);
        TRY(gr_piece_finish(piece, error));
        TRY(gr_persistent_check_kept(self->persistent, error));
        XXH3_64bits_update(&hash, piece->memory, size);
        TRY(gr_file_write(file, piece->memory, size, tensor->offset + at, error));
    }
    tensor->hash = XXH3_64bits_digest(&hash);
    return GPUREDUCE_OK;
}

static gpureduce_status write_tensors(saving *self, const gr_file *file, gr_error *error)
{
    const gr_persistent *persistent = self->persistent;
    const gr_folder *folder = &persistent->registry->folder;
    uint64_t latest = gr_folder_file_bytes(folder, persistent->stem, GR_LATEST);
    uint64_t previous = gr_folder_file_bytes(folder, persistent->stem, GR_PREVIOUS);
    TRY(gr_worker_await(self->worker, lock, self, error));
    TRY(find_tensors(self, error));
    self->disk_bytes =
        self->snapshot.file_bytes + (self->keep_latest && latest ? latest : previous);
    TRY(gr_worker_call(self->worker, check_disk_limit, self, error));
    TRY(copy_if_room(self, error));
    for (size_t i = 0; i < self->snapshot.tensor_count; i++)
        TRY(write_tensor(self, i, file, error));
    return GPUREDUCE_OK;
}

static gpureduce_status write_file(saving *self, gr_file *file, gr_error *error)
{
    const gr_persistent *persistent = self->persistent;
    TRY(gr_file_open(file, &persistent->registry->folder, persistent->stem, GR_UNFINISHED, error));
    gpureduce_status status =
        gr_worker_finish_pieces(self->worker, write_tensors(self, file, error), error);
    gr_worker_call(self->worker, unlock, self, error);
    gr_worker_unref(self->worker, &self->copy);
    TRY(status);
    TRY(gr_snapshot_write_header(&self->snapshot, file, error));
    return gr_file_finish(file, persistent->stem, self->keep_latest, error);
}

gpureduce_status gr_save(gr_persistent *persistent, gr_error *error)
{
    saving self = {.persistent = persistent, .worker = &persistent->registry->worker};
    gr_file file;
    gpureduce_status status = write_file(&self, &file, error);
    gr_file_close(&file);
    if (status != GPUREDUCE_OK) {
        gr_file_blame(&persistent->registry->folder, persistent->stem, GR_LATEST, "save", error);
        self.failure = error;
    }
    self.disk_bytes = gr_persistent_measure(persistent);
    gr_worker_call(self.worker, record_outcome, &self, error);
    return status == GPUREDUCE_CANCELLED ? GPUREDUCE_OK : status;
}
