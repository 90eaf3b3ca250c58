/* Runs any task, a slice at a time, on streams called lanes.
 *
 * A short lane holds a graph of each length, captured at start-up. A task's launches are written
 * into the nodes of the graph that has as many, so no shape, type or buffer ever needs a capture.
 * Long tasks launch directly, on lanes of lower priority, and so never hold up short ones.
 */
#ifndef GR_SERVER_BACKEND_CUDA_STREAMS_H
#define GR_SERVER_BACKEND_CUDA_STREAMS_H

#include "server/backend/cuda/device.h"

typedef struct gr_lanes gr_lanes;

/* Sets `lanes` even on failure, for gr_lanes_free(). */
cudaError_t gr_lanes_new(gr_device *device, gr_lanes **lanes);
void gr_lanes_free(gr_lanes *lanes);

/* As in gr_backend_ops. Ended slices go to gr_device_end(). */
gpureduce_status gr_lanes_capture(gr_lanes *lanes, const gr_step *steps, size_t count,
                                  gr_capture **capture, gr_error *error);
void gr_lanes_capture_free(gr_lanes *lanes, gr_capture *capture);
bool gr_lanes_submit(gr_lanes *lanes, gr_task *task);
void gr_lanes_poll(gr_lanes *lanes);
void gr_lanes_abandon(gr_lanes *lanes, gr_task *task);
int gr_lanes_rest(gr_lanes *lanes);

/* Looks for errors and hangs, and for scratch memory that has fallen out of use. */
void gr_lanes_watch(gr_lanes *lanes);

#endif
