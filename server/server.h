/* The whole daemon except its listening socket and its signals. It joins the store, the engine,
 * persistence and the service, and runs them on one thread that never blocks on work.
 *
 * Each turn of the loop collects the slices that have ended, reads requests from the busy clients,
 * and launches everything that is ready in one batch. The loop keeps turning for a moment after the
 * last activity, and then sleeps in libuv. Tests drive a server in their own process, with socket
 * pairs and back ends of their own. */
#ifndef GR_SERVER_SERVER_H
#define GR_SERVER_SERVER_H

#include "proto/transport/spin.h"
#include "server/process/config.h"
#include "server/process/select_backend.h"
#include "server/rpc/service.h"

/* The loop runs in the first two states, and the others are final. */
typedef enum gr_server_state {
    GR_SERVING,
    GR_DRAINING, /* requests that were already sent are being answered */
    GR_DRAINED,  /* every request was answered */
    GR_OVERDUE,  /* the time to drain ran out */
    GR_FAILED    /* the device failed, and engine.failure says how */
} gr_server_state;

/* Times are nanoseconds on the monotonic clock. */
typedef struct gr_server {
    gr_config config;
    gr_server_state state;
    gr_backend *backend;
    char backend_reason[GR_BACKEND_REASON_MAX];

    uint64_t sockets_polled_at;
    uint64_t drain_began_at;
    gr_contention contention;

    gr_loop loop;
    gr_store store;
    gr_engine engine;
    gr_persistence persistence;
    gr_service service;
} gr_server;

/* `gpu_backend_new` starts the back end, unless `config` asks for the CPU's. */
gpureduce_status gr_server_new(const gr_config *config, gr_backend_new_fn *gpu_backend_new,
                               gr_server **server, gr_error *error);

/* Closes every connection, waits for the work in flight to end, and frees the server. Any libuv
 * handles that the caller added to the loop must be closed or closing.
 *
 * In the state GR_FAILED it cannot wait, and frees memory that tasks were still using. That is
 * unsafe on a real device, so only tests do it, and the daemon exits instead. */
void gr_server_free(gr_server *server);

/* Serves a connected SOCK_SEQPACKET socket on behalf of `uid`. It takes ownership of `fd`, even if
 * the connection is refused. */
void gr_server_adopt(gr_server *server, int fd, uid_t uid, pid_t pid);

/* Runs one turn that polls every socket and does not sleep. */
void gr_server_turn(gr_server *server);

/* Runs one turn that polls the sockets only if they are busy or have not been polled for a while.
 * This saves a system call when only rings are in use. */
void gr_server_spin(gr_server *server);

/* Runs the loop, sleeping when it is idle, until the server reaches a final state. */
void gr_server_run(gr_server *server);

/* Runs the loop until the round of loading or saving has ended, or the device has failed. A new
 * server is in the round that loads its names. */
void gr_server_finish_round(gr_server *server);

/* Once the server has stopped running, this saves the names that have changed. Returns false if any
 * could not be saved. */
bool gr_server_save_last_changes(gr_server *server);

/* Begins a graceful shutdown: requests that were already sent are answered, and no more are read.
 */
void gr_server_drain(gr_server *server);

/* Returns true if no task is running or ready to run, and no worker thread is busy. */
bool gr_server_idle(const gr_server *server);

#endif
