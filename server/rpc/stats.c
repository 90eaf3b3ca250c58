/* Nothing is kept between pages. Every sample has a key that does not depend on which others
 * exist, keys rise through the report, and a cursor is a key. So no sample comes twice, although
 * clients come and go while the pages are read. */
#include "server/rpc/stats.h"

#include "server/rpc/connection.h"

#include <inttypes.h>
#include <unistd.h>

/* A client's keys start at its serial number times this; the daemon's own lie below. */
enum { KEYS_PER_CLIENT = 1 << 16 };

static const char *const scope_names[GR_SCOPE_COUNT] = {"daemon", "user", "connection"};

uint64_t gr_histogram_quantile(const gr_histogram *histogram, double share)
{
    uint64_t seen = 0;
    for (uint64_t bucket = 0; histogram->count && bucket < GR_BUCKETS; bucket++) {
        seen += histogram->buckets[bucket];
        if ((double)seen < share * (double)histogram->count)
            continue;
        uint64_t shift = bucket < 2 << GR_BUCKET_BITS ? 0 : (bucket >> GR_BUCKET_BITS) - 1;
        return ((bucket - (shift << GR_BUCKET_BITS) + 1) << shift) - 1;
    }
    return 0;
}

/* Takes the next key. NULL if that sample is not `shown`, or belongs to another page. */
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

static size_t label_count(const gr_stat *stat)
{
    size_t count = 0;
    while (stat->labels[2 * count])
        count++;
    return count;
}

/* Takes NULL for `stat` or `name`. */
static gr_stat *label(gr_stat *stat, const char *name, const char *value)
{
    if (stat && name) {
        size_t at = 2 * label_count(stat);
        stat->labels[at] = name;
        stat->labels[at + 1] = value;
    }
    return stat;
}

static gr_stat *label_number(gr_stats_page *page, gr_stat *stat, const char *name, uint64_t value)
{
    if (!stat)
        return NULL;
    char *digits = page->numbers[stat - page->stats][label_count(stat)];
    snprintf(digits, GR_DIGITS_MAX, "%" PRIu64, value);
    return label(stat, name, digits);
}

static void add_summary(gr_stats_page *page, const char *name, const gr_histogram *histogram,
                        double scale, const char *operation)
{
    static const struct {
        const char *text;
        double share;
    } quantiles[] = {{"0.5", 0.5}, {"0.9", 0.9}, {"0.99", 0.99}, {"1", 1}};
    const char *key = operation ? "operation" : NULL;
    bool shown = histogram->count || !operation;
    for (size_t i = 0; i < sizeof quantiles / sizeof *quantiles; i++) {
        gr_stat *stat = add_if(page, shown, name, "", 0);
        if (stat)
            stat->value = (double)gr_histogram_quantile(histogram, quantiles[i].share) * scale;
        label(label(stat, key, operation), "quantile", quantiles[i].text);
    }
    label(add_if(page, shown, name, "_sum", (double)histogram->sum * scale), key, operation);
    label(add_if(page, shown, name, "_count", (double)histogram->count), key, operation);
}

static void add_daemon(gr_stats_page *page, const gr_server *server)
{
    const gr_counters *counters = &server->counters;
    const gr_backend_counters *backend = &server->backend->counters;
    add(page, "uptime_seconds", (server->now - counters->started_at) / 1000000000U);
    for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
        add(page, gr_resource_names[resource], server->quotas.daemon.used[resource]);
    add(page, "names", server->names.count);
    add(page, "cached_captures", server->captures.count);
    add(page, "scratch_bytes", backend->scratch_bytes);
    add(page, "connections_accepted_total", counters->accepted);
    add(page, "connections_dropped_total", counters->dropped);
    add(page, "device_allocations_total", server->allocator.device_allocations);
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
}

static void add_quotas(gr_stats_page *page, const gr_quotas *quotas, const gr_account *user)
{
    for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
        label(label_number(page, add(page, "user_usage", user->used[resource]), "uid", user->uid),
              "resource", gr_resource_names[resource]);
    for (int scope = 0; scope < GR_SCOPE_COUNT; scope++)
        for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
            label(label(add(page, "limit", quotas->limits[scope][resource]), "resource",
                        gr_resource_names[resource]),
                  "scope", scope_names[scope]);
}

static void add_client(gr_stats_page *page, const gr_connection *client)
{
    const uint64_t *used = client->account->used;
    const gr_limit samples[] = {{"client_jobs_total", client->jobs},
                                {"client_errors_total", client->errors},
                                {"client_requests", used[GR_REQUESTS]},
                                {"client_pinned_bytes", used[GR_PINNED_BYTES]},
                                {"client_device_bytes", used[GR_DEVICE_BYTES]}};
    page->key = client->serial * KEYS_PER_CLIENT;
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        gr_stat *stat = add(page, samples[i].name, samples[i].value);
        label_number(page, stat, "client", client->serial);
        label_number(page, stat, "pid", (uint64_t)client->pid);
        label_number(page, stat, "uid", client->account->uid);
        label(stat, "label", client->label);
    }
}

void gr_stats_fill(gr_stats_page *page, const gr_server *server, const gr_account *caller,
                   uint64_t cursor)
{
    page->count = page->next = page->key = 0;
    page->from = cursor;
    add_daemon(page, server);
    add_operations(page, server->counters.operations);
    add_quotas(page, &server->quotas, caller->parent);

    bool sees_all = caller->uid == 0 || caller->uid == geteuid();
    for (const gr_list *at = server->connections.next; at != &server->connections && !page->next;
         at = at->next) {
        const gr_connection *client = GR_CONTAINER(at, gr_connection, link);
        if (client->greeted && client->serial >= cursor / KEYS_PER_CLIENT &&
            (sees_all || client->account->uid == caller->uid))
            add_client(page, client);
    }
}
