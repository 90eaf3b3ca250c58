/* Prepared chains. Each keeps its jobs, so that it can be prepared again on a new connection. */
#ifndef GR_CLIENT_PREPARED_H
#define GR_CLIENT_PREPARED_H

#include "client/state.h"

void gr_prepared_free_all(gpureduce_client *client);

#endif
