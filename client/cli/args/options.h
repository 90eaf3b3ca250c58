/* The parsed command line, and the table of options that both the parser and the help read. */
#ifndef GR_CLIENT_CLI_ARGS_OPTIONS_H
#define GR_CLIENT_CLI_ARGS_OPTIONS_H

#include "client/cli/args/commands.h"
#include "client/cli/formats/text.h"
#include "proto/job/shapes.h"

typedef struct gr_count_option {
    bool given;
    uint64_t value;
} gr_count_option;

/* The value of an option that has an entry for each output or column, or one entry for all. */
typedef struct gr_list_option {
    int count;
    uint64_t values[GPUREDUCE_MAX_OUTPUTS];
} gr_list_option;

typedef struct gr_range {
    double lo, hi;
} gr_range;

typedef struct gr_range_list {
    int count;
    gr_range ranges[GR_MAX_GRID_COLUMNS];
} gr_range_list;

typedef struct gr_key_option {
    bool given;
    int64_t value;
} gr_key_option;

/* The values of an option that may be repeated. */
typedef struct gr_text_list {
    int count;
    const char *items[GPUREDUCE_MAX_OUTPUTS];
} gr_text_list;

typedef struct gr_arguments {
    int command; /* This is 0 if no command was named. */
    bool help, version;
    const char *socket;
    const char *operands[GPUREDUCE_MAX_TABLES];
    int operand_count;

    gpureduce_operator op;
    gpureduce_per per;
    uint32_t flags;                /* The job's flags. */
    const char *files[GR_OUTPUTS]; /* The file named for each role, or NULL. */
    gr_count_option groups, ddof, align, pad_to, k, heads;
    gr_list_option strides, leading_zeros, out_dtypes, bins;
    gr_range_list ranges;
    gr_text_list edges;
    const char *by, *aggregates;
    double fill;

    gpureduce_dtype dtype;
    gr_dialect dialect;
    gr_missing missing;
    gr_text_list outputs;
    bool json;

    gr_nd_shape zeros;
    uint32_t sharing;
    bool if_absent, persist, no_persist, plan, packed;

    gr_count_option width, max_rows, batch;
    gr_key_option padding;
    uint32_t absent; /* The job's flag for an id that its table lacks, or 0. */
    bool keyed, add, keys, long_listing;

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
    gr_option_fn *read; /* This is NULL for an option that only sets `flag`, or has `dtypes`. */
    size_t field;
    /* The option applies to this set of commands, and to every operation that has one of the roles,
     * parameters, traits or flags after it. */
    uint64_t commands;
    uint32_t role, parameter, trait, flag;
    uint64_t except;  /* It does not apply to these commands, in spite of that. */
    uint64_t repeats; /* These commands take it more than once. */
    uint32_t dtypes;  /* If set, the value is one of these types, which the help lists. */
    const char *alias;
    gr_option_group group;
} gr_option;

/* The table ends with a row whose name is NULL. */
extern const gr_option gr_options[];
enum { GR_MAX_OPTIONS = 128 };

bool gr_option_applies(const gr_option *option, int command);

/* Stores what the option says. The result is that of a gr_option_fn. */
const char *gr_option_read(const gr_option *option, const char *value, gr_arguments *arguments);

/* Parses the value of --edges into `edges`, unless that is NULL. Returns how many there are, or 0
 * if they are not rising numbers. */
uint64_t gr_edges_read(const char *value, double *edges);

/* Returns the names of a set of types, as in "f32, f64 or i32". */
const char *gr_dtype_list(uint32_t wanted);

#endif
