/* The rules that only some operations have. gr_job_check() calls them once it has checked each
 * input by itself. */
#ifndef GR_PROTO_JOB_RULES_H
#define GR_PROTO_JOB_RULES_H

#include "proto/job/job.h"

#include <inttypes.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_INVALID, __VA_ARGS__)

/* table_rules.c */
gpureduce_status gr_check_changed_rows(const gpureduce_job *job, gr_error *error);
gpureduce_status gr_check_lookup(const gpureduce_job *job, gr_error *error);

/* list_rules.c, for the operations that have a list of `inputs` */
gpureduce_status gr_check_ddof(gpureduce_operator op, uint32_t ddof, gr_error *error);
gpureduce_status gr_check_groupby(const gpureduce_job *job, gr_error *error);
gpureduce_status gr_check_grid(const gpureduce_job *job, gr_error *error);

/* selection_rules.c */
gpureduce_status gr_check_topk(const gpureduce_job *job, gr_error *error);
gpureduce_status gr_check_route(const gpureduce_job *job, gr_error *error);
gpureduce_status gr_check_pairs(const gpureduce_job *job, gr_error *error);

#endif
