/* Runs any command that is an operation on arrays. It opens the outputs and the inputs, chooses
 * types and shapes, loads the inputs, runs the job and writes the results. */
#include "client/cli/base/report.h"
#include "client/cli/commands/bins.h"
#include "client/cli/commands/extent.h"
#include "client/cli/commands/gaps.h"
#include "client/cli/commands/overflow.h"
#include "client/cli/commands/run.h"
#include "client/cli/commands/types.h"
#include "client/cli/commands/usage.h"
#include "client/cli/io/input.h"
#include "client/cli/io/output.h"
#include "proto/job/job.h"

#include <inttypes.h>
#include <math.h>

/* The indices of the two usual outputs. An operation that has a list of outputs instead uses them
 * all, in order. */
enum { RESULT, POSITIONS };

typedef struct computation {
    const gr_arguments *arguments;
    gr_remote *remote;
    gpureduce_job job;
    /* The input for GR_OUT is the accumulator: the existing output that --accumulate combines
     * into. */
    gr_inputs inputs;
    gr_output outputs[GPUREDUCE_MAX_OUTPUTS];
    gr_gaps gaps;
    bool sized_by_index; /* The largest index has set the number of groups. */
} computation;

static bool has_output_list(const gpureduce_job *job)
{
    return gr_operation((int)job->operation)->required & GR_BIT(GR_OUTPUTS);
}

static bool tells_rows_from_columns(const computation *c)
{
    return c->job.per != GPUREDUCE_WHOLE ||
           gr_job_is(&c->job, GR_ROWS_ARE_ENTRIES | GR_INDEX_PICKS_ROWS) ||
           c->arguments->files[GR_GATHER] || gr_bins_lists(c->arguments) > 1;
}

static bool open_outputs(computation *c)
{
    const gr_arguments *arguments = c->arguments;
    for (int i = 0; i == 0 || i < arguments->outputs.count; i++)
        if (!gr_output_open(&c->outputs[i], arguments->outputs.items[i], arguments->json))
            return false;
    return gr_output_open_extra(&c->outputs[POSITIONS], arguments->files[GR_POSITIONS],
                                arguments->json);
}

