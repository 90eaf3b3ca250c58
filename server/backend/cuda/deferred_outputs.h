/* A step that starts before the earlier steps are known to succeed writes its outputs to scratch
 * memory. Once they have all ended, one kernel delivers those outputs to their places. */
#ifndef GR_SERVER_BACKEND_CUDA_DEFERRED_OUTPUTS_H
#define GR_SERVER_BACKEND_CUDA_DEFERRED_OUTPUTS_H

#include "server/backend/cuda/completion.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As many as a kernel's arguments have room for. */
enum { GR_MAX_DEFERRED_OUTPUTS = 16 };

typedef struct gr_deferred_output {
    void *to;
    uint32_t scratch_offset; /* a multiple of 16 */
    unsigned bytes : 24;
    unsigned place : 8; /* of its step, among those that run together */
} gr_deferred_output;

typedef struct gr_deferred_outputs {
    size_t count;
    gr_deferred_output at[GR_MAX_DEFERRED_OUTPUTS];
} gr_deferred_outputs;

/* Describes the launch that delivers the outputs of the steps before the first that has failed.
 * That step's own outputs become zero, since it may have left another client's data in the scratch
 * memory as it was. The outputs of later steps are not touched. */
gr_cuda_launch gr_deliver_outputs(const gr_chain_state *state, const char *scratch,
                                  const gr_deferred_outputs *outputs);

#ifdef __cplusplus
}
#endif

#endif
