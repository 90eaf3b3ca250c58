/* Every command that computes: open, settle types and shapes, load, run, write. */
#include "client/cli/commands/extent.h"
#include "client/cli/commands/usage.h"
#include "client/cli/formats/report.h"
#include "client/cli/io/input.h"
#include "client/cli/io/output.h"
#include "proto/job/job.h"

#include <inttypes.h>

/* Places among the outputs. `offsets` uses them all, in order. */
enum { RESULT, POSITIONS };

typedef struct task {
    const gr_arguments *arguments;
    gr_remote *remote;
    gpureduce_job job;
    gr_inputs inputs; /* GR_OUT is what --accumulate folds into */
    gr_output outputs[GPUREDUCE_MAX_OUTPUTS];
} task;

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

static bool open_outputs(task *t)
{
    const gr_arguments *arguments = t->arguments;
    const char *positions = arguments->files[GR_POSITIONS];
    for (int i = 0; i == 0 || i < arguments->outputs.count; i++)
        if (!gr_output_open(&t->outputs[i], arguments->outputs.paths[i], arguments->json))
            return false;
    return !positions || gr_output_open(&t->outputs[POSITIONS], positions,
                                        arguments->json && strcmp(positions, "-") == 0);
}

static gr_missing missing_rule(const task *t, gr_role role)
{
    if (gr_job_holds_values(&t->job, role))
        return gr_missing_value(&t->arguments->missing);
    /* A row or bin number can be skipped, but a size or an offset cannot. */
    if (role == GR_OFFSETS || role == GR_LENGTHS || (role == GR_X && !is_counting(&t->job)))
        return (gr_missing){0};
    return gr_missing_index(t->job.flags);
}

static bool open_inputs(task *t)
{
    for (gr_role role = 0; role < GR_OUT; role++) {
        const char *spec = t->arguments->files[role];
        gr_missing missing = missing_rule(t, role);
        if (spec && !gr_inputs_open(&t->inputs, role, spec, &t->arguments->dialect, &missing))
            return false;
    }
    const gr_input *picks = &t->inputs.of[gr_job_picking_role(&t->job)];
    if (picks->kind == GR_NPY && picks->npy.kind == 'b')
        return gr_refuse("%s holds booleans, but rows are picked by number, not by a mask",
                         picks->spec) ||
               gr_hint("Save np.flatnonzero(mask) instead.");
    const gr_input *x = &t->inputs.of[GR_X];
    if (t->job.per == GPUREDUCE_PER_ROW && x->kind != GR_NAMED && x->shape.axes < 2)
        return gr_refuse("%s is a vector, so it has no axis 1", x->spec) ||
               gr_hint("A single row or column needs no --axis; --one-row table keeps a row.");
    if (x->kind == GR_TEXT && tells_rows_from_columns(&t->job))
        gr_text_note_lost_columns(&x->text);
    if (!(t->job.flags & GPUREDUCE_ACCUMULATE))
        return true;
    const gr_output *held = &t->outputs[RESULT];
    if (held->format == GR_AS_JSON)
        return gr_misuse("--accumulate cannot read JSON back; use .npy, text or @NAME");
    gr_dialect as_written = {.separator = held->separator, .decimal = '.', .no_header = true};
    return gr_inputs_open(&t->inputs, GR_OUT, held->spec, &as_written, &(gr_missing){0});
}

static bool connect_task(task *t)
{
    bool lasting = false;
    for (int i = 0; i < GPUREDUCE_MAX_OUTPUTS; i++)
        lasting |= t->outputs[i].format == GR_AS_NAME;
    return gr_inputs_connect(&t->inputs, t->remote, lasting);
}

/* Text has no type of its own to keep, so it takes that of what it is folded into. */
static gpureduce_dtype dtype_to_fold(const task *t, const gr_input *input)
{
    const gr_input *held = &t->inputs.of[GR_OUT];
    bool follows = input->kind == GR_TEXT && held->kind &&
                   (held->kind != GR_TEXT || held->dtype == GPUREDUCE_F64) &&
                   held->dtype != GPUREDUCE_PLAN;
    return follows ? held->dtype : input->dtype;
}

