/* The rules of the operations that have a list of `inputs`: groupby and histogramdd. */
#include "proto/job/rules.h"

gpureduce_status gr_check_ddof(gpureduce_operator op, uint32_t ddof, gr_error *error)
{
    if (ddof && op != GPUREDUCE_VAR && op != GPUREDUCE_STD)
        return REFUSE("ddof is for var and std, not %s", gr_word(&gr_operator_words, (int)op));
    return GPUREDUCE_OK;
}

/* Checks that an input is there, and sets no more than `flags`, and an operator if it `folds`. */
static gpureduce_status check_listed(const gpureduce_job *job, unsigned number, bool folds,
                                     uint32_t flags, gr_error *error)
{
    const gpureduce_input *input = &job->inputs[number];
    if (!input->array.dtype)
        return REFUSE("%s needs inputs[%u]", gr_operation((int)job->operation)->name, number);
    if (input->reserved || (input->flags & ~flags))
        return REFUSE("inputs[%u] has a flag or a reserved value that it does not take", number);
    if (input->op && !folds)
        return REFUSE("inputs[%u] has an operator, which only an aggregate takes", number);
    if (!gr_word(&gr_operator_words, (int)input->op) || input->op == GPUREDUCE_WEIGHTED_MEAN)
        return REFUSE("inputs[%u] has operator %u, which is no fold", number, (unsigned)input->op);
    return gr_check_ddof(input->op, input->ddof, error);
}

static gpureduce_status check_column(const gpureduce_job *job, unsigned number, gr_error *error)
{
    const gpureduce_array *column = &job->inputs[number].array;
    bool is_key = number < job->key_count;
    TRY(check_listed(job, number, !is_key, is_key ? GPUREDUCE_UNSIGNED : GPUREDUCE_SKIP_NAN,
                     error));
    if (is_key && (!gr_dtype_is_integer(column->dtype) || column->cols != 1))
        return REFUSE("key %u is %" PRIu64 " x %" PRIu64
                      " %s, but it must be one column of i32 or i64",
                      number, column->rows, column->cols, gr_dtype_word(column->dtype));
    if (column->rows != gr_job_entries(job))
        return REFUSE("%s %u has %" PRIu64 " rows, but key 0 has %" PRIu64,
                      is_key ? "key" : "aggregate", is_key ? number : number - job->key_count,
                      column->rows, gr_job_entries(job));
    return GPUREDUCE_OK;
}

gpureduce_status gr_check_groupby(const gpureduce_job *job, gr_error *error)
{
    unsigned count = gr_role_length(job, GR_INPUTS);
    if (job->key_count == 0 || job->key_count > GPUREDUCE_MAX_KEYS)
        return REFUSE("there are %" PRIu32 " key columns, but groupby takes 1 to %d",
                      job->key_count, GPUREDUCE_MAX_KEYS);
    for (unsigned number = 0; number < count || number < job->key_count; number++)
        TRY(check_column(job, number, error));
    return GPUREDUCE_OK;
}

static gpureduce_status check_edges(const gpureduce_job *job, unsigned column, gr_error *error)
{
    const gpureduce_array *edges = &job->inputs[column].array;
    TRY(check_listed(job, column, false, 0, error));
    if (edges->dtype != GPUREDUCE_F64 || edges->cols != 1 || edges->rows < 2)
        return REFUSE("the edges of column %u are %" PRIu64 " x %" PRIu64
                      " %s, but they must be a vector of two or more f64",
                      column, edges->rows, edges->cols, gr_dtype_word(edges->dtype));
    return GPUREDUCE_OK;
}

gpureduce_status gr_check_grid(const gpureduce_job *job, gr_error *error)
{
    unsigned count = gr_role_length(job, GR_INPUTS);
    if (job->x.cols == 0 || job->x.cols > GR_MAX_GRID_COLUMNS)
        return REFUSE("x has %" PRIu64 " columns, but histogramdd bins 1 to %d", job->x.cols,
                      GR_MAX_GRID_COLUMNS);
    if (count != job->x.cols)
        return REFUSE("there are %u lists of edges, but x has %" PRIu64 " columns", count,
                      job->x.cols);
    for (unsigned column = 0; column < count; column++)
        TRY(check_edges(job, column, error));
    if (gr_grid_bins(job) > INT32_MAX)
        return REFUSE("the edges make more than 2^31 - 1 bins, which is the most");
    if (job->weights.dtype && (job->weights.rows != job->x.rows || job->weights.cols != 1))
        return REFUSE("weights is %" PRIu64 " x %" PRIu64 ", but x needs %" PRIu64 " x 1",
                      job->weights.rows, job->weights.cols, job->x.rows);
    return GPUREDUCE_OK;
}
