#include "server/schedule/engine.h"

void gr_engine_init(gr_engine *engine, gr_backend *backend, gr_allocator *allocator,
                    size_t max_graphs)
{
    *engine = (gr_engine){.backend = backend};
    gr_scheduler_init(&engine->scheduler, backend);
    gr_grower_init(&engine->grower, &engine->scheduler, allocator);
    gr_graph_cache_init(&engine->graphs, backend, max_graphs);
}

bool gr_engine_idle(const gr_engine *engine)
{
    const gr_scheduler *scheduler = &engine->scheduler;
    return gr_list_empty(&scheduler->running) && gr_list_empty(&scheduler->turns) &&
           gr_list_empty(&scheduler->refused) && engine->grower.growing == 0;
}
