#include "server/rpc/service.h"

gpureduce_status gr_service_init(gr_service *service, const gr_service_config *config,
                                 gr_loop *loop, gr_store *store, gr_engine *engine,
                                 gr_persistence *persistence, gr_error *error)
{
    *service = (gr_service){.loop = loop,
                            .store = store,
                            .engine = engine,
                            .persistence = persistence,
                            .config = *config,
                            .epoch = gr_wall_clock_us(),
                            .decoder = gr_decoder_new(),
                            .counters.started_at = loop->now};
    gr_list_init(&service->spares.list);
    gr_connection_set_init(&service->connections, loop, &store->closer, &service->counters,
                           config->hello_ms, config->unread_ms);
    if (!service->decoder)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for a decoder");
    return GPUREDUCE_OK;
}

void gr_service_destroy(gr_service *service)
{
    gr_decoder_free(service->decoder);
}
