/* How much memory the daemon may use before the kernel ends it. */
#ifndef GR_SERVER_BACKEND_HOST_MEMORY_H
#define GR_SERVER_BACKEND_HOST_MEMORY_H

#include <stdint.h>

/* The host's memory, or the cgroup's limit if that is lower. */
uint64_t gr_host_bytes(void);

/* The lowest memory limit on the cgroups that the file `membership` lists and on those above them,
 * whose tree is at `mount`. UINT64_MAX if there is none. */
uint64_t gr_cgroup_limit(const char *membership, const char *mount);

#endif
