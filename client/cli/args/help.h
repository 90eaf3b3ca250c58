/* Help, drawn from the tables of operations, commands and options. Bash completion reads it. */
#ifndef GR_CLIENT_CLI_ARGS_HELP_H
#define GR_CLIENT_CLI_ARGS_HELP_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Command 0 gives the overview. */
void gr_help_print(FILE *stream, int command);

/* Adds the command's usage to the failure just recorded, and returns false. */
bool gr_hint_usage(int command);

/* Each name after a space. Valid until the next call. */
const char *gr_operator_list(uint32_t operators);

#endif
