/* The commands. Those that compute take their name, summary and options from the table of
 * operations. */
#ifndef GR_CLIENT_CLI_ARGS_COMMANDS_H
#define GR_CLIENT_CLI_ARGS_COMMANDS_H

#include "proto/job/operations.h"

/* A command that computes has the number of its operation. */
enum {
    GR_PUT = 16,
    GR_GET,
    GR_LS,
    GR_RM,
    GR_INFO,
    GR_STATS,
    GR_BENCH,
    GR_COMMAND_LIMIT,
    GR_COMPUTING = GR_BIT(GR_PUT) - 1
};

typedef struct gr_arguments gr_arguments;
typedef struct gr_remote gr_remote;
typedef bool gr_command_fn(const gr_arguments *arguments, gr_remote *remote);

typedef struct gr_command {
    gr_command_fn *run;
    const char *operands;
    int least_operands, most_operands;
    const char *examples;
    const char *name, *summary; /* unless the table of operations has them */
} gr_command;

/* NULL for a number that names no command. */
const gr_command *gr_command_of(int number);
const char *gr_command_name(int number);
const char *gr_command_summary(int number);

gr_command_fn gr_run_compute, gr_run_put, gr_run_get, gr_run_ls, gr_run_rm, gr_run_info,
    gr_run_stats, gr_run_bench;

#endif
