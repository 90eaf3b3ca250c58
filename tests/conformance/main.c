/* The conformance suite: threads draw trials from consecutive seeds, run them and judge them.
 *
 * The work happens in a child process and the score is in shared memory, so that the suite can go
 * on after an error that ruins a CUDA context or ends the daemon.
 */
#include "tests/conformance/reference.h"
#include "tests/conformance/runner.h"
#include "tests/conformance/score.h"
#include "tests/support/clock.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_THREADS = 16, MAX_CRASHES_PER_OPERATION = 3, ABANDONED = 70 };

static const char usage[] =
    "  --seed N          the first seed (1). A failure recurs with its seed, --count 1 and the\n"
    "                    same --max-elements\n"
    "  --count N         stop after N jobs (1000, or no limit with --seconds)\n"
    "  --seconds N       stop after N seconds\n"
    "  --max-elements N  the most elements in one array (8388608)\n"
    "  --min-entries N   only jobs with at least so many entries\n"
    "  --long-sums       in place of the usual jobs, scatter sums of millions of values\n"
    "  --long-folds      in place of the usual jobs, long ones that have kernels of their own\n"
    "  --tables          in place of the usual jobs, those that write and read tables\n"
    "  --extended        in place of the usual jobs, groupby, topk, route, dot, histogramdd, and\n"
    "                    jobs with count, first, last, a flag from skip_nan on, or a trait\n"
    "  --long-extended   the same jobs, with millions of elements\n"
    "  --only A,B        only jobs with one of these operations, operators and types of x or of\n"
    "                    the table, and with all of these flags and traits (heads, dense, "
    "pad_to).\n"
    "                    A word that needs --extended implies it\n"
    "  --threads N       (one for each core, up to 16)\n"
    "  --depth N         jobs that each thread has in flight (1)\n"
    "  --repeats N       further runs of a deterministic job, at other addresses (1)\n"
    "  --restarts N      new processes after fatal errors (12); 0 keeps to this process\n"
    "  --show N          failures to print for each operation (6)\n"
    "  --verbose         print each job before it runs\n";

static struct {
    uint64_t seed, count, seconds, max_elements, min_entries, threads, depth, repeats, restarts,
        show;
    uint32_t operations, operators, dtypes, flags; /* bits; none set means any */
    uint32_t traits;
    bool verbose, tables, extended;
    void (*draw_long)(gr_trial *trial, uint64_t seed);
    char **runner_arguments;
} settings = {
    .seed = 1, .max_elements = 1 << 23, .depth = 1, .repeats = 1, .restarts = 12, .show = 6};

static struct {
    gr_score score;
    uint64_t next_seed, drawn;
    double deadline;
} * progress;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of `progress` and standard output */

static bool allows(uint32_t bits, unsigned number)
{
    return !bits || (bits & GR_BIT(number));
}

/* What sets some jobs apart, besides their operations, operators, types and flags. */
enum { HEADS, DENSE, PAD_TO };
static const char *const trait_names[] = {"heads", "dense", "pad_to"};

static uint32_t traits_of(const gpureduce_job *job)
{
    bool weighs_heads = gr_job_is(job, GR_ROWS_ARE_ENTRIES) && job->weights.cols > 1;
    return (weighs_heads || job->heads > 1 ? GR_BIT(HEADS) : 0) |
           (job->operation == GPUREDUCE_SOFTMAX && job->per ? GR_BIT(DENSE) : 0) |
           (job->pad_to ? GR_BIT(PAD_TO) : 0);
}

/* Filters pass over seeds and never change what one means. */
static bool is_wanted(const gr_trial *trial)
{
    const gpureduce_job *job = &trial->job;
    return allows(settings.operations, job->operation) && allows(settings.operators, job->op) &&
           allows(settings.dtypes, gr_trial_dtype(trial)) &&
           (job->flags & settings.flags) == settings.flags &&
           (traits_of(job) & settings.traits) == settings.traits &&
           gr_job_entries(job) >= settings.min_entries &&
           progress->score.operations[job->operation].crashes < MAX_CRASHES_PER_OPERATION;
}

static bool draw_next(gr_trial *trial)
{
    enum { MOST_TRIES = 100000 };
    bool found = false;
    pthread_mutex_lock(&lock);
    if (progress->drawn == 0)
        progress->deadline = gr_seconds() + (double)settings.seconds;
    if (progress->drawn < settings.count &&
        (!settings.seconds || gr_seconds() < progress->deadline))
        for (int tries = 0; tries < MOST_TRIES && !found; tries++) {
            if (settings.draw_long)
                settings.draw_long(trial, progress->next_seed++);
            else if (settings.tables)
                gr_trial_draw_table_job(trial, progress->next_seed++, settings.max_elements);
            else if (settings.extended)
                gr_trial_draw_extended(trial, progress->next_seed++, settings.max_elements);
            else
                gr_trial_draw(trial, progress->next_seed++, settings.max_elements);
            found = is_wanted(trial);
        }
    progress->drawn += found;
    pthread_mutex_unlock(&lock);
    return found;
}

