/* Runs any task, a slice at a time, on streams called lanes.
 *
 * A short lane holds a graph of each length, captured at start-up. A task's launches are written
 * into the nodes of the graph that has as many, so no shape, type or buffer ever needs a capture.
 * Long tasks launch directly, on lanes of lower priority, and so never hold up short ones.
 */
#ifndef GR_SERVER_BACKEND_CUDA_STREAMS_H
#define GR_SERVER_BACKEND_CUDA_STREAMS_H

#include "server/backend/cuda/device.h"

typedef struct gr_streams gr_streams;

/* Sets `lanes` even on failure, for gr_streams_free(). */
cudaError_t gr_streams_new(gr_device *device, gr_streams **streams);
void gr_streams_free(gr_streams *streams);

/* As in gr_backend_ops. Ended slices go to gr_device_end(). */
gpureduce_status gr_streams_graph_new(gr_streams *streams, const gr_step *steps, size_t count,
                                      gr_chain_graph **graph, gr_error *error);
void gr_streams_graph_free(gr_streams *streams, gr_chain_graph *graph);
bool gr_streams_submit(gr_streams *streams, gr_task *task);
void gr_streams_poll(gr_streams *streams);
void gr_streams_abandon(gr_streams *streams, gr_task *task);
int gr_streams_prepare_to_sleep(gr_streams *streams);

/* Looks for errors and hangs, and for scratch memory that has fallen out of use. */
void gr_streams_check_health(gr_streams *streams);

#endif
