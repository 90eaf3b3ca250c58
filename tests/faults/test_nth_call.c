/* test-nth-call daemon|start|replace|inherit|client: fails the Nth call of each function, for
 * N = 1, 2, ... until a run makes fewer. The calls are those of a serving daemon; of one that
 * starts on a new socket, a stale one or one from systemd; or of the library. Counting by function
 * reaches a call that is made once, however much the number of reads and waits before it varies.
 *
 * Whatever fails, nothing may crash, hang or answer wrongly, everything must work once calls
 * succeed again, and all that was taken must be given back.
 */
#include "proto/transport/socket.h"
#include "tests/faults/inject.h"
#include "tests/faults/usage.h"
#include "tests/faults/workload.h"

#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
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
static const char *const settings[] = {
    "--quiet",           "--spin-us=0",         "--hello-ms=600000",     "--threads=2",
    "--max-requests=64", "--max-connections=8", "--max-prepared-jobs=8", NULL};

static gr_injector *injector;
static const sweep *current;
static long nth;

static void say_where(void)
{
    if (current)
        dprintf(STDERR_FILENO, "that was with %s %ld (%s) failing\n", current->name, nth,
                injector->first_failed);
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
    injector->failures = 0;
    injector->kind = current->kind;
    injector->lasting = current->lasting;
    injector->countdown = nth;
}

static void disarm(void)
{
    injector->lasting = false;
    injector->countdown = 0;
}

static bool has_failed(const char *call)
{
    return injector->failures && strcmp(injector->first_failed, call) == 0;
}

static void expect_held(const long *wanted)
{
    static const char *const names[] = {"heap blocks", "mapped pages", "back-end objects"};
    for (int i = 0; i < GR_HOLDINGS; i++)
        if (injector->held[i] != wanted[i])
            errx(1, "%ld %s were not given back", injector->held[i] - wanted[i], names[i]);
}

static void judge(gpureduce_status status)
{
    if (status != GPUREDUCE_OK && (!injector->failures || !*gpureduce_last_error()))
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

/* A client that comes and goes, so that the calls which end a connection are failed too. */
static void connect_and_leave(const gr_test_daemon *daemon)
{
    gpureduce_options options = {.size = sizeof options, .socket = daemon->socket};
    gr_workload work;
    judge(gr_workload_open(&work, &options, 3));
    gr_workload_close(&work);
}

/* The same clients must work again. */
static void run_and_recover(const gr_test_daemon *daemon)
{
    gr_workload works[2];
    connect_and_leave(daemon);
    typical_run(daemon, works);
    disarm();
    for (int i = 0; i < 2; i++) {
        /* The first exercise may be the one to learn that the connection was dropped. */
        if (works[i].buffer && gr_workload_run(&works[i], GR_SUM) != GPUREDUCE_OK)
            gr_must(gr_workload_run(&works[i], GR_SUM), "after the failure");
        gr_workload_close(&works[i]);
    }
}

static int new_socket(const char *path, struct sockaddr_un *address)
{
    gr_error error;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || gr_socket_address(path, address, &error) != GPUREDUCE_OK)
        err(1, "cannot make a socket for %s", path);
    return fd;
}

/* Sends a descriptor that the daemon has to close, and waits to be dropped. */
static void send_nonsense(const gr_test_daemon *daemon)
{
    struct sockaddr_un address;
    int fd = new_socket(daemon->socket, &address);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "cannot connect");
    if (gr_packet_send(fd, "?", 1, STDERR_FILENO) == 0)
        while (recv(fd, &(char){0}, 1, 0) > 0)
            continue;
    close(fd);
}

static void fail_in_daemon(void)
{
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, settings);
    gr_daemon_usage before = gr_usage_when_idle(&daemon);
    arm();
    send_nonsense(&daemon);
    run_and_recover(&daemon);
    gr_daemon_usage after = gr_usage_when_idle(&daemon);
    if (after.descriptors != before.descriptors)
        errx(1, "the daemon has %ld descriptors, not %ld", after.descriptors, before.descriptors);
    gr_test_daemon_stop(&daemon);
    expect_held((long[GR_HOLDINGS]){0});
}

static gr_test_daemon healthy_daemon;

static void fail_in_client(void)
{
    long held[GR_HOLDINGS];
    long descriptors = gr_count_descriptors(getpid());
    for (int i = 0; i < GR_HOLDINGS; i++)
        held[i] = injector->held[i];
    arm();
    run_and_recover(&healthy_daemon);
    expect_held(held);
    if (gr_count_descriptors(getpid()) != descriptors)
        errx(1, "the library left a descriptor open");
    gr_usage_when_idle(&healthy_daemon);
}

