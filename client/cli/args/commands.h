/* The name, operands and help of each command. The commands that compute take theirs from the table
 * of operations, so a new operation becomes a command without a change here. */
#ifndef GR_CLIENT_CLI_ARGS_COMMANDS_H
#define GR_CLIENT_CLI_ARGS_COMMANDS_H

#include "proto/job/operands.h"

/* A command that is an operation has the number of that. */
enum {
    GR_UNIQUE = GR_OPERATION_LIMIT,
    GR_PUT,
    GR_GET,
    GR_LS,
    GR_RM,
    GR_TABLE,
    GR_SET,
    GR_LOOKUP,
    GR_SAVE,
    GR_RESTORE,
    GR_INFO,
    GR_STATS,
    GR_BENCH,
    GR_COMMAND_LIMIT
};

/* A set of commands is a mask with one bit for each command. */
_Static_assert(GR_COMMAND_LIMIT <= 64, "a set of commands must fit 64 bits");
#define GR_COMMAND_BIT(number) (UINT64_C(1) << (number))
#define GR_OPERATION_BIT(NAME) GR_COMMAND_BIT(GPUREDUCE_##NAME)
#define GR_COMPUTING (GR_COMMAND_BIT(GR_PUT) - 1)
#define GR_GROUPING (GR_OPERATION_BIT(GROUPBY) | GR_COMMAND_BIT(GR_UNIQUE))
/* These fold or count their values, so they can leave a missing one out. */
#define GR_SKIPPING                                                                                \
    (GR_OPERATION_BIT(REDUCE) | GR_OPERATION_BIT(SCATTER) | GR_OPERATION_BIT(SEGMENT) |            \
     GR_OPERATION_BIT(SCAN) | GR_OPERATION_BIT(HISTOGRAM) | GR_OPERATION_BIT(BINCOUNT) |           \
     GR_OPERATION_BIT(GROUPBY))
#define GR_READING_VALUES (GR_COMPUTING | GR_COMMAND_BIT(GR_PUT) | GR_COMMAND_BIT(GR_SET))
#define GR_READING_FILES (GR_READING_VALUES | GR_COMMAND_BIT(GR_RM) | GR_COMMAND_BIT(GR_LOOKUP))

typedef struct gr_command {
    const char *operands;
    int min_operands, max_operands;
    const char *examples; /* This may be NULL. */
    const char *name, *summary;
} gr_command;

/* Returns NULL for a number that names no command. */
const gr_command *gr_command_of(int number);
const char *gr_command_name(int number);
const char *gr_command_summary(int number);

/* Returns the operators that a command takes, as bits, whether as its first operand or in --agg. */
uint32_t gr_command_operators(int number);

/* Returns the roles of the files that are an operation's operands, as bits. */
uint32_t gr_operand_roles(const gr_operation_info *info);

#endif
