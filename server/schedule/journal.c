#include "server/schedule/journal.h"

#include "server/schedule/own_jobs.h"

#include <stdlib.h>
#include <sys/param.h>

_Static_assert(GR_UNDO_LOGS == 64, "`busy` has a bit for each transaction");

struct gr_transaction {
    gr_journal *journal;
    gr_undo_log *log;
    const gr_chain *chain;
    gr_span span;
    size_t note_count;
    const gr_range_lock *locks[GR_MAX_UNDO_NOTES]; /* of each note's array */
    size_t step;  /* where the current leg starts in the chain, or which step it prepares */
    bool keeping; /* the current leg prepares a step */
    gr_job jobs[GPUREDUCE_MAX_OUTPUTS];
};

/* ---- What a note keeps ---- */

/* The parts of what GR_UNDO_ROWS keeps. They follow each other in this order. */
typedef struct kept_rows {
    gpureduce_array ids, numbers, rows;
} kept_rows;

static uint64_t room_for(const gpureduce_array *array)
{
    return roundup(gr_array_bytes(array), GR_EXTENT_ALIGNMENT);
}

static kept_rows kept_rows_of(const gr_journal *journal, const gr_undo_note *note, bool keyed)
{
    char *at = journal->memory + note->kept_at;
    kept_rows kept = {.ids = gpureduce_array_at(at, note->id_dtype, note->id_count, 1)};
    at += room_for(&kept.ids);
    if (keyed)
        kept.numbers = gpureduce_array_at(at, GPUREDUCE_I32, note->id_count + 1, 1);
    at += room_for(&kept.numbers);
    kept.rows = gpureduce_array_at(at, note->dtype, note->id_count, note->cols);
    return kept;
}

static gpureduce_array written_array(const gr_undo_note *note, const gr_buffer *buffer)
{
    gpureduce_array array =
        gpureduce_array_at(buffer->address + note->offset, note->dtype, note->rows, note->cols);
    if (buffer->spec.kind == GR_BUFFER_KEYED)
        gr_array_mark_keyed(&array);
    return array;
}

gr_job gr_journal_undo_job(const gr_journal *journal, const gr_undo_note *note,
                           const gr_buffer *buffer)
{
    gpureduce_array out = written_array(note, buffer);
    if (note->method == GR_UNDO_RANGE)
        return gr_copy_job(out.data, gr_array_like(&out, journal->memory + note->kept_at));
    kept_rows kept = kept_rows_of(journal, note, gr_array_is_keyed(&out));
    return gr_own_job(GPUREDUCE_UNDO_ROWS, (gpureduce_job){.x = kept.rows,
                                                           .index = kept.ids,
                                                           .gather = kept.numbers,
                                                           .out = out,
                                                           .groups = buffer->table.capacity});
}

/* ---- Writing the notes ---- */

/* The role whose values name the only rows of `out` that the job can change, or else GR_OUT. */
static gr_role role_of_ids(const gpureduce_job *job)
{
    bool accumulates = job->flags & GPUREDUCE_ACCUMULATE;
    if (gr_job_is(job, GR_CHANGES_ROWS) || (accumulates && job->index.dtype))
        return GR_INDEX;
    return accumulates && gr_job_is(job, GR_X_IS_INTEGERS) ? GR_X : GR_OUT;
}

/* Fills in how the note would keep single rows, and returns the room for that, or UINT64_MAX. */
static uint64_t plan_rows(const gr_journal *journal, gr_undo_note *note, const gpureduce_job *job,
                          gr_role written)
{
    gr_role role = role_of_ids(job);
    if (written != GR_OUT || role == GR_OUT)
        return UINT64_MAX;
    const gpureduce_array *ids = gr_role_array(job, role, 0);
    bool is_plan = ids->dtype == GPUREDUCE_PLAN;
    note->id_dtype = is_plan ? GPUREDUCE_I64 : ids->dtype;
    note->id_count = is_plan ? ids->rows : gr_array_elements(ids);
    if (note->id_count > GR_JOURNAL_BYTES || note->cols > GR_JOURNAL_BYTES)
        return UINT64_MAX;
    kept_rows kept = kept_rows_of(journal, note, gr_array_is_keyed(&job->out));
    return room_for(&kept.ids) + room_for(&kept.numbers) + room_for(&kept.rows);
}

