#include "tests/bench/requests/worker.h"

#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    BILLION = 1000000000,
    LIFE_SECONDS = 600,
    LOOK_NS = 20000000, /* between looks at the input for an early end */
    MOST_SAMPLES = 1 << 18,
    QUANTILES = 1000
};

/* Every `stride`th latency of a run. The stride doubles when there is no more room. */
static struct {
    int64_t ns[MOST_SAMPLES];
    int64_t longest;
    uint64_t count, seen, stride;
} samples;

void gr_worker_fail(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++)
        if (*c == '"' || *c == '\\' || (unsigned char)*c < ' ')
            *c = '\'';
    printf("{\"error\": \"%s\"}\n", text);
    fflush(stdout);
    _exit(1);
}

size_t gr_worker_count(const char *text)
{
    char *end = NULL;
    long long count = strtoll(text, &end, 10);
    if (*end || count <= 0)
        gr_worker_fail("a count is %s, but it must be a positive number", text);
    return (size_t)count;
}

/* Arrays that start at the same place in their huge pages agree in the low bits of their physical
 * addresses. A Xeon then takes a load from one for a read of what was just stored to the other, and
 * a loop over both runs several times slower. Each array therefore starts some pages further on. */
void *gr_worker_allocate(size_t bytes)
{
    enum { STAGGER_BYTES = 17 * 4096, STAGGERS = 15 };
    static size_t count;
    size_t skipped = count++ % STAGGERS * STAGGER_BYTES;
    char *memory =
        mmap(NULL, skipped + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        gr_worker_fail("there is no memory for %zu bytes", bytes);
    /* As NumPy does; it helps the loops on this core. */
    madvise(memory, skipped + bytes, MADV_HUGEPAGE);
    return memory + skipped;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * (int64_t)BILLION + time.tv_nsec;
}

static void sleep_until(int64_t ns)
{
    struct timespec time = {ns / BILLION, ns % BILLION};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static void keep(int64_t ns)
{
    if (ns > samples.longest)
        samples.longest = ns;
    if (samples.seen++ & (samples.stride - 1))
        return;
    samples.ns[samples.count++] = ns;
    if (samples.count < MOST_SAMPLES)
        return;
    samples.count /= 2;
    samples.stride *= 2;
    for (uint64_t i = 0; i < samples.count; i++)
        samples.ns[i] = samples.ns[2 * i];
}

static int compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* Returns when the answer came. */
static int64_t step(void)
{
    gr_workload_vary();
    int64_t sent = read_clock(CLOCK_MONOTONIC);
    gr_workload_request();
    int64_t answered = read_clock(CLOCK_MONOTONIC);
    if (!gr_workload_is_right())
        gr_worker_fail("the answer to request %" PRIu64 " of this run is wrong", samples.seen + 1);
    keep(answered - sent);
    return answered;
}

static void report(int64_t finish, int64_t cpu_ns)
{
    qsort(samples.ns, samples.count, sizeof *samples.ns, compare);
    printf("{\"requests\": %" PRIu64 ", \"finish_ns\": %" PRId64 ", \"cpu_ns\": %" PRId64
           ", \"quantiles_ns\": [",
           samples.seen, finish, cpu_ns);
    for (uint64_t i = 0; i < QUANTILES; i++)
        printf("%" PRId64 ", ", samples.ns[i * samples.count / QUANTILES]);
    printf("%" PRId64 "]}\n", samples.longest);
    fflush(stdout);
}

static void run(int64_t start, int64_t end, int64_t period)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    samples.count = samples.seen = 0;
    samples.longest = 0;
    samples.stride = 1;
    sleep_until(start);
    int64_t cpu_before = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    int64_t looked = start;
    for (int64_t due = start, now = step(); now < end; now = step()) {
        if (now - looked > LOOK_NS) {
            if (poll(&input, 1, 0) > 0)
                break;
            looked = now;
        }
        due += period;
        if (due > now)
            sleep_until(due);
        else
            due = now;
    }
    report(read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu_before);
}

int main(int argc, char **argv)
{
    alarm(LIFE_SECONDS);
    setvbuf(stdin, NULL, _IONBF, 0); /* or poll() would miss what the buffer took */
    samples.stride = 1;
    int64_t start = read_clock(CLOCK_MONOTONIC);
    gr_workload_open(argc - 1, argv + 1);
    printf("{\"first_us\": %.1f}\n", (double)(step() - start) / 1e3);
    fflush(stdout);
    for (char line[128]; fgets(line, sizeof line, stdin);) {
        char *rest = line;
        int64_t order[3];
        for (int i = 0; i < 3; i++)
            order[i] = strtoll(rest, &rest, 10);
        if (rest != line)
            run(order[0], order[1], order[2]);
    }
    gr_workload_close();
    return 0;
}
