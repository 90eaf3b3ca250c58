/* Turns the configured limits into the numbers that the quotas enforce on this host. */
#ifndef GR_SERVER_PROCESS_LIMITS_H
#define GR_SERVER_PROCESS_LIMITS_H

#include "server/process/config.h"

/* A percentage is taken of the host's memory or of `device_bytes`. The limits on descriptors are
 * lowered to fit the process's RLIMIT_NOFILE. */
gr_quota_limits gr_resolve_limits(const gr_config *config, uint64_t device_bytes);

#endif
