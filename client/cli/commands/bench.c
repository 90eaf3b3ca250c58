/* The bench command. Forked clients each keep a number of sums in flight, and check every answer.
 *
 * Each client warms up and then waits for a common start signal, so all are timed over the same
 * interval. Latency is measured from submission to answer, and counted in a logarithmic histogram
 * with 64 buckets for each doubling.
 */
#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_CLIENTS = 1024, MAX_DEPTH = 1024, BUCKETS_PER_DOUBLING = 64, BUCKETS = 40 * 64 };

typedef struct settings {
    uint64_t clients, depth, size;
    double seconds;
} settings;

/* The results of one client, in memory that it shares with the parent. */
typedef struct measurement {
    pid_t pid;
    char failure[512];
    double began, ended;
    uint64_t latencies[BUCKETS];
} measurement;

typedef struct request {
    gpureduce_ticket ticket;
    double submitted;
    float answer;
} request;

typedef struct worker {
    gpureduce_client *client;
    gpureduce_job job;
    float expected;
    request requests[MAX_DEPTH];
} worker;

/* Fills a zeroed input with whole numbers from 0 to 15, and returns their sum. A large input is
 * filled sparsely, so that the sum stays below 2^24 and is exact in any order of addition. */
static float fill_input(float *values, uint64_t size, unsigned seed)
{
    uint64_t step = (size >> 20) + 1;
    float sum = 0;
    for (uint64_t at = 0; at < size; at += step) {
        values[at] = (float)(rand_r(&seed) >> 8 & 15);
        sum += values[at];
    }
    return sum;
}

static bool submit(worker *w, request *r)
{
    r->answer = NAN;
    r->submitted = gr_seconds();
    w->job.out = gpureduce_array_at(&r->answer, GPUREDUCE_F32, 1, 1);
    return gr_succeeded(gpureduce_submit(w->client, &w->job, &r->ticket));
}

/* Keeps `depth` requests in flight until `seconds` have passed. Each is sent at least once. */
static bool drive(worker *w, uint64_t depth, double seconds, measurement *m)
{
    memset(m->latencies, 0, sizeof m->latencies);
    m->began = gr_seconds();
    for (uint64_t i = 0; i < depth; i++)
        if (!submit(w, &w->requests[i]))
            return false;
    for (uint64_t i = 0, pending = depth; pending; i = (i + 1) % depth) {
        request *r = &w->requests[i];
        if (!gr_succeeded(gpureduce_wait(w->client, r->ticket, GPUREDUCE_FOREVER)))
            return false;
        m->ended = gr_seconds();
        if (r->answer != w->expected)
            return gr_refuse("a sum came back as %.9g, but it is %.9g", r->answer, w->expected);
        double bucket = BUCKETS_PER_DOUBLING * log2(fmax(1, 1e9 * (m->ended - r->submitted)));
        m->latencies[(int)fmin(bucket, BUCKETS - 1)]++;
        if (m->ended - m->began >= seconds)
            pending--;
        else if (!submit(w, r))
            return false;
    }
    return true;
}

/* Runs one client. It closes `ready_pipe` once it has warmed up, or by exiting if it fails. It
 * starts measuring when the parent closes `start_pipe`. */
static bool work(const settings *s, gr_remote *remote, measurement *m, unsigned seed,
                 int ready_pipe, int start_pipe)
{
    worker w = {.job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM)};
    char none = 0;
    w.job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, s->size, 1);
    if (!gr_remote_open(remote) || !gr_remote_allocate(remote, GPUREDUCE_HOST, &w.job.x))
        return false;
    w.client = remote->client;
    w.expected = fill_input(w.job.x.data, s->size, seed);
    if (!drive(&w, s->depth, fmin(s->seconds / 10, 0.2), m))
        return false;
    close(ready_pipe);
    return TEMP_FAILURE_RETRY(read(start_pipe, &none, 1)) == 0 &&
           drive(&w, s->depth, s->seconds, m);
}

static bool start_clients(const settings *s, gr_remote *remote, measurement *measurements)
{
    int ready_pipe[2];
    int start_pipe[2];
    pid_t parent = getpid();
    if (pipe(ready_pipe) != 0 || pipe(start_pipe) != 0)
        return gr_refuse("cannot make a pipe: %s", strerror(errno));
    bool done = true;
    for (unsigned i = 0; done && i < s->clients; i++) {
        pid_t pid = fork();
        if (pid == 0) {
            close(start_pipe[1]);
            if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent &&
                work(s, remote, &measurements[i], i + 1, ready_pipe[1], start_pipe[0]))
                _exit(GR_EXIT_DONE);
            snprintf(measurements[i].failure, sizeof measurements[i].failure, "%s",
                     gr_failure_message());
            _exit((int)gr_failure_status());
        }
        measurements[i].pid = pid;
        done = pid > 0 || gr_refuse("cannot start client %u: %s", i + 1, strerror(errno));
    }
    char none = 0;
    close(ready_pipe[1]);
    TEMP_FAILURE_RETRY(read(ready_pipe[0], &none, 1));
    close(ready_pipe[0]);
    close(start_pipe[0]);
    close(start_pipe[1]);
    return done;
}

