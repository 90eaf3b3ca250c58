/* The put, ls and rm commands, for the arrays that the daemon keeps under names. */
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/extent.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/input.h"

#include <inttypes.h>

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
    bool sized_by_index = !arguments->groups.given && gr_dtype_is_integer(index.dtype);
    if (sized_by_index && !gr_extent_groups(remote, &index, &groups))
        return false;
    return gr_succeeded(
               gpureduce_plan_new(remote->client, &index, groups, arguments->flags, array)) ||
           (sized_by_index && gr_extent_hint(groups));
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
    gr_input *input = &inputs->of[GR_X];
    gr_missing missing = arguments->plan ? gr_missing_index(arguments->flags)
                                         : gr_missing_value(&arguments->missing);
    if (!gr_inputs_open(inputs, GR_X, arguments->operands[1], &arguments->dialect, &missing) ||
        !gr_inputs_connect(inputs, remote, true))
        return false;
    if (input->kind == GR_TEXT && !arguments->plan)
        gr_text_note_lost_columns(&input->text);
    gpureduce_dtype own = arguments->plan ? gr_input_integer_dtype(input) : input->dtype;
    *array = gr_input_outline(input, arguments->dtype ? arguments->dtype : own);
    if (!arguments->plan)
        return gr_input_view(input, array);
    return gr_input_load(input, remote, array) && make_plan(arguments, remote, array);
}

static bool put(const gr_arguments *arguments, const gr_remote *remote,
                const gpureduce_array *array)
{
    uint32_t flags = arguments->sharing | (arguments->if_absent ? GPUREDUCE_IF_ABSENT : 0);
    gpureduce_status status =
        gpureduce_put(remote->client, gr_name_operand(arguments), array, flags);
    /* With --if-absent an existing name is no error, so that every worker of a group can run the
     * same put. */
    if (status == GPUREDUCE_EXISTS)
        gr_note("%s exists, and is left as it is", gr_name_operand(arguments));
    return status == GPUREDUCE_EXISTS || gr_succeeded(status);
}

bool gr_run_put(const gr_arguments *arguments, gr_remote *remote)
{
    gr_inputs inputs = {.has_dtype = arguments->dtype != GPUREDUCE_NONE};
    gpureduce_array array;
    bool done = check_put(arguments) && load_source(arguments, remote, &inputs, &array) &&
                put(arguments, remote, &array);
    gr_inputs_close(&inputs);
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
    return gr_remote_open(remote) &&
           gr_succeeded(
               gpureduce_remove_with(remote->client, gr_name_operand(arguments), arguments->flags));
}
