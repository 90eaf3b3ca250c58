/* Loads a snapshot into new memory, which then takes the place of whatever its name has.
 *
 * A file is untrusted. A keyed table is filled by `set` jobs and a plan is sorted anew, so their
 * indexes are built as they are for any client. Both functions run on the worker's thread. */
#ifndef GR_SERVER_PERSIST_LOAD_H
#define GR_SERVER_PERSIST_LOAD_H

#include "server/persist/registry.h"

/* Loads the latest snapshot of a name that has no memory, or else has the name refused. */
gpureduce_status gr_load(gr_persistent *persistent, gr_error *error);

/* Loads the latest snapshot, or if that is damaged or missing, the one before it. After a failure
 * the name is as it was. */
gpureduce_status gr_restore(gr_persistent *persistent, gr_error *error);

#endif
