/* Schedules small jobs onto mailboxes, which mailbox_kernel.h describes. Each mailbox has a stream
 * of the highest priority, and a graph of its kernel that is built at start-up.
 *
 * With --resident on, the kernel is persistent, and is launched again only when it has exited.
 * Otherwise each launch serves the batch of requests that has gathered since the last one.
 *
 * A chain of small jobs runs in slices, each of which is a wave of independent steps, or as much of
 * one as there are slots for. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_H

#include "server/backend/cuda/device.h"

typedef struct gr_mailboxes gr_mailboxes;

/* Sets `*mailboxes` even on failure, and the caller must then free it too. */
cudaError_t gr_mailboxes_new(gr_device *device, gr_mailboxes **mailboxes);
void gr_mailboxes_free(gr_mailboxes *mailboxes);

/* Returns false if the chain has to run on a stream. */
bool gr_mailboxes_take(const gr_mailboxes *mailboxes, const gr_job *steps, size_t count);

/* These implement the operations of the same names in gr_backend_ops, except that polling passes
 * each task whose slice has ended to gr_device_end_slice(). */
bool gr_mailboxes_submit(gr_mailboxes *mailboxes, gr_task *task);
void gr_mailboxes_flush(gr_mailboxes *mailboxes);
void gr_mailboxes_poll(gr_mailboxes *mailboxes);
int gr_mailboxes_prepare_to_sleep(gr_mailboxes *mailboxes);

/* Checks the mailboxes that have requests waiting for errors and hangs. */
void gr_mailboxes_check_health(gr_mailboxes *mailboxes);

#endif
