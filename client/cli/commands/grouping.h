/* The keys and aggregates of a groupby, and the jobs that compute them. */
#ifndef GR_CLIENT_CLI_COMMANDS_GROUPING_H
#define GR_CLIENT_CLI_COMMANDS_GROUPING_H

#include "client/cli/commands/gaps.h"
#include "client/cli/io/table_input.h"

/* One column of the result. */
typedef struct gr_grouped_column {
    char *title;
    gr_input_column *source; /* This is NULL for a count of rows. */
    gpureduce_input input;
    double fill;
    gr_gaps gaps;
    gpureduce_array result;
} gr_grouped_column;

typedef struct gr_grouping {
    gr_grouped_column *columns; /* The keys come first. */
    size_t column_count;
    uint32_t key_count;
    uint32_t flags;
    bool wants_inverse;

    uint64_t groups;
    gpureduce_array inverse; /* The group of each row. */
} gr_grouping;

/* Gives each column its `result`, in host memory, whose first `groups` rows count. */
bool gr_grouping_run(gr_grouping *grouping, const gr_remote *remote);

#endif
