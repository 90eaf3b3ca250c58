#include "tests/faults/crowd.h"

#include "tests/faults/census.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NAP_US = 2000, NICENESS = 10 };

void *gr_shared_memory(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "cannot map shared memory");
    return memory;
}

pid_t gr_fork_client(void)
{
    pid_t parent = getpid();
    fflush(NULL);
    pid_t pid = fork();
    if (pid < 0)
        err(1, "cannot fork");
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(1);
    if (nice(NICENESS) == -1)
        warn("cannot lower the priority");
    return 0;
}

static void check_answers(gr_crowd *crowd, const gr_test_daemon *daemon, unsigned number)
{
    gpureduce_options options = {.size = sizeof options,
                                 .flags = number % 2 ? GPUREDUCE_NO_RINGS : 0,
                                 .socket = daemon->socket,
                                 .label = "checker"};
    gr_workload work;
    gr_must(gr_workload_open(&work, &options, 1 + number), "a checker's connection");
    while (!crowd->leaving) {
        gpureduce_status status = gr_workload_round(&work, crowd->end);
        if (status == GPUREDUCE_OK) {
            crowd->rounds[number]++;
            continue;
        }
        if (!(crowd->excused >> status & 1))
            gr_must(status, "a checker");
        crowd->errors[status]++;
        usleep(NAP_US);
    }
    gr_workload_close(&work);
}

gr_crowd *gr_crowd_start(const gr_test_daemon *daemon, unsigned count, gr_exercise end,
                         uint32_t excused)
{
    gr_crowd *crowd = gr_shared_memory(sizeof *crowd);
    crowd->count = count;
    crowd->end = end;
    crowd->excused = excused;
    for (unsigned i = 0; i < count; i++) {
        pid_t pid = gr_fork_client();
        if (pid == 0) {
            check_answers(crowd, daemon, i);
            _exit(0);
        }
        crowd->pids[i] = pid;
    }
    return crowd;
}

/* Whether the client has left, which it may do only when asked, and with status 0. */
static bool has_left(const gr_crowd *crowd, unsigned number, double deadline)
{
    int status = 0;
    if (waitpid(crowd->pids[number], &status, WNOHANG) == 0) {
        if (gr_seconds() > deadline)
            errx(1, "checker %u hangs after %ld rounds", number, crowd->rounds[number]);
        usleep(NAP_US);
        return false;
    }
    if (status != 0 || !crowd->leaving)
        errx(1, "checker %u ended with wait status %#x", number, (unsigned)status);
    return true;
}

void gr_crowd_await_round(gr_crowd *crowd)
{
    long before[GR_MOST_CHECKERS];
    unsigned count = crowd->count;
    double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
    for (unsigned i = 0; i < count; i++)
        before[i] = crowd->rounds[i];
    /* The round that is under way does not count. */
    for (unsigned i = 0; i < count; i++)
        while (crowd->rounds[i] < before[i] + 2)
            has_left(crowd, i, deadline);
}

void gr_crowd_stop(gr_crowd *crowd)
{
    double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
    long rounds = 0;
    crowd->leaving = true;
    for (unsigned i = 0; i < crowd->count; i++) {
        while (!has_left(crowd, i, deadline))
            continue;
        rounds += crowd->rounds[i];
    }
    printf("%u checkers: %ld rounds, no wrong answer", crowd->count, rounds);
    for (int status = 0; status < GR_STATUSES; status++)
        if (crowd->errors[status])
            printf(", %ld %s", crowd->errors[status], gpureduce_status_name(status));
    printf("\n");
    munmap(crowd, sizeof *crowd);
}
