#include "proto/job/shapes.h"

uint64_t gr_route_length(const gpureduce_job *job)
{
    uint64_t pad_to = gr_job_pad_to(job);
    return (gr_array_elements(&job->index) + (job->groups + 1) * (pad_to - 1)) / pad_to * pad_to;
}

uint64_t gr_grid_bins(const gpureduce_job *job)
{
    uint64_t bins = 1;
    for (uint64_t column = 0; column < job->x.cols; column++)
        if (__builtin_mul_overflow(bins, job->inputs[column].array.rows - 1, &bins))
            return UINT64_MAX;
    return bins;
}

uint64_t gr_job_entries(const gpureduce_job *job)
{
    if (gr_job_is(job, GR_RUNS_ALONG_AXIS) && job->per != GPUREDUCE_PER_COLUMN)
        return job->per == GPUREDUCE_PER_ROW ? job->x.cols : gr_array_elements(&job->x);
    if (gr_job_is(job, GR_POOLS_TABLES | GR_ROUTES))
        return gr_array_elements(&job->index);
    if (gr_job_is(job, GR_GROUPS_BY_KEY))
        return job->inputs[0].array.rows;
    return job->gather.dtype ? job->gather.rows : job->x.rows;
}

/* The number of groups that the job's offsets, lengths or plan gives, or else `otherwise`. */
static uint64_t groups_or(const gpureduce_job *job, uint64_t otherwise)
{
    if (job->offsets.dtype)
        return job->offsets.rows - 1;
    if (job->lengths.dtype)
        return gr_array_elements(&job->lengths);
    return job->index.dtype == GPUREDUCE_PLAN ? job->index.cols : otherwise;
}

uint64_t gr_job_groups(const gpureduce_job *job)
{
    if (gr_job_takes(job, GR_GROUPS))
        return groups_or(job, job->groups);
    if (gr_job_is(job, GR_GROUPS_BY_KEY))
        return job->outputs[0].array.rows;
    return groups_or(job, gr_job_is(job, GR_MAKES_PLAN) ? job->out.cols : job->out.rows);
}

/* How many results are left once the axis that `per` chooses has been folded away. */
static uint64_t results_per(const gpureduce_job *job)
{
    if (job->per == GPUREDUCE_WHOLE)
        return 1;
    return job->per == GPUREDUCE_PER_ROW ? job->x.rows : job->x.cols;
}

/* The type of a count, or of a sum of weights if the job has them. */
static gpureduce_dtype count_dtype(const gpureduce_job *job)
{
    return job->weights.dtype ? gr_result_dtype(GPUREDUCE_SUM, job->weights.dtype) : GPUREDUCE_I64;
}

/* The type that `out` has already, or else `otherwise`. */
static gpureduce_dtype out_dtype_or(const gpureduce_job *job, gpureduce_dtype otherwise)
{
    return job->out.dtype ? job->out.dtype : otherwise;
}

static uint64_t total_width(const gpureduce_job *job)
{
    uint64_t width = 0;
    for (size_t i = 0; i < job->table_count; i++)
        width += job->tables[i].cols;
    return width;
}

static gpureduce_array array_of(gpureduce_dtype dtype, uint64_t rows, uint64_t cols)
{
    return gpureduce_array_at(NULL, dtype, rows, cols);
}

gpureduce_array gr_job_result(const gpureduce_job *job, uint64_t groups)
{
    /* With no default, this also makes an enumerator that has no row a compile error.
     * NOLINTBEGIN(bugprone-branch-clone): several operations have results of one shape. */
    switch (job->operation) {
#define GR_OPERATION(NAME, word, result, ...)                                                      \
    case GPUREDUCE_##NAME:                                                                         \
        return array_of result;
#include "proto/job/operations.def"
#undef GR_OPERATION
    }
    /* NOLINTEND(bugprone-branch-clone) */
    return array_of(GPUREDUCE_NONE, 0, 0);
}

