/* The fields of the public gpureduce_job, as tables: its arrays, its parameters and its flags. */
#ifndef GR_PROTO_JOB_FIELDS_H
#define GR_PROTO_JOB_FIELDS_H

#include "proto/job/words.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The part that an array plays in a job. Inputs come before outputs. */
typedef enum gr_role {
    GR_X,
    GR_INDEX,
    GR_GATHER,
    GR_WEIGHTS,
    GR_OFFSETS,
    GR_LENGTHS,
    GR_OUT,
    GR_POSITIONS,
    GR_OUTPUTS
} gr_role;

enum {
    GR_ROLE_COUNT = GR_OUTPUTS + 1,
    GR_INPUT_ROLES = GR_BIT(GR_OUT) - 1,
    /* The most arrays that one job can have. */
    GR_MAX_OPERANDS = GR_ROLE_COUNT - 1 + GPUREDUCE_MAX_OUTPUTS
};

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
    return (gpureduce_array *)((const char *)job + info->offset + number * info->stride);
}

/* The name of the role's first array. */
static inline const char *gr_role_word(gr_role role)
{
    return gr_roles[role].names[0];
}

/* A job's scalar fields, besides its operator and its flags. */
typedef enum gr_parameter {
    GR_PER,
    GR_DDOF,
    GR_GROUPS,
    GR_FILL,
    GR_RANGE,
    GR_ALIGN,
    GR_PARAMETER_COUNT
} gr_parameter;

/* Bits by gr_parameter: those that the job sets to something other than zero. */
uint32_t gr_job_parameters(const gpureduce_job *job);

/* Each row gives a flag's enumerator and its word, in the order of their bits. */
#define GR_FLAGS(ROW)                                                                              \
    ROW(DETERMINISTIC, "deterministic")                                                            \
    ROW(ACCUMULATE, "accumulate")                                                                  \
    ROW(SKIP_INVALID, "skip_invalid")                                                              \
    ROW(EXCLUSIVE, "exclusive")                                                                    \
    ROW(REVERSE, "reverse")                                                                        \
    ROW(RESET, "reset")

#define GR_FLAG_BIT(NAME, word) GR_BIT_OF_##NAME,
enum { GR_FLAGS(GR_FLAG_BIT) GR_FLAG_COUNT };

/* A flag's word is found by the number of its bit. */
extern const gr_words gr_parameter_words, gr_flag_words;

#ifdef __cplusplus
}
#endif

#endif
