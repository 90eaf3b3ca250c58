/* Runs any command that is an operation. It opens the outputs and the inputs, chooses types and
 * shapes, loads the inputs, runs the job and writes the results. */
#include "client/cli/base/report.h"
#include "client/cli/commands/extent.h"
#include "client/cli/commands/overflow.h"
#include "client/cli/commands/run.h"
#include "client/cli/commands/usage.h"
#include "client/cli/io/input.h"
#include "client/cli/io/output.h"
#include "proto/job/job.h"

#include <inttypes.h>

/* The indices of the two usual outputs. The offsets command instead uses all the outputs, in
 * order. */
enum { RESULT, POSITIONS };

typedef struct computation {
    const gr_arguments *arguments;
    gr_remote *remote;
    gpureduce_job job;
    /* The input for GR_OUT is the accumulator: the existing output that --accumulate combines
     * into. */
    gr_inputs inputs;
    gr_output outputs[GPUREDUCE_MAX_OUTPUTS];
    bool sized_by_index; /* The largest index has set the number of groups. */
} computation;

static bool is_counting(const gpureduce_job *job)
{
    return gr_job_is(job, GR_COUNTS_SAMPLES);
}

static bool has_output_list(const gpureduce_job *job)
{
    return gr_operation((int)job->operation)->required & GR_BIT(GR_OUTPUTS);
}

static bool tells_rows_from_columns(const gpureduce_job *job)
{
    return job->per != GPUREDUCE_WHOLE || gr_job_is(job, GR_ROWS_ARE_ENTRIES | GR_INDEX_PICKS_ROWS);
}

static bool open_outputs(computation *c)
{
    const gr_arguments *arguments = c->arguments;
    const char *positions = arguments->files[GR_POSITIONS];
    for (int i = 0; i == 0 || i < arguments->outputs.count; i++)
        if (!gr_output_open(&c->outputs[i], arguments->outputs.paths[i], arguments->json))
            return false;
    return !positions || gr_output_open(&c->outputs[POSITIONS], positions,
                                        arguments->json && strcmp(positions, "-") == 0);
}

static gr_missing missing_rule(const computation *c, gr_role role)
{
    if (gr_job_holds_values(&c->job, role))
        return gr_missing_value(&c->arguments->missing);
    /* A row or bin number can be skipped, but a size or an offset cannot. */
    if (role == GR_OFFSETS || role == GR_LENGTHS || (role == GR_X && !is_counting(&c->job)))
        return (gr_missing){0};
    return gr_missing_index(c->job.flags);
}

static bool open_inputs(computation *c)
{
    c->inputs.has_dtype = c->arguments->dtype != GPUREDUCE_NONE;
    for (gr_role role = 0; role < GR_OUT; role++) {
        const char *spec = c->arguments->files[role];
        gr_missing missing = missing_rule(c, role);
        if (spec && !gr_inputs_open(&c->inputs, role, spec, &c->arguments->dialect, &missing))
            return false;
    }
    const gr_input *picks = &c->inputs.of[gr_job_picking_role(&c->job)];
    if (picks->kind == GR_TENSOR && picks->tensor.kind == 'b')
        return gr_refuse("%s holds booleans, but rows are picked by number, not by a mask",
                         picks->spec) ||
               gr_hint("Save np.flatnonzero(mask) instead.");
    const gr_input *x = &c->inputs.of[GR_X];
    if (c->job.per == GPUREDUCE_PER_ROW && x->kind != GR_NAMED && x->shape.axes < 2)
        return gr_refuse("%s is a vector, so it has no axis 1", x->spec) ||
               gr_hint("A single row or column needs no --axis; --one-row table keeps a row.");
    if (x->kind == GR_TEXT && tells_rows_from_columns(&c->job))
        gr_text_note_lost_columns(&x->text);
    if (!(c->job.flags & GPUREDUCE_ACCUMULATE))
        return true;
    const gr_output *accumulator = &c->outputs[RESULT];
    if (accumulator->format == GR_AS_JSON)
        return gr_misuse("--accumulate cannot read JSON back; use .npy, text or @NAME");
    gr_dialect as_written = {
        .separator = accumulator->separator, .decimal = '.', .no_header = true};
    return gr_inputs_open(&c->inputs, GR_OUT, accumulator->spec, &as_written, &(gr_missing){0});
}

