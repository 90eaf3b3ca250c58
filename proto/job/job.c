#include "proto/job/job.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define REFUSE(...) gr_fail(error, GPUREDUCE_INVALID, __VA_ARGS__)

_Static_assert(offsetof(gpureduce_job, positions) ==
                   offsetof(gpureduce_job, x) + GR_POSITIONS * sizeof(gpureduce_array),
               "gr_job_array() counts on the arrays standing in role order");

static const char *first_role_word(uint32_t roles)
{
    return gr_role_word((unsigned)__builtin_ctz(roles));
}

static const char *operator_name(const gpureduce_job *job)
{
    return gr_word(&gr_operator_words, (int)job->op);
}

uint32_t gr_job_roles(const gpureduce_job *job)
{
    uint32_t roles = 0;
    for (int role = 0; role < GR_ROLE_COUNT; role++)
        roles |= (uint32_t)(gr_job_array(job, role)->dtype != GPUREDUCE_NONE) << role;
    return roles;
}

uint32_t gr_job_written(const gpureduce_job *job)
{
    return gr_job_roles(job) & gr_job_writable(job);
}

uint64_t gr_job_entries(const gpureduce_job *job)
{
    if (job->operation == GPUREDUCE_SCAN && job->per != GPUREDUCE_PER_COLUMN)
        return job->per == GPUREDUCE_PER_ROW ? job->x.cols : gr_array_elements(&job->x);
    return job->gather.dtype ? job->gather.rows : job->x.rows;
}

uint64_t gr_job_groups(const gpureduce_job *job)
{
    if (job->offsets.dtype)
        return job->offsets.rows - 1;
    if (job->lengths.dtype)
        return job->lengths.rows;
    if (job->index.dtype == GPUREDUCE_PLAN)
        return job->index.cols;
    if (job->operation == GPUREDUCE_MAKE_PLAN)
        return job->out.cols;
    return job->operation == GPUREDUCE_SOFTMAX ? job->groups : job->out.rows;
}

gpureduce_status gr_struct_import(void *ours, size_t our_size, const void *theirs,
                                  size_t least_size, const char *name, gr_error *error)
{
    enum { MOST_SIZE = 65536 };
    uint32_t size = 0;
    if (!theirs)
        return REFUSE("%s is NULL", name);
    memcpy(&size, theirs, sizeof size);
    if (size < least_size || size > MOST_SIZE)
        return REFUSE("%s.size is %" PRIu32 ", but it must be the struct's size, %zu", name, size,
                      our_size);
    for (size_t at = our_size; at < size; at++)
        if (((const char *)theirs)[at])
            return gr_fail(error, GPUREDUCE_UNSUPPORTED,
                           "%s sets a field at byte %zu, which this library is too old to know",
                           name, at);
    size_t shared = size < our_size ? size : our_size;
    memcpy(ours, theirs, shared);
    memset((char *)ours + shared, 0, our_size - shared);
    size = (uint32_t)our_size;
    memcpy(ours, &size, sizeof size);
    return GPUREDUCE_OK;
}

gpureduce_status gr_job_import(gpureduce_job *ours, const gpureduce_job *theirs, gr_error *error)
{
    size_t first_size = offsetof(gpureduce_job, outputs) + sizeof ours->outputs;
    return gr_struct_import(ours, sizeof *ours, theirs, first_size, "job", error);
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
    return GPUREDUCE_OK;
}

