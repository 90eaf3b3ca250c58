/* The names of things, and the one table of operations that validation, the wire format and the
 * command line's help all read. */
#ifndef GR_PROTO_JOB_OPERATIONS_H
#define GR_PROTO_JOB_OPERATIONS_H

#include <gpureduce/types.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The part that an array plays in a job. */
typedef enum gr_role {
    GR_X,
    GR_INDEX,
    GR_GATHER,
    GR_WEIGHTS,
    GR_OFFSETS,
    GR_LENGTHS,
    GR_OUT,
    GR_POSITIONS,
    GR_OUTPUT_0,
    GR_ROLE_COUNT = GR_OUTPUT_0 + GPUREDUCE_MAX_OUTPUTS
} gr_role;

/* A job's scalar fields, besides its operator and flags. */
typedef enum gr_parameter {
    GR_PER,
    GR_DDOF,
    GR_GROUPS,
    GR_FILL,
    GR_RANGE,
    GR_ALIGN,
    GR_PARAMETER_COUNT
} gr_parameter;

#define GR_BIT(n) (1U << (n))
#define GR_OUTPUT_ROLES (GR_BIT(GR_ROLE_COUNT) - GR_BIT(GR_OUT))

typedef struct gr_operation_info {
    const char *name;
    const char *summary;
    uint32_t operators;  /* bits by gpureduce_operator; 0 if it takes none */
    uint32_t required;   /* bits by gr_role */
    uint32_t optional;   /* bits by gr_role */
    uint32_t grouping;   /* bits by gr_role: at most one of these */
    bool needs_grouping; /* and at least one */
    uint32_t parameters; /* bits by gr_parameter */
    uint32_t flags;
} gr_operation_info;

/* NULL for a number that names no operation. */
const gr_operation_info *gr_operation(int operation);

/* Names by number. A number that means nothing has a NULL name. */
typedef struct gr_words {
    const char *const *names;
    int count;
} gr_words;

extern const gr_words gr_status_words, gr_dtype_words, gr_operator_words, gr_per_words,
    gr_role_words, gr_parameter_words, gr_flag_words; /* flags go by bit number */

/* The name of `number`, or NULL. */
const char *gr_word(const gr_words *words, int number);

static inline const char *gr_dtype_word(gpureduce_dtype dtype)
{
    return gr_word(&gr_dtype_words, (int)dtype);
}

static inline const char *gr_role_word(unsigned role)
{
    return gr_word(&gr_role_words, (int)role);
}

/* The number with this name, which need not end in NUL, or -1. */
int gr_word_find(const gr_words *words, const char *name, size_t length);
int gr_operation_find(const char *name, size_t length);

/* The size of an element, and so its alignment. A plan is made of 8-byte words. */
static inline unsigned gr_dtype_size(gpureduce_dtype dtype)
{
    if (dtype == GPUREDUCE_F16 || dtype == GPUREDUCE_BF16)
        return 2;
    return dtype == GPUREDUCE_F32 || dtype == GPUREDUCE_I32 ? 4 : 8;
}

static inline bool gr_dtype_is_integer(gpureduce_dtype dtype)
{
    return dtype == GPUREDUCE_I32 || dtype == GPUREDUCE_I64;
}

/* The type that `op` gives for values of `dtype`. */
gpureduce_dtype gr_result_dtype(gpureduce_operator op, gpureduce_dtype dtype);

#ifdef __cplusplus
}
#endif

#endif
