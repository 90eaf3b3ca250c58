#include "server/schedule/bind.h"

#include "proto/job/check.h"

#include <inttypes.h>
#include <string.h>

static bool within(const gpureduce_array *array, uint64_t bytes)
{
    return array->offset <= bytes && gr_array_bytes(array) <= bytes - array->offset;
}

/* Kernels find a keyed table's rows by the type and width in the job, so those must be its own. */
static gpureduce_status check_keyed(const gr_name *name, const gpureduce_array *array,
                                    const gr_range_lock *lock, uid_t uid, gr_error *error)
{
    const gr_name_shape *shape = &name->shape;
    if (array->dtype == shape->dtype && array->cols == shape->cols && !array->rows &&
        !array->offset)
        return GPUREDUCE_OK;
    return gr_fail(
        error, GPUREDUCE_INVALID,
        "%s lies in the keyed table \"%.80s\", which can only be used whole, as 0 x %" PRIu64 " %s",
        gr_operand_name(&lock->operand), gr_name_text(name, uid), shape->cols,
        gr_dtype_word(shape->dtype));
}

/* Checks an array that lies in a name. A job may use any part of a named array, in any shape of the
 * same type. If the name has been published again with another shape or type since the client
 * opened it, the job was written for the old array and would misread the new one, so it is refused
 * as stale. */
static gpureduce_status check_named(const gr_handle *handle, const gpureduce_array *array,
                                    const gr_range_lock *lock, uid_t uid, gr_error *error)
{
    const gr_name *name = handle->object;
    const gr_name_shape *current = &name->shape;
    const gr_name_shape *opened = &handle->opened;
    if (lock->writes && name->uid != uid && !(name->access & GPUREDUCE_OTHERS_WRITE))
        return gr_fail(error, GPUREDUCE_DENIED,
                       "the job writes %s, but \"%.120s\" is open to others for reading only",
                       gr_operand_name(&lock->operand), name->text);
    if ((current->flags ^ opened->flags) & GPUREDUCE_KEYED)
        return gr_fail(error, GPUREDUCE_STALE, "\"%.120s\" was replaced, and is %s a keyed table",
                       gr_name_text(name, uid),
                       current->flags & GPUREDUCE_KEYED ? "now" : "no longer");
    bool replaced = current->dtype != opened->dtype || current->rows != opened->rows ||
                    current->cols != opened->cols;
    if (!replaced && (current->flags & GPUREDUCE_KEYED))
        return check_keyed(name, array, lock, uid, error);
    if (!replaced && array->dtype == current->dtype && within(array, name->bytes))
        return GPUREDUCE_OK;
    return gr_fail(error, replaced ? GPUREDUCE_STALE : GPUREDUCE_INVALID,
                   "%s is %" PRIu64 " x %" PRIu64 " %s from byte %" PRIu64
                   ", but \"%.80s\" %s %" PRIu64 " x %" PRIu64 " %s",
                   gr_operand_name(&lock->operand), array->rows, array->cols,
                   gr_dtype_word(array->dtype), array->offset, gr_name_text(name, uid),
                   replaced ? "was replaced by" : "is", current->rows, current->cols,
                   gr_dtype_word(current->dtype));
}

/* Checks that the array fits its buffer. Kernels follow the positions in a plan without checking
 * them, so a client must not be able to forge or change one. A plan's buffer can therefore be used
 * only as that plan, and no other buffer can be used as a plan. */
static gpureduce_status check_buffer(const gr_buffer *buffer, const gpureduce_array *array,
                                     const char *name, gr_error *error)
{
    const gr_buffer_spec *spec = &buffer->spec;
    if (spec->kind == GR_BUFFER_PLAN &&
        (array->dtype != GPUREDUCE_PLAN || array->offset || array->rows != spec->entries ||
         array->cols != spec->groups))
        return gr_fail(error, GPUREDUCE_INVALID,
                       "%s lies in a plan of %" PRIu64 " entries in %" PRIu64
                       " groups, which can only be used whole and as that",
                       name, spec->entries, spec->groups);
    if (spec->kind != GR_BUFFER_PLAN && array->dtype == GPUREDUCE_PLAN)
        return gr_fail(error, GPUREDUCE_INVALID, "%s has the type plan, but its buffer is no plan",
                       name);
    if (!within(array, buffer->bytes))
        return gr_fail(error, GPUREDUCE_INVALID,
                       "%s needs %" PRIu64 " bytes from byte %" PRIu64
                       ", but its buffer has %" PRIu64,
                       name, gr_array_bytes(array), array->offset, buffer->bytes);
    return GPUREDUCE_OK;
}

