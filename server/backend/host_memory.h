/* How much memory the daemon may use before the kernel ends it. */
#ifndef GR_SERVER_BACKEND_HOST_MEMORY_H
#define GR_SERVER_BACKEND_HOST_MEMORY_H

#include <stdint.h>

/* Returns the size of the host's memory, or the cgroup's limit if that is lower. */
uint64_t gr_host_bytes(void);

/* Returns the lowest memory limit of the cgroups that the file `membership` lists and of their
 * ancestors, or UINT64_MAX if they have none. `mount` is where the cgroup tree is mounted. */
uint64_t gr_cgroup_limit(const char *membership, const char *mount);

#endif
