/* Reads the memory limits of cgroups, version 1 or 2. libuv has a call for this, but it misses the
 * limit of an enclosing systemd slice, and before libuv 1.45 it misses all of version 2. */
#include "server/backend/host_memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* A file that is missing, or says "max", sets no limit. */
static uint64_t read_limit(const char *path)
{
    char text[32] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t limit = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return limit ? limit : UINT64_MAX;
}

/* Returns the lowest limit in the files called `name` of a cgroup and its ancestors. It overwrites
 * `group`, the cgroup's path, as it walks upwards. */
static uint64_t lowest_above(const char *mount, const char *tree, char *group, const char *name)
{
    uint64_t limit = UINT64_MAX;
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        char path[PATH_MAX];
        *end = '\0';
        if (snprintf(path, sizeof path, "%s%s%s/%s", mount, tree, group, name) < PATH_MAX)
            limit = lower(limit, read_limit(path));
    }
    return limit;
}

uint64_t gr_cgroup_limit(const char *membership, const char *mount)
{
    uint64_t limit = UINT64_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return limit;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", 3) == 0)
            limit = lower(limit, lowest_above(mount, "", group, "memory.max"));
        else if (group && strstr(line, ":memory:/"))
            limit = lower(limit, lowest_above(mount, "/memory", group, "memory.limit_in_bytes"));
    }
    fclose(file);
    return limit;
}

uint64_t gr_host_bytes(void)
{
    uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return lower(total, gr_cgroup_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
}
