#include "proto/job/check.h"

#include "proto/job/histogram_edges.h"

#include <inttypes.h>
#include <math.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_INVALID, __VA_ARGS__)

static const char *first_role_word(uint32_t roles)
{
    return gr_role_word((gr_role)__builtin_ctz(roles));
}

static const char *operator_name(const gpureduce_job *job)
{
    return gr_word(&gr_operator_words, (int)job->op);
}

gpureduce_status gr_array_check(const gpureduce_array *array, const char *name, gr_error *error)
{
    uint64_t elements = 0;
    if (!gr_dtype_word(array->dtype))
        return REFUSE("%s has type %u, which does not exist", name, (unsigned)array->dtype);
    if (array->reserved)
        return REFUSE("%s.reserved is %" PRIu32 ", but it must be 0", name, array->reserved);
    /* A plan packs a group and a position into each of its words. */
    bool fits = array->dtype == GPUREDUCE_PLAN
                    ? !__builtin_mul_overflow(array->rows, array->cols, &elements) &&
                          elements < UINT64_C(1) << 61
                    : !__builtin_mul_overflow(array->rows, array->cols, &elements) &&
                          elements <= GR_MAX_ELEMENTS;
    if (!fits || array->rows > GR_MAX_ELEMENTS || array->cols > GR_MAX_ELEMENTS)
        return REFUSE("%s is %" PRIu64 " x %" PRIu64 ", but an array holds at most 2^40 elements",
                      name, array->rows, array->cols);
    if (array->dtype == GPUREDUCE_INT4 && array->cols % 2)
        return REFUSE("%s has %" PRIu64 " columns, but int4 needs an even number", name,
                      array->cols);
    return GPUREDUCE_OK;
}

/* Checks that the job sets only the operator, flags and parameters that its operation takes. */
static gpureduce_status check_scalars(const gpureduce_job *job, const gr_operation_info *info,
                                      gr_error *error)
{
    if (!operator_name(job))
        return REFUSE("operator %u does not exist", (unsigned)job->op);
    if (job->op != GPUREDUCE_SUM && !(info->operators & GR_BIT(job->op)))
        return REFUSE("%s does not take the operator %s", info->name, operator_name(job));
    if (!gr_word(&gr_per_words, (int)job->per))
        return REFUSE("per is %u, but it must be whole, column or row", (unsigned)job->per);

    uint32_t extra = job->flags & ~gr_operation_flags(info);
    if (extra) {
        const char *flag = gr_word(&gr_flag_words, __builtin_ctz(extra));
        return flag ? REFUSE("%s does not take the flag %s", info->name, flag)
                    : REFUSE("flag bit %d does not exist", __builtin_ctz(extra));
    }
    extra = gr_job_parameters(job) & ~info->parameters;
    if (extra)
        return REFUSE("%s does not take %s", info->name,
                      gr_word(&gr_parameter_words, __builtin_ctz(extra)));
    if (job->fill != 0 && (info->flags & ~job->flags & GPUREDUCE_RESET))
        return REFUSE("%s takes fill only with the flag reset", info->name);
    return GPUREDUCE_OK;
}

/* Checks that the job has every input that its operation needs, and no array that it does not take.
 */
static gpureduce_status check_roles(const gpureduce_job *job, const gr_operands *operands,
                                    const gr_operation_info *info, gr_error *error)
{
    uint32_t roles = job->table_count ? GR_BIT(GR_TABLES) : 0;
    if (roles & ~info->required)
        return REFUSE("%s does not take tables", info->name);
    for (const gr_operand *each = operands->at; each < operands->at + operands->count; each++) {
        if (!(GR_BIT(each->role) & (info->required | info->optional | info->grouping)))
            return REFUSE("%s does not take %s", info->name, gr_operand_name(each));
        gpureduce_dtype dtype = gr_role_array(job, each->role, each->number)->dtype;
        if (gr_dtype_is_quantised(dtype) &&
            (!(info->quantised & GR_BIT(each->role)) || (job->flags & GPUREDUCE_RESET)))
            return REFUSE("%s has %s rows, which %s cannot compute with; set writes such rows, and "
                          "lookup reads them",
                          gr_operand_name(each), gr_dtype_word(dtype), info->name);
        roles |= GR_BIT(each->role);
    }
    uint32_t missing = info->required & GR_INPUT_ROLES & ~roles;
    if (missing)
        return REFUSE("%s needs %s", info->name, first_role_word(missing));
    uint32_t grouping = roles & info->grouping;
    if (grouping & (grouping - 1))
        return REFUSE("%s takes %s or %s, not both", info->name, first_role_word(grouping),
                      first_role_word(grouping & (grouping - 1)));
    if (!grouping && (info->traits & GR_NEEDS_GROUPING))
        return REFUSE("%s needs %soffsets or lengths", info->name,
                      info->grouping & GR_BIT(GR_INDEX) ? "an index, " : "");
    return GPUREDUCE_OK;
}

