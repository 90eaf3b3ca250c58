/* The rules of topk, route and dot. */
#include "proto/job/check.h"
#include "proto/job/rules.h"

gpureduce_status gr_check_topk(const gpureduce_job *job, gr_error *error)
{
    if (job->k > GPUREDUCE_MAX_K)
        return REFUSE("k is %" PRIu32 ", but the most is %d", job->k, GPUREDUCE_MAX_K);
    if (job->k > gr_job_entries(job))
        return REFUSE("k is %" PRIu32 ", but %s%s has %" PRIu64 " values", job->k,
                      job->per ? "a " : "", job->per ? gr_word(&gr_per_words, (int)job->per) : "x",
                      gr_job_entries(job));
    return GPUREDUCE_OK;
}

gpureduce_status gr_check_route(const gpureduce_job *job, gr_error *error)
{
    if (job->pad_to > GR_MAX_ROUTE_PAD)
        return REFUSE("pad_to is %" PRIu64 ", but the most for a route is %d", job->pad_to,
                      GR_MAX_ROUTE_PAD);
    if (gr_route_length(job) <= INT32_MAX)
        return GPUREDUCE_OK;
    for (unsigned number = 0; number <= GPUREDUCE_ROUTE_INVERSE; number++)
        if (job->outputs[number].array.dtype == GPUREDUCE_I32)
            return REFUSE("outputs[%u] is i32, but the order has %" PRIu64
                          " places, so it must be i64",
                          number, gr_route_length(job));
    return GPUREDUCE_OK;
}

gpureduce_status gr_check_pairs(const gpureduce_job *job, gr_error *error)
{
    const gpureduce_array *x = &job->x;
    const gpureduce_array *y = &job->y;
    if (!gr_dtype_is_float(x->dtype) || y->dtype != x->dtype)
        return REFUSE("x is %s and y is %s, but dot needs floats of one type",
                      gr_dtype_word(x->dtype), gr_dtype_word(y->dtype));
    if (y->cols != x->cols)
        return REFUSE("x has %" PRIu64 " columns, but y has %" PRIu64, x->cols, y->cols);
    if (job->heads > 1 && (job->heads > x->cols || x->cols % job->heads))
        return REFUSE("heads is %" PRIu64 ", which does not divide the %" PRIu64 " columns of x",
                      job->heads, x->cols);
    uint64_t right = job->index.dtype ? job->index.rows : y->rows;
    if (right != gr_job_entries(job))
        return REFUSE("%s has %" PRIu64 " rows, but %s has %" PRIu64,
                      job->gather.dtype ? "gather" : "x", gr_job_entries(job),
                      job->index.dtype ? "index" : "y", right);
    gpureduce_array paired = gpureduce_array_at(NULL, x->dtype, right, x->cols);
    return gr_array_check(&paired, "the list of rows that are paired", error);
}
