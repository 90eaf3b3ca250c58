/* How many descriptors a process has open. */
#ifndef GR_TESTS_SUPPORT_DESCRIPTORS_H
#define GR_TESTS_SUPPORT_DESCRIPTORS_H

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <unistd.h>

static inline long gr_count_descriptors(pid_t pid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", (int)pid);
    DIR *folder = opendir(path);
    if (!folder)
        err(1, "cannot list %s", path);
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

#endif