/* Checks the fields that only some operators take. */
static gpureduce_status check_operator(const gpureduce_job *job, gr_error *error)
{
    bool extreme = job->op == GPUREDUCE_MIN || job->op == GPUREDUCE_MAX;
    if (job->ddof && job->op != GPUREDUCE_VAR && job->op != GPUREDUCE_STD)
        return REFUSE("ddof is for var and std, not %s", operator_name(job));
    if (job->positions.dtype && !extreme)
        return REFUSE("positions is for min and max, not %s", operator_name(job));
    if (!(job->flags & GPUREDUCE_ACCUMULATE))
        return GPUREDUCE_OK;
    if (!extreme && job->op != GPUREDUCE_SUM && job->op != GPUREDUCE_PROD)
        return REFUSE("accumulate is for sum, prod, min and max, not %s", operator_name(job));
    if (job->positions.dtype)
        return REFUSE("accumulate cannot give positions: what out already holds has none");
    return GPUREDUCE_OK;
}

/* Checks one input by itself. */
static gpureduce_status check_input(const gpureduce_job *job, const gr_operand *operand,
                                    gr_error *error)
{
    const gpureduce_array *array = gr_role_array(job, operand->role, operand->number);
    const char *name = gr_operand_name(operand);
    TRY(gr_array_check(array, name, error));
    if (array->dtype == GPUREDUCE_PLAN) {
        if (operand->role == GR_INDEX && gr_job_is(job, GR_TAKES_PLAN))
            return GPUREDUCE_OK;
        return REFUSE("%s is a plan, which can only be the index of scatter or softmax", name);
    }
    if (operand->role == GR_OFFSETS && array->rows == 0)
        return REFUSE("offsets is empty, but it needs one value more than there are groups");
    if (gr_job_holds_values(job, operand->role))
        return GPUREDUCE_OK;
    if (!gr_dtype_is_integer(array->dtype))
        return REFUSE("%s is %s, but it must be i32 or i64", name, gr_dtype_word(array->dtype));
    if (array->cols != 1 && !gr_job_is(job, GR_POOLS_TABLES))
        return REFUSE("%s has %" PRIu64 " columns, but it must have one", name, array->cols);
    return GPUREDUCE_OK;
}

/* Checks that the index, the weights and the rows agree on the number of entries. */
static gpureduce_status check_entries(const gpureduce_job *job, gr_error *error)
{
    uint64_t entries = gr_job_entries(job);
    const char *source = job->gather.dtype ? "gather" : "x";
    if (job->index.dtype && job->index.rows != entries)
        return REFUSE("index has %" PRIu64 " entries, but %s has %" PRIu64 " rows", job->index.rows,
                      source, entries);
    if (job->gather.dtype) {
        gpureduce_array gathered = {.dtype = job->x.dtype, .rows = entries, .cols = job->x.cols};
        TRY(gr_array_check(&gathered, "x[gather]", error));
    }
    if (!job->weights.dtype)
        return GPUREDUCE_OK;
    if (job->weights.rows != entries || job->weights.cols != 1)
        return REFUSE("weights is %" PRIu64 " x %" PRIu64 ", but %s needs %" PRIu64 " x 1",
                      job->weights.rows, job->weights.cols, source, entries);
    if (job->weights.dtype != job->x.dtype)
        return REFUSE("weights is %s, but it must be %s, as x is",
                      gr_dtype_word(job->weights.dtype), gr_dtype_word(job->x.dtype));
    return GPUREDUCE_OK;
}

/* An operation takes `groups` when its result does not show how many there are. It then keeps a
 * total for each group and column, and that table must have a size that an array could have. */
static gpureduce_status check_groups(const gpureduce_job *job, gr_error *error)
{
    if (job->groups && !gr_dtype_is_integer(job->index.dtype))
        return REFUSE("%s takes groups only with an i32 or i64 index",
                      gr_operation((int)job->operation)->name);
    gpureduce_array sums = gpureduce_array_at(NULL, GPUREDUCE_F64, gr_job_groups(job), job->x.cols);
    return gr_array_check(&sums, "the table of group sums", error);
}

static gpureduce_status check_sample_weights(const gpureduce_job *job, gr_error *error)
{
    if (!job->weights.dtype ||
        (job->weights.rows == job->x.rows && job->weights.cols == job->x.cols))
        return GPUREDUCE_OK;
    return REFUSE("weights is %" PRIu64 " x %" PRIu64 ", but x is %" PRIu64 " x %" PRIu64,
                  job->weights.rows, job->weights.cols, job->x.rows, job->x.cols);
}

