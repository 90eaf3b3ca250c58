/* A bounded cache of the graphs that the back end builds for prepared chains.
 *
 * A graph launches all the steps of a chain at once. Graphs hold resources of the driver, so only
 * --max-captures chains have one at a time, and the least recently used is evicted. A chain without
 * a graph still runs, with the same result. */
#ifndef GR_SERVER_SCHEDULE_GRAPH_CACHE_H
#define GR_SERVER_SCHEDULE_GRAPH_CACHE_H

#include "server/schedule/chain.h"

typedef struct gr_graph_cache {
    gr_backend *backend;
    gr_list entries; /* those that have a graph, least recently used first */
    size_t count, limit;
} gr_graph_cache;

/* The cache's record of one chain. The graph itself is in `chain->graph`. */
typedef struct gr_graph_entry {
    gr_graph_cache *cache;
    gr_chain *chain;
    gr_list link;
    uint64_t used_at;
    bool wants_graph; /* the chain has no graph, and the back end has not declined to build one */
} gr_graph_entry;

void gr_graph_cache_init(gr_graph_cache *cache, gr_backend *backend, size_t limit);
void gr_graph_entry_init(gr_graph_entry *entry, gr_graph_cache *cache, gr_chain *chain);

/* Records a use of the chain at `now` nanoseconds. It also builds the chain's graph, if the chain
 * has none and the cache has room. */
void gr_graph_entry_touch(gr_graph_entry *entry, uint64_t now);

/* Frees the chain's graph, if it has one. The chain must not be running. */
void gr_graph_entry_evict(gr_graph_entry *entry);

#endif
