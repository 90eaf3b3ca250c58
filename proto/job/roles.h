/* The roles that the arrays of a job can play. */
#ifndef GR_PROTO_JOB_ROLES_H
#define GR_PROTO_JOB_ROLES_H

#include "proto/job/words.h"

/* The part that an array plays in a job. Of the roles whose arrays lie in the job itself, inputs
 * come before outputs. A job only points at its tables, since it may have hundreds. */
typedef enum gr_role {
    GR_X,
    GR_INDEX,
    GR_GATHER,
    GR_WEIGHTS,
    GR_OFFSETS,
    GR_LENGTHS,
    GR_Y,
    GR_INPUTS,
    GR_OUT,
    GR_POSITIONS,
    GR_RESULT_COUNT,
    GR_OUTPUTS,
    GR_TABLES
} gr_role;

enum {
    GR_ROLE_COUNT = GR_TABLES + 1,
    GR_INPUT_ROLES = (GR_BIT(GR_OUT) - 1) | GR_BIT(GR_TABLES),
    /* The most arrays that one job can have, besides its tables. */
    GR_MAX_OPERANDS = GR_OUTPUTS - 1 + GPUREDUCE_MAX_INPUTS + GPUREDUCE_MAX_OUTPUTS
};

#endif