static gpureduce_dtype dtype_of_x(const task *t)
{
    const gr_input *x = &t->inputs.of[GR_X];
    const gr_input *weights = &t->inputs.of[GR_WEIGHTS];
    if (t->arguments->dtype)
        return t->arguments->dtype;
    if (!gr_job_holds_values(&t->job, GR_X))
        return gr_input_integer_dtype(x);
    if (is_counting(&t->job) || x->kind == GR_NAMED)
        return x->dtype;
    if (weights->kind == GR_NAMED && x->kind == GR_TEXT)
        return weights->dtype;
    gpureduce_dtype dtype = dtype_to_fold(t, x);
    bool fractional = weights->kind && !gr_dtype_is_integer(weights->dtype);
    return fractional && gr_dtype_is_integer(dtype) ? GPUREDUCE_F64 : dtype;
}

static gpureduce_dtype dtype_of(const task *t, gr_role role)
{
    const gr_input *input = &t->inputs.of[role];
    if (role == GR_X)
        return dtype_of_x(t);
    if (role != GR_WEIGHTS)
        return gr_input_integer_dtype(input);
    return is_counting(&t->job) ? dtype_to_fold(t, input) : dtype_of_x(t);
}

/* Shapes are checked first, so that a mismatch is found before a large file is read. */
static bool load_inputs(task *t)
{
    gpureduce_array out;
    for (gr_role role = 0; role < GR_OUT; role++)
        if (t->inputs.of[role].kind)
            *gr_role_array(&t->job, role, 0) =
                gr_input_outline(&t->inputs.of[role], dtype_of(t, role));
    if (!gr_succeeded(gpureduce_job_output(&t->job, 1, &out)))
        return false;
    for (gr_role role = 0; role < GR_OUT; role++)
        if (t->inputs.of[role].kind &&
            !gr_input_load(&t->inputs.of[role], t->remote, gr_role_array(&t->job, role, 0)))
            return false;
    return true;
}

static bool count_groups(const task *t, uint64_t *groups)
{
    const gpureduce_job *job = &t->job;
    const gr_input *held = &t->inputs.of[GR_OUT];
    const gr_count_option *given = &t->arguments->groups;
    *groups = given->value;
    if (job->index.dtype == GPUREDUCE_PLAN)
        return !given->given || given->value == job->index.cols ||
               gr_refuse("--rows is %" PRIu64 ", but the plan has %" PRIu64 " groups", given->value,
                         job->index.cols);
    bool indexed = job->index.dtype && !gr_job_is(job, GR_INDEX_PICKS_ROWS);
    if (given->given || !(indexed || is_counting(job)))
        return true;
    if (!held->kind)
        return gr_extent_groups(t->remote, indexed ? &job->index : &job->x, groups);
    /* One row of text reads as a vector. */
    bool one_row = held->kind == GR_TEXT && held->text.rows == 1;
    *groups = one_row ? 1 : gr_shape_rows(&held->shape);
    return true;
}

/* The result's shape as NumPy would give it: the axes of x after the first are kept. */
static gr_shape result_shape(const task *t)
{
    const gpureduce_job *job = &t->job;
    gr_shape shape = t->inputs.of[GR_X].shape;
    if (gr_job_is(job, GR_FOLDS_AXIS) && job->per == GPUREDUCE_PER_COLUMN && shape.axes) {
        memmove(shape.size, shape.size + 1, (size_t)--shape.axes * sizeof *shape.size);
        return shape;
    }
    if (gr_job_is(job, GR_FOLDS_AXIS) && job->per == GPUREDUCE_WHOLE)
        return (gr_shape){0};
    if (gr_job_is(job, GR_FOLDS_AXIS) || is_counting(job) || !shape.axes)
        return gr_shape_of(job->out.rows, 1);
    shape.size[0] = job->out.rows;
    return shape;
}

static bool load_held_result(task *t)
{
    const gr_input *held = &t->inputs.of[GR_OUT];
    gpureduce_array *out = &t->job.out;
    gpureduce_array has = gr_input_outline(held, held->kind == GR_TEXT ? out->dtype : held->dtype);
    gr_shape shape = result_shape(t);
    bool same_shape = has.rows == gr_shape_rows(&shape) || has.rows == out->rows ||
                      (held->shape.axes == 1 && out->rows == 1) ||
                      (has.rows == 1 && gr_job_is(&t->job, GR_FOLDS_AXIS));
    if (has.dtype == out->dtype && same_shape && gr_array_elements(&has) == gr_array_elements(out))
        return gr_input_load(held, t->remote, out);
    return gr_refuse("%s is %" PRIu64 " x %" PRIu64 " %s, but the result is %" PRIu64 " x %" PRIu64
                     " %s",
                     held->spec, has.rows, has.cols, gr_dtype_word(has.dtype), out->rows, out->cols,
                     gr_dtype_word(out->dtype));
}