void gr_abandon_process(const gr_trial *trial)
{
    pthread_mutex_lock(&lock);
    gr_score_print_trial("FATAL", trial);
    gr_score_add(&progress->score, trial, 0);
    if (++progress->score.operations[trial->job.operation].crashes == MAX_CRASHES_PER_OPERATION)
        printf("no more %s jobs will be run\n", gr_operation(trial->job.operation)->name);
    fflush(stdout);
    _exit(ABANDONED);
}

/* After round 0, a captured job runs on fresh data, and a deterministic one at other addresses. */
static void prepare_round(gr_trial *trial, unsigned round)
{
    trial->round = round;
    trial->status = GPUREDUCE_OK;
    trial->fault = (gpureduce_fault){0};
    trial->fault_hidden = false;
    trial->complaint[0] = '\0';
    gr_trial_place(trial, trial->captured ? 0 : round);
    gr_trial_fill(trial, trial->captured ? round : 0);
    if (settings.verbose) {
        pthread_mutex_lock(&lock);
        gr_score_print_trial("run", trial);
        pthread_mutex_unlock(&lock);
    }
}

static bool has_next_round(const gr_trial *trial)
{
    if (trial->complaint[0])
        return false;
    if (trial->captured)
        return trial->round == 0;
    return gr_is_deterministic(&trial->job) && trial->round < settings.repeats;
}

static void run_rounds(gr_runner *runner, gr_trial **active, size_t count)
{
    for (unsigned round = 0; count > 0; round++) {
        for (size_t i = 0; i < count; i++)
            prepare_round(active[i], round);
        gr_runner_run(runner, active, count);
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            gr_judge(active[i], round > 0 && !active[i]->captured);
            if (has_next_round(active[i])) {
                active[left++] = active[i];
                continue;
            }
            pthread_mutex_lock(&lock);
            gr_score_add(&progress->score, active[i], settings.show);
            pthread_mutex_unlock(&lock);
        }
        count = left;
    }
}

static void *work(void *unused)
{
    gr_runner *runner = gr_runner_new();
    gr_trial *trials = gr_must_allocate(settings.depth, sizeof *trials);
    for (size_t count = 1; count > 0;) {
        gr_trial *active[GR_MAX_LANES];
        for (count = 0; count < settings.depth && draw_next(&trials[count]); count++) {
            active[count] = &trials[count];
            active[count]->lane = count;
        }
        run_rounds(runner, active, count);
    }
    for (size_t i = 0; i < settings.depth; i++)
        gr_trial_release(&trials[i]);
    free(trials);
    gr_runner_free(runner);
    return unused;
}

static int run_threads(void)
{
    pthread_t threads[MAX_THREADS];
    size_t count = settings.threads;
    gr_runners_start(settings.runner_arguments);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            errx(1, "cannot start a thread");
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return gr_runners_stop() ? 0 : 1;
}

static volatile sig_atomic_t child;

/* Only the child ends, so a run that is stopped for taking too long still prints its score. */
static void pass_on_signal(int number)
{
    if (child <= 0)
        _exit(1);
    kill(child, number);
}

static int run_processes(void)
{
    int status = 0;
    signal(SIGTERM, pass_on_signal);
    for (uint64_t restarts = 0; restarts <= settings.restarts; restarts++) {
        child = fork();
        if (child == 0) {
            signal(SIGTERM, SIG_DFL);
            exit(run_threads());
        }
        if (child < 0 || waitpid(child, &status, 0) < 0)
            err(1, "cannot run a child process");
        if (WIFSIGNALED(status)) {
            warnx("signal %d ended the suite shortly before seed %" PRIu64
                  "; --threads 1 --verbose shows the job",
                  WTERMSIG(status), progress->next_seed);
            return 1;
        }
        if (WEXITSTATUS(status) != ABANDONED)
            break;
    }
    return WEXITSTATUS(status);
}

static bool add_bit(uint32_t *bits, int number)
{
    if (number >= 0)
        *bits |= GR_BIT(number);
    return number >= 0;
}

