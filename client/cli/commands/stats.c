/* The stats command, which prints the daemon's counters as a table, as JSON or as Prometheus text.
 *
 * The command knows no counter by name, so it also shows those that a newer daemon adds. A counter
 * whose name ends in "_total" only increases, so --watch shows its rate. Labels contain text that
 * clients chose, and are always escaped.
 */
#include "client/cli/base/report.h"
#include "client/cli/commands/run.h"
#include "client/cli/formats/writer.h"
#include "client/cli/io/atomic_file.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PREFIX "gpureduce_"

enum { MAX_KEY_WIDTH = 72 };
/* A daemon that does not answer a collector within this time counts as down. */
enum { COLLECTOR_TIMEOUT_MS = 5000 };

typedef struct series {
    char *key; /* The name, a NUL, and then the labels as the output format writes them. */
    const char *labels;
    bool is_quantile; /* of a summary */
    bool is_bucket;   /* of a histogram */
    size_t position;  /* in the daemon's report */
    double value;
} series;

typedef struct snapshot {
    bool json;
    bool answered; /* by the daemon */
    bool out_of_memory;
    double time;
    series *all;
    size_t count, capacity;
} snapshot;

static void write_name(FILE *stream, const char *name)
{
    for (; *name; name++)
        fputc(isalnum((unsigned char)*name) ? *name : '_', stream);
}

static void write_labels(FILE *stream, const char *const *labels, bool json)
{
    for (size_t i = 0; labels[i] && labels[i + 1]; i += 2) {
        fputs(i ? "," : "{", stream);
        fputs(json ? "\"" : "", stream);
        write_name(stream, labels[i]);
        fputs(json ? "\": \"" : "=\"", stream);
        gr_escape(stream, gr_string_view_of(labels[i + 1]), json ? GR_FOR_JSON : GR_FOR_PROMETHEUS);
        fputs(labels[i + 2] ? "\"" : "\"}", stream);
    }
}

static bool make_room(snapshot *shot)
{
    if (shot->count < shot->capacity)
        return true;
    size_t capacity = 2 * shot->capacity + 64;
    series *grown = realloc(shot->all, capacity * sizeof *grown);
    if (grown) {
        shot->all = grown;
        shot->capacity = capacity;
    }
    return grown != NULL;
}

static void collect(void *context, const char *name, const char *const *labels, double value)
{
    snapshot *shot = context;
    series added = {.position = shot->count, .value = value};
    size_t size = 0;
    for (size_t i = 0; labels[i] && labels[i + 1]; i += 2) {
        added.is_quantile |= strcmp(labels[i], "quantile") == 0;
        added.is_bucket |= strcmp(labels[i], "le") == 0;
    }
    FILE *stream = make_room(shot) ? open_memstream(&added.key, &size) : NULL;
    if (stream) {
        gr_string_view bare = gr_string_view_of(name);
        gr_string_view_take(&bare, PREFIX);
        write_name(stream, bare.at);
        fputc('\0', stream);
        write_labels(stream, labels, shot->json);
    }
    if (!stream || fclose(stream) != 0 || !added.key) {
        free(added.key);
        shot->out_of_memory = true;
        return;
    }
    added.labels = added.key + strlen(added.key) + 1;
    shot->all[shot->count++] = added;
}

/* Orders by name and then by labels, because Prometheus requires the series of one name to be
 * adjacent. It also requires a histogram's bounds to rise, as they do in the daemon's order. */
static int compare_series(const void *left, const void *right)
{
    const series *a = left;
    const series *b = right;
    int by_name = strcmp(a->key, b->key);
    if (!by_name && a->is_bucket && b->is_bucket)
        return (a->position > b->position) - (a->position < b->position);
    return by_name ? by_name : strverscmp(a->labels, b->labels);
}

static void free_snapshot(snapshot *shot)
{
    for (size_t i = 0; i < shot->count; i++)
        free(shot->all[i].key);
    free(shot->all);
    *shot = (snapshot){.json = shot->json};
}

/* Returns whether the output is for a collector. That reads it later, and sees no exit status, so
 * the output itself must say when the daemon is down. */
static bool feeds_collector(const gr_arguments *arguments)
{
    return (arguments->outputs.count && strcmp(arguments->outputs.items[0], "-") != 0) ||
           (arguments->watch && arguments->prometheus);
}

static bool ask_daemon(snapshot *shot, gr_remote *remote)
{
    if ((remote->client || gr_remote_open(remote)) &&
        gr_succeeded(gpureduce_stats(remote->client, collect, shot)))
        return true;
    free_snapshot(shot);
    return false;
}

static bool finish_snapshot(snapshot *shot, const gr_arguments *arguments)
{
    if (feeds_collector(arguments))
        collect(shot, "up", (const char *const[]){NULL}, shot->answered);
    shot->time = gr_seconds();
    if (shot->count)
        qsort(shot->all, shot->count, sizeof *shot->all, compare_series);
    return !shot->out_of_memory || gr_refuse("memory ran out");
}

static bool is_counter(const series *one)
{
    const char *suffix = strrchr(one->key, '_');
    return suffix && strcmp(suffix, "_total") == 0;
}

