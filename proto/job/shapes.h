/* The sizes that follow from a job's types and shapes: its entries, its groups, its result and its
 * cost. Nothing here checks; unless a comment says otherwise, the job has passed gr_job_check(). */
#ifndef GR_PROTO_JOB_SHAPES_H
#define GR_PROTO_JOB_SHAPES_H

#include "proto/job/operands.h"

#ifdef __cplusplus
extern "C" {
#endif

/* No array has more rows, columns or elements, so byte counts and their sums cannot overflow. */
#define GR_MAX_ELEMENTS (UINT64_C(1) << 40)

enum { GR_MAX_TABLE_WIDTH = 1 << 16 };

static inline uint64_t gr_array_elements(const gpureduce_array *array)
{
    return array->rows * array->cols;
}

/* A plan has a word for each entry and each group boundary, laid out as its back end likes. */
static inline uint64_t gr_array_bytes(const gpureduce_array *array)
{
    if (array->dtype == GPUREDUCE_PLAN)
        return 8 * (array->rows + array->cols + 1);
    return array->rows * gr_row_bytes(array->dtype, array->cols);
}

/* How many bags a lookup pools from each table. Without `lengths`, each row of `index` is one. */
static inline uint64_t gr_lookup_bags(const gpureduce_job *job)
{
    return job->lengths.dtype ? job->lengths.cols : job->index.rows;
}

/* How many entries a grouped job has: the rows of x, or those of `gather` if it has one. For an
 * operation that runs along an axis it is the length of that axis, and for a lookup its ids. */
uint64_t gr_job_entries(const gpureduce_job *job);

/* How many groups the job divides its entries into. Those of a lookup are the bags of all tables.
 */
uint64_t gr_job_groups(const gpureduce_job *job);

/* The type and shape of the result, for a job of which only the inputs need have been checked.
 * `groups` is the number of groups, where the inputs leave that open. */
gpureduce_array gr_job_result(const gpureduce_job *job, uint64_t groups);

/* About how many elements a run of the job touches, and about how many bytes of values it moves.
 * Of a table, both count only the rows that are looked up or accumulated into. */
double gr_job_elements_touched(const gpureduce_job *job);
uint64_t gr_job_bytes_moved(const gpureduce_job *job);

#ifdef __cplusplus
}
#endif

#endif
