/* test-nth-call daemon|start|client: fails the Nth call of a kind, for N = 1, 2, ... until a run
 * makes fewer. The calls are those of a serving daemon, of a starting one, or of the library.
 *
 * Whatever fails, nothing may crash, hang or answer wrongly, everything must work once calls
 * succeed again, and all that was taken must be given back.
 */
#include "tests/faults/census.h"
#include "tests/faults/inject.h"
#include "tests/faults/workload.h"

#include <err.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct sweep {
    const char *name;
    gr_call_kind kind;
    bool lasting;
} sweep;

static const sweep sweeps[] = {{"allocation", GR_ALLOCATION, false},
                               {"allocation and all after it", GR_ALLOCATION, true},
                               {"system call", GR_SYSTEM_CALL, false},
                               {"back-end call", GR_BACKEND_CALL, false}};

/* Without spinning, a run makes nearly the same calls each time. */
static const char *const settings[] = {"--quiet",
                                       "--spin-us=0",
                                       "--threads=2",
                                       "--max-requests=64",
                                       "--max-connections=8",
                                       "--max-prepared-jobs=8",
                                       NULL};

static gr_switchboard *board;
static const sweep *current;
static long nth;

static void say_where(void)
{
    if (current)
        dprintf(STDERR_FILENO, "that was with %s %ld (%s) failing\n", current->name, nth,
                board->first_failed);
}

static void on_overdue(int number)
{
    (void)number;
    dprintf(STDERR_FILENO, "the run hangs\n");
    say_where();
    _exit(1);
}

static void arm(void)
{
    board->failures = 0;
    board->kind = current->kind;
    board->lasting = current->lasting;
    board->countdown = nth;
}

static void disarm(void)
{
    board->lasting = false;
    board->countdown = 0;
}

static void expect_held(const long *wanted)
{
    static const char *const names[] = {"heap blocks", "mapped pages", "back-end objects"};
    for (int i = 0; i < GR_HOLDINGS; i++)
        if (board->held[i] != wanted[i])
            errx(1, "%ld %s were not given back", board->held[i] - wanted[i], names[i]);
}

static void judge(gpureduce_status status)
{
    if (status != GPUREDUCE_OK && (!board->failures || !*gpureduce_last_error()))
        gr_must(status, "an error without a cause or a message");
}

/* A typical run, on the socket and on rings. It goes on after errors, as a real client would. */
static void typical_run(const gr_test_daemon *daemon, gr_workload works[2])
{
    for (int rings = 0; rings < 2; rings++) {
        gr_workload *work = &works[rings];
        gpureduce_options options = {.size = sizeof options,
                                     .flags = GPUREDUCE_NO_SPIN | (rings ? 0 : GPUREDUCE_NO_RINGS),
                                     .socket = daemon->socket};
        gpureduce_status status = gr_workload_open(work, &options, 1 + (uint64_t)rings);
        judge(status);
        if (status == GPUREDUCE_OK && rings)
            gpureduce_fd(work->client);
        for (gr_exercise exercise = 0; status == GPUREDUCE_OK && exercise < GR_EXERCISES;
             exercise++)
            judge(gr_workload_run(work, exercise));
    }
}

/* The same clients must work again. */
static void run_and_recover(const gr_test_daemon *daemon)
{
    gr_workload works[2];
    arm();
    typical_run(daemon, works);
    disarm();
    for (int i = 0; i < 2; i++) {
        /* The first exercise may be the one to learn that the connection was dropped. */
        if (works[i].buffer && gr_workload_run(&works[i], GR_SUM) != GPUREDUCE_OK)
            gr_must(gr_workload_run(&works[i], GR_SUM), "after the failure");
        gr_workload_close(&works[i]);
    }
}

static void fail_in_daemon(void)
{
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, settings);
    gr_census before = gr_census_at_rest(&daemon);
    run_and_recover(&daemon);
    gr_census after = gr_census_at_rest(&daemon);
    if (after.descriptors != before.descriptors)
        errx(1, "the daemon has %ld descriptors, not %ld", after.descriptors, before.descriptors);
    gr_test_daemon_stop(&daemon);
    expect_held((long[GR_HOLDINGS]){0});
}

static gr_test_daemon bystander;

static void fail_in_client(void)
{
    long held[GR_HOLDINGS];
    long descriptors = gr_count_descriptors(getpid());
    for (int i = 0; i < GR_HOLDINGS; i++)
        held[i] = board->held[i];
    run_and_recover(&bystander);
    expect_held(held);
    if (gr_count_descriptors(getpid()) != descriptors)
        errx(1, "the library left a descriptor open");
    gr_census_at_rest(&bystander);
}

/* The daemon starts, finds its standard input at an end, and stops. */
static void fail_at_start(void)
{
    char program[PATH_MAX];
    char socket[PATH_MAX];
    const char *folder = getenv("GPUREDUCE_BIN");
    snprintf(program, sizeof program, "%s/gpureduced-faulty", folder ? folder : ".");
    snprintf(socket, sizeof socket, "%s/starting.sock", bystander.folder);
    const char *words[] = {program,         "--socket",       socket,
                           "--backend=cpu", "--exit-with-fd", "0",
                           "--threads=2",   "--quiet",        NULL};
    int ends[2];
    pid_t pid = 0;
    int status = 0;
    posix_spawn_file_actions_t actions;
    if (pipe(ends) != 0 || close(ends[1]) != 0)
        err(1, "cannot make a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
    arm();
    if (posix_spawn(&pid, program, &actions, NULL, (char *const *)words, environ) != 0 ||
        waitpid(pid, &status, 0) != pid)
        errx(1, "cannot run %s", program);
    disarm();
    posix_spawn_file_actions_destroy(&actions);
    close(ends[0]);
    if (!WIFEXITED(status) || WEXITSTATUS(status) > (board->failures ? 2 : 0))
        errx(1, "the daemon ended with wait status %#x", (unsigned)status);
    if (access(socket, F_OK) == 0)
        errx(1, "the daemon left its socket behind");
    expect_held((long[GR_HOLDINGS]){0});
}

int main(int argc, char **argv)
{
    const char *where = argc == 2 ? argv[1] : "";
    void (*run)(void) = strcmp(where, "daemon") == 0   ? fail_in_daemon
                        : strcmp(where, "start") == 0  ? fail_at_start
                        : strcmp(where, "client") == 0 ? fail_in_client
                                                       : NULL;
    if (!run)
        errx(2, "usage: %s daemon|start|client", argv[0]);
    /* A GPU takes too long to start so many times. */
    setenv("GPUREDUCE_TEST_BACKEND", "cpu", 1);
    gr_test_daemon_start(&bystander, settings);
    board = run == fail_in_client ? gr_board : gr_use_faulty_daemon();
    atexit(say_where);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_overdue}, NULL);

    size_t count = sizeof sweeps / sizeof *sweeps - (run == fail_in_client);
    for (current = sweeps; current < sweeps + count; current++) {
        nth = 0;
        do {
            nth++;
            alarm(GR_PATIENCE_SECONDS + 5);
            run();
        } while (board->failures);
        if (nth == 1)
            errx(1, "no call was made to fail");
        printf("%s: each %s, 1 to %ld\n", where, current->name, nth - 1);
    }
    current = NULL;
    gr_test_daemon_stop(&bystander);
    return 0;
}
