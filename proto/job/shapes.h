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

enum { GR_MAX_TABLE_WIDTH = 1 << 16, GR_MAX_ROUTE_PAD = 1 << 20, GR_MAX_GRID_COLUMNS = 3 };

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

static inline uint64_t gr_job_pad_to(const gpureduce_job *job)
{
    return job->pad_to ? job->pad_to : 1;
}

/* The equal parts into which a row of x is divided, each with its own weight or dot product. */
static inline uint64_t gr_job_heads(const gpureduce_job *job)
{
    uint64_t heads = job->weights.dtype ? job->weights.cols : job->heads;
    return heads ? heads : 1;
}

/* The length of a route's order, which suffices however the ids are spread over the groups. */
uint64_t gr_route_length(const gpureduce_job *job);

/* The bins of a histogramdd, or UINT64_MAX if their number overflows. */
uint64_t gr_grid_bins(const gpureduce_job *job);

/* How many entries a grouped job has: the rows of x, or those of `gather` if it has one. For an
 * operation that runs along an axis it is the length of that axis, for a lookup or a route its ids,
 * and for a groupby the rows of its inputs. */
uint64_t gr_job_entries(const gpureduce_job *job);

/* How many groups the job divides its entries into. Those of a lookup are the bags of all tables.
 * For a groupby this is the capacity.
 */
uint64_t gr_job_groups(const gpureduce_job *job);

/* The type and shape of the result, for a job of which only the inputs need have been checked.
 * `groups` is the number of groups, where the inputs leave that open. */
gpureduce_array gr_job_result(const gpureduce_job *job, uint64_t groups);

/* The same for one of `outputs`. Where that may be i32 or i64, it is i64 unless the job has i32. */
gpureduce_array gr_job_listed_result(const gpureduce_job *job, unsigned number, uint64_t groups);

/* About how many elements a run of the job touches, and about how many bytes of values it moves.
 * Of a table, both count only the rows that are looked up or accumulated into. */
double gr_job_elements_touched(const gpureduce_job *job);
uint64_t gr_job_bytes_moved(const gpureduce_job *job);

#ifdef __cplusplus
}
#endif

#endif