static void parse_filter(const char *text)
{
    const gr_words trait_words = {trait_names, GR_COUNT(trait_names)};
    while (*text) {
        size_t length = strcspn(text, ",");
        if (!add_bit(&settings.operations, gr_word_find(&gr_operation_words, text, length)) &&
            !add_bit(&settings.operators, gr_word_find(&gr_operator_words, text, length)) &&
            !add_bit(&settings.dtypes, gr_word_find(&gr_dtype_words, text, length)) &&
            !add_bit(&settings.flags, gr_word_find(&gr_flag_words, text, length)) &&
            !add_bit(&settings.traits, gr_word_find(&trait_words, text, length)))
            errx(2, "%.*s is no operation, operator, type, flag or trait", (int)length, text);
        text += length + (text[length] == ',');
    }
    settings.extended |= settings.operations >= GR_BIT(GPUREDUCE_GROUPBY) ||
                         settings.operators >= GR_BIT(GPUREDUCE_COUNT) ||
                         settings.flags >= GPUREDUCE_SKIP_NAN || settings.traits;
}

static void parse_arguments(int argc, char **argv)
{
    uint64_t *const numbers[] = {&settings.seed,         &settings.count,    &settings.seconds,
                                 &settings.max_elements, &settings.threads,  &settings.depth,
                                 &settings.repeats,      &settings.restarts, &settings.show,
                                 &settings.min_entries};
    static const struct option options[] = {
        {"seed", 1, NULL, 0},         {"count", 1, NULL, 0},           {"seconds", 1, NULL, 0},
        {"max-elements", 1, NULL, 0}, {"threads", 1, NULL, 0},         {"depth", 1, NULL, 0},
        {"repeats", 1, NULL, 0},      {"restarts", 1, NULL, 0},        {"show", 1, NULL, 0},
        {"min-entries", 1, NULL, 0},  {"only", 1, NULL, 'o'},          {"verbose", 0, NULL, 'v'},
        {"long-sums", 0, NULL, 'l'},  {"long-folds", 0, NULL, 'f'},    {"tables", 0, NULL, 't'},
        {"extended", 0, NULL, 'e'},   {"long-extended", 0, NULL, 'x'}, {0}};
    int which = 0;
    for (int option = 0; (option = getopt_long(argc, argv, "+", options, &which)) != -1;) {
        char *end = NULL;
        if (option == 'o')
            parse_filter(optarg);
        else if (option == 'v')
            settings.verbose = true;
        else if (option == 't')
            settings.tables = true;
        else if (option == 'e')
            settings.extended = true;
        else if (option == 'x')
            settings.draw_long = gr_trial_draw_long_extended;
        else if (option == 'l')
            settings.draw_long = gr_trial_draw_long_sum;
        else if (option == 'f')
            settings.draw_long = gr_trial_draw_long_fold;
        else if (option != 0)
            errx(2, "options:\n%s%s", usage, gr_runner_usage);
        else
            *numbers[which] = strtoull(optarg, &end, 0);
        if (end && (*end || end == optarg))
            errx(2, "--%s is %s, but it must be a whole number", options[which].name, optarg);
    }
    settings.runner_arguments = argv + optind;
}

static void settle_defaults(void)
{
    cpu_set_t cores;
    if (!settings.threads && sched_getaffinity(0, sizeof cores, &cores) == 0)
        settings.threads = CPU_COUNT(&cores) < MAX_THREADS ? CPU_COUNT(&cores) : MAX_THREADS;
    if (!settings.count)
        settings.count = settings.seconds ? UINT64_MAX : 1000;
    if (settings.threads < 1 || settings.threads > MAX_THREADS || settings.depth < 1 ||
        settings.depth > GR_MAX_LANES || settings.max_elements < 1)
        errx(2, "--threads must be 1 to %d, --depth 1 to %d, and --max-elements at least 1",
             MAX_THREADS, GR_MAX_LANES);
}

/* A run of some length that leaves an operation out proves less than it seems to. */
static bool covers_every_operation(void)
{
    enum { LEAST_COUNT = 200 };
    if (settings.seconds || settings.count < LEAST_COUNT || settings.operators || settings.dtypes ||
        settings.flags || settings.traits || settings.min_entries || settings.draw_long)
        return true;
    bool covers = true;
    unsigned first = settings.tables     ? GPUREDUCE_SET
                     : settings.extended ? GPUREDUCE_GROUPBY
                                         : GPUREDUCE_REDUCE;
    unsigned last = settings.tables     ? GPUREDUCE_LOOKUP
                    : settings.extended ? GPUREDUCE_HISTOGRAMDD
                                        : GPUREDUCE_COPY;
    for (unsigned operation = first; operation <= last; operation++)
        if (allows(settings.operations, operation) &&
            !progress->score.operations[operation].passed) {
            warnx("no %s job passed", gr_operation((int)operation)->name);
            covers = false;
        }
    return covers;
}

int main(int argc, char **argv)
{
    parse_arguments(argc, argv);
    settle_defaults();
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        err(1, "cannot map the score");
    progress->next_seed = settings.seed;

    int status = settings.restarts ? run_processes() : run_threads();
    if (status != 0 && progress->drawn == 0)
        return status;
    return gr_score_report(&progress->score) && covers_every_operation() && status == 0 ? 0 : 1;
}
