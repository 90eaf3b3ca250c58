/* The arrays of a job: where each role lies, and the list of those that a job has. */
#ifndef GR_PROTO_JOB_OPERANDS_H
#define GR_PROTO_JOB_OPERANDS_H

#include "proto/job/operations.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where a role's arrays lie in a gpureduce_job. Most roles have one array, but some have a list. */
typedef struct gr_role_info {
    size_t offset;            /* of the first array */
    size_t stride;            /* from one array to the next */
    unsigned count;           /* how many there is room for */
    const char *const *names; /* of each array, for messages */
} gr_role_info;

extern const gr_role_info gr_roles[GR_ROLE_COUNT];

/* The role's array of that number. As with strchr(), the result is as constant as the job. */
static inline gpureduce_array *gr_role_array(const gpureduce_job *job, gr_role role,
                                             unsigned number)
{
    const gr_role_info *info = &gr_roles[role];
    const char *base = role == GR_TABLES ? (const char *)job->tables : (const char *)job;
    return (gpureduce_array *)(base + info->offset + number * info->stride);
}

/* The length of a role's list in the job, up to its last array. A checked list has no gaps. */
static inline unsigned gr_role_length(const gpureduce_job *job, gr_role role)
{
    unsigned length = gr_roles[role].count;
    while (length && !gr_role_array(job, role, length - 1)->dtype)
        length--;
    return length;
}

/* The name of the role's first array. */
static inline const char *gr_role_word(gr_role role)
{
    return gr_roles[role].names[0];
}

/* A job that succeeds sets every element of an array that it only writes. An array of which it may
 * keep any part counts as read too. */
typedef enum gr_access { GR_READ = 1, GR_WRITE = 2, GR_READ_WRITE = GR_READ | GR_WRITE } gr_access;

/* Where an operand's memory lies. A client can change all but the first kind during the job. */
typedef enum gr_location {
    GR_ON_DEVICE,         /* device memory that only jobs write */
    GR_ON_HOST,           /* pinned host memory */
    GR_ON_DEVICE_IMPORTED /* device memory that a client exported, and so can write */
} gr_location;

/* One array of a job. It holds no pointer, so that a job can be copied. */
typedef struct gr_operand {
    gr_role role : 8;
    unsigned number : 16; /* among the arrays of its role, from 0 */
    gr_access access : 4;
    gr_location location : 4; /* GR_ON_DEVICE, until whoever resolves the memory says otherwise */
} gr_operand;

/* The arrays that a job has, in the order of their roles, without its tables. */
typedef struct gr_operands {
    size_t count;
    gr_operand at[GR_MAX_OPERANDS];
} gr_operands;

/* A table is only read, and always lies on the device. */
static inline gr_operand gr_table_operand(size_t number)
{
    gr_operand operand = {GR_TABLES, (uint16_t)number, GR_READ, GR_ON_DEVICE};
    return operand;
}

static inline const char *gr_operand_name(const gr_operand *operand)
{
    return gr_roles[operand->role].names[operand->number];
}

static inline bool gr_operand_is_written(const gr_operand *operand)
{
    return (operand->access & GR_WRITE) != 0;
}

/* Lists the arrays that are present in `fields`, which need not have been checked. The rest of the
 * list is zeroed, so that equal jobs are equal byte for byte. */
void gr_operands_list(gr_operands *operands, const gpureduce_job *fields);

#ifdef __cplusplus
}
#endif

#endif
