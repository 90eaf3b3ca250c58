#include "server/schedule/prepared.h"

#include <stdlib.h>
#include <string.h>

/* A capture that ran more recently keeps its place. A chain runs without one too, which is far
 * cheaper than a cache that thrashes. */
#define EVICT_AFTER_NS UINT64_C(1000000000)

void gr_graph_cache_init(gr_graph_cache *graphs, gr_backend *backend, size_t limit)
{
    *graphs = (gr_graph_cache){.backend = backend, .limit = limit};
    gr_list_init(&graphs->chains);
}

static void drop_graph(gr_prepared *prepared)
{
    gr_graph_cache *graphs = prepared->graphs;
    if (!prepared->chain.graph)
        return;
    if (graphs->backend->ops->graph_free)
        graphs->backend->ops->graph_free(graphs->backend, prepared->chain.graph);
    prepared->chain.graph = NULL;
    prepared->wants_graph = true;
    gr_list_remove(&prepared->link);
    graphs->count--;
}

static bool make_room(gr_graph_cache *graphs, uint64_t now)
{
    if (graphs->count == graphs->limit && graphs->count) {
        gr_prepared *oldest = GR_CONTAINER(graphs->chains.next, gr_prepared, link);
        if (!oldest->chain.busy && now - oldest->run_at > EVICT_AFTER_NS)
            drop_graph(oldest);
    }
    return graphs->count < graphs->limit;
}

void gr_prepared_touch(gr_prepared *prepared, uint64_t now)
{
    gr_graph_cache *graphs = prepared->graphs;
    gr_chain *chain = &prepared->chain;
    prepared->run_at = now;
    if (prepared->wants_graph && !chain->busy && make_room(graphs, now)) {
        gr_error ignored; /* the steps run without a capture too */
        gr_backend *backend = graphs->backend;
        if (backend->ops->graph_new(backend, chain->steps, chain->step_count, &chain->graph,
                                    &ignored) != GPUREDUCE_OK)
            chain->graph = NULL;
        prepared->wants_graph = false;
        graphs->count += chain->graph != NULL;
    }
    if (chain->graph)
        gr_list_move(&graphs->chains, &prepared->link);
}

gr_prepared *gr_prepared_new(gr_graph_cache *graphs, const gr_bind_context *context,
                             const gpureduce_job *jobs, size_t count, uint32_t *step,
                             gr_error *error)
{
    size_t arrays = 0;
    for (size_t i = 0; i < count; i++) {
        gr_operands operands;
        gr_operands_list(&operands, &jobs[i]);
        arrays += operands.count;
    }
    gr_prepared *prepared = malloc(sizeof *prepared + count * (sizeof *jobs + sizeof(gr_job)) +
                                   arrays * sizeof(gr_range_lock));
    if (!prepared) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another chain");
        return NULL;
    }
    gr_job *steps = (gr_job *)(prepared->jobs + count);
    *prepared = (gr_prepared){.chain = {.steps = steps, .locks = (gr_range_lock *)(steps + count)},
                              .refs = 1,
                              .reply_slots = context->reply_slots,
                              .graphs = graphs,
                              .wants_graph = graphs->backend->ops->graph_new != NULL};
    gr_list_init(&prepared->link);
    memcpy(prepared->jobs, jobs, count * sizeof *jobs);
    for (size_t i = 0; i < count; i++) {
        if (gr_bind_check_job(&jobs[i], error) ||
            gr_bind_job(&prepared->chain, context, &jobs[i], i + 1 == count, error)) {
            *step = (uint32_t)i;
            gr_prepared_unref(prepared);
            return NULL;
        }
    }
    return prepared;
}

gpureduce_status gr_prepared_refresh(gr_prepared **prepared, const gr_bind_context *context,
                                     uint32_t *step, gr_error *error)
{
    gr_prepared *old = *prepared;
    if (gr_bind_is_current(&old->chain, context))
        return GPUREDUCE_OK;
    gr_error cause;
    gr_prepared *successor =
        gr_prepared_new(old->graphs, context, old->jobs, old->chain.step_count, step, &cause);
    if (!successor) {
        gpureduce_status status =
            cause.status == GPUREDUCE_NO_MEMORY ? cause.status : GPUREDUCE_STALE;
        return gr_fail(error, status, "a buffer changed since the chain was prepared: %s",
                       cause.message);
    }
    *prepared = successor;
    gr_prepared_unref(old);
    return GPUREDUCE_OK;
}

void gr_prepared_unref(gr_prepared *prepared)
{
    if (!prepared || --prepared->refs)
        return;
    drop_graph(prepared);
    gr_reply_slots_put(prepared->reply_slots, prepared->chain.reply_slot);
    free(prepared);
}
