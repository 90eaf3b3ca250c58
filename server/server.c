#include "server/server.h"

#include "server/process/limits.h"
#include "server/rpc/dispatch.h"
#include "server/rpc/pending.h"

#include <stdlib.h>

enum {
    US = 1000,
    MS = 1000000,
    /* Polling the sockets costs a system call, so it is done only this often while rings alone are
     * busy. */
    POLL_SOCKETS_EVERY_NS = 40 * US,
    /* While a slice is running, the loop spins this many times longer before it sleeps. A wake-up
     * by the device adds tens of microseconds, which only a long job can hide. */
    RUNNING_SPIN_FACTOR = 5,
    /* While draining, the loop wakes at least this often to check its deadlines. */
    DRAIN_TICK_MS = 5
};

static uint64_t spin_ns(const gr_server *server)
{
    return (uint64_t)server->config.spin_us * US;
}

/* ---- One turn ---- */

/* Returns false if the device has failed. The first time, it also fails every pending request. */
static bool check_device(gr_server *server)
{
    if (!gr_engine_failed(&server->engine))
        return true;
    if (server->state != GR_FAILED) {
        server->state = GR_FAILED;
        GR_LIST_EACH (at, &server->service.connections.all)
            gr_pending_fail_all(gr_peer_of(GR_CONTAINER(at, gr_connection, link)),
                                &server->engine.failure);
    }
    return false;
}

/* Each job is submitted to the back end as soon as it is read. If jobs were held until all rings
 * had been read, the loop and the persistent kernel would take turns waiting for each other. */
static void poll_rings(gr_server *server)
{
    gr_list *polled = &server->service.connections.polled;
    GR_LIST_EACH (at, polled)
        gr_rings_prefetch(&GR_CONTAINER(at, gr_connection, polled_link)->rings);
    GR_LIST_EACH (at, polled) {
        gr_connection_poll_rings(GR_CONTAINER(at, gr_connection, polled_link));
        gr_scheduler_submit(&server->engine.scheduler);
    }
}

static bool sockets_are_due(const gr_server *server)
{
    const gr_connection_set *connections = &server->service.connections;
    uint64_t now = server->loop.now;
    return gr_list_empty(&connections->polled) ||
           now - connections->socket_active_at < spin_ns(server) ||
           now - server->sockets_polled_at > POLL_SOCKETS_EVERY_NS;
}

/* Clients that keep sending are read for half of --drain-ms at most, which leaves the other half to
 * answer them. */
static void continue_draining(gr_server *server)
{
    gr_connection_set *connections = &server->service.connections;
    uint64_t spent = server->loop.now - server->drain_began_at;
    uint64_t allowed = (uint64_t)server->config.drain_ms * MS;
    GR_LIST_EACH (at, &connections->all)
        gr_connection_drain(GR_CONTAINER(at, gr_connection, link), spent >= allowed / 2);
    gr_connection_set_close_dropped(connections);
    if (gr_list_empty(&connections->all) && gr_server_idle(server))
        server->state = GR_DRAINED;
    else if (spent >= allowed)
        server->state = GR_OVERDUE;
}

/* Launches come first, so that the device is already working during the system calls that wake
 * clients. */
static void finish_turn(gr_server *server)
{
    gr_service *service = &server->service;
    gr_connection_set_close_dropped(&service->connections);
    size_t tasks = gr_scheduler_dispatch(&server->engine.scheduler);
    if (tasks) {
        gr_distribution_add(&service->counters.batch_sizes, tasks);
        server->loop.active_at = server->loop.now;
    }
    GR_LIST_EACH (at, &service->connections.polled)
        gr_connection_wake_client(GR_CONTAINER(at, gr_connection, polled_link));
}

static void turn(gr_server *server, bool poll_sockets)
{
    gr_loop *loop = &server->loop;
    gr_loop_update_time(loop);
    if (gr_engine_collect(&server->engine))
        loop->active_at = loop->now;
    if (!check_device(server))
        return;
    poll_rings(server);
    if (poll_sockets || sockets_are_due(server)) {
        server->sockets_polled_at = loop->now;
        uv_run(&loop->uv, UV_RUN_NOWAIT);
    }
    if (server->state == GR_DRAINING)
        continue_draining(server);
    finish_turn(server);
}

void gr_server_turn(gr_server *server)
{
    turn(server, true);
}

void gr_server_spin(gr_server *server)
{
    turn(server, false);
}

/* ---- Between turns ---- */

/* Asks the clients with rings, and the back end, to wake the loop when they have something for it.
 * Either may turn out to have something already, and then the loop does not sleep. */
static void sleep_until_woken(gr_server *server)
{
    gr_list *polled = &server->service.connections.polled;
    GR_LIST_EACH (at, polled)
        gr_connection_stop_polling_rings(GR_CONTAINER(at, gr_connection, polled_link));
    if (!gr_list_empty(polled))
        return;
    int timeout_ms = server->backend->ops->prepare_to_sleep(server->backend);
    if (gr_engine_collect(&server->engine) || server->backend->failure.status) {
        server->loop.active_at = server->loop.now;
        return;
    }
    if (server->state == GR_DRAINING && (timeout_ms < 0 || timeout_ms > DRAIN_TICK_MS))
        timeout_ms = DRAIN_TICK_MS;
    gr_loop_sleep(&server->loop, timeout_ms);
    finish_turn(server);
}