static gpureduce_status check_range(const gpureduce_job *job, uint64_t bins, gr_error *error)
{
    if (bins == 0 || bins > INT32_MAX)
        return REFUSE("the histogram has %" PRIu64 " bins, but it needs 1 to 2^31 - 1", bins);
    if (!(job->lo < job->hi) || !isfinite(job->hi - job->lo))
        return REFUSE("the range is %g to %g, but it must be finite and rise", job->lo, job->hi);
    gr_bins edges = gr_bins_over(job->lo, job->hi, bins, job->x.dtype);
    if (!gr_bins_are_distinct(&edges))
        return REFUSE("the range %.17g to %.17g has too many bins, %" PRIu64
                      ": some of their edges are equal in %s",
                      job->lo, job->hi, bins, edges.single ? "f32" : "f64");
    return GPUREDUCE_OK;
}

/* An empty row or column gives `fill`, but a whole empty array must have a result of its own. */
static gpureduce_status check_not_empty(const gpureduce_job *job, gr_error *error)
{
    bool has_identity = job->op == GPUREDUCE_SUM || job->op == GPUREDUCE_PROD ||
                        job->op == GPUREDUCE_LOGSUMEXP || (job->flags & GPUREDUCE_ACCUMULATE);
    if (job->per == GPUREDUCE_WHOLE && !has_identity && gr_array_elements(&job->x) == 0)
        return REFUSE("x is empty, so it has no %s", operator_name(job));
    return GPUREDUCE_OK;
}

