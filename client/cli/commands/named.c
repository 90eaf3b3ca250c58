/* The commands that make, save, restore and remove the names that the daemon keeps. */
#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/extent.h"
#include "client/cli/commands/keys.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/upload.h"
#include "proto/job/check.h"

static bool check_put(const gr_arguments *arguments)
{
    if ((arguments->operand_count == 2) == (arguments->zeros.axes > 0))
        return gr_misuse("put needs either FILE or --zeros") || gr_hint_usage(GR_PUT);
    if (arguments->plan && arguments->zeros.axes)
        return gr_misuse("--plan needs FILE, the index to sort");
    bool quantised = gr_dtype_is_quantised(arguments->dtype);
    if (arguments->plan && quantised)
        return gr_misuse("--plan sorts an index, which cannot be quantised");
    if (arguments->packed && (!quantised || arguments->zeros.axes))
        return gr_misuse("--packed needs FILE, and --dtype int8 or int4 to say how it is packed");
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

static uint32_t naming_flags(const gr_arguments *arguments)
{
    return arguments->sharing | (arguments->if_absent ? GPUREDUCE_IF_ABSENT : 0) |
           (arguments->persist ? GPUREDUCE_PERSIST : 0) |
           (arguments->no_persist ? GPUREDUCE_NO_PERSIST : 0);
}

/* With --if-absent an existing name is no error, so that every worker of a group can run the same
 * command. */
static bool is_named(const char *name, gpureduce_status status)
{
    if (status == GPUREDUCE_EXISTS)
        gr_note("%s exists, and is left as it is", name);
    return status == GPUREDUCE_EXISTS || gr_succeeded(status);
}

static bool put(const gr_arguments *arguments, const gr_remote *remote,
                const gpureduce_array *array)
{
    const char *name = gr_name_operand(arguments, 0);
    return is_named(name, gpureduce_put(remote->client, name, array, naming_flags(arguments)));
}

static bool put_zeros(const gr_arguments *arguments, gr_remote *remote)
{
    gpureduce_array array = gpureduce_array_at(
        NULL, arguments->dtype ? arguments->dtype : GPUREDUCE_F64,
        gr_nd_shape_rows(&arguments->zeros), gr_nd_shape_cols(&arguments->zeros));
    return gr_remote_open(remote) && put(arguments, remote, &array);
}

static bool put_plan(const gr_arguments *arguments, const gr_remote *remote, const gr_input *input)
{
    gpureduce_array array = gr_input_outline(
        input, arguments->dtype ? arguments->dtype : gr_input_integer_dtype(input));
    return gr_input_load(input, remote, &array) && make_plan(arguments, remote, &array) &&
           put(arguments, remote, &array);
}

static bool put_values(const gr_arguments *arguments, const gr_remote *remote, gr_input *input)
{
    const char *name = gr_name_operand(arguments, 0);
    gpureduce_dtype dtype = arguments->dtype ? arguments->dtype : input->dtype;
    if (arguments->packed && !gr_input_take_as_packed(input, dtype))
        return false;
    if (input->kind == GR_NAMED && input->dtype == dtype)
        return put(arguments, remote, &input->named);
    if (input->kind == GR_TEXT)
        gr_text_note_lost_columns(&input->text);
    if (gr_dtype_is_quantised(dtype) && gr_input_is_bytes(input) && !arguments->packed)
        gr_note("%s holds bytes, which are quantised as numbers; for packed rows use --packed",
                input->spec);
    gpureduce_array array = gr_input_outline(input, dtype);
    uint32_t flags = naming_flags(arguments);
    return gr_upload(input, remote, gpureduce_memory_for_name(dtype, flags), 0, &array) &&
           is_named(name, gpureduce_publish(remote->client, name, &array, flags));
}

static bool put_input(const gr_arguments *arguments, gr_remote *remote)
{
    gr_inputs inputs = {.has_dtype = arguments->dtype != GPUREDUCE_NONE};
    gr_missing missing = arguments->plan ? gr_missing_index(arguments->flags)
                                         : gr_missing_value(&arguments->missing);
    bool done =
        gr_inputs_open(&inputs, GR_X, arguments->operands[1], &arguments->dialect, &missing) &&
        gr_inputs_connect(&inputs, remote, true) &&
        (arguments->plan ? put_plan(arguments, remote, &inputs.of[GR_X])
                         : put_values(arguments, remote, &inputs.of[GR_X]));
    gr_inputs_close(&inputs);
    return done;
}

bool gr_run_put(const gr_arguments *arguments, gr_remote *remote)
{
    return check_put(arguments) &&
           (arguments->zeros.axes ? put_zeros(arguments, remote) : put_input(arguments, remote));
}

static bool check_table(const gr_arguments *arguments)
{
    if (!arguments->width.given)
        return gr_misuse("table needs --width") || gr_hint_usage(GR_TABLE);
    gr_error error;
    if (gr_table_width_check(arguments->width.value, "the table", &error) != GPUREDUCE_OK)
        return gr_misuse("%s", error.message);
    if (!arguments->keyed && !arguments->groups.given)
        return gr_misuse("table needs --rows or --keyed") || gr_hint_usage(GR_TABLE);
    if (!arguments->keyed)
        return !arguments->max_rows.given || gr_misuse("--max-rows goes with --keyed");
    return arguments->max_rows.given || !(arguments->sharing & GPUREDUCE_OTHERS_WRITE) ||
           gr_misuse("--keyed with --share write needs --max-rows, since the keys that others add "
                     "count against your quota");
}

bool gr_run_table(const gr_arguments *arguments, gr_remote *remote)
{
    gpureduce_table_options options = {.size = sizeof options,
                                       .flags = naming_flags(arguments) |
                                                (arguments->keyed ? GPUREDUCE_KEYED : 0),
                                       .dtype = arguments->dtype ? arguments->dtype : GPUREDUCE_F32,
                                       .width = (uint32_t)arguments->width.value,
                                       .rows = arguments->groups.value,
                                       .max_rows = arguments->max_rows.value};
    const char *name = gr_name_operand(arguments, 0);
    gpureduce_array table;
    return check_table(arguments) && gr_remote_open(remote) &&
           is_named(name, gpureduce_table_new(remote->client, name, &options, &table));
}

bool gr_run_rm(const gr_arguments *arguments, gr_remote *remote)
{
    if (arguments->files[GR_INDEX])
        return gr_keys_delete(arguments, remote);
    if (arguments->flags & GPUREDUCE_SKIP_INVALID)
        return gr_misuse("--skip-invalid goes with --index");
    return gr_remote_open(remote) &&
           gr_succeeded(gpureduce_remove_with(remote->client, gr_name_operand(arguments, 0),
                                              arguments->flags));
}

bool gr_run_save(const gr_arguments *arguments, gr_remote *remote)
{
    if (!gr_remote_open(remote))
        return false;
    for (int i = 0; i < arguments->operand_count; i++)
        if (!gr_succeeded(gpureduce_save(remote->client, gr_name_operand(arguments, i))))
            return false;
    return arguments->operand_count || gr_succeeded(gpureduce_save(remote->client, NULL));
}

bool gr_run_restore(const gr_arguments *arguments, gr_remote *remote)
{
    return gr_remote_open(remote) &&
           gr_succeeded(gpureduce_restore(remote->client, gr_name_operand(arguments, 0)));
}