static bool connect_to_daemon(computation *c)
{
    bool needs_persistence = false;
    for (int i = 0; i < GPUREDUCE_MAX_OUTPUTS; i++)
        needs_persistence |= c->outputs[i].format == GR_AS_NAME;
    return gr_inputs_connect(&c->inputs, c->remote, needs_persistence);
}

/* Text has no type of its own, so with --accumulate it takes the type of the accumulator. */
static gpureduce_dtype dtype_to_fold(const computation *c, const gr_input *input)
{
    const gr_input *accumulator = &c->inputs.of[GR_OUT];
    bool follows = input->kind == GR_TEXT && accumulator->kind &&
                   (accumulator->kind != GR_TEXT || accumulator->dtype == GPUREDUCE_F64) &&
                   accumulator->dtype != GPUREDUCE_PLAN;
    return follows ? accumulator->dtype : input->dtype;
}

static gpureduce_dtype dtype_of_x(const computation *c)
{
    const gr_input *x = &c->inputs.of[GR_X];
    const gr_input *weights = &c->inputs.of[GR_WEIGHTS];
    if (c->arguments->dtype)
        return c->arguments->dtype;
    if (!gr_job_holds_values(&c->job, GR_X))
        return gr_input_integer_dtype(x);
    if (is_counting(&c->job) || x->kind == GR_NAMED)
        return x->dtype;
    if (weights->kind == GR_NAMED && x->kind == GR_TEXT)
        return weights->dtype;
    gpureduce_dtype dtype = dtype_to_fold(c, x);
    bool fractional = weights->kind && !gr_dtype_is_integer(weights->dtype);
    return fractional && gr_dtype_is_integer(dtype) ? GPUREDUCE_F64 : dtype;
}

static gpureduce_dtype dtype_of(const computation *c, gr_role role)
{
    const gr_input *input = &c->inputs.of[role];
    if (role == GR_X)
        return dtype_of_x(c);
    if (role != GR_WEIGHTS)
        return gr_input_integer_dtype(input);
    return is_counting(&c->job) ? dtype_to_fold(c, input) : dtype_of_x(c);
}

/* Loads the inputs. Their shapes are checked first, so that a mismatch is found before a large file
 * is read. */
static bool load_inputs(computation *c)
{
    gpureduce_array out;
    for (gr_role role = 0; role < GR_OUT; role++)
        if (c->inputs.of[role].kind)
            *gr_role_array(&c->job, role, 0) =
                gr_input_outline(&c->inputs.of[role], dtype_of(c, role));
    return gr_succeeded(gpureduce_job_output(&c->job, 1, &out)) &&
           gr_inputs_load(&c->inputs, c->remote, &c->job);
}

/* Finds the number of groups or bins: from a plan, an option, the accumulator or the largest
 * index. */
static bool count_groups(computation *c, uint64_t *groups)
{
    const gpureduce_job *job = &c->job;
    const gr_input *accumulator = &c->inputs.of[GR_OUT];
    const gr_count_option *given = &c->arguments->groups;
    *groups = given->value;
    if (job->index.dtype == GPUREDUCE_PLAN)
        return !given->given || given->value == job->index.cols ||
               gr_refuse("--rows is %" PRIu64 ", but the plan has %" PRIu64 " groups", given->value,
                         job->index.cols);
    bool indexed = job->index.dtype && !gr_job_is(job, GR_INDEX_PICKS_ROWS);
    if (given->given || !(indexed || is_counting(job)))
        return true;
    c->sized_by_index = !accumulator->kind;
    if (c->sized_by_index)
        return gr_extent_groups(c->remote, indexed ? &job->index : &job->x, groups);
    /* A single row of text is read as a vector, but it is one group. */
    bool one_row = accumulator->kind == GR_TEXT && accumulator->text.rows == 1;
    *groups = one_row ? 1 : gr_nd_shape_rows(&accumulator->shape);
    return true;
}

