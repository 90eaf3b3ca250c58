/* Writes the results of a grouping as a table, in which keys and values are again as they were
 * read. */
#ifndef GR_CLIENT_CLI_COMMANDS_GROUPED_TABLE_H
#define GR_CLIENT_CLI_COMMANDS_GROUPED_TABLE_H

#include "client/cli/commands/grouping.h"
#include "client/cli/io/output.h"

bool gr_grouped_table_write(gr_output *output, const gr_grouping *grouping);

#endif
