/* Saves a persistent name as it is at one moment.
 *
 * The name is locked for reading, so only writers wait. If the device has room for a copy, they
 * wait until that has been made, and otherwise until the file has been written. */
#ifndef GR_SERVER_PERSIST_SAVE_H
#define GR_SERVER_PERSIST_SAVE_H

#include "server/persist/registry.h"

/* Runs on the worker's thread. */
gpureduce_status gr_save(gr_persistent *persistent, gr_error *error);

#endif