/* Returns the shape that NumPy would give the result, which keeps the axes of x after the first. */
static gr_nd_shape result_shape(const computation *c)
{
    const gpureduce_job *job = &c->job;
    gr_nd_shape shape = c->inputs.of[GR_X].shape;
    if (gr_job_is(job, GR_FOLDS_AXIS) && job->per == GPUREDUCE_PER_COLUMN && shape.axes) {
        memmove(shape.size, shape.size + 1, (size_t)--shape.axes * sizeof *shape.size);
        return shape;
    }
    if (gr_job_is(job, GR_FOLDS_AXIS) && job->per == GPUREDUCE_WHOLE)
        return (gr_nd_shape){0};
    if (gr_job_is(job, GR_FOLDS_AXIS) || is_counting(job) || !shape.axes)
        return gr_nd_shape_of(job->out.rows, 1);
    shape.size[0] = job->out.rows;
    return shape;
}

static bool load_accumulator(computation *c)
{
    const gr_input *accumulator = &c->inputs.of[GR_OUT];
    gpureduce_array *out = &c->job.out;
    gpureduce_array stored = gr_input_outline(
        accumulator, accumulator->kind == GR_TEXT ? out->dtype : accumulator->dtype);
    gr_nd_shape shape = result_shape(c);
    bool same_shape = stored.rows == gr_nd_shape_rows(&shape) || stored.rows == out->rows ||
                      (accumulator->shape.axes == 1 && out->rows == 1) ||
                      (stored.rows == 1 && gr_job_is(&c->job, GR_FOLDS_AXIS));
    if (stored.dtype == out->dtype && same_shape &&
        gr_array_elements(&stored) == gr_array_elements(out))
        return gr_input_load(accumulator, c->remote, out);
    return gr_refuse("%s is %" PRIu64 " x %" PRIu64 " %s, but the result is %" PRIu64 " x %" PRIu64
                     " %s",
                     accumulator->spec, stored.rows, stored.cols, gr_dtype_word(stored.dtype),
                     out->rows, out->cols, gr_dtype_word(out->dtype));
}

static bool allocate_result(computation *c, uint64_t groups)
{
    gpureduce_job *job = &c->job;
    if (!gr_succeeded(gpureduce_job_output(job, groups, &job->out)))
        return false;
    if (job->flags & GPUREDUCE_ACCUMULATE)
        return load_accumulator(c);
    if (!gr_remote_allocate(c->remote, gr_output_memory(&c->outputs[RESULT]), &job->out))
        return false;
    if (!c->outputs[POSITIONS].spec)
        return true;
    job->positions = gpureduce_array_at(NULL, GPUREDUCE_I64, job->out.rows, job->out.cols);
    return gr_remote_allocate(c->remote, gr_output_memory(&c->outputs[POSITIONS]), &job->positions);
}

static bool write_result(computation *c)
{
    const gpureduce_job *job = &c->job;
    gr_output *output = &c->outputs[RESULT];
    gr_nd_shape shape = result_shape(c);
    int width = gr_job_takes(job, GR_RANGE) ? gr_output_terminal_width(output) : 0;
    if (width)
        gr_write_bars(output->file.stream, &(gr_result){job->out.data, job->out.dtype, shape},
                      job->lo, job->hi, width);
    else if (c->inputs.of[GR_OUT].kind != GR_NAMED &&
             !gr_output_write(output, c->remote, &job->out, &shape))
        return false;
    return !job->positions.dtype ||
           gr_output_write(&c->outputs[POSITIONS], c->remote, &job->positions, &shape);
}

