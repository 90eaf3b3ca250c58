/* Finds the persistent names when the daemon starts: first those that an earlier daemon has left in
 * lasting memory, and then those that have only snapshots, which are left to be loaded.
 *
 * Writes that were cut short are undone. Every step can be repeated, so the daemon may be killed
 * here too. Nothing else runs yet, so this blocks the loop thread. */
#ifndef GR_SERVER_PERSIST_RECOVERY_H
#define GR_SERVER_PERSIST_RECOVERY_H

#include "server/persist/registry.h"

/* The catalogue must be open. This opens the scheduler's journal, and sets `journal`. */
gpureduce_status gr_recover(gr_registry *registry, gr_extent *journal, gr_error *error);

#endif
