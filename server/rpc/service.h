/* The service: the state that all clients' requests share. Through it, the code that serves a
 * request reaches the store and the engine. */
#ifndef GR_SERVER_RPC_SERVICE_H
#define GR_SERVER_RPC_SERVICE_H

#include "server/persist/persistence.h"
#include "server/rpc/connection.h"
#include "server/schedule/engine.h"
#include "server/store/store.h"

#include <unistd.h>

typedef struct gr_service_config {
    uint64_t hello_ms;          /* how long a new client may take to say hello */
    uint64_t unread_ms;         /* how long a client may leave backed-up replies unread */
    bool allow_cuda_ipc;        /* whether legacy CUDA IPC handles may be imported */
    const char *backend_reason; /* why this back end was chosen; the text is not copied */
} gr_service_config;

/* The structs of pending requests that have ended, oldest first. */
typedef struct gr_spares {
    gr_list list;
    size_t count;
} gr_spares;

typedef struct gr_service {
    gr_loop *loop;
    gr_store *store;
    gr_engine *engine;
    gr_persistence *persistence;
    gr_service_config config;
    uint64_t epoch; /* the start time in microseconds, by which clients recognise a restart */
    gr_decoder *decoder;
    gr_spares spares; /* so that a new request needs no allocation */
    gr_connection_set connections;
    gr_counters counters;
} gr_service;

/* The last three parts are not used before the first connection, so they may be initialised later.
 * Call gr_service_destroy() after a failure too. */
gpureduce_status gr_service_init(gr_service *service, const gr_service_config *config,
                                 gr_loop *loop, gr_store *store, gr_engine *engine,
                                 gr_persistence *persistence, gr_error *error);

/* Every connection must be gone. */
void gr_service_destroy(gr_service *service);

/* The administrators are root and the user that runs the daemon. They see every uid's counters, and
 * may list and remove every uid's names. */
static inline bool gr_is_administrator(uid_t uid)
{
    return uid == 0 || uid == geteuid();
}

#endif
