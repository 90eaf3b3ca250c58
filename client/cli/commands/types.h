/* Chooses the type in which a job reads each of its inputs. */
#ifndef GR_CLIENT_CLI_COMMANDS_TYPES_H
#define GR_CLIENT_CLI_COMMANDS_TYPES_H

#include "client/cli/io/input.h"

/* Gives the job an outline for each open input. `wanted` is the value of --dtype, or none. */
void gr_outline_inputs(gpureduce_job *job, const gr_inputs *inputs, gpureduce_dtype wanted);

#endif
