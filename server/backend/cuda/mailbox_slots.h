/* The memory of a mailbox, which the host and the kernel of mailbox_kernel.h share. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_SLOTS_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_SLOTS_H

#include "kernels/cuda/core/program.h"

#include <stdalign.h>

enum { GR_MAILBOX_SLOTS = 16 };

/* mailbox_format.cuh defines the contents. What the host writes and what the device writes lie in
 * separate cache lines. */
typedef struct gr_mailbox_slot {
    /* The host writes these. The kernel polls only `head`. */
    alignas(128) uint32_t head[16];
    uint32_t body[GR_CUDA_MAX_ARGUMENTS / 4];
    /* The device writes these. `fault` is valid only if the response says that the job failed. */
    alignas(128) uint64_t response[2];
    gpureduce_fault fault;
} gr_mailbox_slot;

/* This lies in mapped host memory, and is all zero at first. */
typedef struct gr_mailbox {
    gr_mailbox_slot slots[GR_MAILBOX_SLOTS];
    alignas(128) uint32_t ended; /* how many launches of the persistent kernel have exited */
} gr_mailbox;

#endif
