/* The rules of a computing command that need no data. Breaking one is wrong usage. */
#ifndef GR_CLIENT_CLI_COMMANDS_USAGE_H
#define GR_CLIENT_CLI_COMMANDS_USAGE_H

#include "client/cli/args/options.h"

bool gr_usage_check(const gr_arguments *arguments);

/* The job's scalar fields. */
gpureduce_job gr_usage_job(const gr_arguments *arguments);

/* How many outputs the lists of `offsets` ask for. */
int gr_usage_offsets_outputs(const gr_arguments *arguments);

#endif
