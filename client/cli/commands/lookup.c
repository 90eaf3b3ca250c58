/* The lookup command, which pools bags of rows from one or more tables in a single job. */
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/keys.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/input.h"
#include "client/cli/io/output.h"
#include "proto/job/shapes.h"

#include <inttypes.h>

typedef struct lookup {
    const gr_arguments *arguments;
    gr_remote *remote;
    gpureduce_job job;
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    gr_inputs inputs;
    gr_output output;
} lookup;

static bool check_lookup(const gr_arguments *arguments)
{
    const char *const *files = arguments->files;
    if (!files[GR_INDEX])
        return gr_misuse("lookup needs --ids") || gr_hint_usage(GR_LOOKUP);
    if (!files[GR_LENGTHS] && arguments->operand_count > 1)
        return gr_misuse("a lookup in %d tables needs --lengths", arguments->operand_count);
    if (files[GR_WEIGHTS])
        return arguments->op != GPUREDUCE_MAX || gr_misuse("--op max takes no --weights");
    return arguments->op != GPUREDUCE_WEIGHTED_MEAN ||
           gr_misuse("--op weighted_mean needs --weights");
}

static bool open_input(lookup *l, gr_role role, gr_missing missing)
{
    const char *spec = l->arguments->files[role];
    return !spec || gr_inputs_open(&l->inputs, role, spec, &l->arguments->dialect, &missing);
}

static bool open_all(lookup *l)
{
    const gr_arguments *arguments = l->arguments;
    if (!gr_output_open(&l->output, arguments->outputs.items[0], arguments->json) ||
        !open_input(l, GR_INDEX, gr_missing_key()) ||
        !open_input(l, GR_WEIGHTS, gr_missing_value(&arguments->missing)) ||
        !open_input(l, GR_LENGTHS, (gr_missing){0}) ||
        !gr_inputs_connect(&l->inputs, l->remote, true))
        return false;
    for (int i = 0; i < arguments->operand_count; i++)
        if (!gr_remote_find(l->remote, gr_name_operand(arguments, i), &l->tables[i]))
            return false;
    return true;
}

static void reshape(gpureduce_array *array, uint64_t rows)
{
    *array =
        gpureduce_array_at(NULL, array->dtype, rows, rows ? gr_array_elements(array) / rows : 1);
}

/* With lengths, ids and weights of any shape are read flat. So are the lengths themselves if they
 * are a vector, as a single line or column of text is. */
static bool outline_bags(lookup *l)
{
    const gr_input *lengths = &l->inputs.of[GR_LENGTHS];
    gpureduce_job *job = &l->job;
    job->lengths = gr_input_outline(lengths, gr_input_integer_dtype(lengths));
    reshape(&job->index, gr_array_elements(&job->index));
    if (job->weights.dtype)
        reshape(&job->weights, gr_array_elements(&job->weights));
    if (job->lengths.cols != 1)
        return true;
    if (job->lengths.rows % job->table_count)
        return gr_refuse("%s has %" PRIu64 " lengths, but each of the %zu tables needs as many as "
                         "the others",
                         lengths->spec, job->lengths.rows, job->table_count);
    reshape(&job->lengths, job->table_count);
    return true;
}

/* Checks the shapes, so that a mismatch is found before a large file is read. */
static bool outline_job(lookup *l)
{
    const gr_input *ids = &l->inputs.of[GR_INDEX];
    const gr_input *weights = &l->inputs.of[GR_WEIGHTS];
    gpureduce_job *job = &l->job;
    job->index = gr_input_outline(ids, gr_input_integer_dtype(ids));
    if (weights->kind)
        job->weights =
            gr_input_outline(weights, weights->kind == GR_NAMED ? weights->dtype : GPUREDUCE_F32);
    if (l->inputs.of[GR_LENGTHS].kind && !outline_bags(l))
        return false;
    if (!job->lengths.dtype && ids->kind == GR_TEXT)
        gr_text_note_lost_columns(&ids->text);
    job->out.dtype = l->arguments->dtype;
    return gr_succeeded(gpureduce_job_output(job, 0, &job->out));
}

static bool run_job(lookup *l)
{
    gpureduce_array *out = &l->job.out;
    if (!gr_remote_allocate(l->remote, gr_output_memory(&l->output), out))
        return false;
    if (!gr_remote_call(l->remote, &l->job))
        return gr_remote_met_fault(GPUREDUCE_FAULT_ABSENT) &&
               (gr_refuse_absent(l->arguments, "ids") ||
                gr_hint("To go on without such ids, use --absent skip or --absent zero."));
    return gr_output_write(&l->output, l->remote, out, &(gr_nd_shape){2, {out->rows, out->cols}});
}

bool gr_run_lookup(const gr_arguments *arguments, gr_remote *remote)
{
    lookup l = {.arguments = arguments,
                .remote = remote,
                .job = gpureduce_job_of(GPUREDUCE_LOOKUP, arguments->op)};
    l.job.flags = arguments->flags | arguments->absent |
                  (arguments->padding.given ? GPUREDUCE_SKIP_PADDING : 0);
    l.job.padding = arguments->padding.value;
    l.job.tables = l.tables;
    l.job.table_count = (size_t)arguments->operand_count;
    bool done = check_lookup(arguments) && open_all(&l) && outline_job(&l) &&
                gr_inputs_load(&l.inputs, remote, &l.job) && run_job(&l) &&
                gr_outputs_commit(&l.output, 1);
    gr_outputs_close(&l.output, 1);
    gr_inputs_close(&l.inputs);
    return done;
}