/* The job sets only what its row of the table allows. */
static gpureduce_status check_fields(const gpureduce_job *job, const gr_operation_info *info,
                                     uint32_t roles, gr_error *error)
{
    if (!operator_name(job))
        return REFUSE("operator %u does not exist", (unsigned)job->op);
    if (job->op != GPUREDUCE_SUM && !(info->operators & GR_BIT(job->op)))
        return REFUSE("%s does not take the operator %s", info->name, operator_name(job));
    if (!gr_word(&gr_per_words, (int)job->per))
        return REFUSE("per is %u, but it must be whole, column or row", (unsigned)job->per);

    uint32_t extra = job->flags & ~info->flags;
    if (extra) {
        const char *flag = gr_word(&gr_flag_words, __builtin_ctz(extra));
        return flag ? REFUSE("%s does not take the flag %s", info->name, flag)
                    : REFUSE("flag bit %d does not exist", __builtin_ctz(extra));
    }
    extra = ((job->per ? GR_BIT(GR_PER) : 0) | (job->ddof ? GR_BIT(GR_DDOF) : 0) |
             (job->groups ? GR_BIT(GR_GROUPS) : 0) | (job->fill != 0 ? GR_BIT(GR_FILL) : 0) |
             (job->lo != 0 || job->hi != 0 ? GR_BIT(GR_RANGE) : 0) |
             (job->align ? GR_BIT(GR_ALIGN) : 0)) &
            ~info->parameters;
    if (extra)
        return REFUSE("%s does not take %s", info->name,
                      gr_word(&gr_parameter_words, __builtin_ctz(extra)));
    extra = roles & ~(info->required | info->optional | info->grouping);
    if (extra)
        return REFUSE("%s does not take %s", info->name, first_role_word(extra));

    uint32_t missing = info->required & ~roles & ~GR_OUTPUT_ROLES;
    if (missing)
        return REFUSE("%s needs %s", info->name, first_role_word(missing));
    uint32_t grouping = roles & info->grouping;
    if (grouping & (grouping - 1))
        return REFUSE("%s takes %s or %s, not both", info->name, first_role_word(grouping),
                      first_role_word(grouping & (grouping - 1)));
    if (!grouping && info->needs_grouping)
        return REFUSE("%s needs %soffsets or lengths", info->name,
                      info->grouping & GR_BIT(GR_INDEX) ? "an index, " : "");
    return GPUREDUCE_OK;
}

/* Fields that only some operators take. */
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

static gpureduce_status check_integer_vector(const gpureduce_array *array, const char *name,
                                             gr_error *error)
{
    if (!gr_dtype_is_integer(array->dtype))
        return REFUSE("%s is %s, but it must be i32 or i64", name, gr_dtype_word(array->dtype));
    if (array->cols != 1)
        return REFUSE("%s has %" PRIu64 " columns, but it must have one", name, array->cols);
    return GPUREDUCE_OK;
}

/* Each input is sound by itself. */
static gpureduce_status check_input(const gpureduce_job *job, unsigned role, gr_error *error)
{
    const gpureduce_array *array = gr_job_array(job, (int)role);
    TRY(gr_array_check(array, gr_role_word(role), error));
    if (array->dtype == GPUREDUCE_PLAN) {
        if (role == GR_INDEX &&
            (job->operation == GPUREDUCE_SCATTER || job->operation == GPUREDUCE_SOFTMAX))
            return GPUREDUCE_OK;
        return REFUSE("%s is a plan, which can only be the index of scatter or softmax",
                      gr_role_word(role));
    }
    if (role == GR_OFFSETS && array->rows == 0)
        return REFUSE("offsets is empty, but it needs one value more than there are groups");
    if (role == GR_WEIGHTS || (role == GR_X && job->operation != GPUREDUCE_OFFSETS &&
                               job->operation != GPUREDUCE_BINCOUNT))
        return GPUREDUCE_OK;
    return check_integer_vector(array, gr_role_word(role), error);
}

/* The inputs of scatter, segment and softmax agree on the number of entries. */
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

static gpureduce_status check_softmax(const gpureduce_job *job, gr_error *error)
{
    if (job->groups && !gr_dtype_is_integer(job->index.dtype))
        return REFUSE("softmax takes groups only with an i32 or i64 index");
    /* Each group keeps a maximum and a sum for each column. */
    gpureduce_array sums = {
        .dtype = GPUREDUCE_F64, .rows = gr_job_groups(job), .cols = job->x.cols};
    TRY(gr_array_check(&sums, "the table of group sums", error));
    return check_entries(job, error);
}

