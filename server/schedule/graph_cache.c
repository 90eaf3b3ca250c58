#include "server/schedule/graph_cache.h"

/* A graph that was used more recently than this is not evicted. Running a chain without a graph is
 * far cheaper than a cache that keeps rebuilding them. */
#define EVICT_AFTER_NS UINT64_C(1000000000)

void gr_graph_cache_init(gr_graph_cache *cache, gr_backend *backend, size_t limit)
{
    *cache = (gr_graph_cache){.backend = backend, .limit = limit};
    gr_list_init(&cache->entries);
}

void gr_graph_entry_init(gr_graph_entry *entry, gr_graph_cache *cache, gr_chain *chain)
{
    *entry = (gr_graph_entry){
        .cache = cache, .chain = chain, .wants_graph = cache->backend->ops->graph_new != NULL};
    gr_list_init(&entry->link);
}

void gr_graph_entry_evict(gr_graph_entry *entry)
{
    gr_backend *backend = entry->cache->backend;
    if (!entry->chain->graph)
        return;
    if (backend->ops->graph_free)
        backend->ops->graph_free(backend, entry->chain->graph);
    entry->chain->graph = NULL;
    entry->wants_graph = true;
    gr_list_remove(&entry->link);
    entry->cache->count--;
}

/* Returns true if there is room for another graph, after evicting the oldest if that is allowed. */
static bool make_room(gr_graph_cache *cache, uint64_t now)
{
    if (cache->count == cache->limit && cache->count) {
        gr_graph_entry *oldest = GR_CONTAINER(cache->entries.next, gr_graph_entry, link);
        if (!oldest->chain->busy && now - oldest->used_at > EVICT_AFTER_NS)
            gr_graph_entry_evict(oldest);
    }
    return cache->count < cache->limit;
}

void gr_graph_entry_touch(gr_graph_entry *entry, uint64_t now)
{
    gr_graph_cache *cache = entry->cache;
    gr_chain *chain = entry->chain;
    entry->used_at = now;
    if (entry->wants_graph && !chain->busy && make_room(cache, now)) {
        gr_error ignored; /* The chain can run without a graph. */
        gr_backend *backend = cache->backend;
        if (backend->ops->graph_new(backend, chain->steps, chain->step_count,
                                    chain->independent_steps, &chain->graph,
                                    &ignored) != GPUREDUCE_OK)
            chain->graph = NULL;
        entry->wants_graph = false;
        cache->count += chain->graph != NULL;
    }
    if (chain->graph)
        gr_list_move(&cache->entries, &entry->link);
}
