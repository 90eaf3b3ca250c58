#include "proto/job/check.h"

#include "proto/job/histogram_edges.h"
#include "proto/job/rules.h"

#include <math.h>
#include <sys/param.h>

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
    if (MAX(job->align, job->pad_to) > INT64_MAX)
        return REFUSE("%s is %" PRIu64 ", but it must be below 2^63",
                      job->align > job->pad_to ? "align" : "pad_to", MAX(job->align, job->pad_to));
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
    if (!(info->traits & GR_NEEDS_GROUPING))
        return GPUREDUCE_OK;
    if (grouping && job->per)
        return REFUSE("%s takes per or %s, not both", info->name, first_role_word(grouping));
    if (!grouping && !job->per)
        return REFUSE("%s needs %soffsets or lengths%s", info->name,
                      info->grouping & GR_BIT(GR_INDEX) ? "an index, " : "",
                      gr_job_takes(job, GR_PER) ? ", or else an axis" : "");
    return GPUREDUCE_OK;
}

/* Checks the fields that only some operators take. */
static gpureduce_status check_operator(const gpureduce_job *job, const gr_operation_info *info,
                                       gr_error *error)
{
    bool extreme = job->op == GPUREDUCE_MIN || job->op == GPUREDUCE_MAX;
    TRY(gr_check_ddof(job->op, job->ddof, error));
    if (job->positions.dtype && info->operators && !extreme)
        return REFUSE("positions is for min and max, not %s", operator_name(job));
    if (job->weights.dtype && job->op >= GPUREDUCE_COUNT)
        return REFUSE("%s takes no weights", operator_name(job));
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
    if (array->cols != 1 && !gr_job_is(job, GR_POOLS_TABLES | GR_ROUTES) &&
        !(job->flags & GPUREDUCE_ELEMENTWISE))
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
    uint64_t heads = job->weights.cols;
    if (job->weights.rows != entries || !heads ||
        (heads > 1 && (heads > job->x.cols || job->x.cols % heads)))
        return REFUSE("weights is %" PRIu64 " x %" PRIu64 ", but %s needs %" PRIu64
                      " x 1, or a column for each equal part of its %" PRIu64 " columns",
                      job->weights.rows, heads, source, entries, job->x.cols);
    if (job->weights.dtype != job->x.dtype)
        return REFUSE("weights is %s, but it must be %s, as x is",
                      gr_dtype_word(job->weights.dtype), gr_dtype_word(job->x.dtype));
    return GPUREDUCE_OK;
}

static gpureduce_status check_elementwise(const gpureduce_job *job, gr_error *error)
{
    if (job->gather.dtype || job->weights.dtype || job->index.dtype == GPUREDUCE_PLAN)
        return REFUSE("elementwise cannot be combined with gather, weights or a plan");
    if (job->index.cols != job->x.cols)
        return REFUSE("index has %" PRIu64 " columns, but with elementwise it needs the %" PRIu64
                      " of x",
                      job->index.cols, job->x.cols);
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
                        job->op == GPUREDUCE_LOGSUMEXP || job->op == GPUREDUCE_COUNT ||
                        (job->flags & GPUREDUCE_ACCUMULATE);
    if (job->per == GPUREDUCE_WHOLE && !has_identity && gr_array_elements(&job->x) == 0)
        return REFUSE("x is empty, so it has no %s", operator_name(job));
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
        TRY(gr_check_changed_rows(job, error));
    if (info->traits & GR_POOLS_TABLES)
        TRY(gr_check_lookup(job, error));
    if (info->parameters & GR_BIT(GR_RANGE))
        TRY(check_range(job, groups, error));
    if (job->flags & GPUREDUCE_ELEMENTWISE)
        TRY(check_elementwise(job, error));
    if (info->traits & GR_GROUPS_BY_KEY)
        return gr_check_groupby(job, error);
    if (info->traits & GR_BINS_ROWS)
        return gr_check_grid(job, error);
    if (info->traits & GR_PAIRS_ROWS)
        return gr_check_pairs(job, error);
    if (info->traits & GR_ROUTES)
        return gr_check_route(job, error);
    return info->parameters & GR_BIT(GR_K) ? gr_check_topk(job, error) : GPUREDUCE_OK;
}

static gpureduce_status check_exists(const gpureduce_job *job, gr_error *error)
{
    if (!gr_operation((int)job->operation))
        return REFUSE("operation %u does not exist", (unsigned)job->operation);
    if (gr_job_is(job, GR_IS_INTERNAL))
        return REFUSE("only the daemon runs %s", gr_operation((int)job->operation)->name);
    return GPUREDUCE_OK;
}