static gpureduce_status check_counting(const gpureduce_job *job, uint64_t bins, gr_error *error)
{
    if (job->weights.dtype &&
        (job->weights.rows != job->x.rows || job->weights.cols != job->x.cols))
        return REFUSE("weights is %" PRIu64 " x %" PRIu64 ", but x is %" PRIu64 " x %" PRIu64,
                      job->weights.rows, job->weights.cols, job->x.rows, job->x.cols);
    if (job->operation == GPUREDUCE_BINCOUNT)
        return GPUREDUCE_OK;
    if (bins == 0 || bins > INT32_MAX)
        return REFUSE("the histogram has %" PRIu64 " bins, but it needs 1 to 2^31 - 1", bins);
    if (!(job->lo < job->hi) || !isfinite(job->hi - job->lo))
        return REFUSE("the range is %g to %g, but it must be finite and rise", job->lo, job->hi);
    return GPUREDUCE_OK;
}

static gpureduce_status shape_of_reduce(const gpureduce_job *job, gpureduce_array *out,
                                        gr_error *error)
{
    bool has_identity = job->op == GPUREDUCE_SUM || job->op == GPUREDUCE_PROD ||
                        job->op == GPUREDUCE_LOGSUMEXP || (job->flags & GPUREDUCE_ACCUMULATE);
    if (job->per == GPUREDUCE_WHOLE && !has_identity && gr_array_elements(&job->x) == 0)
        return REFUSE("x is empty, so it has no %s", operator_name(job));
    out->rows = job->per == GPUREDUCE_PER_ROW      ? job->x.rows
                : job->per == GPUREDUCE_PER_COLUMN ? job->x.cols
                                                   : 1;
    out->cols = 1;
    return GPUREDUCE_OK;
}

static gpureduce_status output_of(const gpureduce_job *job, uint32_t roles, uint64_t groups,
                                  gpureduce_array *out, gr_error *error)
{
    const gr_operation_info *info = gr_operation((int)job->operation);
    if (!info)
        return REFUSE("operation %u does not exist", (unsigned)job->operation);
    TRY(check_fields(job, info, roles, error));
    TRY(check_operator(job, error));
    GR_EACH_ROLE (role, roles & ~GR_OUTPUT_ROLES)
        TRY(check_input(job, role, error));

    out->dtype = info->operators ? gr_result_dtype(job->op, job->x.dtype) : job->x.dtype;
    out->rows = job->x.rows;
    out->cols = job->x.cols;
    switch (job->operation) {
    case GPUREDUCE_REDUCE:
        return shape_of_reduce(job, out, error);
    case GPUREDUCE_SCATTER:
    case GPUREDUCE_SEGMENT:
        out->rows = gr_dtype_is_integer(job->index.dtype) ? groups : gr_job_groups(job);
        return check_entries(job, error);
    case GPUREDUCE_GATHER:
        out->rows = job->index.rows;
        break;
    case GPUREDUCE_SOFTMAX:
        out->dtype = gr_result_dtype(GPUREDUCE_LOGSUMEXP, job->x.dtype);
        return check_softmax(job, error);
    case GPUREDUCE_HISTOGRAM:
    case GPUREDUCE_BINCOUNT:
        out->dtype =
            job->weights.dtype ? gr_result_dtype(GPUREDUCE_SUM, job->weights.dtype) : GPUREDUCE_I64;
        out->rows = groups;
        out->cols = 1;
        return check_counting(job, groups, error);
    case GPUREDUCE_MAKE_PLAN:
        out->dtype = GPUREDUCE_PLAN;
        out->rows = job->index.rows;
        out->cols = groups;
        break;
    case GPUREDUCE_OFFSETS:
        out->dtype = GPUREDUCE_I64;
        out->rows = job->x.rows + 1;
        break;
    case GPUREDUCE_SCAN:
    case GPUREDUCE_COPY:
        break;
    }
    return GPUREDUCE_OK;
}

gpureduce_status gr_job_output(const gpureduce_job *job, uint64_t groups, gpureduce_array *out,
                               gr_error *error)
{
    gpureduce_array shape = {0};
    TRY(output_of(job, gr_job_roles(job), groups, &shape, error));
    TRY(gr_array_check(&shape, "out", error));
    out->dtype = shape.dtype;
    out->rows = shape.rows;
    out->cols = shape.cols;
    return GPUREDUCE_OK;
}

