#include "server/process/limits.h"

#include "server/backend/host_memory.h"
#include "server/base/log.h"

#include <inttypes.h>
#include <sys/resource.h>

/* The quota must run out before the process's descriptors do, because only then can the daemon
 * explain the refusal. One uid's quota must also run out before the whole daemon's. */
static void fit_descriptors(uint64_t *limit, uint64_t *per_user)
{
    enum { RESERVED = 512 }; /* for the daemon itself and the driver */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    uint64_t room = files.rlim_cur > 2 * RESERVED ? files.rlim_cur - RESERVED : files.rlim_cur / 2;
    if (*limit <= room)
        return;
    *limit = room;
    if (*per_user > room / 4 * 3)
        *per_user = room / 4 * 3;
}

gr_quota_limits gr_resolve_limits(const gr_config *config, uint64_t device_bytes)
{
    const uint64_t totals[GR_RESOURCE_COUNT] = {[GR_PINNED_BYTES] = gr_host_bytes(),
                                                [GR_DEVICE_BYTES] = device_bytes,
                                                [GR_STATE_BYTES] = device_bytes};
    gr_quota_limits limits;
    for (gr_scope scope = 0; scope < GR_SCOPE_COUNT; scope++)
        for (gr_resource resource = 0; resource < GR_RESOURCE_COUNT; resource++) {
            gr_limit_setting given = config->limits[scope][resource];
            limits.values[scope][resource] =
                given.percent ? totals[resource] / 100 * given.amount : given.amount;
            limits.flags[scope][resource] = gr_limit_name(scope, resource);
        }
    for (gr_scope scope = 0; scope < GR_SCOPE_COUNT; scope++)
        if (config->limits[scope][GR_STATE_BYTES].is_default) /* a name has two snapshots */
            limits.values[scope][GR_STATE_BYTES] = 2 * limits.values[scope][GR_DEVICE_BYTES];
    limits.values[GR_CONNECTION][GR_STATE_BYTES] = limits.values[GR_USER][GR_STATE_BYTES];
    fit_descriptors(&limits.values[GR_DAEMON][GR_DESCRIPTORS],
                    &limits.values[GR_USER][GR_DESCRIPTORS]);
    return limits;
}

void gr_warn_of_unshared_limits(const gr_config *config, const gr_quota_limits *limits)
{
    for (gr_resource resource = 0; resource < GR_RESOURCE_COUNT; resource++) {
        uint64_t all = limits->values[GR_DAEMON][resource];
        uint64_t per_user = limits->values[GR_USER][resource];
        bool derived = resource == GR_STATE_BYTES && config->limits[GR_DAEMON][resource].is_default;
        if (config->limits[GR_USER][resource].is_default && !derived && all > 0 && per_user >= all)
            gr_log(GR_WARNING,
                   "one uid can take all of --%s (%" PRIu64 "), because --%s defaults to %" PRIu64
                   "; set that lower if several users share this daemon",
                   limits->flags[GR_DAEMON][resource], all, limits->flags[GR_USER][resource],
                   per_user);
    }
}
