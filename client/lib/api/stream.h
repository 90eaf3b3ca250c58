/* Copies between ordinary memory and a device buffer, a piece at a time.
 *
 * The pieces pass through a window, which is one lease of pinned memory divided into a few slots.
 * The daemon transfers one slot while this process fills or empties another.
 */
#ifndef GR_CLIENT_LIB_API_STREAM_H
#define GR_CLIENT_LIB_API_STREAM_H

#include "client/lib/link/state.h"

/* Leases a window for the array. It is smaller if the daemon's limit demands that. */
gpureduce_status gr_window_begin(gpureduce_client *client, gr_staged_array *array);

/* Copies the array from its `memory` to its `whole`, by the deadline of the public function. */
gpureduce_status gr_stream_in(gpureduce_client *client, const gr_staged_array *array);

/* Copies the array from its `whole` to its `memory`, allowing `patience_ms` for each piece. After
 * GPUREDUCE_TIMEOUT, another call goes on from where this one stopped. */
gpureduce_status gr_stream_out(gpureduce_client *client, gr_staged_array *array,
                               int64_t patience_ms);

#endif
