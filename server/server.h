/* The daemon, but for its listener and signals: one thread, which never blocks on work.
 *
 * Each turn of its loop takes in finished slices, reads the busy clients, and launches all that is
 * ready together. It keeps turning for a moment after the last activity, and then sleeps in libuv.
 * Tests drive it in process, with socket pairs and back ends of their own. */
#ifndef GR_SERVER_SERVER_H
#define GR_SERVER_SERVER_H

#include "proto/transport/spin.h"
#include "server/process/config.h"
#include "server/rpc/stats.h"
#include "server/schedule/prepared.h"
#include "server/schedule/scheduler.h"

typedef gpureduce_status gr_backend_new_fn(const gr_backend_config *config, gr_backend **backend,
                                           gr_error *error);

typedef enum gr_server_state {
    GR_SERVING,
    GR_DRAINING,
    GR_DRAINED, /* every request was answered */
    GR_OVERDUE, /* the time to drain ran out */
    GR_FAILED   /* the device failed; see `failure` */
} gr_server_state;

/* Times are nanoseconds on the monotonic clock. */
typedef struct gr_server {
    uv_loop_t loop;
    uv_async_t wake;
    uv_timer_t sleep_timer;
    gr_config config;
    gr_server_state state;
    gr_error failure;
    gr_backend *backend;
    char reason[GR_MESSAGE_MAX + 64]; /* why that back end */
    uint64_t epoch;

    uint64_t now; /* as of this turn */
    bool asleep;  /* and so `now` is old */
    uint64_t active_at, socket_active_at, polled_at, drain_began;
    gr_contention contention;

    gr_list connections; /* oldest first */
    gr_list polled;      /* those whose rings each turn looks at */
    gr_list closing;     /* those to close at the end of this turn */
    gr_list spare_pending;
    size_t spare_pending_count;

    gr_quotas quotas;
    gr_allocator allocator;
    gr_names names;
    gr_slots slots;
    gr_capture_cache captures;
    gr_scheduler scheduler;
    gr_counters counters;

    gr_decoder *decoder;
    char request_frame[GR_FRAME_MAX];
    char reply_frame[GR_FRAME_MAX];
} gr_server;

/* `backend_new` is NULL for the back end that `config` asks for. */
gpureduce_status gr_server_new(const gr_config *config, gr_backend_new_fn *backend_new,
                               gr_server **server, gr_error *error);

/* Closes every connection, and waits for work in flight to end. Once the state is GR_FAILED it
 * waits for nothing and frees memory that tasks were using, which a real device cannot allow: the
 * daemon exits instead. Handles that the caller added to `loop` must be closed or closing. */
void gr_server_free(gr_server *server);

/* Serves a connected SOCK_SEQPACKET socket on behalf of `uid`. Always takes `fd`. */
void gr_server_adopt(gr_server *server, int fd, uid_t uid, pid_t pid);

/* One turn that looks at every socket and never sleeps. */
void gr_server_turn(gr_server *server);

/* One turn that looks at the sockets only if they are busy, or have not had a look for a while. */
void gr_server_spin(gr_server *server);

/* Turns, spins and sleeps until the state is past GR_DRAINING. */
void gr_server_run(gr_server *server);

/* Answers the requests that have been sent, and takes no more. */
void gr_server_drain(gr_server *server);

/* For libuv's callbacks: notes that something has happened, so that the loop spins again. */
void gr_server_mark_active(gr_server *server);

/* True if no task is with the back end or about to be, and no worker thread is busy. */
bool gr_server_idle(const gr_server *server);

#endif
