/* test-soak [CHECKERS RASCALS AT_ONCE SECONDS [SEED]]: some clients check every answer, and may
 * meet no error, while a stream of others misbehave and are killed at random. Afterwards the daemon
 * must hold what it held before.
 *
 * Scratch memory must be back at what the new daemon had. For the rest, a short soak comes first,
 * so that "before" includes what is made once and kept. A later one can still reach a new peak, say
 * of requests in flight, but only a leak grows every time. So the memory has a few soaks in which
 * to stand still for one.
 */
#include "server/backend/backend.h"
#include "tests/faults/census.h"
#include "tests/faults/crowd.h"
#include "tests/faults/mischief.h"

#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The heap's gaps differ a little each time. The driver's memory has no such excuse. */
enum { HOST_SLACK_KIB = 512, MOST_SOAKS = 5 };
enum { MOST_AT_ONCE = 1024, WARM_UP_SHARE = 5 };

typedef struct settings {
    unsigned checkers, rascals, at_once, seconds, seed;
} settings;

typedef struct mob {
    const gr_test_daemon *daemon;
    gr_random random;
    atomic_long *deeds;
    unsigned started, alive;
    struct {
        pid_t pid;
        unsigned mischief;
        double kill_at;
    } places[MOST_AT_ONCE];
} mob;

static void start_rascal(mob *m, unsigned place, double lifetime)
{
    unsigned mischief = m->started++ % GR_MISCHIEFS;
    gr_rascal rascal = {m->daemon, {gr_random_next(&m->random)}, &m->deeds[mischief]};
    pid_t pid = gr_fork_client();
    if (pid == 0) {
        gr_mischiefs[mischief].make(&rascal);
        _exit(1);
    }
    m->places[place].pid = pid;
    m->places[place].mischief = mischief;
    m->places[place].kill_at = gr_seconds() + lifetime;
    m->alive++;
}

/* Does not wait for it to die, which takes long on a busy machine. */
static void tend_rascal(mob *m, unsigned place)
{
    pid_t pid = m->places[place].pid;
    int status = 0;
    if (gr_seconds() < m->places[place].kill_at || kill(pid, SIGKILL) != 0 ||
        waitpid(pid, &status, WNOHANG) == 0)
        return;
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
        errx(1, "a client that was to %s ended with wait status %#x",
             gr_mischiefs[m->places[place].mischief].name, (unsigned)status);
    m->places[place].pid = 0;
    m->alive--;
}

static bool all_have_acted(const mob *m)
{
    for (int i = 0; i < GR_MISCHIEFS; i++)
        if (!m->deeds[i])
            return false;
    return true;
}

/* On a slow machine more rascals come, with longer lives, until every mischief has been done. */
static void riot(mob *m, const settings *s)
{
    double mean_life = (double)s->seconds * s->at_once / s->rascals;
    double deadline = gr_seconds() + s->seconds + GR_PATIENCE_SECONDS;
    for (bool more = true; more || m->alive; usleep(1000)) {
        for (unsigned place = 0; place < s->at_once; place++) {
            /* Squared, so that many die while they are still connecting. */
            double share = gr_random_unit(&m->random);
            unsigned lap = 1 + m->started / s->rascals;
            more = m->started < s->rascals || !all_have_acted(m);
            if (m->places[place].pid)
                tend_rascal(m, place);
            else if (more)
                start_rascal(m, place, 3 * share * share * mean_life * lap);
        }
        if (gr_seconds() > deadline)
            errx(1, "only %u of %u misbehaving clients ran in time", m->started, s->rascals);
    }
}

static void soak(const gr_test_daemon *daemon, const settings *s)
{
    static mob m;
    m = (mob){.daemon = daemon,
              .random = {s->seed},
              .deeds = gr_shared_memory(GR_MISCHIEFS * sizeof *m.deeds)};
    gr_crowd *crowd = gr_crowd_start(daemon, s->checkers, GR_EXERCISES, 0);
    riot(&m, s);
    gr_crowd_await_round(crowd);
    gr_crowd_stop(crowd);
    printf("%u others were killed:", m.started);
    for (int i = 0; i < GR_MISCHIEFS; i++)
        printf("%s %s x%ld", i ? "," : "", gr_mischiefs[i].name, m.deeds[i]);
    printf("\n");
}

/* Of all cards together, as the driver sees it. */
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
    gr_census census;
    long gpu_mib;
} holdings;

static holdings holdings_when_idle(const gr_test_daemon *daemon, double first_scratch)
{
    gr_census_at_rest(daemon);
    gpureduce_client *client = gr_test_connect(daemon, GPUREDUCE_NO_RINGS | GPUREDUCE_NO_SPIN);
    gr_test_await_counter(client, "gpureduce_scratch_bytes", first_scratch);
    gpureduce_close(client);
    holdings held = {.census = gr_census_at_rest(daemon)};
    if (strcmp(gr_test_backend(), "cuda") == 0) {
        /* No counter shows what freed captures have left with the pool until it is trimmed. */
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

/* Whether the memory has stood still. Anything else that grew ends the process. */
static bool judge(const holdings *before, const holdings *after)
{
    /* A sanitizer keeps freed memory, and looks for leaks itself. */
    const char *sanitizers = getenv("GPUREDUCE_SANITIZE");
    if (!compare("descriptors", before->census.descriptors, after->census.descriptors, 0) ||
        !compare("mapped memfds", 0, after->census.shared_mappings, 0))
        errx(1, "the daemon kept something of its clients'");
    bool still = (sanitizers && *sanitizers) || compare("resident KiB", before->census.resident_kib,
                                                        after->census.resident_kib, HOST_SLACK_KIB);
    return (!after->gpu_mib || compare("GPU MiB", before->gpu_mib, after->gpu_mib, 0)) && still;
}

static settings parse(int argc, char **argv)
{
    settings s = {.checkers = 4, .rascals = 60, .at_once = 8, .seconds = 2, .seed = 1};
    unsigned *fields[] = {&s.checkers, &s.rascals, &s.at_once, &s.seconds, &s.seed};
    for (int i = 1; i < argc && i <= 5; i++)
        *fields[i - 1] = (unsigned)strtoul(argv[i], NULL, 10);
    if ((argc != 1 && argc != 5 && argc != 6) || s.checkers > GR_MOST_CHECKERS || !s.rascals ||
        !s.at_once || s.at_once > MOST_AT_ONCE || !s.seconds)
        errx(2, "usage: %s [CHECKERS RASCALS AT_ONCE SECONDS [SEED]]", argv[0]);
    return s;
}

int main(int argc, char **argv)
{
    settings full = parse(argc, argv);
    settings brief = {full.checkers, full.rascals / WARM_UP_SHARE + 1, full.at_once,
                      full.seconds / WARM_UP_SHARE + 1, ~full.seed};
    gr_test_daemon daemon;
    gr_test_daemon_start(&daemon, (const char *[]){"--quiet", NULL});
    double first_scratch = gr_census_at_rest(&daemon).scratch_bytes;
    soak(&daemon, &brief);
    holdings before = holdings_when_idle(&daemon, first_scratch);
    for (int soaks = 1;; soaks++, full.seed++) {
        soak(&daemon, &full);
        holdings after = holdings_when_idle(&daemon, first_scratch);
        if (judge(&before, &after))
            break;
        if (soaks == MOST_SOAKS)
            errx(1, "the daemon's memory grew in each of %d soaks", MOST_SOAKS);
        before = after;
    }
    gr_test_daemon_stop(&daemon);
    return 0;
}
