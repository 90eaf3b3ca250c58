/* Turns the command line into gr_arguments. Options may stand anywhere, and are never abbreviated,
 * so that a new one cannot break a script. */
#ifndef GR_CLIENT_CLI_ARGS_ARGUMENTS_H
#define GR_CLIENT_CLI_ARGS_ARGUMENTS_H

#include "client/cli/args/options.h"

bool gr_arguments_read(gr_arguments *arguments, int count, char **words);

#endif
