/* Runs small jobs through the mailboxes of server/backend/cuda/mailbox_kernel.h. Each mailbox has a
 * stream, and a graph of its kernel that was captured at start-up. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_H

#include "server/backend/cuda/device.h"

typedef struct gr_mailboxes gr_mailboxes;

/* Sets `post` even on failure, for gr_mailboxes_free(). */
cudaError_t gr_mailboxes_new(gr_device *device, gr_mailboxes **mailboxes);
void gr_mailboxes_free(gr_mailboxes *mailboxes);

/* How many slots the chain takes, or 0 if it has to go on a lane. */
unsigned gr_mailboxes_parts(const gr_mailboxes *mailboxes, const gr_step *steps, size_t count);

/* As in gr_backend_ops. Answered tasks go to gr_device_end(). */
bool gr_mailboxes_submit(gr_mailboxes *mailboxes, gr_task *task, unsigned parts);
void gr_mailboxes_flush(gr_mailboxes *mailboxes);
void gr_mailboxes_poll(gr_mailboxes *mailboxes);
int gr_mailboxes_prepare_to_sleep(gr_mailboxes *mailboxes);

/* Looks for errors and hangs. */
void gr_mailboxes_check_health(gr_mailboxes *mailboxes);

#endif
