#include "client/cli/commands/keys.h"

#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"
#include "client/cli/io/input.h"
#include "client/cli/io/local_array.h"
#include "proto/job/shapes.h"

#include <inttypes.h>

static bool run_keys(const gr_remote *remote, const gpureduce_array *table, gpureduce_array keys,
                     uint64_t *count)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_KEYS, GPUREDUCE_SUM);
    job.x = *table;
    job.out = keys;
    job.count = gpureduce_array_at(count, GPUREDUCE_I64, 1, 1);
    gpureduce_allow_staging(remote->client);
    return gr_remote_call(remote, &job);
}

bool gr_keys_count(const gr_remote *remote, const gpureduce_array *table, uint64_t *count)
{
    return run_keys(remote, table, (gpureduce_array){0}, count);
}

bool gr_keys_list(const gr_remote *remote, const gpureduce_array *table, gpureduce_array *room,
                  gpureduce_array *keys)
{
    for (uint64_t count = 0; gr_keys_count(remote, table, &count);) {
        /* Other clients may add keys between the two jobs, so there is room to spare. */
        gpureduce_array wanted = gpureduce_array_at(NULL, GPUREDUCE_I64, count + count / 8, 1);
        gr_local_array_free(room);
        if (!gr_local_array_new(&wanted, room))
            return false;
        *keys = *room;
        if (run_keys(remote, table, *room, &keys->rows))
            return true;
        if (!gr_remote_met_fault(GPUREDUCE_FAULT_CAPACITY))
            return false;
    }
    return false;
}

bool gr_keys_required(const gpureduce_array *array, const char *name, const char *option)
{
    return gr_is_keyed(array) || gr_refuse("%s needs a keyed table, but %s is none", option, name);
}

bool gr_refuse_absent(const gr_arguments *arguments, const char *role)
{
    const gpureduce_fault *fault = gpureduce_last_fault();
    char as_unsigned[2 * GR_VALUE_TEXT_MAX] = "";
    if (fault->value < 0)
        snprintf(as_unsigned, sizeof as_unsigned, " (%" PRIu64 " unsigned)",
                 (uint64_t)fault->value);
    bool known = fault->bound >= 0 && fault->bound < arguments->operand_count;
    return gr_refuse("%s[%" PRIu64 "] is %" PRId64 "%s, but %s has no such id", role,
                     fault->position, fault->value, as_unsigned,
                     known ? gr_name_operand(arguments, (int)fault->bound) : "its table");
}

static bool delete_keys(const gr_arguments *arguments, const gr_remote *remote, gr_inputs *inputs)
{
    const gr_input *keys = &inputs->of[GR_INDEX];
    const char *name = gr_name_operand(arguments, 0);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_DELETE, GPUREDUCE_SUM);
    job.flags = arguments->flags;
    job.index = gr_input_outline(keys, gr_input_integer_dtype(keys));
    if (!gr_remote_find(remote, name, &job.out) ||
        !gr_keys_required(&job.out, name, "rm --index") || !gr_inputs_load(inputs, remote, &job))
        return false;
    return gr_remote_call(remote, &job) ||
           (gr_remote_met_fault(GPUREDUCE_FAULT_ABSENT) &&
            (gr_refuse_absent(arguments, "index") ||
             gr_hint("No key was removed. To pass over such keys, use --skip-invalid.")));
}

bool gr_keys_delete(const gr_arguments *arguments, gr_remote *remote)
{
    if (arguments->flags & GPUREDUCE_ALL_USERS)
        return gr_misuse("--all-users removes whole names, so it does not go with --index");
    gr_inputs inputs = {0};
    gr_missing missing = gr_missing_key();
    bool done = gr_inputs_open(&inputs, GR_INDEX, arguments->files[GR_INDEX], &arguments->dialect,
                               &missing) &&
                gr_inputs_connect(&inputs, remote, true) && delete_keys(arguments, remote, &inputs);
    gr_inputs_close(&inputs);
    return done;
}
