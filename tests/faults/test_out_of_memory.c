/* Running out of device memory fails the request that asked, and no other. Quotas are set out of
 * the way. A GPU is really filled; the CPU back end gets a limit on scratch memory instead. */
#include "tests/faults/census.h"
#include "tests/faults/crowd.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { ENTRIES = 1 << 24, GROUPS = 1 << 21, LEAST_PIECE = 8 << 20, MOST_PIECES = 256 };

static void expect(gpureduce_status wanted, const char *what, gpureduce_status status)
{
    if (status != wanted)
        errx(1, "%s gave %s: %s", what, gpureduce_status_name(status),
             status ? gpureduce_last_error() : "it should have run out of memory");
    printf("%s: %s\n", what, gpureduce_last_error());
}

/* It has to sort its index, in far more scratch memory than LEAST_PIECE. */
static gpureduce_job hungry_job(gpureduce_client *client)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_SCATTER, GPUREDUCE_STD);
    job.flags = GPUREDUCE_DETERMINISTIC;
    gr_must(gpureduce_array_new(client, GPUREDUCE_DEVICE, GPUREDUCE_F32, ENTRIES, 1, &job.x), "x");
    gr_must(gpureduce_array_new(client, GPUREDUCE_DEVICE, GPUREDUCE_I32, ENTRIES, 1, &job.index),
            "index");
    gr_must(gpureduce_array_new(client, GPUREDUCE_DEVICE, GPUREDUCE_F32, GROUPS, 1, &job.out),
            "out");
    return job;
}

static void fill_device(gpureduce_client *hog, uint64_t bytes)
{
    uint64_t taken = 0;
    for (int pieces = 0; bytes >= LEAST_PIECE && pieces < MOST_PIECES;) {
        gpureduce_buffer *piece = NULL;
        gpureduce_status status = gpureduce_buffer_new(hog, GPUREDUCE_DEVICE, bytes, &piece);
        if (status == GPUREDUCE_NO_MEMORY) {
            bytes /= 2;
            continue;
        }
        gr_must(status, "filling the device");
        taken += bytes;
        pieces++;
    }
    printf("%" PRIu64 " MiB filled the device\n", taken >> 20);
}

int main(void)
{
    bool gpu = strcmp(gr_test_backend(), "cuda") == 0;
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, (const char *[]){"--quiet", "--max-device-bytes=1024T",
                                                   "--max-device-bytes-per-user=1024T",
                                                   "--max-device-bytes-per-connection=1024T",
                                                   gpu ? NULL : "--max-scratch-bytes=16M", NULL});
    gr_crowd *crowd = gr_crowd_start(&daemon, 2, GR_EXERCISES_WITHOUT_MEMORY, 0);
    gr_crowd_await_round(crowd);

    gpureduce_client *client = gr_test_connect(&daemon, 0);
    gpureduce_client *hog = gr_test_connect(&daemon, 0);
    gpureduce_info info = {.size = sizeof info};
    gpureduce_buffer *huge = NULL;
    gr_must(gpureduce_get_info(client, &info), "asking for the device's size");
    /* The CPU's device is a tenth of the memory that it can be told to use. */
    uint64_t all_memory = gpu ? info.device_bytes : 10 * info.device_bytes;
    expect(GPUREDUCE_NO_MEMORY, "twice the memory",
           gpureduce_buffer_new(client, GPUREDUCE_DEVICE, 2 * all_memory, &huge));
    gpureduce_job job = hungry_job(client);
    double own_bytes = gr_test_counter(client, "gpureduce_device_bytes");
    if (gpu)
        fill_device(hog, info.device_bytes / 2);
    expect(gpu ? GPUREDUCE_NO_MEMORY : GPUREDUCE_LIMIT, "a job's scratch",
           gpureduce_call(client, &job));
    gr_crowd_await_round(crowd);

    gpureduce_close(hog);
    for (double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
         gr_test_counter(client, "gpureduce_device_bytes") > own_bytes; usleep(1000))
        if (gr_seconds() > deadline)
            errx(1, "the memory of a closed connection is still held");
    if (gpu)
        gr_must(gpureduce_call(client, &job), "the same job, with room");
    gpureduce_close(client);
    gr_workload_prove(&daemon);
    gr_crowd_stop(crowd);
    gr_census_at_rest(&daemon);
    gr_test_daemon_stop(&daemon);
    return 0;
}
