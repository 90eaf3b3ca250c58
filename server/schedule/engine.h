/* The engine: everything that runs jobs. It joins the scheduler, the cache of chains' graphs and
 * the growth of tables to one back end, and records whether the device has failed. It knows nothing
 * of connections. */
#ifndef GR_SERVER_SCHEDULE_ENGINE_H
#define GR_SERVER_SCHEDULE_ENGINE_H

#include "server/schedule/graph_cache.h"
#include "server/schedule/growth.h"

typedef struct gr_engine {
    gr_backend *backend;
    gr_scheduler scheduler;
    gr_graph_cache graphs;
    gr_grower grower;
    gr_error failure; /* the first failure of the device, from which only a restart recovers */
} gr_engine;

/* `allocator` is not used before the first job, so it may be initialised later. */
void gr_engine_init(gr_engine *engine, gr_backend *backend, gr_allocator *allocator,
                    size_t max_graphs);

/* Ends or requeues each task whose slice has ended, and takes each growing table a step further if
 * it can. Returns true if there was anything to do. */
static inline bool gr_engine_collect(gr_engine *engine)
{
    bool collected = gr_scheduler_collect(&engine->scheduler);
    return gr_grower_advance(&engine->grower) || collected;
}

/* Returns true if no task is running or ready to run, and no table is growing. */
bool gr_engine_idle(const gr_engine *engine);

/* Returns true if the back end is running a slice. */
static inline bool gr_engine_running(const gr_engine *engine)
{
    return !gr_list_empty(&engine->scheduler.running);
}

/* Records `error` if it is the first to report a device fault. A fault can show in any call to the
 * back end, such as an allocation on a worker thread. */
static inline void gr_engine_note_error(gr_engine *engine, const gr_error *error)
{
    if (error->status == GPUREDUCE_DEVICE_FAULT && !engine->failure.status)
        engine->failure = *error;
}

/* Returns true if the device has failed, in which case `failure` says how. */
static inline bool gr_engine_failed(gr_engine *engine)
{
    if (engine->backend->failure.status && !engine->failure.status)
        engine->failure = engine->backend->failure;
    return engine->failure.status != GPUREDUCE_OK;
}

#endif
