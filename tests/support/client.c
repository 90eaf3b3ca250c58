/* Connects to a private daemon and reads its counters. */
#include "tests/support/client.h"

#include "tests/support/clock.h"

#include <err.h>
#include <string.h>
#include <unistd.h>

void gr_test_expect(gpureduce_status found, gpureduce_status wanted, const char *what)
{
    if (found != wanted)
        errx(1, "%s gave %s, not %s: %s", what, gpureduce_status_name(found),
             gpureduce_status_name(wanted), found ? gpureduce_last_error() : "it succeeded");
}

void gr_must(gpureduce_status status, const char *what)
{
    gr_test_expect(status, GPUREDUCE_OK, what);
}

gpureduce_client *gr_test_connect(const gr_test_daemon *daemon, uint32_t flags)
{
    gpureduce_options options = {.size = sizeof options, .flags = flags, .socket = daemon->socket};
    gpureduce_client *client = NULL;
    gr_must(gpureduce_connect(&options, &client), "connecting");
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
    gr_must(gpureduce_stats(client, add_if_named, &search), "reading the counters");
    if (!search.found)
        errx(1, "the daemon has no counter named %s", name);
    return search.total;
}

void gr_test_await_counter(gpureduce_client *client, const char *name, double most)
{
    double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
    for (double value; (value = gr_test_counter(client, name)) > most; usleep(1000))
        if (gr_seconds() > deadline)
            errx(1, "%s stays at %.0f, above %.0f", name, value, most);
}
