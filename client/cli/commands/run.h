/* The function that runs each command. It returns false after recording the cause of a failure.
 * The caller closes `remote`, which the command opens when it first needs the daemon. */
#ifndef GR_CLIENT_CLI_COMMANDS_RUN_H
#define GR_CLIENT_CLI_COMMANDS_RUN_H

#include "client/cli/args/options.h"
#include "client/cli/io/remote.h"

typedef bool gr_command_fn(const gr_arguments *arguments, gr_remote *remote);

/* Runs any command that is an operation on arrays, such as reduce or scatter. */
gr_command_fn gr_run_compute;

/* Runs groupby or unique. */
gr_command_fn gr_run_groupby;

gr_command_fn gr_run_put, gr_run_get, gr_run_ls, gr_run_rm;
gr_command_fn gr_run_table, gr_run_set, gr_run_lookup;
gr_command_fn gr_run_save, gr_run_restore;
gr_command_fn gr_run_info, gr_run_stats, gr_run_bench;

/* Returns an operand that is a name, which may be written with or without its @. */
static inline const char *gr_name_operand(const gr_arguments *arguments, int number)
{
    return arguments->operands[number] + (arguments->operands[number][0] == '@');
}

#endif