/* The thread that the loop is waiting for, a client's or the back end's, may need this very core.
 * gr_spin_once() therefore yields the core, and ends the spin early if the core is contended. */
static bool keep_spinning(gr_server *server)
{
    const gr_loop *loop = &server->loop;
    uint64_t idle = loop->now - loop->active_at;
    gr_spin spin = {.start = (int64_t)loop->active_at};
    return idle <
               spin_ns(server) * (gr_engine_running(&server->engine) ? RUNNING_SPIN_FACTOR : 1) &&
           (idle == 0 || gr_spin_once(&spin, &server->contention, (int64_t)loop->now));
}

void gr_server_run(gr_server *server)
{
    for (gr_server_turn(server); server->state <= GR_DRAINING; gr_server_spin(server))
        if (!keep_spinning(server))
            sleep_until_woken(server);
}

void gr_server_finish_round(gr_server *server)
{
    for (; server->persistence.in_round && server->state != GR_FAILED; gr_server_spin(server))
        if (!keep_spinning(server))
            sleep_until_woken(server);
}

/* A write that is still in flight holds its lock, so the save comes after it. */
bool gr_server_save_last_changes(gr_server *server)
{
    if (server->state == GR_FAILED || !gr_persistence_count(&server->persistence).unsaved)
        return true;
    gr_connection_set_close_all(&server->service.connections);
    gr_persistence_save_all(&server->persistence, NULL, NULL);
    gr_server_finish_round(server);
    return !gr_persistence_count(&server->persistence).unsaved;
}

void gr_server_adopt(gr_server *server, int fd, uid_t uid, pid_t pid)
{
    gr_dispatch_adopt(&server->service, fd, uid, pid);
}

void gr_server_drain(gr_server *server)
{
    if (server->state != GR_SERVING)
        return;
    server->state = GR_DRAINING;
    gr_loop_update_time(&server->loop);
    server->drain_began_at = server->loop.now;
}

bool gr_server_idle(const gr_server *server)
{
    return gr_engine_idle(&server->engine) && gr_store_idle(&server->store) &&
           gr_persistence_idle(&server->persistence);
}

/* ---- Starting and ending ---- */

/* After a failure, gr_server_free() can undo whatever part of this was done. */
static gpureduce_status start(gr_server *server, gr_backend_new_fn *gpu_backend_new,
                              gr_error *error)
{
    const gr_config *config = &server->config;
    gr_service_config service = {.hello_ms = (uint64_t)config->hello_ms,
                                 .unread_ms = (uint64_t)config->unread_ms,
                                 .allow_cuda_ipc = config->allow_cuda_ipc,
                                 .backend_reason = server->backend_reason};
    TRY(gr_service_init(&server->service, &service, &server->loop, &server->store, &server->engine,
                        &server->persistence, error));
    server->backend =
        gr_select_backend(config, gpu_backend_new, &server->loop, server->backend_reason, error);
    if (!server->backend)
        return error->status;
    gr_engine_init(&server->engine, server->backend, &server->store.allocator,
                   (size_t)config->max_captures);
    gr_quota_limits limits = gr_resolve_limits(config, server->backend->device_bytes);
    TRY(gr_store_init(&server->store, &server->loop.uv, server->backend, &limits, error));
    gr_persistence_config persistence = {config->state_dir, (uint64_t)config->save_seconds};
    return gr_persistence_init(&server->persistence, &persistence, &server->loop, &server->store,
                               &server->engine, error);
}

gpureduce_status gr_server_new(const gr_config *config, gr_backend_new_fn *gpu_backend_new,
                               gr_server **server, gr_error *error)
{
    gr_server *self = calloc(1, sizeof *self);
    if (!self)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for the server");
    self->config = *config;
    gpureduce_status status = gr_loop_init(&self->loop, error);
    if (status != GPUREDUCE_OK) {
        free(self);
        return status;
    }
    status = start(self, gpu_backend_new, error);
    if (status == GPUREDUCE_OK)
        *server = self;
    else
        gr_server_free(self);
    return status;
}

static void run_until_idle(gr_server *server)
{
    while (!gr_server_idle(server)) {
        turn(server, true);
        if (server->state == GR_FAILED) {
            gr_scheduler_fail_all(&server->engine.scheduler);
            gr_grower_advance(&server->engine.grower);
            uv_run(&server->loop.uv, gr_store_idle(&server->store) ? UV_RUN_NOWAIT : UV_RUN_ONCE);
        } else if (!gr_server_idle(server)) {
            sleep_until_woken(server);
        }
    }
}

/* Drops every reference that clients hold, and runs the loop until all their memory is freed. */
static void release_clients(gr_server *server)
{
    gr_connection_set_close_all(&server->service.connections);
    gr_persistence_stop(&server->persistence);
    run_until_idle(server);
    gr_persistence_destroy(&server->persistence);
    gr_names_clear(&server->store.names);
    run_until_idle(server);
}

void gr_server_free(gr_server *server)
{
    if (server->backend) {
        release_clients(server);
        gr_store_destroy(&server->store);
        server->backend->ops->destroy(server->backend);
    }
    gr_loop_destroy(&server->loop);
    gr_pending_free_spares(&server->service);
    gr_service_destroy(&server->service);
    free(server);
}
