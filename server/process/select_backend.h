/* Starts the back end that the settings ask for. With "auto", that is CUDA if a GPU is usable, and
 * otherwise the CPU. */
#ifndef GR_SERVER_PROCESS_SELECT_BACKEND_H
#define GR_SERVER_PROCESS_SELECT_BACKEND_H

#include "server/backend/backend.h"
#include "server/base/loop.h"
#include "server/process/config.h"

typedef gpureduce_status gr_backend_new_fn(const gr_backend_config *config, gr_backend **backend,
                                           gr_error *error);

enum { GR_BACKEND_REASON_MAX = GR_MESSAGE_MAX + 64 };

/* Returns the back end, which wakes `loop` when a slice ends, or NULL on failure. `reason` receives
 * a clause that says why it was chosen. The caller provides the GPU's back end, so that a
 * test which passes its own does not link the CUDA kernels. */
gr_backend *gr_select_backend(const gr_config *config, gr_backend_new_fn *gpu_backend_new,
                              gr_loop *loop, char reason[GR_BACKEND_REASON_MAX], gr_error *error);

#endif
