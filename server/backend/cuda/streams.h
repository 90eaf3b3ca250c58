/* Runs every task that does not go through a mailbox, one slice at a time, on a fixed set of CUDA
 * streams.
 *
 * Short and long tasks have separate streams, and those of long tasks have a lower priority, so a
 * long task never holds up a short one. A short task is launched as one graph: its prepared chain's
 * own (chain_graphs.h), or else a template (graph_templates.h). A long task's kernels are launched
 * directly. */
#ifndef GR_SERVER_BACKEND_CUDA_STREAMS_H
#define GR_SERVER_BACKEND_CUDA_STREAMS_H

#include "server/backend/cuda/device.h"

typedef struct gr_streams gr_streams;

/* Sets `*streams` even on failure, and the caller must then free it too. */
cudaError_t gr_streams_new(gr_device *device, gr_streams **streams);
void gr_streams_free(gr_streams *streams);

/* These implement the operations of the same names in gr_backend_ops, except that polling passes
 * each slice that has ended to gr_device_end_slice(). */
gpureduce_status gr_streams_graph_new(gr_streams *streams, const gr_job *steps, size_t count,
                                      uint32_t independent_steps, gr_chain_graph **graph,
                                      gr_error *error);
void gr_streams_graph_free(gr_streams *streams, gr_chain_graph *graph);
bool gr_streams_submit(gr_streams *streams, gr_task *task);
void gr_streams_poll(gr_streams *streams);
void gr_streams_abandon(gr_streams *streams, gr_task *task);
int gr_streams_prepare_to_sleep(gr_streams *streams);

/* Checks the busy streams for errors and hangs, and releases scratch memory that has been idle. */
void gr_streams_check_health(gr_streams *streams);

#endif
