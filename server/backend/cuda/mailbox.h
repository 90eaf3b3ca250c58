/* Runs small jobs through the mailboxes of server/backend/cuda/mailbox_kernel.h. Each mailbox has a
 * stream, and a graph of its kernel that was captured at start-up. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_H

#include "server/backend/cuda/device.h"

typedef struct gr_post gr_post;

/* Sets `post` even on failure, for gr_post_free(). */
cudaError_t gr_post_new(gr_device *device, gr_post **post);
void gr_post_free(gr_post *post);

/* How many slots the chain takes, or 0 if it has to go on a lane. */
unsigned gr_post_parts(const gr_post *post, const gr_step *steps, size_t count);

/* As in gr_backend_ops. Answered tasks go to gr_device_end(). */
bool gr_post_submit(gr_post *post, gr_task *task, unsigned parts);
void gr_post_flush(gr_post *post);
void gr_post_poll(gr_post *post);
int gr_post_rest(gr_post *post);

/* Looks for errors and hangs. */
void gr_post_watch(gr_post *post);

#endif
