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

/* The addresses that an array covers. An empty array covers none. */
typedef struct extent {
    uintptr_t begin, end;
} extent;

static gpureduce_status refuse_keyed(const gpureduce_job *job, const gr_operand *operand,
                                     bool keyed, gr_error *error)
{
    const char *operation = gr_operation((int)job->operation)->name;
    if (keyed)
        return REFUSE("%s is a keyed table, which %s does not take there", gr_operand_name(operand),
                      operation);
    return REFUSE("%s needs %s to be a keyed table", operation, gr_operand_name(operand));
}

/* This is on every request's path, once for each array. */
__attribute__((always_inline)) static inline gpureduce_status
place_operand(gr_job *job, const gr_operand *operand, extent *placed, gr_error *error)
{
    gpureduce_array *array = gr_operand_array(job, operand);
    *placed = (extent){0};
    bool keyed = gr_array_is_keyed(array);
    bool may_be_keyed = gr_operations[job->fields.operation].keyed & GR_BIT(operand->role);
    if (keyed != may_be_keyed && (keyed || gr_job_is(&job->fields, GR_NEEDS_KEYS)))
        return refuse_keyed(&job->fields, operand, keyed, error);

    uint64_t bytes = gr_array_bytes(array);
    if (bytes == 0)
        return GPUREDUCE_OK;
    if (!array->data)
        return REFUSE("%s has no memory", gr_operand_name(operand));
    if (__builtin_add_overflow((uintptr_t)array->data, array->offset, &placed->begin) ||
        __builtin_add_overflow(placed->begin, bytes, &placed->end))
        return REFUSE("%s runs past the end of the address space", gr_operand_name(operand));
    if (placed->begin & (gr_dtype_size(array->dtype) - 1))
        return REFUSE("%s does not start at a multiple of %u bytes, as %s must",
                      gr_operand_name(operand), gr_dtype_size(array->dtype),
                      gr_dtype_word(array->dtype));
    array->data = (char *)array->data + array->offset;
    array->offset = 0;
    return GPUREDUCE_OK;
}

static bool overlap(extent a, extent b)
{
    return a.begin < b.end && b.begin < a.end;
}

static gpureduce_status place_tables(gr_job *job, extent out, gr_error *error)
{
    for (size_t i = 0; i < job->fields.table_count; i++) {
        gr_operand table = gr_table_operand(i);
        extent placed;
        TRY(place_operand(job, &table, &placed, error));
        if (overlap(out, placed))
            return REFUSE("out overlaps %s", gr_operand_name(&table));
    }
    return GPUREDUCE_OK;
}

gpureduce_status gr_job_place(gr_job *job, gr_error *error)
{
    const gr_operand *operands = job->operands.at;
    extent placed[GR_MAX_OPERANDS];
    extent out = {0};
    for (size_t i = 0; i < job->operands.count; i++) {
        TRY(place_operand(job, &operands[i], &placed[i], error));
        if (GR_BIT(operands[i].role) & GR_INPUT_ROLES)
            continue;
        /* Outputs are listed after inputs, so this compares each with every other operand once. */
        for (size_t other = 0; other < i; other++)
            if (overlap(placed[i], placed[other]))
                return REFUSE("%s overlaps %s", gr_operand_name(&operands[i]),
                              gr_operand_name(&operands[other]));
        if (operands[i].role == GR_OUT)
            out = placed[i];
    }
    return place_tables(job, out, error);
}
