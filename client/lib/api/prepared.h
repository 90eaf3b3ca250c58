/* Prepared chains of jobs. Each keeps a copy of its jobs, so that it can be prepared again on a new
 * connection. */
#ifndef GR_CLIENT_LIB_API_PREPARED_H
#define GR_CLIENT_LIB_API_PREPARED_H

#include "client/lib/link/state.h"

void gr_prepared_free_all(gpureduce_client *client);

#endif
