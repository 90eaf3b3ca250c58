/* The host's side of a mailbox slot: which jobs a mailbox takes, how a job becomes requests, and
 * how a response is read. None of this calls the driver. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_REQUEST_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_REQUEST_H

#include "server/backend/cuda/mailbox_slots.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the number of parts that the job is divided into, or 0 if a mailbox does not take it.
 * Each part is one request, in a slot of its own. */
unsigned gr_mailbox_parts(const gr_job *job);

/* Writes a job's parts into the slots whose bits are set in `chosen`, which has one for each part.
 * The previous requests of those slots must have had their responses. `gate` is NULL for a job that
 * runs on its own. Otherwise it is the first part's, and the other parts take the next places. */
void gr_mailbox_write_requests(gr_mailbox_slot *slots, uint32_t chosen, const gr_job *job,
                               const gr_mailbox_gate *gate);

/* Returns false if the slot's request has no response yet. Otherwise it stores any result that came
 * with the response in the job's output. If the request found bad data, that replaces `*fault`,
 * unless `*fault` already holds an earlier fault from another part of the job. A skipped part
 * counts as the earliest fault of all, because its data is unknown. */
bool gr_mailbox_read_response(const gr_mailbox_slot *slot, gpureduce_fault *fault);

#ifdef __cplusplus
}
#endif

#endif
