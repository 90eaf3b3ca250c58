/* The help text, which is generated from the tables of operations, commands and options. The Bash
 * completion script parses it, so its layout must stay stable. */
#ifndef GR_CLIENT_CLI_ARGS_HELP_H
#define GR_CLIENT_CLI_ARGS_HELP_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Prints the help of a command, or the overview if `command` is 0. */
void gr_help_print(FILE *stream, int command);

/* Adds the command's usage to the failure just recorded, and returns false. */
bool gr_hint_usage(int command);

/* Returns the names of the operators in a bit set, each preceded by a space. The text is valid
 * until the next call. */
const char *gr_operator_list(uint32_t operators);

#endif
