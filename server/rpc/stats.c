/* The daemon keeps no state between the pages of a report. Instead, each sample has a numeric key
 * that does not depend on which other samples exist. Keys rise through the report, and a cursor is
 * the key at which a page starts. No sample is therefore reported twice, even if clients come and
 * go while the pages are read. */
#include "server/rpc/stats.h"

#include "server/rpc/peer.h"

#include <stdio.h>

/* The keys of the daemon's own samples come first. Then each uid has a block of keys, and then each
 * client, by its serial number. */
enum { KEYS_PER_BLOCK = 16 };
#define FIRST_USER_KEY (UINT64_C(1) << 16)
#define FIRST_CLIENT_KEY (UINT64_C(1) << 40)
_Static_assert((int)GR_RESOURCE_COUNT < KEYS_PER_BLOCK, "a uid's samples fit its block of keys");

/* The bounds of the latency histogram are these powers of two, in nanoseconds: from 4 us to 17 s.
 * At such bounds, the counts of a gr_distribution are exact. */
enum { FIRST_EXPONENT = 12, LAST_EXPONENT = 34 };
enum { HISTOGRAM_SAMPLES = LAST_EXPONENT - FIRST_EXPONENT + 1 + 3 }; /* with +Inf, sum and count */
_Static_assert((int)HISTOGRAM_SAMPLES <= GR_PAGE_MAX, "a histogram fits one page");

static const char *const scope_names[GR_SCOPE_COUNT] = {"daemon", "user", "connection"};

/* Adds a sample under the next key. Returns NULL if the sample is not `shown` or belongs to another
 * page. The key is used up either way, so that later samples keep theirs. */
static gr_stat *add_if(gr_stats_page *page, bool shown, const char *name, const char *suffix,
                       double value)
{
    if (++page->key < page->from || page->next || !shown)
        return NULL;
    if (page->count == GR_PAGE_MAX) {
        page->next = page->key;
        return NULL;
    }
    char *full = page->names[page->count];
    snprintf(full, GR_SAMPLE_NAME_MAX, "gpureduce_%s%s", name, suffix);
    page->stats[page->count] = (gr_stat){.name = full, .value = value};
    return &page->stats[page->count++];
}

static gr_stat *add(gr_stats_page *page, const char *name, uint64_t value)
{
    return add_if(page, true, name, "", (double)value);
}

/* Ends the page here unless the next `count` samples all fit it. Jobs end between two pages, so
 * samples that must agree with each other have to be on the same one. */
static void keep_together(gr_stats_page *page, size_t count)
{
    if (!page->next && page->count + count > GR_PAGE_MAX)
        page->next = page->key + 1;
}

static size_t label_count(const gr_stat *stat)
{
    size_t count = 0;
    while (stat->labels[2 * count])
        count++;
    return count;
}

/* Adds a label to the sample, unless `stat` or `name` is NULL. */
static gr_stat *label(gr_stat *stat, const char *name, const char *value)
{
    if (stat && name) {
        size_t at = 2 * label_count(stat);
        stat->labels[at] = name;
        stat->labels[at + 1] = value;
    }
    return stat;
}

/* Adds a label to the sample, unless `stat` is NULL. The number is written in full. */
static gr_stat *label_number(gr_stats_page *page, gr_stat *stat, const char *name, double value)
{
    if (!stat)
        return NULL;
    char *digits = page->numbers[stat - page->stats][label_count(stat)];
    snprintf(digits, GR_DIGITS_MAX, "%.15g", value);
    return label(stat, name, digits);
}

/* Adds a Prometheus summary: some quantiles, the sum and the count. An operation's summary is left
 * out until the operation has been used. */
