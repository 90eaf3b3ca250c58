#include "server/schedule/prepared.h"

#include <stdlib.h>
#include <string.h>

/* A capture that ran more recently keeps its place. A chain runs without one too, which is far
 * cheaper than a cache that thrashes. */
#define EVICT_AFTER_NS UINT64_C(1000000000)

void gr_capture_cache_init(gr_capture_cache *captures, gr_backend *backend, size_t limit)
{
    *captures = (gr_capture_cache){.backend = backend, .limit = limit};
    gr_list_init(&captures->chains);
}

static void drop_capture(gr_prepared *prepared)
{
    gr_capture_cache *captures = prepared->captures;
    if (!prepared->chain.graph)
        return;
    if (captures->backend->ops->graph_free)
        captures->backend->ops->graph_free(captures->backend, prepared->chain.graph);
    prepared->chain.graph = NULL;
    prepared->wants_capture = true;
    gr_list_remove(&prepared->link);
    captures->count--;
}

static bool make_room(gr_capture_cache *captures, uint64_t now)
{
    if (captures->count == captures->limit && captures->count) {
        gr_prepared *oldest = GR_CONTAINER(captures->chains.next, gr_prepared, link);
        if (!oldest->chain.busy && now - oldest->run_at > EVICT_AFTER_NS)
            drop_capture(oldest);
    }
    return captures->count < captures->limit;
}

void gr_prepared_touch(gr_prepared *prepared, uint64_t now)
{
    gr_capture_cache *captures = prepared->captures;
    gr_chain *chain = &prepared->chain;
    prepared->run_at = now;
    if (prepared->wants_capture && !chain->busy && make_room(captures, now)) {
        gr_error ignored; /* the steps run without a capture too */
        gr_backend *backend = captures->backend;
        if (backend->ops->graph_new(backend, chain->steps, chain->step_count, &chain->graph,
                                    &ignored) != GPUREDUCE_OK)
            chain->graph = NULL;
        prepared->wants_capture = false;
        captures->count += chain->graph != NULL;
    }
    if (chain->graph)
        gr_list_move(&captures->chains, &prepared->link);
}

gr_prepared *gr_prepared_new(gr_capture_cache *captures, const gr_view *view,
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
                                   arrays * sizeof(gr_claim));
    if (!prepared) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another chain");
        return NULL;
    }
    gr_job *steps = (gr_job *)(prepared->jobs + count);
    *prepared = (gr_prepared){.chain = {.steps = steps, .claims = (gr_claim *)(steps + count)},
                              .refs = 1,
                              .slots = view->slots,
                              .captures = captures,
                              .wants_capture = captures->backend->ops->graph_new != NULL};
    gr_list_init(&prepared->link);
    memcpy(prepared->jobs, jobs, count * sizeof *jobs);
    for (size_t i = 0; i < count; i++) {
        if (gr_chain_check(&jobs[i], error) ||
            gr_chain_append(&prepared->chain, view, &jobs[i], i + 1 == count, error)) {
            *step = (uint32_t)i;
            gr_prepared_unref(prepared);
            return NULL;
        }
    }
    return prepared;
}

gpureduce_status gr_prepared_refresh(gr_prepared **prepared, const gr_view *view, uint32_t *step,
                                     gr_error *error)
{
    gr_prepared *old = *prepared;
    if (gr_chain_current(&old->chain, view))
        return GPUREDUCE_OK;
    gr_error cause;
    gr_prepared *successor =
        gr_prepared_new(old->captures, view, old->jobs, old->chain.step_count, step, &cause);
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
    drop_capture(prepared);
    gr_slots_give(prepared->slots, prepared->chain.slot);
    free(prepared);
}
