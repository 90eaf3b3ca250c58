/* Connects to a private daemon and reads its counters. */
#include "tests/support/client.h"

#include <err.h>
#include <string.h>

gpureduce_client *gr_test_connect(const gr_test_daemon *daemon, uint32_t flags)
{
    gpureduce_options options = {.size = sizeof options, .flags = flags, .socket = daemon->socket};
    gpureduce_client *client = NULL;
    if (gpureduce_connect(&options, &client) != GPUREDUCE_OK)
        errx(1, "cannot connect: %s", gpureduce_last_error());
    return client;
}

typedef struct counter_search {
    const char *name;
    double total;
    bool found;
} counter_search;

static void add_if_named(void *context, const char *name, const char *const *labels, double value)
{
    counter_search *search = context;
    (void)labels;
    if (strcmp(name, search->name) == 0) {
        search->total += value;
        search->found = true;
    }
}

double gr_test_counter(gpureduce_client *client, const char *name)
{
    counter_search search = {.name = name};
    if (gpureduce_stats(client, add_if_named, &search) != GPUREDUCE_OK)
        errx(1, "cannot read the counters: %s", gpureduce_last_error());
    if (!search.found)
        errx(1, "the daemon has no counter named %s", name);
    return search.total;
}