/* Executes a daemon that starts, sees end of file on its standard input, and stops. */
static void become_daemon(const char *path, int listener)
{
    enum { SYSTEMD_FD = 3 };
    char text[PATH_MAX];
    int ends[2];
    if (pipe(ends) != 0 || close(ends[1]) != 0 || dup2(ends[0], STDIN_FILENO) < 0)
        _exit(127);
    if (listener >= 0) {
        snprintf(text, sizeof text, "%d", (int)getpid());
        setenv("LISTEN_PID", text, 1);
        setenv("LISTEN_FDS", "1", 1);
        dup2(listener, SYSTEMD_FD);
        fcntl(SYSTEMD_FD, F_SETFD, 0);
    }
    const char *folder = getenv("GPUREDUCE_BIN");
    snprintf(text, sizeof text, "%s/gpureduced-faulty", folder ? folder : ".");
    execl(text, text, "--socket", path, "--backend=cpu", "--exit-with-fd=0", "--quiet", NULL);
    _exit(127);
}

typedef enum socket_kind { NEW_SOCKET, STALE_SOCKET, INHERITED_SOCKET } socket_kind;

static void start_and_stop(socket_kind kind)
{
    char path[PATH_MAX];
    struct sockaddr_un address;
    snprintf(path, sizeof path, "%s/starting.sock", healthy_daemon.folder);
    int fd = new_socket(path, &address);
    if ((kind != NEW_SOCKET && bind(fd, (struct sockaddr *)&address, sizeof address) != 0) ||
        (kind == INHERITED_SOCKET && listen(fd, 1) != 0))
        err(1, "cannot make %s", path);
    int status = 0;
    arm();
    pid_t pid = fork();
    if (pid == 0)
        become_daemon(path, kind == INHERITED_SOCKET ? fd : -1);
    if (pid < 0 || waitpid(pid, &status, 0) != pid)
        err(1, "cannot run the daemon");
    disarm();
    close(fd);
    if (!WIFEXITED(status) || WEXITSTATUS(status) > (injector->failures ? 2 : 0))
        errx(1, "the daemon ended with wait status %#x", (unsigned)status);
    expect_held((long[GR_HOLDINGS]){0});

    /* A daemon that cannot check that the socket is still its own, or cannot remove it, leaves it
     * for the next daemon to replace. A daemon that fails to start may leave the stale socket that
     * it found. */
    bool left = unlink(path) == 0;
    bool excused = status == 0 ? has_failed("lstat") || has_failed("unlink") : kind == STALE_SOCKET;
    if (kind == INHERITED_SOCKET ? !left : left && !excused)
        errx(1, left ? "the daemon left its socket behind" : "the daemon removed systemd's socket");
}

static void fail_at_start(void)
{
    start_and_stop(NEW_SOCKET);
}

static void fail_in_replacing(void)
{
    start_and_stop(STALE_SOCKET);
}

static void fail_in_inheriting(void)
{
    start_and_stop(INHERITED_SOCKET);
}

/* Picks a function that has not been swept yet, fails each of its calls in turn, and returns how
 * many there were. */
static long sweep_next_function(void (*run)(void))
{
    injector->function[0] = '\0';
    for (nth = 1;; nth++) {
        alarm(GR_PATIENCE_SECONDS + 5);
        run();
        if (!injector->failures)
            return nth - 1;
        memcpy(injector->function, injector->first_failed, sizeof injector->function);
    }
}

static void sweep_functions(const char *where, void (*run)(void))
{
    size_t length = (size_t)snprintf(injector->passed, sizeof injector->passed, " ");
    long total = 0;
    for (long calls; (calls = sweep_next_function(run)); total += calls)
        length += (size_t)snprintf(injector->passed + length, sizeof injector->passed - length,
                                   "%s ", injector->function);
    if (!total)
        errx(1, "no call was made to fail");
    printf("%s: each %s, %ld in all:%s\n", where, current->name, total, injector->passed);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } places[] = {{"daemon", fail_in_daemon},
                  {"start", fail_at_start},
                  {"replace", fail_in_replacing},
                  {"inherit", fail_in_inheriting},
                  {"client", fail_in_client}};
    const char *where = argc == 2 ? argv[1] : "";
    void (*run)(void) = NULL;
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        run = strcmp(where, places[i].name) == 0 ? places[i].run : run;
    if (!run)
        errx(2, "usage: %s daemon|start|replace|inherit|client", argv[0]);
    /* A GPU takes too long to start so many times. */
    setenv("GPUREDUCE_TEST_BACKEND", "cpu", 1);
    gr_test_daemon_start(&healthy_daemon, settings);
    injector = run == fail_in_client ? gr_own_injector : gr_use_faulty_daemon();
    atexit(say_where);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_overdue}, NULL);

    size_t count = sizeof sweeps / sizeof *sweeps - (run == fail_in_client);
    for (current = sweeps; current < sweeps + count; current++)
        sweep_functions(where, run);
    current = NULL;
    gr_test_daemon_stop(&healthy_daemon);
    return 0;
}