static void add_summary(gr_stats_page *page, const char *name, const gr_distribution *distribution,
                        double scale, const char *operation)
{
    static const struct {
        const char *text;
        double share;
    } quantiles[] = {{"0.5", 0.5}, {"0.9", 0.9}, {"0.99", 0.99}, {"1", 1}};
    enum { QUANTILES = sizeof quantiles / sizeof *quantiles };
    const char *key = operation ? "operation" : NULL;
    bool shown = distribution->count || !operation;
    keep_together(page, shown ? QUANTILES + 2 : 0);
    for (size_t i = 0; i < QUANTILES; i++) {
        gr_stat *stat = add_if(page, shown, name, "", 0);
        if (stat)
            stat->value =
                (double)gr_distribution_quantile(distribution, quantiles[i].share) * scale;
        label(label(stat, key, operation), "quantile", quantiles[i].text);
    }
    label(add_if(page, shown, name, "_sum", (double)distribution->sum * scale), key, operation);
    label(add_if(page, shown, name, "_count", (double)distribution->count), key, operation);
}

/* Adds an operation's latencies as a Prometheus histogram, once the operation has been used. */
static void add_histogram(gr_stats_page *page, const char *name, const gr_distribution *nanoseconds,
                          const char *operation)
{
    bool shown = nanoseconds->count;
    double count = (double)nanoseconds->count;
    keep_together(page, shown ? HISTOGRAM_SAMPLES : 0);
    for (int exponent = FIRST_EXPONENT; exponent <= LAST_EXPONENT; exponent++) {
        gr_stat *stat = label(add_if(page, shown, name, "_bucket", 0), "operation", operation);
        if (stat)
            stat->value = (double)gr_distribution_count_below(nanoseconds, exponent);
        label_number(page, stat, "le", (double)(UINT64_C(1) << exponent) / 1e9);
    }
    label(label(add_if(page, shown, name, "_bucket", count), "operation", operation), "le", "+Inf");
    label(add_if(page, shown, name, "_sum", (double)nanoseconds->sum * 1e-9), "operation",
          operation);
    label(add_if(page, shown, name, "_count", count), "operation", operation);
}

static void add_identity(gr_stats_page *page, const gr_backend *backend)
{
    gr_stat *stat = add(page, "info", 1);
    label(stat, "version", GR_VERSION);
    label(stat, "backend", backend->name);
    label(stat, "device", backend->device);
}

static void add_daemon(gr_stats_page *page, const gr_service *service)
{
    const gr_counters *counters = &service->counters;
    const gr_backend_counters *backend = &service->engine->backend->counters;
    add(page, "uptime_seconds", (service->loop->now - counters->started_at) / 1000000000U);
    for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
        add(page, gr_resource_names[resource], service->store->quotas.daemon.used[resource]);
    add(page, "names", service->store->names.count);
    add(page, "cached_captures", service->engine->graphs.count);
    add(page, "scratch_bytes", backend->scratch_bytes);
    add(page, "connections_accepted_total", counters->accepted);
    add(page, "connections_dropped_total", counters->dropped);
    add(page, "device_allocations_total", service->store->allocator.device_allocations);
    add(page, "scratch_allocations_total", backend->scratch_allocations);
    add(page, "graph_captures_total", backend->graph_captures);
    add(page, "graph_replays_total", backend->graph_replays);
    add(page, "direct_launches_total", backend->direct_launches);
    add(page, "batches_total", backend->batches);
    add(page, "batched_jobs_total", backend->batched_jobs);
    add(page, "resident_launches_total", backend->resident_launches);
    add(page, "resident_jobs_total", backend->resident_jobs);
    add_summary(page, "batch_size", &counters->batch_sizes, 1, NULL);
    for (int status = 1; status < gr_status_words.count; status++)
        label(add(page, "errors_total", counters->errors[status]), "status",
              gr_word(&gr_status_words, status));
}

static void add_persistence(gr_stats_page *page, const gr_persistence *persistence)
{
    gr_persistence_census census = gr_persistence_count(persistence);
    add(page, "persistent_names", census.names);
    add(page, "unsaved_names", census.unsaved);
    add(page, "unsavable_names", census.failing);
    add(page, "refused_names", census.refused);
    add(page, "last_save_timestamp_seconds", census.last_saved_at / 1000000U);
    add(page, "saves_total", persistence->registry.saves);
    add(page, "save_failures_total", persistence->registry.save_failures);
}

static const char *operation_name(int operation)
{
    const gr_operation_info *info = gr_operation(operation);
    return operation == GR_CHAIN ? "chain" : info ? info->name : NULL;
}

