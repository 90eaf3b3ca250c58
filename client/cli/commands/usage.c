/* Checks a computing command's options against each other and against the job's shape rules. */
#include "client/cli/commands/usage.h"

#include "client/cli/args/help.h"
#include "client/cli/base/report.h"
#include "client/cli/commands/bins.h"
#include "proto/job/check.h"

/* Returns a job with those of the scalar fields that suit arrays of any shape. */
static gpureduce_job job_of_command(const gr_arguments *arguments)
{
    gpureduce_job job = gpureduce_job_of((gpureduce_operation)arguments->command, arguments->op);
    job.per = arguments->per;
    job.flags = arguments->flags;
    job.ddof = (uint32_t)arguments->ddof.value;
    job.fill = arguments->fill;
    job.align = arguments->align.value;
    job.pad_to = arguments->pad_to.value;
    if (gr_job_is(&job, GR_ROUTES))
        job.groups = arguments->groups.value;
    /* 0 to 1 lets the shapes be checked before the real range is found from the data. */
    if (gr_job_takes(&job, GR_RANGE)) {
        gr_range range = arguments->ranges.count ? arguments->ranges.ranges[0] : (gr_range){0, 1};
        job.lo = range.lo;
        job.hi = range.hi;
    }
    return job;
}

gpureduce_job gr_usage_job(const gr_arguments *arguments)
{
    gpureduce_job job = job_of_command(arguments);
    job.k = (uint32_t)arguments->k.value;
    job.heads = arguments->heads.value;
    if (gr_bins_lists(arguments)) {
        job.operation = GPUREDUCE_HISTOGRAMDD;
        job.lo = job.hi = 0;
    }
    return job;
}

gr_count_option gr_usage_groups(const gr_arguments *arguments)
{
    const gr_list_option *bins = &arguments->bins;
    return bins->count == 1 ? (gr_count_option){true, bins->values[0]} : arguments->groups;
}

int gr_usage_listed_outputs(const gr_arguments *arguments)
{
    if (gr_operation(arguments->command)->traits & GR_ROUTES)
        return GPUREDUCE_ROUTE_INVERSE + 1;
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

static bool check_output_list(const gr_arguments *arguments)
{
    const gr_text_list *to = &arguments->outputs;
    int outputs = gr_usage_listed_outputs(arguments);
    if (to->count == 1 && outputs > 1 && to->items[0][0] == '@')
        return gr_misuse("%s can name only one of the %d outputs", to->items[0], outputs) ||
               gr_hint("Give one -o for each output.");
    return check_entries("--strides", arguments->strides.count, outputs) &&
           check_entries("--leading-zero", arguments->leading_zeros.count, outputs) &&
           check_entries("--out-dtype", arguments->out_dtypes.count, outputs) &&
           check_entries("-o", to->count, outputs);
}

bool gr_usage_check_outputs(const gr_arguments *arguments)
{
    const gr_text_list *to = &arguments->outputs;
    const char *positions = arguments->files[GR_POSITIONS];
    for (int i = 0; i < to->count; i++) {
        bool twice = positions && strcmp(positions, to->items[i]) == 0;
        for (int j = 0; j < i; j++)
            twice |= strcmp(to->items[j], to->items[i]) == 0;
        if (twice && strcmp(to->items[i], "-") != 0)
            return gr_misuse("%s is named for two outputs", to->items[i]);
    }
    return true;
}

static bool check_accumulate(const gr_arguments *arguments)
{
    if (!arguments->outputs.count || strcmp(arguments->outputs.items[0], "-") == 0)
        return gr_misuse("--accumulate needs -o @NAME or -o FILE, to fold into");
    return !(gr_operation(arguments->command)->parameters & GR_BIT(GR_RANGE)) ||
           arguments->ranges.count || arguments->edges.count ||
           gr_misuse("--accumulate needs --range, so that every run has the same bins");
}

/* Checks the combination of options by applying the shape rules to a job in which every array is a
 * single number. */
static bool check_job(const gr_arguments *arguments)
{
    gpureduce_job job = job_of_command(arguments);
    gpureduce_array out;
    gr_error error;
    for (gr_role role = 0; role < GR_OUTPUTS; role++) {
        gpureduce_dtype dtype = gr_job_holds_values(&job, role) ? GPUREDUCE_F64 : GPUREDUCE_I64;
        if (arguments->files[role])
            *gr_role_array(&job, role, 0) = gpureduce_array_at(NULL, dtype, 1, 1);
    }
    uint64_t bins = arguments->bins.count == 1 ? arguments->bins.values[0] : 1;
    return gr_job_output(&job, bins, &out, &error) == GPUREDUCE_OK ||
           gr_misuse("%s", error.message) || gr_hint_usage(arguments->command);
}

/* Returns an option that the command needs and was not given, or NULL. */
static const char *absent_option(const gr_arguments *arguments, const gr_operation_info *info)
{
    if ((info->required & GR_BIT(GR_INDEX)) && !arguments->files[GR_INDEX])
        return "--index";
    if ((info->parameters & GR_BIT(GR_K)) && !arguments->k.given)
        return "-k";
    return (info->traits & GR_ROUTES) && !arguments->groups.given ? "--groups" : NULL;
}

bool gr_usage_check(const gr_arguments *arguments)
{
    const gr_operation_info *info = gr_operation(arguments->command);
    const char *absent = absent_option(arguments, info);
    if (absent)
        return gr_misuse("%s needs %s", info->name, absent) || gr_hint_usage(arguments->command);
    if ((info->parameters & GR_BIT(GR_GROUPS)) && arguments->groups.given &&
        !arguments->files[GR_INDEX])
        return gr_misuse("--rows goes with --index");
    return (!(info->parameters & GR_BIT(GR_RANGE)) || gr_bins_check(arguments)) &&
           check_job(arguments) && gr_usage_check_outputs(arguments) &&
           (!(arguments->flags & GPUREDUCE_ACCUMULATE) || check_accumulate(arguments)) &&
           (!(info->required & GR_BIT(GR_OUTPUTS)) || check_output_list(arguments));
}
