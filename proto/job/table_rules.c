/* The rules of the operations that write and read tables. */
#include "proto/job/check.h"
#include "proto/job/rules.h"

gpureduce_status gr_table_width_check(uint64_t width, const char *name, gr_error *error)
{
    if (width == 0 || width > GR_MAX_TABLE_WIDTH)
        return REFUSE("%s's width is %" PRIu64 ", but it must be 1 to %d", name, width,
                      GR_MAX_TABLE_WIDTH);
    return GPUREDUCE_OK;
}

/* Rows are stored as they are, or converted if they are floats and the table is made for floats. */
gpureduce_status gr_check_changed_rows(const gpureduce_job *job, gr_error *error)
{
    gpureduce_dtype from = job->x.dtype;
    gpureduce_dtype to = job->out.dtype;
    if (!from || !gr_dtype_word(to))
        return GPUREDUCE_OK;
    if (job->x.cols != job->out.cols)
        return REFUSE("x has rows of %" PRIu64 " values, but those of out have %" PRIu64,
                      job->x.cols, job->out.cols);
    if (gr_dtype_is_quantised(to))
        TRY(gr_table_width_check(job->out.cols, "out", error));
    bool converts = gr_dtype_is_float(from) && (gr_dtype_is_float(to) || gr_dtype_is_quantised(to));
    /* An operation that cannot store quantised rows computes with the rows, and only with floats.
     */
    const gr_operation_info *info = gr_operation((int)job->operation);
    if (converts || (from == to && info->quantised))
        return GPUREDUCE_OK;
    return REFUSE("x is %s and out is %s, but %s needs floats%s", gr_dtype_word(from),
                  gr_dtype_word(to), info->name,
                  info->quantised ? ", or rows of the type of out" : " in both");
}

static gpureduce_status check_tables(const gpureduce_job *job, gr_error *error)
{
    if (!job->tables)
        return REFUSE("tables is NULL, but table_count is %zu", job->table_count);
    if (job->table_count > GPUREDUCE_MAX_TABLES)
        return REFUSE("there are %zu tables, but the most is %d", job->table_count,
                      GPUREDUCE_MAX_TABLES);
    for (size_t i = 0; i < job->table_count; i++) {
        const gpureduce_array *table = &job->tables[i];
        const char *name = gr_roles[GR_TABLES].names[i];
        TRY(gr_array_check(table, name, error));
        if (!gr_dtype_is_float(table->dtype) && !gr_dtype_is_quantised(table->dtype))
            return REFUSE("%s is %s, but a lookup pools floats, int8 or int4", name,
                          gr_dtype_word(table->dtype));
        TRY(gr_table_width_check(table->cols, name, error));
    }
    return GPUREDUCE_OK;
}

static gpureduce_status check_bags(const gpureduce_job *job, gr_error *error)
{
    gpureduce_array rows = gr_job_result(job, 0);
    rows.dtype = GPUREDUCE_F32;
    rows.rows = gr_array_elements(&job->index) / job->table_count;
    TRY(gr_array_check(&rows, "the list of rows that are looked up", error));
    if (!job->lengths.dtype)
        return job->table_count == 1
                   ? GPUREDUCE_OK
                   : REFUSE("a lookup in %zu tables needs lengths", job->table_count);
    if (job->index.cols != 1)
        return REFUSE("index has %" PRIu64 " columns, but with lengths it must have one",
                      job->index.cols);
    if (job->lengths.rows != job->table_count)
        return REFUSE("lengths is %" PRIu64 " x %" PRIu64
                      ", but it needs a row for each of the %zu tables",
                      job->lengths.rows, job->lengths.cols, job->table_count);
    return GPUREDUCE_OK;
}

static gpureduce_status check_bag_weights(const gpureduce_job *job, gr_error *error)
{
    const gpureduce_array *weights = &job->weights;
    if (!weights->dtype)
        return job->op == GPUREDUCE_WEIGHTED_MEAN ? REFUSE("weighted_mean needs weights")
                                                  : GPUREDUCE_OK;
    if (job->op == GPUREDUCE_MAX)
        return REFUSE("a lookup takes no weights with max");
    if (!gr_dtype_is_float(weights->dtype))
        return REFUSE("weights is %s, but it must hold floats", gr_dtype_word(weights->dtype));
    if (weights->rows != job->index.rows || weights->cols != job->index.cols)
        return REFUSE("weights is %" PRIu64 " x %" PRIu64 ", but index is %" PRIu64 " x %" PRIu64,
                      weights->rows, weights->cols, job->index.rows, job->index.cols);
    return GPUREDUCE_OK;
}

gpureduce_status gr_check_lookup(const gpureduce_job *job, gr_error *error)
{
    TRY(check_tables(job, error));
    TRY(check_bags(job, error));
    TRY(check_bag_weights(job, error));
    if ((job->flags & GPUREDUCE_SKIP_INVALID) && (job->flags & GPUREDUCE_ZERO_INVALID))
        return REFUSE("lookup takes skip_invalid or zero_invalid, not both");
    if (job->padding && !(job->flags & GPUREDUCE_SKIP_PADDING))
        return REFUSE("lookup takes padding only with the flag skip_padding");
    if (gr_dtype_word(job->out.dtype) && gr_dtype_arithmetic(job->out.dtype) != GPUREDUCE_F32)
        return REFUSE("out is %s, but a lookup gives f32, f16 or bf16",
                      gr_dtype_word(job->out.dtype));
    return GPUREDUCE_OK;
}
