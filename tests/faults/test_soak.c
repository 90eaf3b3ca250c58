/* test-soak [CHECKERS BAD_CLIENTS AT_ONCE SECONDS [SEED]]
 *
 * Some clients check every answer, and must meet no error, while a stream of others misbehave and
 * are killed at random. Afterwards the daemon must hold no more than it did before.
 *
 * Scratch memory must return to what the new daemon had. Other memory is first measured after a
 * short soak, so that the baseline includes whatever is allocated once and kept. A later soak can
 * still reach a new peak, for example of requests in flight, but only a leak grows every time. The
 * test therefore passes as soon as one of a few soaks shows no growth. */
#include "server/backend/backend.h"
#include "tests/faults/checkers.h"
#include "tests/faults/misbehaviour.h"
#include "tests/faults/usage.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The heap's fragmentation varies a little between soaks. The GPU's memory gets no such slack. */
enum { HOST_SLACK_KIB = 512, MAX_SOAKS = 5 };
enum { MAX_AT_ONCE = 1024, WARM_UP_SHARE = 5 };

typedef struct settings {
    unsigned checkers, bad_clients, at_once, seconds, seed;
} settings;

typedef struct bad_clients {
    const gr_test_daemon *daemon;
    gr_random random;
    atomic_long *repeats;
    unsigned started, alive;
    struct {
        pid_t pid;
        unsigned misbehaviour;
        double kill_at;
    } places[MAX_AT_ONCE];
} bad_clients;

static void start_bad_client(bad_clients *group, unsigned place, double lifetime)
{
    unsigned misbehaviour = group->started++ % GR_MISBEHAVIOURS;
    gr_bad_client bad = {
        group->daemon, {gr_random_next(&group->random)}, &group->repeats[misbehaviour]};
    pid_t pid = gr_fork_client();
    if (pid == 0) {
        gr_misbehaviours[misbehaviour].run(&bad);
        _exit(1);
    }
    group->places[place].pid = pid;
    group->places[place].misbehaviour = misbehaviour;
    group->places[place].kill_at = gr_seconds() + lifetime;
    group->alive++;
}

/* Kills a client whose time is up. It does not wait for the exit, which is slow on a busy
 * machine. */
static void kill_if_due(bad_clients *group, unsigned place)
{
    pid_t pid = group->places[place].pid;
    int status = 0;
    if (gr_seconds() < group->places[place].kill_at || kill(pid, SIGKILL) != 0 ||
        waitpid(pid, &status, WNOHANG) == 0)
        return;
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        errx(1, "a client that was to %s ended with wait status %#x",
             gr_misbehaviours[group->places[place].misbehaviour].name, (unsigned)status);
    group->places[place].pid = 0;
    group->alive--;
}

static bool all_have_acted(const bad_clients *group)
{
    for (int i = 0; i < GR_MISBEHAVIOURS; i++)
        if (!group->repeats[i])
            return false;
    return true;
}

/* On a slow machine more bad clients are started, with longer lives, until every misbehaviour has
 * happened. */
static void run_bad_clients(bad_clients *group, const settings *s)
{
    double mean_life = (double)s->seconds * s->at_once / s->bad_clients;
    double deadline = gr_seconds() + s->seconds + GR_PATIENCE_SECONDS;
    for (bool more = true; more || group->alive; usleep(1000)) {
        for (unsigned place = 0; place < s->at_once; place++) {
            /* The share is squared below, so that many clients die while they are still
             * connecting. */
            double share = gr_random_unit(&group->random);
            unsigned lap = 1 + group->started / s->bad_clients;
            more = group->started < s->bad_clients || !all_have_acted(group);
            if (group->places[place].pid)
                kill_if_due(group, place);
            else if (more)
                start_bad_client(group, place, 3 * share * share * mean_life * lap);
        }
        if (gr_seconds() > deadline)
            errx(1, "only %u of %u misbehaving clients ran in time", group->started,
                 s->bad_clients);
    }
}

static void soak(const gr_test_daemon *daemon, const settings *s)
{
    static bad_clients group;
    group = (bad_clients){.daemon = daemon,
                          .random = {s->seed},
                          .repeats = gr_shared_memory(GR_MISBEHAVIOURS * sizeof *group.repeats)};
    gr_checkers *checkers = gr_checkers_start(daemon, s->checkers, GR_EXERCISES, 0);
    run_bad_clients(&group, s);
    gr_checkers_await_round(checkers);
    gr_checkers_stop(checkers);
    printf("%u others were killed:", group.started);
    for (int i = 0; i < GR_MISBEHAVIOURS; i++)
        printf("%s %s x%ld", i ? "," : "", gr_misbehaviours[i].name, group.repeats[i]);
    printf("\n");
}

