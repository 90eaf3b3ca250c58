/* The checks of a computing command that need no data. A failure here has the exit status of wrong
 * usage. */
#ifndef GR_CLIENT_CLI_COMMANDS_USAGE_H
#define GR_CLIENT_CLI_COMMANDS_USAGE_H

#include "client/cli/args/options.h"

bool gr_usage_check(const gr_arguments *arguments);

/* Returns a job whose scalar fields are set from the arguments, and which has no arrays yet. */
gpureduce_job gr_usage_job(const gr_arguments *arguments);

/* Returns the number of outputs that the list options of the offsets command ask for. */
int gr_usage_offsets_outputs(const gr_arguments *arguments);

#endif
