/* Walks the array fields of a public gpureduce_job, without the product's list of operands.
 *
 * A field's number is that of its role, and each of `outputs` has a number of its own from
 * GR_OUTPUTS on. Those of `inputs`, but for the first, come after them. So a set of a job's arrays
 * is a mask of bits. A job's tables are not fields. */
#ifndef GR_TESTS_SUPPORT_FIELDS_H
#define GR_TESTS_SUPPORT_FIELDS_H

#include "proto/job/check.h"

enum {
    GR_MORE_INPUTS = GR_OUTPUTS + GPUREDUCE_MAX_OUTPUTS,
    GR_FIELD_COUNT = GR_MORE_INPUTS + GPUREDUCE_MAX_INPUTS - 1
};

static inline unsigned gr_input_field(unsigned number)
{
    return number ? GR_MORE_INPUTS + number - 1 : GR_INPUTS;
}

/* Loops `field` over the set bits of `fields`.
 * NOLINTBEGIN(bugprone-macro-parentheses): `field` is declared here. */
#define GR_EACH_FIELD(field, fields)                                                               \
    for (unsigned field##_left = (fields), field = 0;                                              \
         field##_left && ((field) = (unsigned)__builtin_ctz(field##_left), true);                  \
         field##_left &= field##_left - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* As with strchr(), the result is as constant as the job. */
static inline gpureduce_array *gr_field_array(const gpureduce_job *job, unsigned field)
{
    const gpureduce_array *const single[GR_OUTPUTS] = {
        &job->x, &job->index,           &job->gather, &job->weights,   &job->offsets, &job->lengths,
        &job->y, &job->inputs[0].array, &job->out,    &job->positions, &job->count};
    if (field >= GR_MORE_INPUTS)
        return (gpureduce_array *)&job->inputs[field - GR_MORE_INPUTS + 1].array;
    return (gpureduce_array *)(field < GR_OUTPUTS ? single[field]
                                                  : &job->outputs[field - GR_OUTPUTS].array);
}

static inline const char *gr_field_name(unsigned field)
{
    if (field >= GR_MORE_INPUTS)
        return gr_roles[GR_INPUTS].names[field - GR_MORE_INPUTS + 1];
    return field < GR_OUTPUTS ? gr_role_word((gr_role)field)
                              : gr_roles[GR_OUTPUTS].names[field - GR_OUTPUTS];
}

/* The fields that the job has. */
static inline uint32_t gr_fields_present(const gpureduce_job *job)
{
    uint32_t fields = 0;
    for (unsigned field = 0; field < GR_FIELD_COUNT; field++)
        fields |= gr_field_array(job, field)->dtype ? GR_BIT(field) : 0;
    return fields;
}

/* Those of them that it writes. */
static inline uint32_t gr_fields_written(const gpureduce_job *job)
{
    uint32_t inputs = (GR_BIT(GR_OUT) - 1) | ~(GR_BIT(GR_MORE_INPUTS) - 1);
    uint32_t read_only = inputs & ~(job->flags & GPUREDUCE_RESET ? GR_BIT(GR_X) : 0);
    return gr_fields_present(job) & ~read_only;
}

/* The job in the form that back ends take, with the arrays of `roles` in that kind of memory. */
static inline gr_job gr_job_located(const gpureduce_job *fields, uint32_t roles,
                                    gr_location location)
{
    gr_job job;
    gr_job_init(&job, fields);
    GR_EACH_OPERAND (operand, &job)
        if (roles & GR_BIT(operand->role))
            operand->location = location;
    return job;
}

#endif
