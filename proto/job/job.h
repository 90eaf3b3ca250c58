/* A job's shape rules. Kernels may assume all that these functions check, and nothing about the
 * data. */
#ifndef GR_PROTO_JOB_JOB_H
#define GR_PROTO_JOB_JOB_H

#include "proto/base/error.h"
#include "proto/job/operations.h"

#ifdef __cplusplus
extern "C" {
#endif

/* No array has more rows, columns or elements, so byte counts and their sums cannot overflow. */
#define GR_MAX_ELEMENTS (UINT64_C(1) << 40)

/* As with strchr(), the result is as constant as the job. */
static inline gpureduce_array *gr_job_array(const gpureduce_job *job, int role)
{
    size_t at = role < GR_OUTPUT_0 ? offsetof(gpureduce_job, x) + (size_t)role * sizeof job->x
                                   : offsetof(gpureduce_job, outputs) +
                                         (size_t)(role - GR_OUTPUT_0) * sizeof *job->outputs;
    return (gpureduce_array *)((const char *)job + at);
}

/* Loops `role` over the set bits of `roles`.
 * NOLINTBEGIN(bugprone-macro-parentheses): `role` is declared here. */
#define GR_EACH_ROLE(role, roles)                                                                  \
    for (unsigned role##_left = (roles), role = 0;                                                 \
         role##_left && ((role) = (unsigned)__builtin_ctz(role##_left), true);                     \
         role##_left &= role##_left - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Bits by gr_role: the arrays that the job writes if it has them. */
static inline uint32_t gr_job_writable(const gpureduce_job *job)
{
    return GR_OUTPUT_ROLES | (job->flags & GPUREDUCE_RESET ? GR_BIT(GR_X) : 0);
}

/* Bits by gr_role: the arrays that the job has, and those of them that it writes. */
uint32_t gr_job_roles(const gpureduce_job *job);
uint32_t gr_job_written(const gpureduce_job *job);

static inline uint64_t gr_array_elements(const gpureduce_array *array)
{
    return array->rows * array->cols;
}

/* A plan has a word for each entry and each group boundary. A back end lays them out as it likes.
 */
static inline uint64_t gr_array_bytes(const gpureduce_array *array)
{
    if (array->dtype == GPUREDUCE_PLAN)
        return 8 * (array->rows + array->cols + 1);
    return gr_array_elements(array) * gr_dtype_size(array->dtype);
}

/* Checks that the type exists and the shape is within GR_MAX_ELEMENTS. */
gpureduce_status gr_array_check(const gpureduce_array *array, const char *name, gr_error *error);

/* How many entries a grouped job has: rows of x, or of `gather` if it has one. For `scan`, the
 * length of the axis that it runs along. */
uint64_t gr_job_entries(const gpureduce_job *job);

/* How many groups the job's `index`, `offsets` or `lengths` divides the entries into. */
uint64_t gr_job_groups(const gpureduce_job *job);

/* Copies a caller's struct that opens with its own `size`, whether older or newer than ours.
 * Fields that we do not know must be zero. */
gpureduce_status gr_struct_import(void *ours, size_t our_size, const void *theirs,
                                  size_t least_size, const char *name, gr_error *error);
gpureduce_status gr_job_import(gpureduce_job *ours, const gpureduce_job *theirs, gr_error *error);

/* Checks the inputs, and sets the type and shape that they give to `out`. `groups` is the number
 * of output rows where the inputs leave that open. */
gpureduce_status gr_job_output(const gpureduce_job *job, uint64_t groups, gpureduce_array *out,
                               gr_error *error);

/* Checks everything but where the arrays lie. */
gpureduce_status gr_job_check(const gpureduce_job *job, gr_error *error);

/* For a checked job whose arrays are plain addresses: adds each `offset` to its `data`, then
 * checks that arrays are aligned and that nothing overlaps an output. */
gpureduce_status gr_job_place(gpureduce_job *job, gr_error *error);

#ifdef __cplusplus
}
#endif

#endif
