/* What the table of operations, operations.def, says about each operation. Outside its own kernels,
 * code asks for an operation's fields and traits, and never for its number. */
#ifndef GR_PROTO_JOB_OPERATIONS_H
#define GR_PROTO_JOB_OPERATIONS_H

#include "proto/job/dtypes.h"
#include "proto/job/parameters.h"
#include "proto/job/roles.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Operations are numbered from 1 without gaps, so this is one more than there are. */
enum {
    GR_NO_OPERATION,
#define GR_OPERATION(NAME, ...) GR_ROW_OF_##NAME,
#include "proto/job/operations.def"
#undef GR_OPERATION
    GR_OPERATION_LIMIT
};

/* How an operation reads its arrays, where their roles alone do not say. */
typedef enum gr_trait {
    /* Each row of x, or each row that `gather` picks, is an entry with one group and one weight. */
    GR_ROWS_ARE_ENTRIES = 1 << 0,
    /* `index` picks rows of x, as `gather` does in other operations. */
    GR_INDEX_PICKS_ROWS = 1 << 1,
    /* Each element of x is a sample with a weight of its own, and the result has a row a bin. */
    GR_COUNTS_SAMPLES = 1 << 2,
    /* The axis that `per` chooses is folded away. The result may stand as a row or as a column. */
    GR_FOLDS_AXIS = 1 << 3,
    /* The entries lie along the axis that `per` chooses, and the result keeps that axis. */
    GR_RUNS_ALONG_AXIS = 1 << 4,
    /* x is a vector of whole numbers that are checked, such as sizes or bin numbers. */
    GR_X_IS_INTEGERS = 1 << 5,
    /* One of the `grouping` roles must be present, unless `per` chooses rows or columns. */
    GR_NEEDS_GROUPING = 1 << 6,
    /* `index` may be a plan. */
    GR_TAKES_PLAN = 1 << 7,
    /* The result is a plan. Kernels trust a plan, so the daemon keeps it from its clients' reach.
     */
    GR_MAKES_PLAN = 1 << 8,
    /* The command line has no command of this name. */
    GR_HAS_NO_COMMAND = 1 << 9,
    /* The job changes the rows of `out` that `index` names, and keeps the others. */
    GR_CHANGES_ROWS = 1 << 10,
    /* `index` holds bags of ids for each of `tables`, and `lengths` has a row for each table. */
    GR_POOLS_TABLES = 1 << 11,
    /* The `keyed` role must be a keyed table. */
    GR_NEEDS_KEYS = 1 << 12,
    /* The daemon makes such jobs for itself, and no caller may. */
    GR_IS_INTERNAL = 1 << 13,
    /* `inputs` holds key columns and then aggregates, and each has its result in `outputs`. */
    GR_GROUPS_BY_KEY = 1 << 14,
    /* `index` is read flat, and `outputs` holds the results of gpureduce_route_output. */
    GR_ROUTES = 1 << 15,
    /* Each entry is a row of x, which `gather` may pick, and a row of y, which `index` may pick. */
    GR_PAIRS_ROWS = 1 << 16,
    /* Each row of x is a sample with one weight, and `inputs` holds the edges for its columns. */
    GR_BINS_ROWS = 1 << 17
} gr_trait;

typedef struct gr_operation_info {
    const char *name;
    const char *summary;
    uint32_t traits;     /* bits of gr_trait */
    uint32_t operators;  /* bits by gpureduce_operator, or 0 if it takes none */
    uint32_t required;   /* bits by gr_role */
    uint32_t optional;   /* bits by gr_role */
    uint32_t grouping;   /* bits by gr_role, of which a job may have at most one */
    uint32_t keyed;      /* bits by gr_role: those that may be keyed tables */
    uint32_t quantised;  /* bits by gr_role: those that may have quantised rows */
    uint32_t parameters; /* bits by gr_parameter */
    uint32_t flags;      /* besides GPUREDUCE_DETERMINISTIC, which every operation takes */
} gr_operation_info;

extern const gr_words gr_operation_words;

extern const gr_operation_info gr_operations[GR_OPERATION_LIMIT];

/* NULL for a number that names no operation. */
static inline const gr_operation_info *gr_operation(int operation)
{
    return operation > 0 && operation < GR_OPERATION_LIMIT ? &gr_operations[operation] : NULL;
}

/* Every flag that the operation takes. */
static inline uint32_t gr_operation_flags(const gr_operation_info *info)
{
    return info->flags | GPUREDUCE_DETERMINISTIC;
}

/* These ask about the operation of a job, which must exist. The first is true if it has any of the
 * `traits`. */
static inline bool gr_job_is(const gpureduce_job *job, uint32_t traits)
{
    return (gr_operations[job->operation].traits & traits) != 0;
}

static inline bool gr_job_takes(const gpureduce_job *job, gr_parameter parameter)
{
    return (gr_operations[job->operation].parameters & GR_BIT(parameter)) != 0;
}

/* Whether the role holds values of any type, rather than whole numbers that are checked. */
static inline bool gr_job_holds_values(const gpureduce_job *job, gr_role role)
{
    return role == GR_WEIGHTS || role == GR_Y || role == GR_INPUTS ||
           (role == GR_X && !gr_job_is(job, GR_X_IS_INTEGERS));
}

/* The role that picks rows of x, if the job has it. */
static inline gr_role gr_job_picking_role(const gpureduce_job *job)
{
    return gr_job_is(job, GR_INDEX_PICKS_ROWS) ? GR_INDEX : GR_GATHER;
}

#ifdef __cplusplus
}
#endif

#endif