/* Returns whether the type of the arithmetic was inferred from text, rather than chosen. */
static bool has_inferred_type(const computation *c)
{
    bool text_weights = c->inputs.of[GR_WEIGHTS].kind == GR_TEXT;
    if (is_counting(&c->job))
        return text_weights;
    return !c->arguments->dtype && (text_weights || c->inputs.of[GR_X].kind == GR_TEXT);
}

static bool run_job(const computation *c)
{
    gr_overflow overflow =
        has_inferred_type(c) ? gr_overflow_find(c->remote, &c->job) : GR_NO_OVERFLOW;
    if (!gr_remote_call(c->remote, &c->job))
        return false;
    gr_overflow_note(overflow, &c->job);
    return true;
}

static bool run_with_result(computation *c)
{
    gpureduce_job *job = &c->job;
    uint64_t groups = 0;
    if (!count_groups(c, &groups))
        return false;
    if (gr_job_takes(job, GR_GROUPS) && gr_dtype_is_integer(job->index.dtype))
        job->groups = groups;
    if (gr_job_takes(job, GR_RANGE) && !c->arguments->range.given &&
        !gr_extent_range(c->remote, &job->x, &job->lo, &job->hi))
        return false;
    if (!allocate_result(c, groups) || !run_job(c))
        return c->sized_by_index && gr_extent_hint(groups);
    return write_result(c);
}

static uint64_t entry_of(const gr_list_option *list, int output, uint64_t otherwise)
{
    return list->count ? list->values[list->count > 1 ? output : 0] : otherwise;
}

static bool run_offsets(computation *c)
{
    const gr_arguments *arguments = c->arguments;
    int count = gr_usage_offsets_outputs(arguments);
    bool one_file_each = arguments->outputs.count == count;
    gr_result vectors[GPUREDUCE_MAX_OUTPUTS] = {0};
    for (int k = 0; k < count; k++) {
        gpureduce_offsets_output *output = &c->job.outputs[k];
        gpureduce_dtype dtype = (gpureduce_dtype)entry_of(&arguments->out_dtypes, k, GPUREDUCE_I64);
        output->stride = entry_of(&arguments->strides, k, 1);
        output->leading_zero = (uint32_t)entry_of(&arguments->leading_zeros, k, 1);
        output->array = gpureduce_array_at(NULL, dtype, c->job.x.rows + output->leading_zero, 1);
        if (!gr_remote_allocate(c->remote, gr_output_memory(&c->outputs[one_file_each ? k : 0]),
                                &output->array))
            return false;
        vectors[k] = (gr_result){output->array.data, dtype, gr_nd_shape_of(output->array.rows, 1)};
    }
    if (!gr_remote_call(c->remote, &c->job))
        return false;
    if (!one_file_each)
        return gr_output_write_lines(c->outputs, vectors, count);
    for (int k = 0; k < count; k++) {
        gr_output *output = &c->outputs[k];
        if (output->format == GR_AS_NAME
                ? !gr_output_write(output, c->remote, &c->job.outputs[k].array, &vectors[k].shape)
                : !gr_output_write_lines(output, &vectors[k], 1))
            return false;
    }
    return true;
}

bool gr_run_compute(const gr_arguments *arguments, gr_remote *remote)
{
    computation c = {.arguments = arguments, .remote = remote, .job = gr_usage_job(arguments)};
    bool done = gr_usage_check(arguments) && open_outputs(&c) && open_inputs(&c) &&
                connect_to_daemon(&c) && load_inputs(&c) &&
                (has_output_list(&c.job) ? run_offsets(&c) : run_with_result(&c)) &&
                gr_outputs_commit(c.outputs, GPUREDUCE_MAX_OUTPUTS);
    gr_outputs_close(c.outputs, GPUREDUCE_MAX_OUTPUTS);
    gr_inputs_close(&c.inputs);
    return done;
}
