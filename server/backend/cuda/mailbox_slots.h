/* The memory of a mailbox, on the host and on the device. mailbox_kernel.h has its kernel. */
#ifndef GR_SERVER_BACKEND_CUDA_MAILBOX_SLOTS_H
#define GR_SERVER_BACKEND_CUDA_MAILBOX_SLOTS_H

#include "kernels/cuda/core/program.h"

#include <stdalign.h>

enum {
    /* A batch may fill all of these. Its launch costs the loop as much time as several requests, so
     * it should hold the steps of more than one chain. */
    GR_MAILBOX_SLOTS = 32,
    /* A persistent kernel serves only the first slots, because each takes a block that polls over
     * the bus. This is therefore also the most parts that a job may have. */
    GR_MAILBOX_POLLED_SLOTS = 16,
    GR_MAILBOX_BODY_WORDS = 176,
};

/* Steps of one chain run at the same time, yet those after a step that fails must write nothing.
 * Each of their requests therefore checks its inputs first, and posts a verdict in device memory.
 * It goes on only once it has read good verdicts from all the requests of the earlier steps.
 *
 * A request that reads a bad verdict, or has waited too long for one, is skipped. */
typedef struct gr_mailbox_gate {
    uint64_t *verdicts; /* one for each request of the wave, or NULL for a request on its own */
    uint64_t wave;      /* no earlier wave had this number, which is not 0 */
    uint32_t place;     /* of this request's verdict */
    uint32_t ahead;     /* the verdicts before this place are those of the earlier steps */
} gr_mailbox_gate;

/* The fault code of a skipped request. It is no gpureduce_fault_code, and never reaches a client.
 */
enum { GR_MAILBOX_SKIPPED = 0xffff };

/* mailbox_format.cuh defines the contents. What the host writes and what the device writes lie in
 * separate cache lines. */
typedef struct gr_mailbox_slot {
    /* The host writes these. The kernel polls only `head`. */
    alignas(128) uint32_t head[16];
    uint32_t body[GR_MAILBOX_BODY_WORDS];
    /* The device writes these. `fault` is valid only if the response says that the job failed. */
    alignas(128) uint64_t response[2];
    gpureduce_fault fault;
} gr_mailbox_slot;

/* This lies in mapped host memory, and is all zero at first. */
typedef struct gr_mailbox {
    gr_mailbox_slot slots[GR_MAILBOX_SLOTS];
    alignas(128) uint32_t ended; /* how many launches of the persistent kernel have exited */
} gr_mailbox;

/* What the kernel keeps between launches. This lies in device memory, and is all zero at first. */
typedef struct gr_mailbox_state {
    uint64_t last_active_ns;                  /* when any block last wrote a response */
    uint64_t exited_blocks;                   /* of all launches of the persistent kernel */
    uint32_t served[GR_MAILBOX_SLOTS];        /* the number of each slot's last served request */
    gpureduce_fault faults[GR_MAILBOX_SLOTS]; /* where each slot's request reports bad data */
} gr_mailbox_state;

#endif