static void add_operations(gr_stats_page *page, const gr_operation_counters *operations)
{
    for (int i = 0; operation_name(i); i++)
        label(add(page, "jobs_total", operations[i].nanoseconds.count), "operation",
              operation_name(i));
    for (int i = 0; operation_name(i); i++)
        label(add(page, "job_errors_total", operations[i].errors), "operation", operation_name(i));
    for (int i = 0; operation_name(i); i++)
        add_summary(page, "job_seconds", &operations[i].nanoseconds, 1e-9, operation_name(i));
    for (int i = 0; operation_name(i); i++)
        add_histogram(page, "job_duration_seconds", &operations[i].nanoseconds, operation_name(i));
}

static void add_limits(gr_stats_page *page, const gr_quotas *quotas)
{
    for (int scope = 0; scope < GR_SCOPE_COUNT; scope++)
        for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
            label(label(add(page, "limit", quotas->limits.values[scope][resource]), "resource",
                        gr_resource_names[resource]),
                  "scope", scope_names[scope]);
}

static uint64_t user_key(const gr_account *user)
{
    return FIRST_USER_KEY + (uint64_t)user->uid * KEYS_PER_BLOCK;
}

static uint64_t client_key(const gr_connection *client)
{
    return FIRST_CLIENT_KEY + client->serial * KEYS_PER_BLOCK;
}

/* Returns the user with the lowest uid whose samples are still to come, or NULL. The list of users
 * is not sorted, but a page holds only a few of them. */
static const gr_account *next_user(const gr_stats_page *page, const gr_quotas *quotas)
{
    const gr_account *next = NULL;
    for (const gr_list *at = quotas->users.next; at != &quotas->users; at = at->next) {
        const gr_account *user = GR_CONTAINER(at, gr_account, link);
        uint64_t key = user_key(user);
        if (key > page->key && key + KEYS_PER_BLOCK > page->from &&
            (!next || user->uid < next->uid))
            next = user;
    }
    return next;
}

static void add_user(gr_stats_page *page, const gr_account *user)
{
    page->key = user_key(user);
    for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
        label(label_number(page, add(page, "user_usage", user->used[resource]), "uid", user->uid),
              "resource", gr_resource_names[resource]);
}

static void add_users(gr_stats_page *page, const gr_quotas *quotas, const gr_account *caller)
{
    if (!gr_is_administrator(caller->uid)) {
        add_user(page, caller->parent);
        return;
    }
    for (const gr_account *user; !page->next && (user = next_user(page, quotas));)
        add_user(page, user);
}

static void add_client(gr_stats_page *page, const gr_connection *client)
{
    const uint64_t *used = client->account->used;
    const gr_limit samples[] = {{"client_jobs_total", gr_peer_of(client)->jobs},
                                {"client_errors_total", client->errors},
                                {"client_requests", used[GR_REQUESTS]},
                                {"client_pinned_bytes", used[GR_PINNED_BYTES]},
                                {"client_device_bytes", used[GR_DEVICE_BYTES]}};
    page->key = client_key(client);
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        gr_stat *stat = add(page, samples[i].name, samples[i].value);
        label_number(page, stat, "client", (double)client->serial);
        label_number(page, stat, "pid", client->pid);
        label_number(page, stat, "uid", client->account->uid);
        label(stat, "label", client->label);
    }
}

void gr_stats_fill(gr_stats_page *page, const gr_service *service, const gr_account *caller,
                   uint64_t cursor)
{
    page->count = page->next = page->key = 0;
    page->from = cursor;
    add_identity(page, service->engine->backend);
    add_daemon(page, service);
    add_persistence(page, service->persistence);
    add_operations(page, service->counters.operations);
    add_limits(page, &service->store->quotas);
    add_users(page, &service->store->quotas, caller);

    bool sees_all = gr_is_administrator(caller->uid);
    for (const gr_list *at = service->connections.all.next;
         at != &service->connections.all && !page->next; at = at->next) {
        const gr_connection *client = GR_CONTAINER(at, gr_connection, link);
        if (client->greeted && client_key(client) + KEYS_PER_BLOCK > cursor &&
            (sees_all || client->account->uid == caller->uid))
            add_client(page, client);
    }
}
