#include "server/process/select_backend.h"

#include "server/base/log.h"

#include <systemd/sd-daemon.h>

/* The longest that systemd is asked to wait, whatever the unit's TimeoutStartSec= says. */
enum { LONG_START_US = 30 * 60 * 1000000 };

static void announce_wait(const char *reason)
{
    gr_log(GR_WARNING, "starting may take long: %s", reason);
    sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%d\nSTATUS=Starting may take long: %s", LONG_START_US,
               reason);
}

gr_backend *gr_select_backend(const gr_config *config, gr_backend_new_fn *gpu_backend_new,
                              gr_loop *loop, char reason[GR_BACKEND_REASON_MAX], gr_error *error)
{
    gr_backend_config wanted = {.device = config->device < 0 ? 0 : (int)config->device,
                                .threads = (unsigned)config->threads,
                                .batching = config->batching,
                                .persistent_kernel = config->resident,
                                .scratch_limit = gr_config_scratch_limit(config),
                                .hang_ms = (uint64_t)config->hang_ms,
                                .wake = gr_loop_wake,
                                .context = loop,
                                .announce_wait = announce_wait};
    bool automatic = config->backend == GR_BACKEND_AUTO;
    gr_backend_new_fn *backend_new =
        config->backend == GR_BACKEND_CPU ? gr_cpu_backend_new : gpu_backend_new;
    gr_backend *backend = NULL;
    gpureduce_status status = backend_new(&wanted, &backend, error);
    snprintf(reason, GR_BACKEND_REASON_MAX, "%s",
             automatic ? "a GPU was found" : "it was asked for");
    if (status != GPUREDUCE_OK && automatic) {
        snprintf(reason, GR_BACKEND_REASON_MAX, "no GPU is usable: %.200s", error->message);
        status = gr_cpu_backend_new(&wanted, &backend, error);
    }
    return status == GPUREDUCE_OK ? backend : NULL;
}