/* Rows are stored as they are, or converted if they are floats and the table is made for floats. */
static gpureduce_status check_changed_rows(const gpureduce_job *job, gr_error *error)
{
    gpureduce_dtype from = job->x.dtype;
    gpureduce_dtype to = job->out.dtype;
    if (!from || !gr_dtype_word(to))
        return GPUREDUCE_OK;
    if (job->x.cols != job->out.cols)
        return REFUSE("x has rows of %" PRIu64 " values, but those of out have %" PRIu64,
                      job->x.cols, job->out.cols);
    if (gr_dtype_is_quantised(to) && (job->out.cols == 0 || job->out.cols > GR_MAX_TABLE_WIDTH))
        return REFUSE("out has %" PRIu64 " columns, but a quantised row has 1 to %d", job->out.cols,
                      GR_MAX_TABLE_WIDTH);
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
        if (table->cols == 0 || table->cols > GR_MAX_TABLE_WIDTH)
            return REFUSE("%s has %" PRIu64 " columns, but a lookup takes 1 to %d", name,
                          table->cols, GR_MAX_TABLE_WIDTH);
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

static gpureduce_status check_lookup(const gpureduce_job *job, gr_error *error)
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

/* Checks the inputs against each other, by the rules that the operation's row switches on. */
static gpureduce_status check_together(const gpureduce_job *job, const gr_operation_info *info,
                                       uint64_t groups, gr_error *error)
{
    if (info->traits & GR_FOLDS_AXIS)
        TRY(check_not_empty(job, error));
    if (info->parameters & GR_BIT(GR_GROUPS))
        TRY(check_groups(job, error));
    if (info->traits & GR_ROWS_ARE_ENTRIES)
        TRY(check_entries(job, error));
    if (info->traits & GR_COUNTS_SAMPLES)
        TRY(check_sample_weights(job, error));
    if (info->traits & GR_CHANGES_ROWS)
        TRY(check_changed_rows(job, error));
    if (info->traits & GR_POOLS_TABLES)
        TRY(check_lookup(job, error));
    if (info->parameters & GR_BIT(GR_RANGE))
        TRY(check_range(job, groups, error));
    return GPUREDUCE_OK;
}

static gpureduce_status check_exists(const gpureduce_job *job, gr_error *error)
{
    if (!gr_operation((int)job->operation))
        return REFUSE("operation %u does not exist", (unsigned)job->operation);
    if (gr_job_is(job, GR_IS_INTERNAL))
        return REFUSE("only the daemon runs %s", gr_operation((int)job->operation)->name);
    return GPUREDUCE_OK;
}

static gpureduce_status check_inputs(const gpureduce_job *job, uint64_t groups, gr_error *error)
{
    const gr_operation_info *info = gr_operation((int)job->operation);
    gr_operands operands;
    gr_operands_list(&operands, job);
    TRY(check_scalars(job, info, error));
    TRY(check_roles(job, &operands, info, error));
    TRY(check_operator(job, error));
    for (size_t i = 0; i < operands.count; i++)
        if (GR_BIT(operands.at[i].role) & GR_INPUT_ROLES)
            TRY(check_input(job, &operands.at[i], error));
    return check_together(job, info, groups, error);
}

gpureduce_status gr_job_output(const gpureduce_job *job, uint64_t groups, gpureduce_array *out,
                               gr_error *error)
{
    TRY(check_exists(job, error));
    TRY(check_inputs(job, groups, error));
    gpureduce_array result = gr_job_result(job, groups);
    TRY(gr_array_check(&result, "out", error));
    out->dtype = result.dtype;
    out->rows = result.rows;
    out->cols = result.cols;
    return GPUREDUCE_OK;
}

static gpureduce_status check_output(const gpureduce_job *job, gr_role role, unsigned number,
                                     const gpureduce_array *wanted, gr_error *error)
{
    const gpureduce_array *array = gr_role_array(job, role, number);
    const char *name = gr_roles[role].names[number];
    if (!array->dtype)
        return REFUSE("%s needs %s", gr_operation((int)job->operation)->name, name);
    TRY(gr_array_check(array, name, error));
    bool same_shape = array->rows == wanted->rows && array->cols == wanted->cols;
    bool as_row = array->rows == 1 && array->cols == wanted->rows;
    if (array->dtype == wanted->dtype && (same_shape || (as_row && gr_job_is(job, GR_FOLDS_AXIS))))
        return GPUREDUCE_OK;
    return REFUSE("%s is %" PRIu64 " x %" PRIu64 " %s, but the result is %" PRIu64 " x %" PRIu64
                  " %s",
                  name, array->rows, array->cols, gr_dtype_word(array->dtype), wanted->rows,
                  wanted->cols, gr_dtype_word(wanted->dtype));
}

/* Checks the list of `outputs`, which must have a first and no gaps. */
static gpureduce_status check_output_list(const gpureduce_job *job, gr_error *error)
{
    unsigned count = GPUREDUCE_MAX_OUTPUTS;
    while (count > 1 && !job->outputs[count - 1].array.dtype)
        count--;
    if (job->align > INT64_MAX)
        return REFUSE("align is %" PRIu64 ", but it must be below 2^63", job->align);
    for (unsigned k = 0; k < count; k++) {
        const gpureduce_offsets_output *output = &job->outputs[k];
        if (output->leading_zero > 1 || output->reserved)
            return REFUSE("outputs[%u] needs a leading_zero of 0 or 1, and a reserved of 0", k);
        if (output->stride > INT64_MAX)
            return REFUSE("outputs[%u].stride is %" PRIu64 ", but it must be below 2^63", k,
                          output->stride);
        gpureduce_array wanted = {.dtype = output->array.dtype == GPUREDUCE_I32 ? GPUREDUCE_I32
                                                                                : GPUREDUCE_I64,
                                  .rows = job->x.rows + output->leading_zero,
                                  .cols = 1};
        TRY(check_output(job, GR_OUTPUTS, k, &wanted, error));
    }
    return GPUREDUCE_OK;
}

/* An integer result must be able to hold `fill`. An infinite one stands for the type's extreme. */
static gpureduce_status check_fill(const gpureduce_job *job, gr_error *error)
{
    if (job->fill == 0 || !gr_dtype_is_integer(job->out.dtype) || isinf(job->fill))
        return GPUREDUCE_OK;
    double limit = job->out.dtype == GPUREDUCE_I32 ? 0x1p31 : 0x1p63;
    if (job->fill >= -limit && job->fill < limit && (double)(int64_t)job->fill == job->fill)
        return GPUREDUCE_OK;
    return REFUSE("fill is %g, which an %s cannot hold", job->fill, gr_dtype_word(job->out.dtype));
}

gpureduce_status gr_job_check(const gpureduce_job *job, gr_error *error)
{
    TRY(check_exists(job, error));
    const gr_operation_info *info = gr_operation((int)job->operation);
    /* The bins of a range are the rows of `out`, so its absence is the first thing to report. */
    if ((info->parameters & GR_BIT(GR_RANGE)) && !job->out.dtype)
        return REFUSE("%s needs out", info->name);
    uint64_t groups = info->traits & GR_MAKES_PLAN ? job->out.cols : job->out.rows;
    TRY(check_inputs(job, groups, error));
    if (info->required & GR_BIT(GR_OUTPUTS))
        return check_output_list(job, error);

    gpureduce_array wanted = gr_job_result(job, groups);
    if (job->out.dtype || (info->required & GR_BIT(GR_OUT)))
        TRY(check_output(job, GR_OUT, 0, &wanted, error));
    if (info->required & GR_BIT(GR_RESULT_COUNT))
        TRY(check_output(job, GR_RESULT_COUNT, 0,
                         &(gpureduce_array){.dtype = GPUREDUCE_I64, .rows = 1, .cols = 1}, error));
    if (job->positions.dtype) {
        wanted.dtype = GPUREDUCE_I64;
        TRY(check_output(job, GR_POSITIONS, 0, &wanted, error));
    }
    return check_fill(job, error);
}
