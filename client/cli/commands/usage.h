/* The checks of a computing command that need no data. A failure here has the exit status of wrong
 * usage. */
#ifndef GR_CLIENT_CLI_COMMANDS_USAGE_H
#define GR_CLIENT_CLI_COMMANDS_USAGE_H

#include "client/cli/args/options.h"

bool gr_usage_check(const gr_arguments *arguments);

/* Refuses two outputs with the same path, since the second would overwrite the first. */
bool gr_usage_check_outputs(const gr_arguments *arguments);

/* Returns a job whose scalar fields are set from the arguments, and which has no arrays yet. */
gpureduce_job gr_usage_job(const gr_arguments *arguments);

/* Returns how many outputs a route has, or how many the list options of offsets ask for. */
int gr_usage_listed_outputs(const gr_arguments *arguments);

/* Returns the number of groups or bins, if an option gives it. */
gr_count_option gr_usage_groups(const gr_arguments *arguments);

static inline bool gr_is_counting(const gpureduce_job *job)
{
    return gr_job_is(job, GR_COUNTS_SAMPLES | GR_BINS_ROWS);
}

#endif
