/* The put, get, ls and rm commands, for the arrays that the daemon keeps under names. */
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/extent.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/input.h"
#include "client/cli/io/output.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

/* These commands accept a name with or without its leading @. */
static const char *name_of(const gr_arguments *arguments)
{
    return arguments->operands[0] + (arguments->operands[0][0] == '@');
}

static bool check_put(const gr_arguments *arguments)
{
    if ((arguments->operand_count == 2) == (arguments->zeros.axes > 0))
        return gr_misuse("put needs either FILE or --zeros") || gr_hint_usage(GR_PUT);
    if (arguments->plan && arguments->zeros.axes)
        return gr_misuse("--plan needs FILE, the index to sort");
    return arguments->plan || !(arguments->groups.given || arguments->flags) ||
           gr_misuse("--rows and --skip-invalid go with --plan");
}

static bool make_plan(const gr_arguments *arguments, const gr_remote *remote,
                      gpureduce_array *array)
{
    gpureduce_array index = *array;
    uint64_t groups = arguments->groups.value;
    return (arguments->groups.given || !gr_dtype_is_integer(index.dtype) ||
            gr_extent_groups(remote, &index, &groups)) &&
           gr_succeeded(
               gpureduce_plan_new(remote->client, &index, groups, arguments->flags, array));
}

static bool load_source(const gr_arguments *arguments, gr_remote *remote, gr_inputs *inputs,
                        gpureduce_array *array)
{
    if (arguments->zeros.axes) {
        *array = gpureduce_array_at(NULL, arguments->dtype ? arguments->dtype : GPUREDUCE_F64,
                                    gr_nd_shape_rows(&arguments->zeros),
                                    gr_nd_shape_cols(&arguments->zeros));
        return gr_remote_open(remote);
    }
    const gr_input *input = &inputs->of[GR_X];
    gr_missing missing = arguments->plan ? gr_missing_index(arguments->flags)
                                         : gr_missing_value(&arguments->missing);
    if (!gr_inputs_open(inputs, GR_X, arguments->operands[1], &arguments->dialect, &missing) ||
        !gr_inputs_connect(inputs, remote, true))
        return false;
    if (input->kind == GR_TEXT && !arguments->plan)
        gr_text_note_lost_columns(&input->text);
    gpureduce_dtype own = arguments->plan ? gr_input_integer_dtype(input) : input->dtype;
    *array = gr_input_outline(input, arguments->dtype ? arguments->dtype : own);
    return gr_input_load(input, remote, array) &&
           (!arguments->plan || make_plan(arguments, remote, array));
}

bool gr_run_put(const gr_arguments *arguments, gr_remote *remote)
{
    gr_inputs inputs = {0};
    gpureduce_array array;
    bool loaded = check_put(arguments) && load_source(arguments, remote, &inputs, &array);
    gr_inputs_close(&inputs);
    if (!loaded)
        return false;
    uint32_t flags = arguments->sharing | (arguments->if_absent ? GPUREDUCE_IF_ABSENT : 0);
    gpureduce_status status = gpureduce_put(remote->client, name_of(arguments), &array, flags);
    /* With --if-absent an existing name is no error, so that every worker of a group can run the
     * same put. */
    if (status == GPUREDUCE_EXISTS)
        gr_note("%s exists, and is left as it is", name_of(arguments));
    return status == GPUREDUCE_EXISTS || gr_succeeded(status);
}

/* Combines each element of `copy` into the same element of `named`, using `op`. */
static bool merge(const gr_remote *remote, gpureduce_operator op, const gpureduce_array *named,
                  const gpureduce_array *copy)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, op);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.per = GPUREDUCE_PER_ROW;
    job.x = *copy;
    job.out = *named;
    job.x.rows = job.out.rows = copy->rows * copy->cols;
    job.x.cols = job.out.cols = 1;
    return gpureduce_call(remote->client, &job) == GPUREDUCE_OK;
}

/* Undoes the reset of an i32 array. Integer sums are i64, so only max and min can accumulate into
 * i32. Starting from the zeros that a reset leaves, a positive value must have come from max and a
 * negative one from min, so each is put back with that operator. */
static bool merge_extremes(const gr_remote *remote, const gpureduce_array *named,
                           const gpureduce_array *copy)
{
    uint64_t count = copy->rows * copy->cols;
    int32_t *staged = copy->data;
    int32_t *taken = malloc(count * sizeof *taken + 1);
    if (!taken)
        return false;
    for (uint64_t i = 0; i < count; i++) {
        taken[i] = staged[i];
        staged[i] = taken[i] > 0 ? taken[i] : INT32_MIN;
    }
    bool raised = merge(remote, GPUREDUCE_MAX, named, copy);
    for (uint64_t i = 0; i < count; i++)
        staged[i] = taken[i] < 0 ? taken[i] : INT32_MAX;
    free(taken);
    return raised && merge(remote, GPUREDUCE_MIN, named, copy);
}

