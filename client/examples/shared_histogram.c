/* Forked workers count their samples into one named histogram, and the parent reads the total. */
#include "example.h"

#include <string.h>

enum { BINS = 16, SAMPLES = 10000, WORKERS = 4, BATCHES = 10 };

static const char name[] = "example-histogram";

/* Returns the sum of two random numbers, so that the middle bins get the most samples. */
static uint32_t sample(uint64_t *seed)
{
    uint32_t first = draw(seed, BINS / 2);
    return first + draw(seed, BINS / 2 + 1);
}

static bool count(int worker, gpureduce_client *client, const gpureduce_array *histogram)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_HISTOGRAM, GPUREDUCE_SUM);
    job.flags = GPUREDUCE_ACCUMULATE;
    job.lo = 0;
    job.hi = BINS;
    job.out = *histogram;
    float *samples = host_array(client, GPUREDUCE_F32, SAMPLES, 1, &job.x);
    uint64_t seed = (uint64_t)worker;
    for (int batch = 0; batch < BATCHES; batch++) {
        for (int i = 0; i < SAMPLES; i++)
            samples[i] = (float)sample(&seed) + 0.5F;
        check(gpureduce_call(client, &job));
    }
    return true;
}

int main(void)
{
    gpureduce_client *client = NULL;
    /* An array with no memory is put as zeros. */
    gpureduce_array histogram = gpureduce_array_at(NULL, GPUREDUCE_I64, BINS, 1);
    check(gpureduce_connect(NULL, &client));
    check(gpureduce_put(client, name, &histogram, 0));
    check(gpureduce_open(client, name, &histogram));

    bool right = in_workers(WORKERS, client, &histogram, count);
    int64_t counts[BINS];
    check(gpureduce_get(client, &histogram, counts, GPUREDUCE_RESET));
    check(gpureduce_remove(client, name));
    gpureduce_close(client);

    int64_t expected[BINS] = {0};
    for (int worker = 0; worker < WORKERS; worker++) {
        uint64_t seed = (uint64_t)worker;
        for (int i = 0; i < BATCHES * SAMPLES; i++)
            expected[sample(&seed)]++;
    }
    right = right && memcmp(counts, expected, sizeof counts) == 0;
    for (int bin = 0; bin < BINS; bin++)
        printf("%2d %lld\n", bin, (long long)counts[bin]);
    printf("%d workers counted %d samples into one histogram: %s\n", WORKERS,
           WORKERS * BATCHES * SAMPLES, right ? "all right" : "WRONG");
    return right ? 0 : 1;
}