static bool await_clients(const settings *s, const measurement *measurements)
{
    bool done = true;
    for (unsigned i = 0; i < s->clients && measurements[i].pid > 0; i++) {
        int status = 0;
        TEMP_FAILURE_RETRY(waitpid(measurements[i].pid, &status, 0));
        if (status && done && WIFEXITED(status))
            gr_failure_set((gr_exit)WEXITSTATUS(status), "client %u: %s", i + 1,
                           measurements[i].failure);
        else if (status && done)
            gr_failure_set(GR_EXIT_REFUSED, "client %u died of signal %d", i + 1, WTERMSIG(status));
        done = done && !status;
    }
    return done;
}

static double percentile_us(const measurement *all, uint64_t requests, double share)
{
    int bucket = 0;
    for (uint64_t seen = 0; bucket < BUCKETS - 1; bucket++) {
        seen += all->latencies[bucket];
        if ((double)seen >= share * (double)requests)
            break;
    }
    return 1e-3 * exp2((bucket + 0.5) / BUCKETS_PER_DOUBLING);
}

static void report(const settings *s, const measurement *measurements, const gpureduce_info *info,
                   bool json)
{
    measurement all = {.began = INFINITY};
    uint64_t requests = 0;
    for (const measurement *m = measurements; m < measurements + s->clients; m++) {
        all.began = fmin(all.began, m->began);
        all.ended = fmax(all.ended, m->ended);
        for (int bucket = 0; bucket < BUCKETS; bucket++) {
            all.latencies[bucket] += m->latencies[bucket];
            requests += m->latencies[bucket];
        }
    }
    double seconds = all.ended - all.began;
    fputs(json ? "{\"backend\": \"" : "backend   ", stdout);
    gr_escape(stdout, gr_string_view_of(info->backend), GR_FOR_JSON);
    printf(
        json ? "\", \"path\": \"%s\", \"clients\": %" PRIu64 ", \"depth\": %" PRIu64
               ", \"size\": %" PRIu64 ", \"requests\": %" PRIu64
               ", \"seconds\": %.6f, \"rate\": %.1f, \"p50_us\": %.2f, \"p99_us\": %.2f}\n"
             : "\npath      %s\nclients   %" PRIu64 "\ndepth     %" PRIu64 "\nsize      %" PRIu64
               " f32\nrequests  %" PRIu64
               " in %.2f s, all checked\nrate      %.0f/s\np50       %.1f us\np99       %.1f us\n",
        info->rings ? "rings" : "socket", s->clients, s->depth, s->size, requests, seconds,
        (double)requests / seconds, percentile_us(&all, requests, 0.5),
        percentile_us(&all, requests, 0.99));
}

bool gr_run_bench(const gr_arguments *arguments, gr_remote *remote)
{
    settings s = {.clients = arguments->clients.given ? arguments->clients.value : 1,
                  .depth = arguments->depth.given ? arguments->depth.value : 1,
                  .size = arguments->size.given ? arguments->size.value : 4096,
                  .seconds = arguments->seconds > 0 ? arguments->seconds : 2};
    if (s.clients > MAX_CLIENTS || s.depth > MAX_DEPTH)
        return gr_misuse("--clients is %" PRIu64 " and --depth is %" PRIu64
                         ", but the most are %d and %d",
                         s.clients, s.depth, MAX_CLIENTS, MAX_DEPTH);
    /* With reconnection, a restart of the daemon would distort the figures unnoticed. */
    remote->flags = GPUREDUCE_NO_RECONNECT | (arguments->no_rings ? GPUREDUCE_NO_RINGS : 0);
    gr_remote for_clients = *remote;
    if (!gr_remote_open(remote))
        return false;

    size_t bytes = s.clients * sizeof(measurement);
    measurement *measurements =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (measurements == MAP_FAILED)
        return gr_refuse("memory ran out");
    gpureduce_info info = {.size = sizeof info};
    bool started = start_clients(&s, &for_clients, measurements);
    bool done = await_clients(&s, measurements) && started &&
                gr_succeeded(gpureduce_get_info(remote->client, &info));
    if (done)
        report(&s, measurements, &info, arguments->json);
    munmap(measurements, bytes);
    return done;
}
