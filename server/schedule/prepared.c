#include "server/schedule/prepared.h"

#include <stdlib.h>
#include <string.h>

/* Whether a lock from `first` up to `split` conflicts with one from `split` to the chain's end. A
 * client may have imported the same device memory twice, so any two imports may overlap. */
static bool locks_conflict(const gr_chain *chain, size_t first, size_t split)
{
    const gr_range_lock *locks = chain->locks;
    for (const gr_range_lock *a = locks + first; a < locks + split; a++)
        for (const gr_range_lock *b = locks + split; b < locks + chain->lock_count; b++) {
            bool may_overlap =
                a->buffer->region == b->buffer->region
                    ? gr_range_locks_overlap(a, b)
                    : gr_buffer_is_imported(a->buffer) && gr_buffer_is_imported(b->buffer);
            if (may_overlap && (a->writes || b->writes))
                return true;
        }
    return false;
}

static void copy_jobs(gpureduce_job *copies, gpureduce_array *tables, const gpureduce_job *jobs,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        copies[i] = jobs[i];
        if (jobs[i].table_count)
            copies[i].tables = memcpy(tables, jobs[i].tables, jobs[i].table_count * sizeof *tables);
        tables += jobs[i].table_count;
    }
}

gr_prepared *gr_prepared_new(gr_graph_cache *graphs, const gr_bind_context *context,
                             const gpureduce_job *jobs, size_t count, uint32_t *step,
                             gr_error *error)
{
    size_t arrays = 0;
    size_t tables = 0;
    for (size_t i = 0; i < count; i++) {
        gr_operands operands;
        gr_operands_list(&operands, &jobs[i]);
        arrays += operands.count + jobs[i].table_count;
        tables += jobs[i].table_count;
    }
    gr_prepared *prepared =
        malloc(sizeof *prepared + count * (sizeof *jobs + sizeof(gr_job)) +
               arrays * sizeof(gr_range_lock) + 2 * tables * sizeof(gpureduce_array));
    if (!prepared) {
        gr_error_set(error, GPUREDUCE_NO_MEMORY, "the daemon has no memory for another chain");
        return NULL;
    }
    gr_job *steps = (gr_job *)(prepared->jobs + count);
    gr_range_lock *locks = (gr_range_lock *)(steps + count);
    gpureduce_array *sent_tables = (gpureduce_array *)(locks + arrays);
    *prepared =
        (gr_prepared){.chain = {.steps = steps, .locks = locks, .tables = sent_tables + tables},
                      .refs = 1,
                      .reply_slots = context->reply_slots};
    gr_graph_entry_init(&prepared->graph_entry, graphs, &prepared->chain);
    copy_jobs(prepared->jobs, sent_tables, jobs, count);
    gr_chain *chain = &prepared->chain;
    size_t wave_locks = 0; /* where the locks of the last wave begin */
    for (size_t i = 0; i < count; i++) {
        size_t step_locks = chain->lock_count;
        gr_job job;
        gr_job_init(&job, &jobs[i]);
        if (gr_bind_check_job(&job, error) ||
            gr_bind_job(chain, context, &job, i + 1 == count, error)) {
            *step = (uint32_t)i;
            gr_prepared_unref(prepared);
            return NULL;
        }
        if (i == 0 || locks_conflict(chain, wave_locks, step_locks))
            wave_locks = step_locks;
        else
            chain->independent_steps |= GR_BIT(i);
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
    gr_prepared *successor = gr_prepared_new(old->graph_entry.cache, context, old->jobs,
                                             old->chain.step_count, step, &cause);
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
    gr_graph_entry_evict(&prepared->graph_entry);
    gr_reply_slots_put(prepared->reply_slots, prepared->chain.reply_slot);
    free(prepared);
}
