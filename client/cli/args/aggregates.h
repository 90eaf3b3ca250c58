/* Parses the value of --agg, such as "sum:price,mean:price,count". */
#ifndef GR_CLIENT_CLI_ARGS_AGGREGATES_H
#define GR_CLIENT_CLI_ARGS_AGGREGATES_H

#include "client/cli/base/unicode.h"

#include <gpureduce/types.h>

typedef struct gr_aggregate_request {
    gpureduce_operator op;
    gr_string_view pick; /* Its `at` is NULL for a count of rows. */
} gr_aggregate_request;

/* Consumes the next item of the list, whose `at` is NULL after the last. An item runs up to the
 * next operator, so its pick may list several columns, or name one that has a comma. */
bool gr_aggregate_take(gr_string_view *list, gr_aggregate_request *request);

#endif