static gpureduce_status check_inputs(const gpureduce_job *job, const gr_operands *operands,
                                     uint64_t groups, gr_error *error)
{
    const gr_operation_info *info = gr_operation((int)job->operation);
    TRY(check_scalars(job, info, error));
    TRY(check_roles(job, operands, info, error));
    TRY(check_operator(job, info, error));
    for (size_t i = 0; i < operands->count; i++)
        if (GR_BIT(operands->at[i].role) & GR_INPUT_ROLES)
            TRY(check_input(job, &operands->at[i], error));
    return check_together(job, info, groups, error);
}

gpureduce_status gr_job_output(const gpureduce_job *job, uint64_t groups, gpureduce_array *out,
                               gr_error *error)
{
    gr_operands operands;
    gr_operands_list(&operands, job);
    TRY(check_exists(job, error));
    TRY(check_inputs(job, &operands, groups, error));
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

static gpureduce_status check_scaling(const gpureduce_job *job, unsigned number, gr_error *error)
{
    const gpureduce_offsets_output *output = &job->outputs[number];
    if (!gr_job_takes(job, GR_ALIGN) && (output->stride || output->leading_zero))
        return REFUSE("outputs[%u] has a stride or a leading_zero, which only offsets takes",
                      number);
    if (output->leading_zero > 1 || output->reserved)
        return REFUSE("outputs[%u] needs a leading_zero of 0 or 1, and a reserved of 0", number);
    if (output->stride > INT64_MAX)
        return REFUSE("outputs[%u].stride is %" PRIu64 ", but it must be below 2^63", number,
                      output->stride);
    return GPUREDUCE_OK;
}

/* Checks the list of `outputs`, which must have a first and no gaps. */
static gpureduce_status check_output_list(const gpureduce_job *job, uint64_t groups,
                                          gr_error *error)
{
    unsigned given = gr_role_length(job, GR_OUTPUTS);
    unsigned count = gr_job_is(job, GR_GROUPS_BY_KEY) ? gr_role_length(job, GR_INPUTS)
                     : gr_job_is(job, GR_ROUTES)      ? GPUREDUCE_ROUTE_INVERSE + 1
                                                      : MAX(given, 1);
    if (given > count)
        return REFUSE("there are %u outputs, but the job has %u results", given, count);
    for (unsigned k = 0; k < count; k++) {
        TRY(check_scaling(job, k, error));
        gpureduce_array wanted = gr_job_listed_result(job, k, groups);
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

gpureduce_status gr_job_check_listed(const gpureduce_job *job, const gr_operands *operands,
                                     gr_error *error)
{
    TRY(check_exists(job, error));
    const gr_operation_info *info = gr_operation((int)job->operation);
    /* The bins of a range are the rows of `out`, so its absence is the first thing to report. */
    if ((info->parameters & GR_BIT(GR_RANGE)) && !job->out.dtype)
        return REFUSE("%s needs out", info->name);
    uint64_t groups = info->traits & GR_MAKES_PLAN      ? job->out.cols
                      : info->traits & GR_GROUPS_BY_KEY ? job->outputs[0].array.rows
                                                        : job->out.rows;
    TRY(check_inputs(job, operands, groups, error));
    if (info->required & GR_BIT(GR_OUTPUTS))
        TRY(check_output_list(job, groups, error));

    gpureduce_array wanted = gr_job_result(job, groups);
    if (job->out.dtype || (info->required & GR_BIT(GR_OUT)))
        TRY(check_output(job, GR_OUT, 0, &wanted, error));
    if (info->required & GR_BIT(GR_RESULT_COUNT))
        TRY(check_output(job, GR_RESULT_COUNT, 0,
                         &(gpureduce_array){.dtype = GPUREDUCE_I64, .rows = 1, .cols = 1}, error));
    if (job->positions.dtype) {
        wanted.dtype = GPUREDUCE_I64;
        if (info->traits & GR_GROUPS_BY_KEY)
            wanted.rows = gr_job_entries(job);
        TRY(check_output(job, GR_POSITIONS, 0, &wanted, error));
    }
    /* A group that has a key has an entry, so only an aggregate of floats can be left empty. */
    return info->traits & GR_GROUPS_BY_KEY ? GPUREDUCE_OK : check_fill(job, error);
}

gpureduce_status gr_job_check(const gpureduce_job *job, gr_error *error)
{
    gr_operands operands;
    gr_operands_list(&operands, job);
    return gr_job_check_listed(job, &operands, error);
}
