/* Small jobs, served by one kernel from a mailbox in mapped host memory.
 *
 * Each block of the kernel watches one slot. Launched without lingering, it serves what is waiting
 * and ends: many requests share one launch. With lingering it stays while mail keeps coming, and a
 * request needs no launch at all. It always leaves by itself.
 */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_KERNEL_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_KERNEL_H

#include "kernels/cuda/core/program.h"

#include <stdalign.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { GR_MAILBOX_SLOTS = 16 };

typedef struct gr_mailbox_slot {
    /* The host writes these. Only `head` is polled, and it says all there is to a `reduce`. */
    alignas(128) uint32_t head[16];
    uint32_t body[GR_CUDA_MAX_ARGUMENTS / 4];
    /* The device writes these. Each half of the answer carries the letter's number. */
    alignas(128) uint64_t response[2];
    gpureduce_fault fault;
} gr_mailbox_slot;

/* In mapped host memory, zeroed at first. */
typedef struct gr_mailbox {
    gr_mailbox_slot slots[GR_MAILBOX_SLOTS];
    alignas(128) uint32_t ended; /* how many lingering launches have ended */
} gr_mailbox;

/* In device memory, zeroed at first. */
typedef struct gr_mailbox_state {
    uint64_t last_active_ns;
    uint64_t departures;
    uint32_t served[GR_MAILBOX_SLOTS];
    gpureduce_fault faults[GR_MAILBOX_SLOTS];
} gr_mailbox_state;

/* How many slots the job takes, or 0 if it is not a small job. */
unsigned gr_mailbox_parts(const gr_job *job);

/* Writes one part of a job to a slot whose last letter has been answered. */
void gr_mailbox_write_request(gr_mailbox_slot *slot, const gr_job *job, unsigned part,
                              unsigned parts);

/* Whether the slot's letter has been answered. If so, stores a result that came with the answer,
 * and keeps in `fault` whichever of it and the part's own comes first. */
bool gr_mailbox_read_response(const gr_mailbox_slot *slot, const gr_job *job,
                              gpureduce_fault *fault);

/* The kernel leaves once it has had no mail for `idle_timeout_ns`, or has lived for `lifetime_ns`.
 */
gr_cuda_launch gr_mailbox_launch(gr_mailbox *mailbox, gr_mailbox_state *state,
                                 uint32_t idle_timeout_ns, uint32_t lifetime_ns);

#ifdef __cplusplus
}
#endif

#endif