/* Returns the memory in use on all GPUs together, as the driver reports it. */
static long gpu_mib(void)
{
    /* NOLINTNEXTLINE(cert-env33-c): the command is fixed. */
    FILE *output = popen("nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits", "re");
    long total = 0;
    for (char line[64]; output && fgets(line, sizeof line, output);)
        total += strtol(line, NULL, 10);
    if (!output || pclose(output) != 0)
        errx(1, "nvidia-smi did not report the memory in use");
    return total;
}

typedef struct holdings {
    gr_daemon_usage usage;
    long gpu_mib;
} holdings;

static holdings holdings_when_idle(const gr_test_daemon *daemon, double first_scratch)
{
    gr_usage_when_idle(daemon);
    gpureduce_client *client = gr_test_connect(daemon, GPUREDUCE_NO_RINGS | GPUREDUCE_NO_SPIN);
    gr_test_await_counter(client, "gpureduce_scratch_bytes", first_scratch);
    gpureduce_close(client);
    holdings held = {.usage = gr_usage_when_idle(daemon)};
    if (strcmp(gr_test_backend(), "cuda") == 0) {
        /* Freed graphs leave memory in the driver's pool until it is trimmed, and no counter shows
         * that. */
        sleep(GR_SCRATCH_IDLE_MS / 1000 + 1);
        held.gpu_mib = gpu_mib();
    }
    return held;
}

static bool compare(const char *what, long before, long after, long slack)
{
    bool good = after <= before + slack;
    printf("%-16s %8ld before, %8ld after%s\n", what, before, after, good ? "" : ": it grew");
    return good;
}

/* Returns true if the memory has not grown. Growth in anything else fails the test at once. */
static bool judge(const holdings *before, const holdings *after)
{
    /* A sanitizer keeps freed memory, and looks for leaks itself. */
    const char *sanitizers = getenv("GPUREDUCE_SANITIZE");
    if (!compare("descriptors", before->usage.descriptors, after->usage.descriptors, 0) ||
        !compare("mapped memfds", 0, after->usage.shared_mappings, 0))
        errx(1, "the daemon kept something of its clients'");
    bool still = (sanitizers && *sanitizers) || compare("resident KiB", before->usage.resident_kib,
                                                        after->usage.resident_kib, HOST_SLACK_KIB);
    return (!after->gpu_mib || compare("GPU MiB", before->gpu_mib, after->gpu_mib, 0)) && still;
}

static settings parse(int argc, char **argv)
{
    settings s = {.checkers = 4, .bad_clients = 60, .at_once = 8, .seconds = 2, .seed = 1};
    unsigned *fields[] = {&s.checkers, &s.bad_clients, &s.at_once, &s.seconds, &s.seed};
    for (int i = 1; i < argc && i <= 5; i++)
        *fields[i - 1] = (unsigned)strtoul(argv[i], NULL, 10);
    if ((argc != 1 && argc != 5 && argc != 6) || s.checkers > GR_MAX_CHECKERS || !s.bad_clients ||
        !s.at_once || s.at_once > MAX_AT_ONCE || !s.seconds)
        errx(2, "usage: %s [CHECKERS BAD_CLIENTS AT_ONCE SECONDS [SEED]]", argv[0]);
    return s;
}

int main(int argc, char **argv)
{
    settings full = parse(argc, argv);
    settings brief = {full.checkers, full.bad_clients / WARM_UP_SHARE + 1, full.at_once,
                      full.seconds / WARM_UP_SHARE + 1, ~full.seed};
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, (const char *[]){"--quiet", NULL});
    double first_scratch = gr_usage_when_idle(&daemon).scratch_bytes;
    soak(&daemon, &brief);
    holdings before = holdings_when_idle(&daemon, first_scratch);
    for (int soaks = 1;; soaks++, full.seed++) {
        soak(&daemon, &full);
        holdings after = holdings_when_idle(&daemon, first_scratch);
        if (judge(&before, &after))
            break;
        if (soaks == MAX_SOAKS)
            errx(1, "the daemon's memory grew in each of %d soaks", MAX_SOAKS);
        before = after;
    }
    gr_test_daemon_stop(&daemon);
    return 0;
}