/* Sets `lock->buffer` and `lock->generation` from `lock->handle`. */
static gpureduce_status resolve_handle(gr_range_lock *lock, const gr_bind_context *context,
                                       const gpureduce_array *array, gr_error *error)
{
    gr_handle *handle = gr_handles_find(context->handles, lock->handle);
    if (handle && handle->kind == GR_HANDLE_BUFFER) {
        lock->buffer = handle->object;
        lock->generation = 0;
        return GPUREDUCE_OK;
    }
    if (!handle || handle->kind != GR_HANDLE_NAME)
        return gr_fail(error, GPUREDUCE_NOT_FOUND,
                       "%s lies in buffer %" PRIu64 ", which this connection does not have",
                       gr_operand_name(&lock->operand), lock->handle);
    gr_name *name = handle->object;
    TRY(gr_names_follow(context->names, context->uid, &name, error));
    handle->object = name;
    lock->buffer = name->buffer;
    lock->generation = name->generation;
    return check_named(handle, array, lock, context->uid, error);
}

static gpureduce_status bind_buffer(gr_chain *chain, const gr_bind_context *context, gr_job *step,
                                    gr_operand *operand, gr_error *error)
{
    gpureduce_array *array = gr_operand_array(step, operand);
    gr_range_lock *lock = &chain->locks[chain->lock_count];
    lock->handle = gr_array_handle(array);
    lock->step = (uint8_t)chain->step_count;
    lock->operand = *operand;
    lock->writes = gr_operand_is_written(operand);
    TRY(resolve_handle(lock, context, array, error));
    gr_buffer *buffer = lock->buffer;
    TRY(check_buffer(buffer, array, gr_operand_name(operand), error));

    lock->begin = array->offset;
    lock->end = array->offset + gr_array_bytes(array);
    chain->lock_count++;
    chain->writes_lasting |= lock->writes && buffer->spec.lasting;
    if (buffer->spec.kind == GR_BUFFER_KEYED) {
        lock->end = buffer->bytes;
        gr_array_mark_keyed(array);
    }
    array->buffer = NULL;
    array->data = buffer->address;
    operand->location = buffer->spec.kind == GR_BUFFER_HOST ? GR_ON_HOST
                        : gr_buffer_is_imported(buffer)     ? GR_ON_DEVICE_IMPORTED
                                                            : GR_ON_DEVICE;
    return GPUREDUCE_OK;
}

gpureduce_status gr_bind_reply_slot(gr_chain *chain, const gr_bind_context *context, gr_job *last,
                                    gr_error *error)
{
    if (!chain->inline_bytes)
        return GPUREDUCE_OK;
    chain->reply_slot = gr_reply_slots_take(context->reply_slots);
    if (!chain->reply_slot)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "the daemon has no room for another result");
    last->fields.out.data = chain->reply_slot;
    return GPUREDUCE_OK;
}

/* Binds an operand that has no buffer. It must be empty, or else a result that is small enough to
 * be returned in the reply. */
static gpureduce_status bind_inline(gr_chain *chain, const gr_bind_context *context, gr_job *step,
                                    gr_operand *operand, bool last, gr_error *error)
{
    gpureduce_array *array = gr_operand_array(step, operand);
    uint64_t bytes = gr_array_bytes(array);
    if (bytes == 0)
        return GPUREDUCE_OK;
    if (operand->role != GR_OUT || !last)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "%s has no buffer; only the last out may be inline",
                       gr_operand_name(operand));
    if (bytes > GPUREDUCE_MAX_INLINE || array->offset)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "out has no buffer and %" PRIu64 " bytes from byte %" PRIu64
                       ", but an inline result has at most %d, from byte 0",
                       bytes, array->offset, GPUREDUCE_MAX_INLINE);
    if (operand->access == GR_READ_WRITE)
        return gr_fail(error, GPUREDUCE_INVALID, "%s needs out to lie in a buffer",
                       step->fields.flags & GPUREDUCE_ACCUMULATE
                           ? "accumulate"
                           : gr_operation((int)step->fields.operation)->name);
    chain->inline_bytes = bytes;
    operand->location = GR_ON_HOST;
    return gr_bind_reply_slot(chain, context, step, error);
}

/* Refuses an output that overlaps another operand through two mappings of one memfd. gr_job_place()
 * compares addresses, and so cannot see such an overlap. */
static gpureduce_status check_aliases(const gr_range_lock *locks, const gr_range_lock *end,
                                      gr_error *error)
{
    for (const gr_range_lock *a = locks; a < end; a++) {
        if ((GR_BIT(a->operand.role) & GR_INPUT_ROLES) || a->buffer->region->buffers == 1)
            continue;
        for (const gr_range_lock *b = locks; b < a; b++)
            if (gr_range_locks_overlap(a, b) && a->buffer->region == b->buffer->region)
                return gr_fail(error, GPUREDUCE_INVALID, "%s overlaps %s: both lie in one memfd",
                               gr_operand_name(&a->operand), gr_operand_name(&b->operand));
    }
    return GPUREDUCE_OK;
}

