/* Parses the command line into a gr_arguments. Options may appear anywhere on the line. They cannot
 * be abbreviated, so adding an option never breaks an existing script. */
#ifndef GR_CLIENT_CLI_ARGS_ARGUMENTS_H
#define GR_CLIENT_CLI_ARGS_ARGUMENTS_H

#include "client/cli/args/options.h"

bool gr_arguments_read(gr_arguments *arguments, int count, char **words);

/* Finds one of the command's operators, or refuses the word and suggests another. */
bool gr_operator_read(gr_string_view word, int command, gpureduce_operator *found);

#endif