/* Chooses the method that keeps less. `kept_at` counts from the start of the transaction's span. */
static void add_note(gr_transaction *self, const gr_range_lock *lock)
{
    const gr_job *step = &self->chain->steps[lock->step];
    const gpureduce_array *array = gr_operand_array(step, &lock->operand);
    const gr_record_slot *slot = lock->buffer->slot;
    gr_undo_note *note = &self->log->notes[self->note_count];
    *note = (gr_undo_note){.slot = (uint32_t)(slot - self->journal->catalogue->memory->slots),
                           .place = gr_slot_record(slot)->place,
                           .dtype = array->dtype,
                           .offset = lock->begin,
                           .rows = array->rows,
                           .cols = array->cols,
                           .kept_at = self->span.bytes};
    uint64_t for_rows = plan_rows(self->journal, note, &step->fields, lock->operand.role);
    uint64_t for_range = gr_array_is_keyed(array) ? UINT64_MAX : room_for(array);
    uint64_t bytes = MIN(for_rows, for_range);
    if (bytes <= GR_MAX_TRANSACTION_BYTES - self->span.bytes) {
        note->method = for_rows < for_range ? GR_UNDO_ROWS : GR_UNDO_RANGE;
        self->span.bytes += bytes;
    }
    self->locks[self->note_count++] = lock;
}

static bool writes_persistent_name(const gr_range_lock *lock)
{
    return lock->writes && lock->buffer->slot && lock->begin < lock->end;
}

/* Returns false if the journal has no room. */
static bool write_notes(gr_transaction *self)
{
    const gr_chain *chain = self->chain;
    self->note_count = self->span.bytes = 0;
    for (const gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count; lock++)
        if (writes_persistent_name(lock))
            add_note(self, lock);
    if (!gr_spans_fit(&self->journal->spans, &self->span, 0, GR_JOURNAL_BYTES))
        return false;
    for (size_t i = 0; i < self->note_count; i++)
        self->log->notes[i].kept_at += self->span.offset;
    return true;
}

/* ---- Legs ---- */

static void start_leg(gr_task *task, const gr_job *steps, size_t count)
{
    bool committed = task->committed;
    gr_task_init(task, steps, count);
    task->committed = committed;
}

/* The notes of the step at which the transaction stands end here. */
static size_t end_of_notes(const gr_transaction *self)
{
    size_t end = self->log->begun;
    while (end < self->note_count && self->locks[end]->step == self->step)
        end++;
    return end;
}

static gr_job ids_job(const gr_transaction *self, const gpureduce_array *to)
{
    gr_job step = self->chain->steps[self->step];
    const gr_operand *operand = gr_job_find_operand(&step, role_of_ids(&step.fields));
    const gpureduce_array *ids = gr_operand_array(&step, operand);
    if (ids->dtype == GPUREDUCE_PLAN)
        return gr_own_job(GPUREDUCE_UNSORT, (gpureduce_job){.index = *ids, .out = *to});
    gr_job job = gr_copy_job(to->data, *ids);
    gr_job_find_operand(&job, GR_X)->location = operand->location;
    return job;
}

/* Lists the jobs that keep what the step may change, and returns how many there are. */
static size_t list_keeping_jobs(gr_transaction *self)
{
    size_t count = 0;
    for (size_t i = self->log->begun, end = end_of_notes(self); i < end; i++) {
        const gr_undo_note *note = &self->log->notes[i];
        gpureduce_array array = written_array(note, self->locks[i]->buffer);
        if (note->method == GR_UNDO_RANGE)
            self->jobs[count++] = gr_copy_job(self->journal->memory + note->kept_at, array);
        if (note->method != GR_UNDO_ROWS)
            continue;
        kept_rows kept = kept_rows_of(self->journal, note, gr_array_is_keyed(&array));
        self->jobs[count++] = ids_job(self, &kept.ids);
        self->jobs[count++] = gr_own_job(
            GPUREDUCE_KEEP_ROWS,
            (gpureduce_job){
                .x = array, .index = kept.ids, .out = kept.rows, .positions = kept.numbers});
    }
    return count;
}

