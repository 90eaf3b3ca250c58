/* test-recovery kill|fault|hang [CLIENTS TIMES]: ends the daemon under load and starts it again.
 * Every client must get an answer or an error that says what happened, and then work again with the
 * host buffer that it had.
 *
 *   kill   SIGKILL at a random moment
 *   fault  a sticky CUDA error; on the CPU, a back end that reports one
 *   hang   a GPU that runs nothing of the daemon's for longer than --hang-ms
 */
#include "tests/faults/checkers.h"
#include "tests/faults/inject.h"
#include "tests/faults/usage.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* NOT_FOUND is for a name that was put before the restart, and opened or removed after it. */
static const uint32_t excused = 1U << GPUREDUCE_UNREACHABLE | 1U << GPUREDUCE_DISCONNECTED |
                                1U << GPUREDUCE_OUTCOME_UNKNOWN | 1U << GPUREDUCE_RESTARTED |
                                1U << GPUREDUCE_NOT_FOUND;

/* A client that holds device memory, and whose job triggers the device fault. */
typedef struct trigger_client {
    gpureduce_client *client;
    gpureduce_array x, device;
} trigger_client;

static gpureduce_status sum_trigger_rows(const trigger_client *w)
{
    int64_t total = 0;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = w->x;
    job.out = gpureduce_array_at(&total, GPUREDUCE_I64, 1, 1);
    gpureduce_status status = gpureduce_call(w->client, &job);
    if (status == GPUREDUCE_OK && total != (int64_t)GR_TRIGGER_ROWS * (GR_TRIGGER_ROWS - 1) / 2)
        errx(1, "wrong answer: the sum is %lld", (long long)total);
    return status;
}

static trigger_client trigger_client_new(const gr_test_daemon *daemon)
{
    trigger_client w = {0};
    gpureduce_options options = {.size = sizeof options,
                                 .socket = daemon->socket,
                                 .timeout_ms = GR_PATIENCE_SECONDS * 1000L};
    gr_must(gpureduce_connect(&options, &w.client), "connecting");
    gr_must(gpureduce_array_new(w.client, GPUREDUCE_HOST, GPUREDUCE_I32, GR_TRIGGER_ROWS, 1, &w.x),
            "making x");
    gr_must(gpureduce_array_new(w.client, GPUREDUCE_DEVICE, GPUREDUCE_I32, 1, 1, &w.device),
            "making device memory");
    for (int32_t i = 0; i < GR_TRIGGER_ROWS; i++)
        ((int32_t *)w.x.data)[i] = i;
    gr_must(sum_trigger_rows(&w), "before the failure");
    return w;
}

static void trigger_device_fault(gr_test_daemon *daemon, const trigger_client *w)
{
    double start = gr_seconds();
    gr_test_expect(sum_trigger_rows(w), GPUREDUCE_DEVICE_FAULT, "the job in flight");
    printf("after %.2f s: %s\n", gr_seconds() - start, gpureduce_last_error());
    int status = gr_test_daemon_kill(daemon, 0);
    if (!WIFEXITED(status) || WEXITSTATUS(status) == 0)
        errx(1, "the daemon should exit with a failure, but its wait status is %#x",
             (unsigned)status);
    printf("after %.2f s: the daemon has exited\n", gr_seconds() - start);
}

int main(int argc, char **argv)
{
    const char *how = argc == 2 || argc == 4 ? argv[1] : "";
    gr_device_fault device_fault = strcmp(how, "fault") == 0  ? GR_ILLEGAL_ACCESS
                                   : strcmp(how, "hang") == 0 ? GR_HANG
                                                              : GR_NO_DEVICE_FAULT;
    bool gpu = strcmp(gr_test_backend(), "cuda") == 0;
    unsigned long clients = argc == 4 ? strtoul(argv[2], NULL, 10) : 6;
    unsigned long times = argc == 4 ? strtoul(argv[3], NULL, 10) : gpu ? 1 + !device_fault : 10;
    if ((!device_fault && strcmp(how, "kill") != 0) || clients > GR_MAX_CHECKERS)
        errx(2, "usage: %s kill|fault|hang [CLIENTS TIMES]", argv[0]);
    if (device_fault == GR_HANG && !gpu)
        errx(GR_TEST_SKIPPED, "skipped: only a GPU can hang");

    gr_injector *injector = device_fault ? gr_use_faulty_daemon() : NULL;
    gr_test_daemon daemon;
    gr_test_daemon_start(
        &daemon,
        (const char *[]){"--quiet", device_fault == GR_HANG ? "--hang-ms=1500" : NULL, NULL});
    /* A driver call that waits for a hung GPU can stop the loop too, and that is for the service's
     * watchdog to end. So the clients of `hang` make and free no memory. */
    gr_checkers *checkers =
        gr_checkers_start(&daemon, (unsigned)clients,
                          device_fault == GR_HANG ? GR_EXERCISES_WITHOUT_MEMORY : GR_EXERCISES,
                          excused | (device_fault ? 1U << GPUREDUCE_DEVICE_FAULT : 0));
    gr_checkers_await_round(checkers);

    for (gr_random random = {1}; times > 0; times--) {
        int32_t lost = 0;
        trigger_client w = trigger_client_new(&daemon);
        usleep(gr_random_below(&random, 20000));
        if (injector) {
            injector->device_fault = device_fault;
            trigger_device_fault(&daemon, &w);
        } else {
            gr_test_daemon_kill(&daemon, SIGKILL);
        }
        gr_test_daemon_restart(&daemon);
        gr_checkers_await_round(checkers);
        gr_must(sum_trigger_rows(&w), "after the restart");
        gr_test_expect(gpureduce_get(w.client, &w.device, &lost, 0), GPUREDUCE_RESTARTED,
                       "reading lost device memory");
        gpureduce_close(w.client);
    }
    gr_checkers_stop(checkers);
    gr_usage_when_idle(&daemon);
    gr_test_daemon_stop(&daemon);
    return 0;
}
