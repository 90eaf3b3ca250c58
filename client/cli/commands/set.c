/* The set command. The rows are first moved to the device, in the table's own type, and one job
 * then writes them, so a file of any size takes effect all at once or not at all. */
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/upload.h"
#include "proto/job/check.h"

#include <inttypes.h>

typedef struct writing {
    const gr_arguments *arguments;
    gr_remote *remote;
    gr_inputs inputs;
    gpureduce_job job; /* Its x and index have the shapes of the whole inputs, and no memory. */
} writing;

static bool check_set(const gr_arguments *arguments)
{
    if (!arguments->files[GR_INDEX])
        return gr_misuse("set needs --index") || gr_hint_usage(GR_SET);
    return !(arguments->add && arguments->packed) ||
           gr_misuse("--add needs floats, so it does not go with --packed");
}

static bool open_inputs(writing *w)
{
    const gr_arguments *arguments = w->arguments;
    gr_missing value = gr_missing_value(&arguments->missing);
    gr_missing key = gr_missing_key();
    /* The table's type is given, so no error should suggest another. */
    value.among_values = false;
    return gr_inputs_open(&w->inputs, GR_X, arguments->operands[1], &arguments->dialect, &value) &&
           gr_inputs_open(&w->inputs, GR_INDEX, arguments->files[GR_INDEX], &arguments->dialect,
                          &key) &&
           gr_inputs_connect(&w->inputs, w->remote, true);
}

static bool open_table(writing *w)
{
    const gr_arguments *arguments = w->arguments;
    const char *name = gr_name_operand(arguments, 0);
    gpureduce_array *table = &w->job.out;
    if (!gr_remote_find(w->remote, name, table))
        return false;
    const char *dtype = gr_dtype_word(table->dtype);
    if (table->dtype == GPUREDUCE_PLAN)
        return gr_refuse("%s is a plan, which has no rows to write", name);
    if (arguments->add && !gr_dtype_is_float(table->dtype))
        return gr_refuse("%s is %s, but --add needs a table of floats", name, dtype);
    if (arguments->packed && !gr_dtype_is_quantised(table->dtype))
        return gr_refuse("%s is %s, but --packed needs a table of int8 or int4", name, dtype);
    return !arguments->packed || gr_input_take_as_packed(&w->inputs.of[GR_X], table->dtype);
}

/* What is added keeps its precision, since the daemon rounds only each sum to the table's type. */
static gpureduce_dtype dtype_of_rows(const writing *w)
{
    const gr_input *x = &w->inputs.of[GR_X];
    if (x->kind == GR_NAMED)
        return x->dtype;
    if (!w->arguments->add)
        return w->job.out.dtype;
    return gr_dtype_is_float(x->dtype) ? x->dtype : GPUREDUCE_F64;
}

static bool check_shapes(writing *w)
{
    const gr_input *x = &w->inputs.of[GR_X];
    const gr_input *index = &w->inputs.of[GR_INDEX];
    gpureduce_job *job = &w->job;
    job->x = gr_input_outline(x, dtype_of_rows(w));
    job->index = gr_input_outline(index, gr_input_integer_dtype(index));
    /* A single line of text is read as a vector, but with one id it is that id's row. */
    if (job->index.rows == 1 && job->x.cols == 1)
        job->x = gpureduce_array_at(NULL, job->x.dtype, 1, job->x.rows);
    if (job->x.rows == 0)
        job->x.cols = job->out.cols;
    if (job->x.cols != job->out.cols)
        return gr_refuse("%s has rows of width %" PRIu64 ", but %s has width %" PRIu64, x->spec,
                         job->x.cols, gr_name_operand(w->arguments, 0), job->out.cols) ||
               (gr_input_is_bytes(x) && !w->arguments->packed &&
                gr_hint("If these are packed rows, use --packed."));
    gr_error error;
    return gr_job_check(job, &error) == GPUREDUCE_OK || gr_refuse("%s", error.message);
}

/* Gives an array of the batch its memory. A named array is on the device already. */
static bool load(writing *w, gr_role role, uint64_t first, gpureduce_array *array)
{
    gr_input *input = &w->inputs.of[role];
    return input->kind == GR_NAMED
               ? gr_input_view(input, first * gr_row_bytes(array->dtype, array->cols), array)
               : gr_upload(input, w->remote, GPUREDUCE_DEVICE, first, array);
}

static void unload(const writing *w, gr_role role, const gpureduce_array *array)
{
    if (w->inputs.of[role].kind != GR_NAMED)
        gpureduce_buffer_free(array->buffer);
}

/* Runs a batch's job. A fault counts from the start of the batch, but the user from the file's. */
static bool run_batch(const writing *w, const gpureduce_job *job, uint64_t first)
{
    if (gr_remote_call(w->remote, job))
        return true;
    if (!gr_remote_met_fault(GPUREDUCE_FAULT_INDEX) &&
        !gr_remote_met_fault(GPUREDUCE_FAULT_UNQUANTISABLE))
        return false;
    gpureduce_fault fault = *gpureduce_last_fault();
    gr_error error;
    fault.position += first;
    gr_fail_fault(&error, &fault);
    return gr_refuse("%s", error.message);
}

static bool write_batch(writing *w, uint64_t first, uint64_t rows)
{
    gpureduce_job job = w->job;
    job.x.rows = job.index.rows = rows;
    bool done = load(w, GR_INDEX, first, &job.index) && load(w, GR_X, first, &job.x) &&
                run_batch(w, &job, first);
    if (!done && gr_remote_lacked_memory() && !w->arguments->batch.given)
        gr_failure_add_hint(
            "If the table has room for the rows, --batch N writes them N at a time, "
            "in less memory.");
    unload(w, GR_INDEX, &job.index);
    unload(w, GR_X, &job.x);
    return done;
}

static bool write_rows(writing *w)
{
    uint64_t total = w->job.x.rows;
    uint64_t most = w->arguments->batch.given ? w->arguments->batch.value : total;
    for (uint64_t first = 0; first < total; first += most)
        if (!write_batch(w, first, total - first < most ? total - first : most))
            return first && gr_hint("The first %" PRIu64 " rows have been written.", first);
    return true;
}

bool gr_run_set(const gr_arguments *arguments, gr_remote *remote)
{
    writing w = {
        .arguments = arguments,
        .remote = remote,
        .job = gpureduce_job_of(arguments->add ? GPUREDUCE_ADD : GPUREDUCE_SET, GPUREDUCE_SUM)};
    w.job.flags = arguments->flags;
    bool done = check_set(arguments) && open_inputs(&w) && open_table(&w) && check_shapes(&w) &&
                write_rows(&w);
    gr_inputs_close(&w.inputs);
    return done;
}