static gpureduce_status check_output(const gpureduce_job *job, unsigned role,
                                     const gpureduce_array *wanted, gr_error *error)
{
    const gpureduce_array *array = gr_job_array(job, (int)role);
    if (!array->dtype)
        return REFUSE("%s needs %s", gr_operation((int)job->operation)->name, gr_role_word(role));
    TRY(gr_array_check(array, gr_role_word(role), error));
    /* The result of `reduce` may stand as a row as well as a column. */
    bool as_row =
        job->operation == GPUREDUCE_REDUCE && array->rows == 1 && array->cols == wanted->rows;
    if (array->dtype == wanted->dtype &&
        (as_row || (array->rows == wanted->rows && array->cols == wanted->cols)))
        return GPUREDUCE_OK;
    return REFUSE("%s is %" PRIu64 " x %" PRIu64 " %s, but the result is %" PRIu64 " x %" PRIu64
                  " %s",
                  gr_role_word(role), array->rows, array->cols, gr_dtype_word(array->dtype),
                  wanted->rows, wanted->cols, gr_dtype_word(wanted->dtype));
}

static gpureduce_status check_offsets_outputs(const gpureduce_job *job, uint32_t roles,
                                              gr_error *error)
{
    if (job->align > INT64_MAX)
        return REFUSE("align is %" PRIu64 ", but it must be below 2^63", job->align);
    for (unsigned k = 0; k == 0 || roles >> (GR_OUTPUT_0 + k); k++) {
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
        TRY(check_output(job, GR_OUTPUT_0 + k, &wanted, error));
    }
    return GPUREDUCE_OK;
}

/* An infinite fill stands for the integer type's own extreme. */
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
    uint32_t roles = gr_job_roles(job);
    uint64_t groups = job->operation == GPUREDUCE_MAKE_PLAN ? job->out.cols : job->out.rows;
    gpureduce_array wanted = {0};
    if (job->operation == GPUREDUCE_HISTOGRAM && !job->out.dtype)
        return REFUSE("histogram needs out");
    TRY(output_of(job, roles, groups, &wanted, error));
    if (job->operation == GPUREDUCE_OFFSETS)
        return check_offsets_outputs(job, roles, error);
    TRY(check_output(job, GR_OUT, &wanted, error));
    if (job->positions.dtype) {
        wanted.dtype = GPUREDUCE_I64;
        TRY(check_output(job, GR_POSITIONS, &wanted, error));
    }
    return check_fill(job, error);
}

gpureduce_status gr_job_place(gpureduce_job *job, gr_error *error)
{
    uintptr_t begin[GR_ROLE_COUNT];
    uintptr_t end[GR_ROLE_COUNT];
    uint32_t occupied = 0;
    GR_EACH_ROLE (role, gr_job_roles(job)) {
        gpureduce_array *array = gr_job_array(job, (int)role);
        uint64_t bytes = gr_array_bytes(array);
        if (bytes == 0)
            continue;
        if (!array->data)
            return REFUSE("%s has no memory", gr_role_word(role));
        if (__builtin_add_overflow((uintptr_t)array->data, array->offset, &begin[role]) ||
            __builtin_add_overflow(begin[role], bytes, &end[role]))
            return REFUSE("%s runs past the end of the address space", gr_role_word(role));
        if (begin[role] & (gr_dtype_size(array->dtype) - 1))
            return REFUSE("%s does not start at a multiple of %u bytes, as %s must",
                          gr_role_word(role), gr_dtype_size(array->dtype),
                          gr_dtype_word(array->dtype));
        array->data = (char *)array->data + array->offset;
        array->offset = 0;
        occupied |= GR_BIT(role);
    }
    GR_EACH_ROLE (output, occupied & GR_OUTPUT_ROLES)
        GR_EACH_ROLE (other, occupied & (GR_BIT(output) - 1))
            if (begin[output] < end[other] && begin[other] < end[output])
                return REFUSE("%s overlaps %s", gr_role_word(output), gr_role_word(other));
    return GPUREDUCE_OK;
}