/* The step must change no rows but those that were kept, even if its client rewrites the ids. */
static void use_kept_ids(const gr_transaction *self, gr_job *step, const gr_undo_note *note)
{
    gr_operand *operand = gr_job_find_operand(step, role_of_ids(&step->fields));
    if (operand->location == GR_ON_DEVICE)
        return;
    gr_operand_array(step, operand)->data = self->journal->memory + note->kept_at;
    operand->location = GR_ON_DEVICE;
}

static void start_writing_step(gr_transaction *self, gr_task *task)
{
    size_t end = end_of_notes(self);
    self->jobs[0] = self->chain->steps[self->step];
    for (size_t i = self->log->begun; i < end; i++)
        if (self->log->notes[i].method == GR_UNDO_ROWS)
            use_kept_ids(self, self->jobs, &self->log->notes[i]);
    gr_catalogue_commit(&self->log->begun, end);
    start_leg(task, self->jobs, 1);
}

/* A leg is the steps before the next that has notes, or the jobs that prepare that step, or it. */
static void start_next_leg(gr_transaction *self, gr_task *task)
{
    size_t begun = self->log->begun;
    size_t writer = begun < self->note_count ? self->locks[begun]->step : self->chain->step_count;
    size_t keeping_jobs = self->keeping ? 0 : list_keeping_jobs(self);
    self->keeping = keeping_jobs > 0;
    if (self->keeping)
        start_leg(task, self->jobs, keeping_jobs);
    else if (self->step == writer)
        start_writing_step(self, task);
    else
        start_leg(task, self->chain->steps + self->step, writer - self->step);
}

bool gr_transaction_continue(gr_transaction *transaction, gr_task *task)
{
    size_t next = transaction->step + (transaction->keeping ? 0 : task->step_count);
    if (task->error.status || next == transaction->chain->step_count)
        return false;
    transaction->step = next;
    start_next_leg(transaction, task);
    return true;
}

/* ---- Transactions ---- */

static uint64_t bit_of(const gr_transaction *transaction)
{
    return UINT64_C(1) << (transaction - transaction->journal->transactions);
}

static gr_transaction *begin_transaction(gr_journal *journal, const gr_chain *chain, gr_task *task)
{
    if (journal->busy == UINT64_MAX)
        return NULL;
    int number = __builtin_ctzll(~journal->busy);
    gr_transaction *self = &journal->transactions[number];
    self->journal = journal;
    self->log = &journal->catalogue->memory->logs[number];
    self->chain = chain;
    self->step = 0;
    self->keeping = false;
    if (!write_notes(self))
        return NULL;
    journal->busy |= bit_of(self);
    start_next_leg(self, task);
    return self;
}

bool gr_journal_begin(gr_journal *journal, gr_write_state *write, const gr_chain *chain,
                      gr_task *task)
{
    for (const gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count;
         lock++) {
        if (!writes_persistent_name(lock))
            continue;
        if (!write->written_at) {
            write->transaction = journal->memory ? begin_transaction(journal, chain, task) : NULL;
            if (journal->memory && !write->transaction)
                return false;
            write->written_at = gr_catalogue_now(journal->catalogue);
        }
        gr_catalogue_commit(&lock->buffer->slot->written_at, write->written_at);
    }
    write->to_begin = false;
    return true;
}

void gr_transaction_end(gr_transaction *transaction, gr_task *task)
{
    task->steps = transaction->chain->steps;
    task->step_count = transaction->chain->step_count;
    task->failed_step = transaction->step + (transaction->keeping ? 0 : task->failed_step);
    if (task->error.status == GPUREDUCE_DEVICE_FAULT)
        return;
    gr_catalogue_commit(&transaction->log->begun, 0);
    gr_list_remove(&transaction->span.link);
    transaction->journal->busy &= ~bit_of(transaction);
}

gpureduce_status gr_journal_open(gr_journal *journal, gr_catalogue *catalogue, gr_error *error)
{
    *journal = (gr_journal){.catalogue = catalogue};
    gr_list_init(&journal->spans);
    journal->transactions = calloc(GR_UNDO_LOGS, sizeof *journal->transactions);
    return journal->transactions
               ? GPUREDUCE_OK
               : gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for the journal");
}

void gr_journal_close(gr_journal *journal)
{
    free(journal->transactions);
}
