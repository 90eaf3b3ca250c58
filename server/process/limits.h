/* Turns the configured limits into the numbers that the quotas enforce on this host. */
#ifndef GR_SERVER_PROCESS_LIMITS_H
#define GR_SERVER_PROCESS_LIMITS_H

#include "server/process/config.h"

/* A percentage is taken of the host's memory or of `device_bytes`. The limits on descriptors are
 * lowered to fit the process's RLIMIT_NOFILE. */
gr_quota_limits gr_resolve_limits(const gr_config *config, uint64_t device_bytes);

/* Logs a warning for each resource of which one uid could take all, because the daemon's limit was
 * lowered and the one per user was left at its default. */
void gr_warn_of_unshared_limits(const gr_config *config, const gr_quota_limits *limits);

#endif
