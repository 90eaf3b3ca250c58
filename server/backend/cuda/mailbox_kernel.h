/* A mailbox is a set of slots in mapped host memory, through which one kernel serves small jobs.
 *
 * The host writes a request into a free slot (mailbox_request.h). The kernel has one block for each
 * slot, which runs the request and writes a response. With an idle timeout of 0, the kernel serves
 * the requests that are waiting and exits, so many requests share one launch. Otherwise it is a
 * persistent kernel that goes on polling its slots, so a request needs no launch at all. It always
 * exits by itself, and the host never has to stop it. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_KERNEL_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_KERNEL_H

#include "server/backend/cuda/mailbox_slots.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Describes a launch of the kernel, which exits once it has served no request for
 * `idle_timeout_ns`, has run for `lifetime_ns`, or has polled a slot some thousands of times. */
gr_cuda_launch gr_mailbox_launch(gr_mailbox *mailbox, gr_mailbox_state *state,
                                 uint32_t idle_timeout_ns, uint32_t lifetime_ns);

#ifdef __cplusplus
}
#endif

#endif
