/* Running out of device memory must fail only the request that asked for it. The quotas are set too
 * high to matter. A GPU is really filled, and the CPU back end gets a limit on scratch memory
 * instead. */
#include "tests/faults/checkers.h"
#include "tests/faults/usage.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ENTRIES = 1 << 24, MIN_PIECE = 8 << 20, MAX_PIECES = 256 };

static void fill_device(gpureduce_client *hog, uint64_t bytes)
{
    uint64_t taken = 0;
    for (int pieces = 0; bytes >= MIN_PIECE && pieces < MAX_PIECES;) {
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
    gr_checkers *checkers = gr_checkers_start(&daemon, 2, GR_EXERCISES_WITHOUT_MEMORY, 0);
    gr_checkers_await_round(checkers);

    gpureduce_client *client = gr_test_connect(&daemon, 0);
    gpureduce_client *hog = gr_test_connect(&daemon, 0);
    gpureduce_info info = {.size = sizeof info};
    gpureduce_buffer *huge = NULL;
    gr_must(gpureduce_get_info(client, &info), "asking for the device's size");
    /* The CPU's device is a tenth of the memory that it can be told to use. */
    uint64_t all_memory = gpu ? info.device_bytes : 10 * info.device_bytes;
    gr_test_expect(gpureduce_buffer_new(client, GPUREDUCE_DEVICE, 2 * all_memory, &huge),
                   GPUREDUCE_NO_MEMORY, "twice the memory");
    gpureduce_job job = gr_large_scratch_job(client, ENTRIES);
    double own_bytes = gr_test_counter(client, "gpureduce_device_bytes");
    if (gpu)
        fill_device(hog, info.device_bytes / 2);
    gr_test_expect(gpureduce_call(client, &job), gpu ? GPUREDUCE_NO_MEMORY : GPUREDUCE_LIMIT,
                   "a job's scratch");
    gr_checkers_await_round(checkers);

    gpureduce_close(hog);
    gr_test_await_counter(client, "gpureduce_device_bytes", own_bytes);
    if (gpu)
        gr_must(gpureduce_call(client, &job), "the same job, with room");
    gpureduce_close(client);
    gr_workload_prove(&daemon);
    gr_checkers_stop(checkers);
    gr_usage_when_idle(&daemon);
    gr_test_daemon_stop(&daemon);
    return 0;
}
