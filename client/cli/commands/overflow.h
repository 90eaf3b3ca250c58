/* Finds out whether a job's integer arithmetic wraps around.
 *
 * Text has no type, so its user never chose i64, and must be told when that type spoils a result.
 */
#ifndef GR_CLIENT_CLI_COMMANDS_OVERFLOW_H
#define GR_CLIENT_CLI_COMMANDS_OVERFLOW_H

#include "client/cli/io/remote.h"

typedef enum gr_overflow {
    GR_NO_OVERFLOW,
    GR_OVERFLOWS,
    GR_MAY_OVERFLOW, /* The values are large enough, and there is no memory to find out. */
    GR_ROUNDS        /* var or std would convert whole numbers above 2^53 to f64. */
} gr_overflow;

/* Returns whether the values are large enough to wrap. Only then does gr_overflow_find() need the
 * job's other arrays. */
bool gr_overflow_is_possible(const gpureduce_job *job);

/* Examines a job that is ready to run, and changes none of its arrays. Values in named arrays are
 * not examined. */
gr_overflow gr_overflow_find(const gr_remote *remote, const gpureduce_job *job);

/* Prints the note for what was found, if it needs one. */
void gr_overflow_note(gr_overflow found, const gpureduce_job *job);

#endif