static uint64_t listed_length(const gpureduce_job *job, unsigned number)
{
    if (!gr_job_is(job, GR_ROUTES))
        return job->x.rows + job->outputs[number].leading_zero;
    if (number == GPUREDUCE_ROUTE_ORDER)
        return gr_route_length(job);
    if (number == GPUREDUCE_ROUTE_INVERSE)
        return gr_job_entries(job);
    return job->groups + (number == GPUREDUCE_ROUTE_OFFSETS);
}

gpureduce_array gr_job_listed_result(const gpureduce_job *job, unsigned number, uint64_t groups)
{
    if (gr_job_is(job, GR_GROUPS_BY_KEY)) {
        const gpureduce_input *input = &job->inputs[number];
        gpureduce_dtype dtype = input->array.dtype;
        return array_of(number < job->key_count ? dtype : gr_result_dtype(input->op, dtype), groups,
                        input->array.cols);
    }
    bool narrow = job->outputs[number].array.dtype == GPUREDUCE_I32;
    return array_of(narrow ? GPUREDUCE_I32 : GPUREDUCE_I64, listed_length(job, number), 1);
}

/* The groups that a job visits, out of `groups`. One that accumulates by key leaves alone those
 * that have no entry. */
static uint64_t groups_visited(const gpureduce_job *job, uint64_t groups)
{
    bool counts = gr_job_is(job, GR_COUNTS_SAMPLES);
    if (gr_job_is(job, GR_CHANGES_ROWS))
        return job->index.rows;
    if (!(job->flags & GPUREDUCE_ACCUMULATE) ||
        !(counts || job->index.dtype || gr_job_is(job, GR_BINS_ROWS)))
        return groups;
    uint64_t entries = counts ? gr_array_elements(&job->x) : gr_job_entries(job);
    return entries < groups ? entries : groups;
}

/* The values that a lookup reads from its tables, if each table has an equal share of the ids. */
static double values_looked_up(const gpureduce_job *job)
{
    if (!job->table_count)
        return 0;
    return (double)gr_array_elements(&job->index) * (double)total_width(job) /
           (double)job->table_count;
}

double gr_job_elements_touched(const gpureduce_job *job)
{
    const gpureduce_array *picks = gr_role_array(job, gr_job_picking_role(job), 0);
    double elements = values_looked_up(job);
    for (gr_role role = 0; role <= GR_OUTPUTS; role++) {
        for (unsigned number = 0; number < gr_roles[role].count; number++) {
            const gpureduce_array *array = gr_role_array(job, role, number);
            uint64_t rows = role == GR_X && picks->dtype ? picks->rows : array->rows;
            if (role == GR_Y && job->index.dtype)
                rows = job->index.rows;
            if (role == GR_OUT)
                rows = groups_visited(job, rows);
            if (array->dtype == GPUREDUCE_PLAN)
                elements += (double)(array->rows + groups_visited(job, array->cols));
            else if (array->dtype)
                elements += (double)rows * (double)array->cols;
        }
    }
    return elements;
}

uint64_t gr_job_bytes_moved(const gpureduce_job *job)
{
    /* Rows that an index only copies are counted once, as the result. */
    uint64_t rows = gr_job_is(job, GR_INDEX_PICKS_ROWS) ? 0
                    : job->gather.dtype                 ? job->gather.rows
                                                        : job->x.rows;
    uint64_t listed = 0;
    for (const gpureduce_input *input = job->inputs;
         input < job->inputs + GPUREDUCE_MAX_INPUTS && input->array.dtype; input++)
        listed += gr_array_bytes(&input->array);
    return (job->y.dtype ? 2 : 1) * rows * gr_row_bytes(job->x.dtype, job->x.cols) + listed +
           (uint64_t)values_looked_up(job) * sizeof(float) +
           groups_visited(job, job->out.rows) * gr_row_bytes(job->out.dtype, job->out.cols);
}
