/* The parsed command line, and the table of options that both the parser and the help read. */
#ifndef GR_CLIENT_CLI_ARGS_OPTIONS_H
#define GR_CLIENT_CLI_ARGS_OPTIONS_H

#include "client/cli/args/commands.h"
#include "client/cli/formats/text.h"

typedef struct gr_count_option {
    bool given;
    uint64_t value;
} gr_count_option;

/* The value of an option of `offsets`, which has one entry for each output or one entry for all. */
typedef struct gr_list_option {
    int count;
    uint64_t values[GPUREDUCE_MAX_OUTPUTS];
} gr_list_option;

typedef struct gr_range_option {
    bool given;
    double lo, hi;
} gr_range_option;

typedef struct gr_path_list {
    int count;
    const char *paths[GPUREDUCE_MAX_OUTPUTS];
} gr_path_list;

typedef struct gr_arguments {
    int command; /* This is 0 if no command was named. */
    bool help, version;
    const char *socket;
    const char *operands[2];
    int operand_count;

    gpureduce_operator op;
    gpureduce_per per;
    uint32_t flags;                /* The job's flags. */
    const char *files[GR_OUTPUTS]; /* The file named for each role, or NULL. */
    gr_count_option groups, ddof, align;
    gr_list_option strides, leading_zeros, out_dtypes;
    gr_range_option range;
    double fill;

    gpureduce_dtype dtype;
    gr_dialect dialect;
    gr_missing missing;
    gr_path_list outputs;
    bool json;

    gr_nd_shape zeros;
    uint32_t sharing;
    bool if_absent, plan;

    bool watch, prometheus, no_rings;
    gr_count_option count, clients, depth, size;
    double seconds;
} gr_arguments;

/* Parses an option's value into its field of gr_arguments. Returns NULL on success, and otherwise a
 * phrase that says what the value must be. */
typedef const char *gr_option_fn(void *field, const char *value);

typedef enum gr_option_group {
    GR_OWN_OPTIONS,
    GR_TEXT_OPTIONS,
    GR_GENERAL_OPTIONS,
    GR_OPTION_GROUPS
} gr_option_group;

typedef struct gr_option {
    const char *name;
    const char *value; /* The name of its value in the help, or NULL if it takes no value. */
    const char *help;
    gr_option_fn *read; /* This is NULL for an option that only sets `flag`. */
    size_t field;
    /* The option applies to this set of commands, and to every operation that has one of the roles,
     * parameters, traits or flags after it. */
    uint64_t commands;
    uint32_t role, parameter, trait, flag;
    const char *(*choices)(void); /* If set, returns the allowed values, which follow `help`. */
    const char *alias;
    gr_option_group group;
} gr_option;

/* The table ends with a row whose name is NULL. */
extern const gr_option gr_options[];

bool gr_option_applies(const gr_option *option, int command);

#endif
