/* The commands. Those that compute take their name, summary, operands and options from the
 * table of operations, so a new operation is a command at once. */
#ifndef GR_CLIENT_CLI_ARGS_COMMANDS_H
#define GR_CLIENT_CLI_ARGS_COMMANDS_H

#include "proto/job/operations.h"

/* A command that computes has the number of its operation. */
enum {
    GR_PUT = GR_OPERATION_LIMIT,
    GR_GET,
    GR_LS,
    GR_RM,
    GR_INFO,
    GR_STATS,
    GR_BENCH,
    GR_COMMAND_LIMIT
};

/* A set of commands has one bit for each. */
_Static_assert(GR_COMMAND_LIMIT <= 64, "a set of commands must fit 64 bits");
#define GR_COMMAND_BIT(number) (UINT64_C(1) << (number))
#define GR_COMPUTING (GR_COMMAND_BIT(GR_PUT) - 1)

typedef struct gr_command {
    const char *operands;
    int min_operands, max_operands;
    const char *examples; /* may be NULL */
    const char *name, *summary;
} gr_command;

/* NULL for a number that names no command. */
const gr_command *gr_command_of(int number);
const char *gr_command_name(int number);
const char *gr_command_summary(int number);

#endif
