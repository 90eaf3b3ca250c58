/* Defaults that depend on the data. The daemon computes them, since a named array is only there. */
#ifndef GR_CLIENT_CLI_COMMANDS_EXTENT_H
#define GR_CLIENT_CLI_COMMANDS_EXTENT_H

#include "client/cli/io/remote.h"

/* Sets `groups` to the largest index + 1, or to 0 if the index is empty or all negative. */
bool gr_extent_groups(const gr_remote *remote, const gpureduce_array *index, uint64_t *groups);

/* Call this after a failure to use the `groups` that gr_extent_groups() gave. If memory was short,
 * it adds a hint that names the largest index. Returns false. */
bool gr_extent_hint(uint64_t groups);

/* Chooses a histogram's range as NumPy does, but from the finite values alone. */
bool gr_extent_range(const gr_remote *remote, const gpureduce_array *x, double *lo, double *hi);

/* Does the same for one column. */
bool gr_extent_column_range(const gr_remote *remote, const gpureduce_array *x, uint64_t column,
                            double *lo, double *hi);

#endif
