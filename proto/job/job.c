#include "proto/job/job.h"

#include <inttypes.h>
#include <string.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_INVALID, __VA_ARGS__)

void gr_job_init(gr_job *job, const gpureduce_job *fields)
{
    job->fields = *fields;
    gr_operands_list(&job->operands, fields);
}

uint32_t gr_job_roles_in(const gr_job *job, gr_location location)
{
    uint32_t roles = 0;
    GR_EACH_OPERAND (operand, job)
        if (operand->location == location)
            roles |= GR_BIT(operand->role);
    return roles;
}

gpureduce_status gr_struct_import(void *ours, size_t our_size, const void *theirs, size_t min_size,
                                  const char *name, gr_error *error)
{
    enum { MAX_SIZE = 65536 };
    uint32_t size = 0;
    if (!theirs)
        return REFUSE("%s is NULL", name);
    memcpy(&size, theirs, sizeof size);
    if (size < min_size || size > MAX_SIZE)
        return REFUSE("%s.size is %" PRIu32 ", but it must be the struct's size, %zu", name, size,
                      our_size);
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                           "%s sets a field at byte %zu, which this library is too old to know",
                           name, at);
    size_t shared = size < our_size ? size : our_size;
    memcpy(ours, theirs, shared);
    memset((char *)ours + shared, 0, our_size - shared);
    size = (uint32_t)our_size;
    memcpy(ours, &size, sizeof size);
    return GPUREDUCE_OK;
}

gpureduce_status gr_job_import(gr_job *ours, const gpureduce_job *theirs, gr_error *error)
{
    size_t first_size = offsetof(gpureduce_job, outputs) + sizeof ours->fields.outputs;
    TRY(gr_struct_import(&ours->fields, sizeof ours->fields, theirs, first_size, "job", error));
    gr_operands_list(&ours->operands, &ours->fields);
    return GPUREDUCE_OK;
}

static gpureduce_status place_array(gpureduce_array *array, const char *name, gr_error *error)
{
    uint64_t bytes = gr_array_bytes(array);
    uintptr_t begin = 0;
    uintptr_t end = 0;
    if (bytes == 0)
        return GPUREDUCE_OK;
    if (!array->data)
        return REFUSE("%s has no memory", name);
    if (__builtin_add_overflow((uintptr_t)array->data, array->offset, &begin) ||
        __builtin_add_overflow(begin, bytes, &end))
        return REFUSE("%s runs past the end of the address space", name);
    if (begin & (gr_dtype_size(array->dtype) - 1))
        return REFUSE("%s does not start at a multiple of %u bytes, as %s must", name,
                      gr_dtype_size(array->dtype), gr_dtype_word(array->dtype));
    array->data = (char *)array->data + array->offset;
    array->offset = 0;
    return GPUREDUCE_OK;
}

static bool overlap(const gpureduce_array *a, const gpureduce_array *b)
{
    uintptr_t a_end = (uintptr_t)a->data + gr_array_bytes(a);
    uintptr_t b_end = (uintptr_t)b->data + gr_array_bytes(b);
    uintptr_t begin = (uintptr_t)((uintptr_t)a->data > (uintptr_t)b->data ? a->data : b->data);
    return begin < a_end && begin < b_end;
}

static gpureduce_status place_operand(gr_job *job, const gr_operation_info *info,
                                      const gr_operand *operand, gr_error *error)
{
    gpureduce_array *array = gr_operand_array(job, operand);
    const char *name = gr_operand_name(operand);
    bool may_be_keyed = info->keyed & GR_BIT(operand->role);
    if (gr_array_is_keyed(array) && !may_be_keyed)
        return REFUSE("%s is a keyed table, which %s does not take there", name, info->name);
    if (!gr_array_is_keyed(array) && may_be_keyed && (info->traits & GR_NEEDS_KEYS))
        return REFUSE("%s needs %s to be a keyed table", info->name, name);
    return place_array(array, name, error);
}

static gpureduce_status check_apart(const gr_job *job, const gr_operand *output,
                                    const gr_operand *other, gr_error *error)
{
    if (overlap(gr_operand_array(job, output), gr_operand_array(job, other)))
        return REFUSE("%s overlaps %s", gr_operand_name(output), gr_operand_name(other));
    return GPUREDUCE_OK;
}

gpureduce_status gr_job_place(gr_job *job, gr_error *error)
{
    const gr_operation_info *info = gr_operation((int)job->fields.operation);
    GR_EACH_OPERAND (operand, job)
        TRY(place_operand(job, info, operand, error));
    for (size_t i = 0; i < job->fields.table_count; i++) {
        gr_operand table = gr_table_operand(i);
        TRY(place_operand(job, info, &table, error));
        TRY(check_apart(job, &(gr_operand){.role = GR_OUT}, &table, error));
    }
    /* Outputs are listed after inputs, so this compares each with every other operand once. */
    GR_EACH_OPERAND (output, job) {
        if (GR_BIT(output->role) & GR_INPUT_ROLES)
            continue;
        for (const gr_operand *other = job->operands.at; other < output; other++)
            TRY(check_apart(job, output, other, error));
    }
    return GPUREDUCE_OK;
}
