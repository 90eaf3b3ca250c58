/* The rules of type and shape that a job must keep. Kernels may assume everything that these
 * functions check, and nothing about the data. */
#ifndef GR_PROTO_JOB_CHECK_H
#define GR_PROTO_JOB_CHECK_H

#include "proto/job/job.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Checks that the array's type exists and that its shape is within GR_MAX_ELEMENTS. */
gpureduce_status gr_array_check(const gpureduce_array *array, const char *name, gr_error *error);

/* Checks that rows of this width may be quantised, looked up, or held by a table. */
gpureduce_status gr_table_width_check(uint64_t width, const char *name, gr_error *error);

/* Checks the inputs, and gives `out` the type and shape of their result. `groups` is the number of
 * groups, where the inputs leave that open. */
gpureduce_status gr_job_output(const gpureduce_job *job, uint64_t groups, gpureduce_array *out,
                               gr_error *error);

/* Checks everything but where the arrays lie, which is left to gr_job_place(). */
gpureduce_status gr_job_check(const gpureduce_job *job, gr_error *error);

/* The same for a caller that has listed the job's operands already. */
gpureduce_status gr_job_check_listed(const gpureduce_job *job, const gr_operands *operands,
                                     gr_error *error);

#ifdef __cplusplus
}
#endif

#endif