static gr_missing missing_rule(const computation *c, gr_role role)
{
    if (gr_job_holds_values(&c->job, role))
        return gr_missing_value(&c->arguments->missing);
    /* A row or bin number can be skipped, but a size or an offset cannot. */
    if (role == GR_OFFSETS || role == GR_LENGTHS || (role == GR_X && !gr_is_counting(&c->job)))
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
    if (x->kind == GR_TEXT && tells_rows_from_columns(c))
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

/* The job's rules name its arrays, for which dot has other words. Returns false. */
static bool hint_at_roles(const computation *c)
{
    const gr_input *of = c->inputs.of;
    return of[GR_Y].kind && gr_failure_status() == GR_EXIT_REFUSED &&
           gr_hint("Here x is %s, y is %s, gather is --left and index is --right.", of[GR_X].spec,
                   of[GR_Y].spec);
}

/* Two vectors have one dot product, unless rows of them are picked. */
static bool pairs_two_vectors(const computation *c)
{
    const gr_input *of = c->inputs.of;
    return of[GR_Y].kind && of[GR_X].shape.axes < 2 && of[GR_Y].shape.axes < 2 &&
           !of[GR_GATHER].kind && !of[GR_INDEX].kind;
}

static void make_row(gpureduce_array *vector)
{
    *vector = gpureduce_array_at(NULL, vector->dtype, 1, vector->rows);
}

/* Decides what the gaps of --missing skip are read as, which may change the type. A sample whose
 * weight is missing counts for nothing, as it does with the weight 0 that it is read as. */
static void outline_gaps(computation *c)
{
    gpureduce_job *job = &c->job;
    gr_text *x = &c->inputs.of[GR_X].text;
    gr_text *weights = &c->inputs.of[GR_WEIGHTS].text;
    bool weights_follow = job->weights.dtype && !gr_is_counting(job);
    if (!x->has_gaps && !(weights_follow && weights->has_gaps))
        return;
    c->gaps = gr_gaps_choose(job, job->x.dtype);
    job->x.dtype = c->gaps.dtype;
    x->missing.value = c->gaps.stand_in;
    x->notes_rounding &= job->op != GPUREDUCE_COUNT;
    if (weights_follow) {
        job->weights.dtype = c->gaps.dtype;
        weights->missing.value = c->gaps.stand_in;
    }
}

static bool load_codes(computation *c)
{
    gr_input *x = &c->inputs.of[GR_X];
    gpureduce_array values = c->job.x;
    c->job.x = gr_input_outline(x, GPUREDUCE_F64);
    x->text.missing.value = gr_real_value(NAN);
    x->text.notes_rounding = false;
    if (gr_gaps_gives_codes(&c->gaps, c->job.op))
        c->job.fill = NAN;
    bool done =
        gr_input_load(x, c->remote, &c->job.x) && gr_gaps_encode(&c->gaps, &values, &c->job.x);
    gpureduce_buffer_free(values.buffer);
    return done;
}

/* Loads the inputs. Their shapes are checked first, so that a mismatch is found before a large file
 * is read. */
static bool load_inputs(computation *c)
{
    gpureduce_job *job = &c->job;
    gpureduce_array out;
    gr_outline_inputs(job, &c->inputs, c->arguments->dtype);
    outline_gaps(c);
    if (pairs_two_vectors(c)) {
        make_row(&job->x);
        make_row(&job->y);
    }
    return (!gr_job_is(job, GR_BINS_ROWS) || gr_bins_outline(c->arguments, job)) &&
           (gr_succeeded(gpureduce_job_output(job, 1, &out)) || hint_at_roles(c)) &&
           gr_inputs_load(&c->inputs, c->remote, job) &&
           gr_bins_load(c->arguments, c->remote, job) && (!c->gaps.needs_codes || load_codes(c));
}

/* Finds the number of groups or bins: from a plan, an option, the accumulator or the largest
 * index. */
static bool count_groups(computation *c, uint64_t *groups)
{
    const gpureduce_job *job = &c->job;
    const gr_input *accumulator = &c->inputs.of[GR_OUT];
    gr_count_option given = gr_usage_groups(c->arguments);
    *groups = given.value;
    if (job->index.dtype == GPUREDUCE_PLAN)
        return !given.given || given.value == job->index.cols ||
               gr_refuse("--rows is %" PRIu64 ", but the plan has %" PRIu64 " groups", given.value,
                         job->index.cols);
    bool indexed = job->index.dtype && !gr_job_is(job, GR_INDEX_PICKS_ROWS | GR_PAIRS_ROWS);
    if (given.given || !(indexed || gr_job_is(job, GR_COUNTS_SAMPLES)))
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
    if (gr_job_is(job, GR_BINS_ROWS))
        return gr_bins_shape(job);
    if (pairs_two_vectors(c))
        return job->heads ? gr_nd_shape_of(job->heads, 1) : (gr_nd_shape){0};
    if (gr_job_is(job, GR_PAIRS_ROWS))
        return gr_nd_shape_of(job->out.rows, job->out.cols);
    if (gr_job_takes(job, GR_K) && job->per != GPUREDUCE_PER_COLUMN)
        return (gr_nd_shape){job->per == GPUREDUCE_PER_ROW ? 2 : 1, {job->out.rows, job->out.cols}};
    if (gr_job_is(job, GR_FOLDS_AXIS) && job->per == GPUREDUCE_PER_COLUMN && shape.axes) {
        memmove(shape.size, shape.size + 1, (size_t)--shape.axes * sizeof *shape.size);
        return shape;
    }
    if (gr_job_is(job, GR_FOLDS_AXIS) && job->per == GPUREDUCE_WHOLE)
        return (gr_nd_shape){0};
    if (gr_job_is(job, GR_FOLDS_AXIS) || gr_is_counting(job) || !shape.axes)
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
    gpureduce_memory memory =
        c->gaps.needs_codes ? GPUREDUCE_HOST : gr_output_memory(&c->outputs[RESULT]);
    if (!gr_remote_allocate(c->remote, memory, &job->out))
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
    bool has_bars = c->arguments->command == GPUREDUCE_HISTOGRAM && shape.axes == 1;
    int width = has_bars ? gr_output_terminal_width(output) : 0;
    gpureduce_array result = job->out;
    /* A name keeps the rows of a grid, which the job gives as one column. */
    if (gr_job_is(job, GR_BINS_ROWS)) {
        result.rows = gr_nd_shape_rows(&shape);
        result.cols = gr_nd_shape_cols(&shape);
    }
    if (width)
        gr_write_bars(output->file.stream, &(gr_result){result.data, result.dtype, shape},
                      &(gr_bar_edges){job->inputs[0].array.data, job->lo, job->hi}, width);
    else if (c->inputs.of[GR_OUT].kind != GR_NAMED &&
             !gr_output_write(output, c->remote, &result, &shape))
        return false;
    return !job->positions.dtype ||
           gr_output_write(&c->outputs[POSITIONS], c->remote, &job->positions, &shape);
}

/* Returns whether the type of the arithmetic was inferred from text, rather than chosen. */
static bool has_inferred_type(const computation *c)
{
    bool text_weights = c->inputs.of[GR_WEIGHTS].kind == GR_TEXT;
    if (gr_is_counting(&c->job))
        return text_weights;
    return !c->arguments->dtype && (text_weights || c->inputs.of[GR_X].kind == GR_TEXT);
}

static bool run_job(const computation *c)
{
    gr_overflow overflow =
        has_inferred_type(c) ? gr_overflow_find(c->remote, &c->job) : GR_NO_OVERFLOW;
    if (!gr_remote_call(c->remote, &c->job))
        return hint_at_roles(c);
    gr_overflow_note(overflow, &c->job);
    return true;
}

static bool decode_result(computation *c)
{
    gpureduce_array *out = &c->job.out;
    gpureduce_array codes = *out;
    out->dtype = c->gaps.dtype;
    return gr_remote_allocate(c->remote, GPUREDUCE_HOST, out) &&
           gr_gaps_decode_all(&c->gaps, &codes, c->arguments->fill, out);
}

static bool run_with_result(computation *c)
{
    gpureduce_job *job = &c->job;
    uint64_t groups = 0;
    if (!count_groups(c, &groups))
        return false;
    if (gr_job_takes(job, GR_GROUPS) && gr_dtype_is_integer(job->index.dtype))
        job->groups = groups;
    if (gr_job_takes(job, GR_RANGE) && !c->arguments->ranges.count &&
        !gr_extent_range(c->remote, &job->x, &job->lo, &job->hi))
        return false;
    if (!allocate_result(c, groups) || !run_job(c))
        return c->sized_by_index && gr_extent_hint(groups);
    return (!gr_gaps_gives_codes(&c->gaps, job->op) || decode_result(c)) && write_result(c);
}

static uint64_t entry_of(const gr_list_option *list, int output, uint64_t otherwise)
{
    return list->count ? list->values[list->count > 1 ? output : 0] : otherwise;
}

static bool run_with_list(computation *c)
{
    const gr_arguments *arguments = c->arguments;
    int count = gr_usage_listed_outputs(arguments);
    bool one_file_each = arguments->outputs.count == count;
    gr_result vectors[GPUREDUCE_MAX_OUTPUTS] = {0};
    for (int k = 0; k < count; k++) {
        gpureduce_offsets_output *output = &c->job.outputs[k];
        gpureduce_dtype dtype = (gpureduce_dtype)entry_of(&arguments->out_dtypes, k, GPUREDUCE_I64);
        if (gr_job_takes(&c->job, GR_ALIGN)) {
            output->stride = entry_of(&arguments->strides, k, 1);
            output->leading_zero = (uint32_t)entry_of(&arguments->leading_zeros, k, 1);
        }
        output->array.dtype = dtype;
        output->array = gr_job_listed_result(&c->job, (unsigned)k, 0);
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
                (has_output_list(&c.job) ? run_with_list(&c) : run_with_result(&c)) &&
                gr_outputs_commit(c.outputs, GPUREDUCE_MAX_OUTPUTS);
    gr_outputs_close(c.outputs, GPUREDUCE_MAX_OUTPUTS);
    gr_inputs_close(&c.inputs);
    return done;
}
