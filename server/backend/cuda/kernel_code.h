/* What code this build carries for a card, and what to tell the operator if it is not enough.
 *
 * A card runs machine code that was built for its own major version and no later minor one. Without
 * any, the driver compiles the build's PTX when the context is created, which takes a while and
 * needs a driver as new as the toolkit. */
#ifndef GR_SERVER_BACKEND_CUDA_KERNEL_CODE_H
#define GR_SERVER_BACKEND_CUDA_KERNEL_CODE_H

#include "server/backend/backend.h"

#include <cuda_runtime_api.h>

/* Whether the driver must compile PTX for a card of compute capability `major`.`minor`.
 * `architectures` is CMake's list of them, with spaces between the entries. */
bool gr_kernel_code_needs_compiling(const char *architectures, int major, int minor);

/* Announces the wait through `config`, if this build has no machine code for the card. */
void gr_kernel_code_announce_wait(const gr_backend_config *config,
                                  const struct cudaDeviceProp *card);

/* If `result` means that the driver cannot run this build's kernels, replaces the message in
 * `error` with the cause and the remedy. Returns the status in `error`. */
gpureduce_status gr_kernel_code_explain(cudaError_t result, gr_error *error);

#endif
