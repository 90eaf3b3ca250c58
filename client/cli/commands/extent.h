/* Defaults that depend on the data. The daemon finds them, since the data may be its own. */
#ifndef GR_CLIENT_CLI_COMMANDS_EXTENT_H
#define GR_CLIENT_CLI_COMMANDS_EXTENT_H

#include "client/cli/io/remote.h"

/* The largest index + 1, and at least 0. */
bool gr_extent_groups(const gr_remote *remote, const gpureduce_array *index, uint64_t *groups);

/* A histogram's range as NumPy picks it, but from the finite values alone. */
bool gr_extent_range(const gr_remote *remote, const gpureduce_array *x, double *lo, double *hi);

#endif
