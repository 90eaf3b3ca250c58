#include "tests/faults/checkers.h"

#include "tests/faults/usage.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAUSE_US = 2000, NICENESS = 10 };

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

static void check_answers(gr_checkers *checkers, const gr_test_daemon *daemon, unsigned number)
{
    gpureduce_options options = {.size = sizeof options,
                                 .flags = number % 2 ? GPUREDUCE_NO_RINGS : 0,
                                 .socket = daemon->socket,
                                 .label = "checker"};
    gr_workload work;
    gr_must(gr_workload_open(&work, &options, 1 + number), "a checker's connection");
    while (!checkers->stopping) {
        gpureduce_status status = gr_workload_round(&work, checkers->end);
        if (status == GPUREDUCE_OK) {
            checkers->rounds[number]++;
            continue;
        }
        if (!(checkers->excused >> status & 1))
            gr_must(status, "a checker");
        checkers->errors[status]++;
        usleep(PAUSE_US);
    }
    gr_workload_close(&work);
}

gr_checkers *gr_checkers_start(const gr_test_daemon *daemon, unsigned count, gr_exercise end,
                               uint32_t excused)
{
    gr_checkers *checkers = gr_shared_memory(sizeof *checkers);
    checkers->count = count;
    checkers->end = end;
    checkers->excused = excused;
    for (unsigned i = 0; i < count; i++) {
        pid_t pid = gr_fork_client();
        if (pid == 0) {
            check_answers(checkers, daemon, i);
            _exit(0);
        }
        checkers->pids[i] = pid;
    }
    return checkers;
}

/* Returns true if the checker has exited. It fails the test unless the checker was asked to stop
 * and had status 0. */
static bool has_exited(const gr_checkers *checkers, unsigned number, double deadline)
{
    int status = 0;
    if (waitpid(checkers->pids[number], &status, WNOHANG) == 0) {
        if (gr_seconds() > deadline)
            errx(1, "checker %u hangs after %ld rounds", number, checkers->rounds[number]);
        usleep(PAUSE_US);
        return false;
    }
    if (status != 0 || !checkers->stopping)
        errx(1, "checker %u ended with wait status %#x", number, (unsigned)status);
    return true;
}

void gr_checkers_await_round(gr_checkers *checkers)
{
    long before[GR_MAX_CHECKERS];
    unsigned count = checkers->count;
    double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
    for (unsigned i = 0; i < count; i++)
        before[i] = checkers->rounds[i];
    /* The round that is under way does not count. */
    for (unsigned i = 0; i < count; i++)
        while (checkers->rounds[i] < before[i] + 2)
            has_exited(checkers, i, deadline);
}

void gr_checkers_stop(gr_checkers *checkers)
{
    double deadline = gr_seconds() + GR_PATIENCE_SECONDS;
    long rounds = 0;
    checkers->stopping = true;
    for (unsigned i = 0; i < checkers->count; i++) {
        while (!has_exited(checkers, i, deadline))
            continue;
        rounds += checkers->rounds[i];
    }
    printf("%u checkers: %ld rounds, no wrong answer", checkers->count, rounds);
    for (int status = 0; status < GR_STATUSES; status++)
        if (checkers->errors[status])
            printf(", %ld %s", checkers->errors[status], gpureduce_status_name(status));
    printf("\n");
    munmap(checkers, sizeof *checkers);
}