static bool allocate_result(task *t, uint64_t groups)
{
    gpureduce_job *job = &t->job;
    if (!gr_succeeded(gpureduce_job_output(job, groups, &job->out)))
        return false;
    if (job->flags & GPUREDUCE_ACCUMULATE)
        return load_held_result(t);
    if (!gr_remote_allocate(t->remote, gr_output_memory(&t->outputs[RESULT]), &job->out))
        return !t->arguments->groups.given && groups &&
               gr_hint("The largest index, %" PRIu64 ", sets the size of the result.", groups - 1);
    if (!t->outputs[POSITIONS].spec)
        return true;
    job->positions = gpureduce_array_at(NULL, GPUREDUCE_I64, job->out.rows, job->out.cols);
    return gr_remote_allocate(t->remote, gr_output_memory(&t->outputs[POSITIONS]), &job->positions);
}

static bool write_result(task *t)
{
    const gpureduce_job *job = &t->job;
    gr_output *output = &t->outputs[RESULT];
    gr_shape shape = result_shape(t);
    int width = gr_job_takes(job, GR_RANGE) ? gr_output_terminal_width(output) : 0;
    if (width)
        gr_write_bars(output->draft.stream, &(gr_result){job->out.data, job->out.dtype, shape},
                      job->lo, job->hi, width);
    else if (t->inputs.of[GR_OUT].kind != GR_NAMED &&
             !gr_output_write(output, t->remote, &job->out, &shape))
        return false;
    return !job->positions.dtype ||
           gr_output_write(&t->outputs[POSITIONS], t->remote, &job->positions, &shape);
}

static bool run_with_result(task *t)
{
    gpureduce_job *job = &t->job;
    uint64_t groups = 0;
    if (!count_groups(t, &groups))
        return false;
    if (gr_job_takes(job, GR_GROUPS) && gr_dtype_is_integer(job->index.dtype))
        job->groups = groups;
    if (gr_job_takes(job, GR_RANGE) && !t->arguments->range.given &&
        !gr_extent_range(t->remote, &job->x, &job->lo, &job->hi))
        return false;
    return allocate_result(t, groups) && gr_remote_call(t->remote, job) && write_result(t);
}

static uint64_t entry_of(const gr_list_option *list, int output, uint64_t otherwise)
{
    return list->count ? list->values[list->count > 1 ? output : 0] : otherwise;
}

static bool run_offsets(task *t)
{
    const gr_arguments *arguments = t->arguments;
    int count = gr_usage_offsets_outputs(arguments);
    bool apart = arguments->outputs.count == count;
    gr_result vectors[GPUREDUCE_MAX_OUTPUTS] = {0};
    for (int k = 0; k < count; k++) {
        gpureduce_offsets_output *output = &t->job.outputs[k];
        gpureduce_dtype dtype = (gpureduce_dtype)entry_of(&arguments->out_dtypes, k, GPUREDUCE_I64);
        output->stride = entry_of(&arguments->strides, k, 1);
        output->leading_zero = (uint32_t)entry_of(&arguments->leading_zeros, k, 1);
        output->array = gpureduce_array_at(NULL, dtype, t->job.x.rows + output->leading_zero, 1);
        if (!gr_remote_allocate(t->remote, gr_output_memory(&t->outputs[apart ? k : 0]),
                                &output->array))
            return false;
        vectors[k] = (gr_result){output->array.data, dtype, gr_shape_of(output->array.rows, 1)};
    }
    if (!gr_remote_call(t->remote, &t->job))
        return false;
    if (!apart)
        return gr_output_write_lines(t->outputs, vectors, count);
    for (int k = 0; k < count; k++) {
        gr_output *output = &t->outputs[k];
        if (output->format == GR_AS_NAME
                ? !gr_output_write(output, t->remote, &t->job.outputs[k].array, &vectors[k].shape)
                : !gr_output_write_lines(output, &vectors[k], 1))
            return false;
    }
    return true;
}

bool gr_run_compute(const gr_arguments *arguments, gr_remote *remote)
{
    task t = {.arguments = arguments, .remote = remote, .job = gr_usage_job(arguments)};
    bool done = gr_usage_check(arguments) && open_outputs(&t) && open_inputs(&t) &&
                connect_task(&t) && load_inputs(&t) &&
                (has_output_list(&t.job) ? run_offsets(&t) : run_with_result(&t)) &&
                gr_outputs_commit(t.outputs, GPUREDUCE_MAX_OUTPUTS);
    gr_outputs_close(t.outputs, GPUREDUCE_MAX_OUTPUTS);
    gr_inputs_close(&t.inputs);
    return done;
}