/* The table is for people, so it leaves out the many buckets of histograms. */
static void print_table(FILE *stream, const snapshot *now, const snapshot *before)
{
    int width = 0;
    for (const series *one = now->all; one < now->all + now->count; one++)
        width =
            (int)fmin(MAX_KEY_WIDTH, fmax(width, (double)(strlen(one->key) + strlen(one->labels))));
    for (const series *one = now->all; one < now->all + now->count; one++) {
        if (one->is_bucket)
            continue;
        int used = fprintf(stream, "%s%s", one->key, one->labels);
        fprintf(stream, "%*s %14.*g", used < width ? width - used : 0, "",
                one->value == trunc(one->value) ? 16 : 4, one->value);
        const series *earlier =
            before->count && is_counter(one)
                ? bsearch(one, before->all, before->count, sizeof *one, compare_series)
                : NULL;
        /* A counter decreases only when the daemon restarts, and no rate is shown then. */
        if (earlier && earlier->value <= one->value)
            fprintf(stream, " %12.1f/s",
                    (one->value - earlier->value) / (now->time - before->time));
        fputc('\n', stream);
    }
}

static void print_json(FILE *stream, const snapshot *now)
{
    fputc('[', stream);
    for (const series *one = now->all; one < now->all + now->count; one++) {
        fprintf(stream, "%s{\"name\": \"" PREFIX "%s\", \"labels\": %s, \"value\": ",
                one > now->all ? ", " : "", one->key, *one->labels ? one->labels : "{}");
        gr_write_json_value(stream, gr_real_value(one->value), GPUREDUCE_F64);
        fputc('}', stream);
    }
    fputs("]\n", stream);
}

/* Returns how much of a series' name is the name of its family. A histogram's family is named
 * without the "_bucket" of its first series. */
static size_t family_length(const series *first)
{
    const char *suffix = strrchr(first->key, '_');
    return first->is_bucket && suffix ? (size_t)(suffix - first->key) : strlen(first->key);
}

static const char *family_type(const series *first)
{
    if (first->is_bucket)
        return "histogram";
    if (first->is_quantile)
        return "summary";
    return is_counter(first) ? "counter" : "gauge";
}

static bool is_in_family(const series *one, const series *first)
{
    size_t length = family_length(first);
    if (strcmp(one->key, first->key) == 0)
        return true;
    if (!(first->is_bucket || first->is_quantile) || strncmp(one->key, first->key, length) != 0)
        return false;
    return strcmp(one->key + length, "_sum") == 0 || strcmp(one->key + length, "_count") == 0;
}

static void print_prometheus(FILE *stream, const snapshot *now)
{
    const series *family = NULL;
    for (const series *one = now->all; one < now->all + now->count; one++) {
        char value[GR_VALUE_TEXT_MAX];
        gr_value_format(value, gr_real_value(one->value), GPUREDUCE_F64);
        if (!family || !is_in_family(one, family)) {
            fprintf(stream, "# TYPE " PREFIX "%.*s %s\n", (int)family_length(one), one->key,
                    family_type(one));
            family = one;
        }
        fprintf(stream, PREFIX "%s%s %s\n", one->key, one->labels, value);
    }
}

static bool print_round(const gr_arguments *arguments, const snapshot *now, const snapshot *before)
{
    gr_atomic_file file;
    bool done =
        gr_atomic_file_open(&file, arguments->outputs.count ? arguments->outputs.items[0] : "-");
    if (done && arguments->json) {
        print_json(file.stream, now);
    } else if (done) {
        if (arguments->watch && isatty(fileno(file.stream)))
            fputs("\033[H\033[2J", file.stream);
        else if (before->count && file.stream == stdout)
            fputc('\n', file.stream);
        if (arguments->prometheus)
            print_prometheus(file.stream, now);
        else
            print_table(file.stream, now, before);
    }
    done = done && gr_atomic_file_flush(&file) && gr_atomic_file_commit(&file);
    gr_atomic_file_close(&file);
    return done;
}

bool gr_run_stats(const gr_arguments *arguments, gr_remote *remote)
{
    if (arguments->json && arguments->prometheus)
        return gr_misuse("give --json or --prometheus, not both");
    if (!arguments->watch && (arguments->count.given || arguments->seconds > 0))
        return gr_misuse("--count and --interval go with --watch");
    double interval = arguments->seconds > 0 ? arguments->seconds : 1;
    struct timespec pause = {(time_t)interval, (long)(fmod(interval, 1) * 1e9)};
    uint64_t rounds = arguments->watch ? arguments->count.value : 1; /* 0 means no limit. */

    if (feeds_collector(arguments))
        remote->timeout_ms = COLLECTOR_TIMEOUT_MS;

    snapshot before = {0};
    bool done = true;
    for (uint64_t round = 0; done && (!rounds || round < rounds); round++) {
        snapshot now = {.json = arguments->json};
        if (round)
            nanosleep(&pause, NULL);
        now.answered = ask_daemon(&now, remote);
        done = (now.answered || feeds_collector(arguments)) && finish_snapshot(&now, arguments) &&
               print_round(arguments, &now, &before);
        if (done && !now.answered && (!round || before.answered) && round + 1 != rounds)
            gr_note("%s; trying again in every round", gr_failure_message());
        free_snapshot(&before);
        before = now;
    }
    done = done && before.answered;
    free_snapshot(&before);
    return done;
}
