/* Starts the pending requests that create memory. A buffer or a table waits for a worker thread. A
 * plan then waits for the task that sorts its index, and a keyed table for its first block. */
#ifndef GR_SERVER_RPC_CREATE_H
#define GR_SERVER_RPC_CREATE_H

#include "server/rpc/peer.h"

gpureduce_status gr_create_plan(const gr_reply_to *reply_to, const gr_request *request,
                                gr_error *error);
gpureduce_status gr_create_table(const gr_reply_to *reply_to, const gr_request *request,
                                 gr_error *error);

/* Serves `publish`. A persistent name needs lasting memory of its own, so it waits for a copy of
 * any other buffer. Any other name is answered at once. */
gpureduce_status gr_create_name(const gr_reply_to *reply_to, const gr_request *request,
                                gr_buffer *buffer, gr_error *error);

/* On success this takes ownership of `spec->fd`. */
gpureduce_status gr_create_buffer(const gr_reply_to *reply_to, gr_buffer_spec *spec,
                                  gr_error *error);

#endif
