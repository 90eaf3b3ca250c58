/* A job as the library, the daemon and the back ends hold it: the caller's fields, and a list of
 * operands.
 *
 * Whatever translates handles, checks rights, orders jobs or copies inputs walks that list, and
 * needs to know neither the operation nor how many arrays it has. A job does not own the list of
 * its tables, so whoever changes them or keeps the job gives it a list of its own first.
 */
#ifndef GR_PROTO_JOB_JOB_H
#define GR_PROTO_JOB_JOB_H

#include "proto/base/error.h"
#include "proto/job/keyed_table.h"
#include "proto/job/shapes.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gr_job {
    gpureduce_job fields;
    gr_operands operands;
} gr_job;

/* Loops the pointer `operand` over a gr_job's operands. It is as constant as the job.
 * NOLINTBEGIN(bugprone-macro-parentheses): `operand` is declared here. */
#define GR_EACH_OPERAND(operand, job)                                                              \
    for (__typeof__(&(job)->operands.at[0]) operand = (job)->operands.at;                          \
         operand < (job)->operands.at + (job)->operands.count; operand++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* As with strchr(), the result is as constant as the job. */
static inline gpureduce_array *gr_operand_array(const gr_job *job, const gr_operand *operand)
{
    return gr_role_array(&job->fields, operand->role, operand->number);
}

/* Makes a job of a copy of `fields`. */
void gr_job_init(gr_job *job, const gpureduce_job *fields);

/* The same for a struct from a caller of a public function, which may be older or newer. */
gpureduce_status gr_job_import(gr_job *ours, const gpureduce_job *theirs, gr_error *error);

/* Copies any caller's struct that opens with its own `size`. Fields that the caller's version lacks
 * become zero, and fields that ours lacks must be zero. */
gpureduce_status gr_struct_import(void *ours, size_t our_size, const void *theirs, size_t min_size,
                                  const char *name, gr_error *error);

/* Bits by gr_role: the roles that have an operand in that kind of memory. */
uint32_t gr_job_roles_in(const gr_job *job, gr_location location);

/* For a checked job whose arrays are plain addresses: adds each `offset` to its `data`, then checks
 * that the arrays are aligned, that nothing overlaps an output, and that keyed tables stand where
 * the operation takes them. */
gpureduce_status gr_job_place(gr_job *job, gr_error *error);

#ifdef __cplusplus
}
#endif

#endif