/* Puts back the values that --reset removed, when they could not be written out. They exist nowhere
 * else, so they are combined with whatever has been accumulated since. This needs no new buffer,
 * which a quota could refuse. */
static bool undo_reset(const gr_remote *remote, const gpureduce_array *named,
                       const gpureduce_array *copy)
{
    return copy->dtype == GPUREDUCE_I32 ? merge_extremes(remote, named, copy)
                                        : merge(remote, GPUREDUCE_SUM, named, copy);
}

static bool get(const gr_arguments *arguments, gr_remote *remote, gr_output *output)
{
    const char *name = name_of(arguments);
    gpureduce_array named;
    gpureduce_array copy;
    if (!gr_output_open(output, arguments->outputs.paths[0], arguments->json) ||
        !gr_remote_open(remote) || !gr_remote_find(remote, name, &named))
        return false;
    if (named.dtype == GPUREDUCE_PLAN)
        return gr_refuse("%s is a plan, which cannot be read", name) ||
               gr_hint("Use it as --index @%s.", name);
    if (arguments->flags & GPUREDUCE_RESET)
        signal(SIGPIPE, SIG_IGN);
    if (!gr_remote_fetch(remote, &named, arguments->flags, &copy))
        return false;
    gr_nd_shape shape = gr_nd_shape_of(copy.rows, copy.cols);
    if (gr_output_write(output, remote, &copy, &shape) && gr_outputs_commit(output, 1))
        return true;
    return (arguments->flags & GPUREDUCE_RESET) &&
           gr_hint(undo_reset(remote, &named, &copy) ? "What was read has been put back into %s."
                                                     : "%s was reset, and what it held is lost.",
                   name);
}

bool gr_run_get(const gr_arguments *arguments, gr_remote *remote)
{
    gr_output output = {0};
    bool done = get(arguments, remote, &output);
    gr_outputs_close(&output, 1);
    return done;
}

typedef struct listing {
    bool json;
    size_t count;
} listing;

static const char *sharing_of(uint32_t flags)
{
    if (flags & GPUREDUCE_OTHERS_WRITE)
        return "write";
    return flags & GPUREDUCE_OTHERS_READ ? "read" : "none";
}

static void print_entry(void *context, const gpureduce_entry *entry)
{
    listing *list = context;
    const char *dtype = gr_dtype_word(entry->dtype) ? gr_dtype_word(entry->dtype) : "unknown";
    if (list->json) {
        fputs(list->count++ ? ", {\"name\": \"" : "[{\"name\": \"", stdout);
        gr_escape(stdout, gr_string_view_of(entry->name), GR_FOR_JSON);
        printf("\", \"dtype\": \"%s\", \"rows\": %" PRIu64 ", \"cols\": %" PRIu64
               ", \"bytes\": %" PRIu64 ", \"uid\": %" PRIu32 ", \"share\": \"%s\"}",
               dtype, entry->rows, entry->cols, entry->bytes, entry->uid, sharing_of(entry->flags));
        return;
    }
    if (!list->count++)
        printf("%-5s %12s %8s %14s %6s %-5s %s\n", "DTYPE", "ROWS", "COLS", "BYTES", "UID", "SHARE",
               "NAME");
    printf("%-5s %12" PRIu64 " %8" PRIu64 " %14" PRIu64 " %6" PRIu32 " %-5s ", dtype, entry->rows,
           entry->cols, entry->bytes, entry->uid, sharing_of(entry->flags));
    gr_escape(stdout, gr_string_view_of(entry->name), GR_FOR_TERMINAL);
    putchar('\n');
}

bool gr_run_ls(const gr_arguments *arguments, gr_remote *remote)
{
    listing list = {.json = arguments->json};
    if (!gr_remote_open(remote))
        return false;
    if (!gr_succeeded(gpureduce_list_with(remote->client, print_entry, &list, arguments->flags)))
        return false;
    if (list.json)
        puts(list.count ? "]" : "[]");
    return true;
}

bool gr_run_rm(const gr_arguments *arguments, gr_remote *remote)
{
    return gr_remote_open(remote) && gr_succeeded(gpureduce_remove_with(
                                         remote->client, name_of(arguments), arguments->flags));
}
