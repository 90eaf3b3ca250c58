/* The properties of a GPU that compiling a job takes into account.
 *
 * Two rules limit what may depend on them. No card may make a job need more scratch memory than it
 * needs on the reference card below, because callers ask for that size without naming a
 * device. And no card may change the bits of a deterministic job's result, because one model
 * of GPU shows different numbers of SMs when it is divided into MIG instances.
 */
#ifndef GR_KERNELS_CUDA_CORE_CARD_H
#define GR_KERNELS_CUDA_CORE_CARD_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Sizes of a block's shared memory, in bytes. */
enum {
    /* Every card allows this much. */
    GR_CUDA_DEFAULT_SHARED = 48 << 10,
    /* No launch asks for more than this, which leaves an H100 enough L1 cache for its loads. */
    GR_CUDA_MAX_SHARED = 194 << 10,
    /* A card's limit covers both kinds together. A kernel that asks for some declares at most this
     * much statically, unless it asserts that its total is within the default. */
    GR_CUDA_STATIC_SHARED = 2 << 10
};

typedef struct gr_cuda_card {
    uint32_t sm_count;
    uint32_t l2_bytes;
    uint32_t shared_bytes; /* The most shared memory that one block can opt in to. */
    bool has_pdl;          /* Kernels may use programmatic dependent launch. */
    bool is_portable;      /* Kernels must avoid the instructions that need sm_90. */
} gr_cuda_card;

/* Describes the current device, and is cheap after the first call for that device. It never fails:
 * a device that cannot be queried is described as having none of the optional features. So is every
 * device if the environment has GPUREDUCE_PORTABLE=1, which lets tests cover older cards' paths. */
const gr_cuda_card *gr_cuda_current_card(void);

#ifdef __cplusplus
}

namespace gr {

// An H100 SXM. A job is compiled for it when no card is given. It also stands in for the real card
// in each decision that sets a scratch size or the order of a deterministic job.
extern const gr_cuda_card kReferenceCard;

} // namespace gr
#endif

#endif
