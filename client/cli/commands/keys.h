/* Counts, lists and deletes the keys of a keyed table, for ls, get and rm. */
#ifndef GR_CLIENT_CLI_COMMANDS_KEYS_H
#define GR_CLIENT_CLI_COMMANDS_KEYS_H

#include "client/cli/args/options.h"
#include "client/cli/io/remote.h"

bool gr_keys_count(const gr_remote *remote, const gpureduce_array *table, uint64_t *count);

/* Points `keys` at the table's keys. They lie in `room`, a local array that the caller frees, even
 * after a failure. */
bool gr_keys_list(const gr_remote *remote, const gpureduce_array *table, gpureduce_array *room,
                  gpureduce_array *keys);

/* Runs rm --index. */
bool gr_keys_delete(const gr_arguments *arguments, gr_remote *remote);

/* Refuses `option` unless the array that was opened as `name` is a keyed table. */
bool gr_keys_required(const gpureduce_array *array, const char *name, const char *option);

/* Call this after a job has met GPUREDUCE_FAULT_ABSENT. It names the table, which the daemon's
 * message only numbers. Returns false. */
bool gr_refuse_absent(const gr_arguments *arguments, const char *role);

#endif
