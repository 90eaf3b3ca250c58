/* Checks a computing command's options against each other and against the job's shape rules. */
#include "client/cli/commands/usage.h"

#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "proto/job/check.h"

gpureduce_job gr_usage_job(const gr_arguments *arguments)
{
    gpureduce_job job = gpureduce_job_of((gpureduce_operation)arguments->command, arguments->op);
    job.per = arguments->per;
    job.flags = arguments->flags;
    job.ddof = (uint32_t)arguments->ddof.value;
    job.fill = arguments->fill;
    job.lo = arguments->range.lo;
    job.hi = arguments->range.hi;
    job.align = arguments->align.value;
    /* This placeholder lets the shapes be checked before the real range is found from the data. */
    if (gr_job_takes(&job, GR_RANGE) && !arguments->range.given)
        job.hi = 1;
    return job;
}

int gr_usage_offsets_outputs(const gr_arguments *arguments)
{
    int count = arguments->strides.count ? arguments->strides.count : 1;
    count = arguments->leading_zeros.count > count ? arguments->leading_zeros.count : count;
    return arguments->out_dtypes.count > count ? arguments->out_dtypes.count : count;
}

static bool check_entries(const char *option, int entries, int outputs)
{
    return entries <= 1 || entries == outputs ||
           gr_misuse("%s has %d entries, but there %s %d output%s", option, entries,
                     outputs == 1 ? "is" : "are", outputs, outputs == 1 ? "" : "s") ||
           gr_hint("Give one for each output, or one for all.");
}

static bool check_offsets(const gr_arguments *arguments)
{
    const gr_path_list *to = &arguments->outputs;
    int outputs = gr_usage_offsets_outputs(arguments);
    if (to->count == 1 && outputs > 1 && to->paths[0][0] == '@')
        return gr_misuse("%s can name only one of the %d outputs", to->paths[0], outputs) ||
               gr_hint("Give one -o for each output.");
    return check_entries("--strides", arguments->strides.count, outputs) &&
           check_entries("--leading-zero", arguments->leading_zeros.count, outputs) &&
           check_entries("--out-dtype", arguments->out_dtypes.count, outputs) &&
           check_entries("-o", to->count, outputs);
}

/* Refuses two outputs with the same path, since the second would overwrite the first. */
static bool check_distinct_outputs(const gr_arguments *arguments)
{
    const gr_path_list *to = &arguments->outputs;
    const char *positions = arguments->files[GR_POSITIONS];
    for (int i = 0; i < to->count; i++) {
        bool twice = positions && strcmp(positions, to->paths[i]) == 0;
        for (int j = 0; j < i; j++)
            twice |= strcmp(to->paths[j], to->paths[i]) == 0;
        if (twice && strcmp(to->paths[i], "-") != 0)
            return gr_misuse("%s is named for two outputs", to->paths[i]);
    }
    return true;
}

static bool check_accumulate(const gr_arguments *arguments)
{
    if (!arguments->outputs.count || strcmp(arguments->outputs.paths[0], "-") == 0)
        return gr_misuse("--accumulate needs -o @NAME or -o FILE, to fold into");
    return !(gr_operation(arguments->command)->parameters & GR_BIT(GR_RANGE)) ||
           arguments->range.given ||
           gr_misuse("--accumulate needs --range, so that every run has the same bins");
}

/* Checks the combination of options by applying the shape rules to a job in which every array is a
 * single number. */
static bool check_job(const gr_arguments *arguments)
{
    gpureduce_job job = gr_usage_job(arguments);
    gpureduce_array out;
    gr_error error;
    for (gr_role role = 0; role < GR_OUTPUTS; role++)
        if (arguments->files[role])
            *gr_role_array(&job, role, 0) = gpureduce_array_at(NULL, GPUREDUCE_I64, 1, 1);
    bool counted = arguments->groups.given && gr_job_takes(&job, GR_RANGE);
    return gr_job_output(&job, counted ? arguments->groups.value : 1, &out, &error) ==
               GPUREDUCE_OK ||
           gr_misuse("%s", error.message) || gr_hint_usage(arguments->command);
}

bool gr_usage_check(const gr_arguments *arguments)
{
    bool accumulate = arguments->flags & GPUREDUCE_ACCUMULATE;
    int command = arguments->command;
    const gr_operation_info *info = gr_operation(command);
    if ((info->required & GR_BIT(GR_INDEX)) && !arguments->files[GR_INDEX])
        return gr_misuse("%s needs --index", gr_command_name(command)) || gr_hint_usage(command);
    if ((info->parameters & GR_BIT(GR_RANGE)) && !arguments->groups.given && !accumulate)
        return gr_misuse("%s needs --bins", info->name) || gr_hint_usage(command);
    if ((info->parameters & GR_BIT(GR_GROUPS)) && arguments->groups.given &&
        !arguments->files[GR_INDEX])
        return gr_misuse("--rows goes with --index");
    return check_job(arguments) && check_distinct_outputs(arguments) &&
           (!accumulate || check_accumulate(arguments)) &&
           (!(info->required & GR_BIT(GR_OUTPUTS)) || check_offsets(arguments));
}