static gpureduce_status bind_tables(gr_chain *chain, const gr_bind_context *context, gr_job *step,
                                    gr_error *error)
{
    size_t count = step->fields.table_count;
    step->fields.tables = memcpy(chain->tables, step->fields.tables, count * sizeof *chain->tables);
    chain->tables += count;
    for (size_t i = 0; i < count; i++) {
        gr_operand table = gr_table_operand(i);
        const gpureduce_array *array = gr_operand_array(step, &table);
        if (!array->buffer && !gr_array_bytes(array))
            continue;
        TRY(bind_buffer(chain, context, step, &table, error));
        if (table.location == GR_ON_HOST)
            return gr_fail(error, GPUREDUCE_INVALID,
                           "%s lies in host memory, but a lookup reads tables on the device",
                           gr_operand_name(&table));
    }
    return GPUREDUCE_OK;
}

/* A job that finds a keyed table full runs again once that has grown, and its chain with it. */
static gpureduce_status check_may_run_again(const gr_chain *chain, const gpureduce_job *job,
                                            gr_error *error)
{
    if (chain->step_count == 0 || !gr_array_is_keyed(&job->out) || !job->x.dtype)
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_INVALID,
                   "%s may make a keyed table grow, so it must be the first job of its chain",
                   gr_operation((int)job->operation)->name);
}

static gpureduce_status bind_operands(gr_chain *chain, const gr_bind_context *context, gr_job *step,
                                      bool last, gr_error *error)
{
    GR_EACH_OPERAND (operand, step)
        TRY(gr_operand_array(step, operand)->buffer
                ? bind_buffer(chain, context, step, operand, error)
                : bind_inline(chain, context, step, operand, last, error));
    if (step->fields.table_count)
        TRY(bind_tables(chain, context, step, error));
    TRY(check_may_run_again(chain, &step->fields, error));
    chain->bytes_moved += gr_job_bytes_moved(&step->fields);
    chain->step_count++;
    return GPUREDUCE_OK;
}

gpureduce_status gr_bind_check_job(const gr_job *job, gr_error *error)
{
    const gr_operation_info *info = gr_operation((int)job->fields.operation);
    if (info && (info->traits & GR_MAKES_PLAN))
        return gr_fail(error, GPUREDUCE_INVALID,
                       "make_plan is no job for the daemon, where only a plan request makes one");
    return gr_job_check_listed(&job->fields, &job->operands, error);
}

gpureduce_status gr_bind_job(gr_chain *chain, const gr_bind_context *context, const gr_job *job,
                             bool last, gr_error *error)
{
    gr_job *step = &chain->steps[chain->step_count];
    const gr_range_lock *locks = chain->locks + chain->lock_count;
    *step = *job;
    if (bind_operands(chain, context, step, last, error) != GPUREDUCE_OK ||
        gr_job_place(step, error) != GPUREDUCE_OK)
        return error->status;
    return check_aliases(locks, chain->locks + chain->lock_count, error);
}

gpureduce_status gr_bind_plan(gr_chain *chain, const gr_bind_context *context,
                              const gr_request *request, gr_error *error)
{
    gpureduce_job fields = gpureduce_job_of(GPUREDUCE_MAKE_PLAN, GPUREDUCE_SUM);
    gpureduce_array plan = {0};
    fields.flags = request->flags;
    fields.index = request->index;
    TRY(gr_job_output(&fields, request->groups, &plan, error));
    gr_job *job = chain->steps;
    gr_job_init(job, &fields);
    TRY(bind_operands(chain, context, chain->steps, false, error));
    /* The plan has no memory yet, so it joins the job after the index has been bound. */
    job->fields.out = plan;
    job->operands.at[job->operands.count++] = (gr_operand){.role = GR_OUT, .access = GR_WRITE};
    chain->bytes_moved += gr_array_bytes(&plan);
    return GPUREDUCE_OK;
}

/* The buffer has no handle until it is complete, so no other job can touch it. It needs no lock. */
gpureduce_status gr_bind_new_output(gr_chain *chain, gr_buffer *buffer, gr_error *error)
{
    chain->steps->fields.out.data = buffer->address;
    return gr_job_place(chain->steps, error);
}

const gr_range_lock *gr_bind_find_lock(const gr_chain *chain, size_t step, gr_role role,
                                       unsigned number)
{
    for (const gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count; lock++)
        if (lock->step == step && lock->operand.role == role && lock->operand.number == number)
            return lock;
    return NULL;
}

bool gr_bind_is_current(const gr_chain *chain, const gr_bind_context *context)
{
    for (const gr_range_lock *lock = chain->locks; lock < chain->locks + chain->lock_count;
         lock++) {
        const gr_handle *handle = gr_handles_find(context->handles, lock->handle);
        if (!handle)
            return false;
        const gr_name *name = handle->kind == GR_HANDLE_NAME ? handle->object : NULL;
        if (name && (!name->buffer || name->generation != lock->generation))
            return false;
    }
    return true;
}
