/* A job that needs all of --max-scratch-bytes must run, whatever else is keeping scratch memory. On
 * a GPU, that is the pool's reserve and the graphs of prepared chains. Those chains must go on
 * working. */
#include "tests/faults/checkers.h"
#include "tests/faults/usage.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGE_ENTRIES = 1 << 22, ROWS = 4096, GROUPS = 16, CHAINS = 4, TIMES = 3 };

/* Returns the scratch memory that the large job needs, as the daemon states it in a refusal. */
static unsigned long long scratch_needed(void)
{
    static const char words[] = "the job needs ";
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, (const char *[]){"--quiet", "--max-scratch-bytes=1M", NULL});
    gpureduce_client *client = gr_test_connect(&daemon, 0);
    gpureduce_job job = gr_large_scratch_job(client, LARGE_ENTRIES);
    gr_test_expect(gpureduce_call(client, &job), GPUREDUCE_LIMIT, "a job over the limit");
    const char *found = strstr(gpureduce_last_error(), words);
    if (!found)
        errx(1, "the refusal does not state the need: %s", gpureduce_last_error());
    unsigned long long bytes = strtoull(found + strlen(words), NULL, 10);
    gpureduce_close(client);
    gr_test_daemon_stop(&daemon);
    return bytes;
}

typedef struct chain {
    gpureduce_job job;
    gpureduce_prepared *prepared;
} chain;

/* Prepares a chain that needs scratch memory to sort its index. */
static chain chain_new(gpureduce_client *client)
{
    chain made = {.job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_MAX)};
    gpureduce_job *job = &made.job;
    job->flags = GPUREDUCE_DETERMINISTIC;
    gr_must(gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_I32, ROWS, 1, &job->x), "x");
    gr_must(gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_I32, ROWS, 1, &job->index),
            "index");
    gr_must(gpureduce_array_new(client, GPUREDUCE_HOST, GPUREDUCE_I32, GROUPS, 1, &job->out),
            "out");
    gr_must(gpureduce_prepare(client, job, 1, &made.prepared), "preparing");
    return made;
}

static void check_chain(const chain *c, int32_t salt)
{
    const int32_t *peaks = c->job.out.data;
    for (int32_t row = 0; row < ROWS; row++) {
        ((int32_t *)c->job.x.data)[row] = salt + row;
        ((int32_t *)c->job.index.data)[row] = row % GROUPS;
    }
    gr_must(gpureduce_run(c->prepared), "a prepared chain");
    for (int32_t group = 0; group < GROUPS; group++)
        if (peaks[group] != salt + ROWS - GROUPS + group)
            errx(1, "wrong answer: group %d has the maximum %d", group, peaks[group]);
}

int main(void)
{
    bool gpu = strcmp(gr_test_backend(), "cuda") == 0;
    char limit[64];
    snprintf(limit, sizeof limit, "--max-scratch-bytes=%llu", scratch_needed());
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, (const char *[]){"--quiet", limit, NULL});
    gpureduce_client *client = gr_test_connect(&daemon, 0);
    gpureduce_job large = gr_large_scratch_job(client, LARGE_ENTRIES);

    double stock = gr_test_counter(client, "gpureduce_scratch_bytes");
    chain chains[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chains[i] = chain_new(client);
    if (gpu && gr_test_counter(client, "gpureduce_scratch_bytes") <= stock)
        errx(1, "the chains hold no scratch memory, so this test shows nothing");

    /* First by itself, and then beside clients that prepare and run chains of their own. */
    gr_checkers *checkers = NULL;
    for (int32_t time = 0; time < TIMES; time++) {
        gr_must(gpureduce_call(client, &large), "a job at the limit");
        for (int32_t i = 0; i < CHAINS; i++)
            check_chain(&chains[i], time * CHAINS + i);
        checkers = checkers ? checkers : gr_checkers_start(&daemon, 2, GR_EXERCISES, 0);
        gr_checkers_await_round(checkers);
    }
    gr_checkers_stop(checkers);
    gpureduce_close(client);
    gr_usage_when_idle(&daemon);
    gr_test_daemon_stop(&daemon);
    return 0;
}
