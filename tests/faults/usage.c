#include "tests/faults/usage.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns how many lines of a file in /proc contain `word`. `*number` receives the number that
 * follows the word in the last such line. */
static long scan_proc(pid_t pid, const char *name, const char *word, long *number)
{
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/%s", (int)pid, name);
    FILE *file = fopen(line, "re");
    if (!file)
        err(1, "cannot read %s", line);
    long count = 0;
    while (fgets(line, sizeof line, file)) {
        const char *found = strstr(line, word);
        count += found != NULL;
        if (found && number)
            *number = strtol(found + strlen(word), NULL, 10);
    }
    fclose(file);
    return count;
}

static void keep_name(void *context, const gpureduce_entry *entry)
{
    snprintf(context, FILENAME_MAX, "%s", entry->name);
}

static void remove_names(gpureduce_client *client)
{
    for (;;) {
        char name[FILENAME_MAX] = "";
        gr_must(gpureduce_list(client, keep_name, name), "listing names");
        if (!name[0])
            return;
        gr_must(gpureduce_remove(client, name), "removing a name");
    }
}

typedef struct gauge_check {
    size_t gauges_seen;
    char mismatch[128];
} gauge_check;

static const struct {
    const char *name;
    double when_idle;
} gauges[] = {{"gpureduce_connections", 1},   {"gpureduce_descriptors", 1},
              {"gpureduce_buffers", 0},       {"gpureduce_pinned_bytes", 0},
              {"gpureduce_device_bytes", 0},  {"gpureduce_plans", 0},
              {"gpureduce_prepared_jobs", 0}, {"gpureduce_requests", 0},
              {"gpureduce_names", 0},         {"gpureduce_cached_captures", 0}};

enum { GAUGES = sizeof gauges / sizeof *gauges };

static void check_gauge(void *context, const char *name, const char *const *labels, double value)
{
    gauge_check *found = context;
    (void)labels;
    for (size_t i = 0; i < GAUGES; i++) {
        if (strcmp(name, gauges[i].name) != 0)
            continue;
        found->gauges_seen++;
        if (value != gauges[i].when_idle)
            snprintf(found->mismatch, sizeof found->mismatch, "%s stays at %.0f", name, value);
    }
}

gr_daemon_usage gr_usage_when_idle(const gr_test_daemon *daemon)
{
    gpureduce_client *client = gr_test_connect(daemon, GPUREDUCE_NO_RINGS | GPUREDUCE_NO_SPIN);
    for (double deadline = gr_seconds() + GR_PATIENCE_SECONDS;; usleep(1000)) {
        gauge_check found = {0};
        remove_names(client);
        gr_must(gpureduce_stats(client, check_gauge, &found), "reading the counters");
        if (found.gauges_seen != GAUGES)
            errx(1, "the daemon reports %zu of %d gauges", found.gauges_seen, GAUGES);
        if (!found.mismatch[0])
            break;
        if (gr_seconds() > deadline)
            errx(1, "with no client left, %s", found.mismatch);
    }
    gr_daemon_usage usage = {.descriptors = gr_count_descriptors(daemon->pid),
                             .shared_mappings = scan_proc(daemon->pid, "maps", "memfd:", NULL),
                             .scratch_bytes = gr_test_counter(client, "gpureduce_scratch_bytes")};
    scan_proc(daemon->pid, "status", "VmRSS:", &usage.resident_kib);
    gpureduce_close(client);
    return usage;
}
