/* Builds the jobs that the daemon runs for itself. Their arrays are addresses on the device. */
#ifndef GR_SERVER_SCHEDULE_OWN_JOBS_H
#define GR_SERVER_SCHEDULE_OWN_JOBS_H

#include "server/store/buffer.h"

static inline gr_job gr_own_job(gpureduce_operation operation, gpureduce_job fields)
{
    gr_job job;
    fields.size = sizeof fields;
    fields.operation = operation;
    gr_job_init(&job, &fields);
    return job;
}

/* The array with the type and shape of `like` at another address. */
static inline gpureduce_array gr_array_like(const gpureduce_array *like, void *address)
{
    return gpureduce_array_at(address, like->dtype, like->rows, like->cols);
}

/* Any memory as i64 values. It must have room for `bytes` rounded up to a whole number of them. */
static inline gpureduce_array gr_words_at(void *address, uint64_t bytes)
{
    return gpureduce_array_at(address, GPUREDUCE_I64, (bytes + 7) / 8, 1);
}

static inline gr_job gr_copy_job(void *to, gpureduce_array from)
{
    return gr_own_job(GPUREDUCE_COPY, (gpureduce_job){.x = from, .out = gr_array_like(&from, to)});
}

/* The array that stands for all of a name whose buffer this is. */
static inline gpureduce_array gr_whole_array(const gr_buffer *buffer, const gr_name_shape *shape)
{
    gpureduce_array array =
        gpureduce_array_at(buffer->address, shape->dtype, shape->rows, shape->cols);
    if (shape->flags & GPUREDUCE_KEYED)
        gr_array_mark_keyed(&array);
    return array;
}

/* Returns NULL if the job has no operand in that role. */
static inline gr_operand *gr_job_find_operand(gr_job *job, gr_role role)
{
    GR_EACH_OPERAND (operand, job)
        if (operand->role == role)
            return operand;
    return NULL;
}

#endif
