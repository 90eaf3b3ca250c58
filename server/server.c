#include "server/server.h"

#include "server/backend/host_memory.h"
#include "server/base/log.h"
#include "server/rpc/pending.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    US = 1000,
    MS = 1000000,
    /* While only rings are busy, how often the sockets get a look, which costs a system call. */
    POLL_EVERY_NS = 40 * US,
    /* With a slice in flight the loop spins this many times longer: being woken by the device adds
     * tens of microseconds, which only a long job can hide. */
    IN_FLIGHT_SPINS = 5,
    DRAIN_TICK_MS = 5
};

static uint64_t clock_now(void)
{
    return (uint64_t)gr_now();
}

static uint64_t spin_ns(const gr_server *server)
{
    return (uint64_t)server->config.spin_us * US;
}

static void close_dropped(gr_server *server)
{
    while (!gr_list_empty(&server->closing))
        gr_connection_close(GR_CONTAINER(server->closing.next, gr_connection, closing_link));
}

static void close_all(gr_server *server)
{
    while (!gr_list_empty(&server->connections))
        gr_connection_close(GR_CONTAINER(server->connections.next, gr_connection, link));
}

static bool check_device(gr_server *server)
{
    if (server->backend->failure.status && !server->failure.status)
        server->failure = server->backend->failure;
    if (!server->failure.status)
        return true;
    if (server->state != GR_FAILED) {
        server->state = GR_FAILED;
        GR_LIST_EACH (at, &server->connections)
            gr_pending_fail_all(GR_CONTAINER(at, gr_connection, link), &server->failure);
    }
    return false;
}

static void drain_further(gr_server *server)
{
    uint64_t spent = server->now - server->drain_began;
    uint64_t allowed = (uint64_t)server->config.drain_ms * MS;
    GR_LIST_EACH (at, &server->connections)
        gr_connection_drain(GR_CONTAINER(at, gr_connection, link), spent >= allowed / 2);
    close_dropped(server);
    if (gr_list_empty(&server->connections) && gr_server_idle(server))
        server->state = GR_DRAINED;
    else if (spent >= allowed)
        server->state = GR_OVERDUE;
}

/* The second half of a turn, after the sockets. Launches come before the system calls that wake
 * clients. */
static void launch(gr_server *server)
{
    close_dropped(server);
    size_t tasks = gr_scheduler_dispatch(&server->scheduler);
    if (tasks) {
        gr_histogram_add(&server->counters.batch_sizes, tasks);
        server->active_at = server->now;
    }
    GR_LIST_EACH (at, &server->polled)
        gr_connection_wake_client(GR_CONTAINER(at, gr_connection, polled_link));
}

/* Each job goes to the back end as soon as it is read. Holding them to the end of the sweep would
 * leave the loop and a resident kernel waiting for each other in turn. */
static void poll_rings(gr_server *server)
{
    GR_LIST_EACH (at, &server->polled)
        gr_rings_prefetch(&GR_CONTAINER(at, gr_connection, polled_link)->rings);
    GR_LIST_EACH (at, &server->polled) {
        gr_connection_poll_rings(GR_CONTAINER(at, gr_connection, polled_link));
        gr_scheduler_submit(&server->scheduler);
    }
}

static void turn(gr_server *server, bool poll_sockets)
{
    server->now = clock_now();
    if (gr_scheduler_collect(&server->scheduler))
        server->active_at = server->now;
    if (!check_device(server))
        return;
    poll_rings(server);
    if (poll_sockets || gr_list_empty(&server->polled) ||
        server->now - server->socket_active_at < spin_ns(server) ||
        server->now - server->polled_at > POLL_EVERY_NS) {
        server->polled_at = server->now;
        uv_run(&server->loop, UV_RUN_NOWAIT);
    }
    if (server->state == GR_DRAINING)
        drain_further(server);
    launch(server);
}

void gr_server_turn(gr_server *server)
{
    turn(server, true);
}

void gr_server_spin(gr_server *server)
{
    turn(server, false);
}

/* libuv runs timers before it blocks, so one that is due early must call the sleep off. */
static void on_sleep_timer(uv_timer_t *sleep_timer)
{
    uv_stop(sleep_timer->loop);
}

static void sleep_until_woken(gr_server *server)
{
    GR_LIST_EACH (at, &server->polled)
        gr_connection_stop_polling_rings(GR_CONTAINER(at, gr_connection, polled_link));
    if (!gr_list_empty(&server->polled))
        return;
    int timeout = server->backend->ops->prepare_to_sleep(server->backend);
    if (gr_scheduler_collect(&server->scheduler) || server->backend->failure.status) {
        server->active_at = server->now;
        return;
    }
    if (server->state == GR_DRAINING && (timeout < 0 || timeout > DRAIN_TICK_MS))
        timeout = DRAIN_TICK_MS;
    uv_update_time(&server->loop);
    if (timeout >= 0)
        uv_timer_start(&server->sleep_timer, on_sleep_timer, (uint64_t)timeout, 0);
    server->asleep = true;
    uv_run(&server->loop, UV_RUN_ONCE);
    server->asleep = false;
    uv_timer_stop(&server->sleep_timer);
    launch(server);
}

/* What the loop waits for may need this very core: a client, or a thread of the back end. */
static bool keep_spinning(gr_server *server)
{
    bool in_flight = !gr_list_empty(&server->scheduler.running);
    uint64_t idle = server->now - server->active_at;
    gr_spin spin = {.start = (int64_t)server->active_at};
    return idle < spin_ns(server) * (in_flight ? IN_FLIGHT_SPINS : 1) &&
           (idle == 0 || gr_spin_once(&spin, &server->contention, (int64_t)server->now));
}

void gr_server_run(gr_server *server)
{
    for (gr_server_turn(server); server->state <= GR_DRAINING; gr_server_spin(server))
        if (!keep_spinning(server))
            sleep_until_woken(server);
}

void gr_server_mark_active(gr_server *server)
{
    if (server->asleep)
        server->now = clock_now();
    server->asleep = false;
    server->active_at = server->now;
}

void gr_server_drain(gr_server *server)
{
    if (server->state != GR_SERVING)
        return;
    server->state = GR_DRAINING;
    server->drain_began = server->now = clock_now();
}

bool gr_server_idle(const gr_server *server)
{
    const gr_scheduler *scheduler = &server->scheduler;
    return gr_list_empty(&scheduler->running) && gr_list_empty(&scheduler->turns) &&
           gr_list_empty(&scheduler->refused) && gr_allocator_idle(&server->allocator);
}

/* ---- Starting and ending ---- */

static void wake_loop(void *context)
{
    uv_async_send(&((gr_server *)context)->wake);
}

static gpureduce_status cuda_backend_new(const gr_backend_config *config, gr_backend **backend,
                                         gr_error *error)
{
#ifdef GR_HAVE_CUDA
    return gr_cuda_backend_new(config, backend, error);
#else
    (void)config, (void)backend;
    return gr_fail(error, GPUREDUCE_UNSUPPORTED, "this gpureduced was built without CUDA");
#endif
}

static gpureduce_status start_backend(gr_server *server, gr_backend_new_fn *backend_new,
                                      gr_error *error)
{
    const gr_config *config = &server->config;
    gr_backend_config wanted = {.device = config->device < 0 ? 0 : (int)config->device,
                                .threads = (unsigned)config->threads,
                                .batching = config->batching,
                                .persistent_kernel = config->resident,
                                .scratch_limit = gr_config_scratch_limit(config),
                                .hang_ms = (uint64_t)config->hang_ms,
                                .wake = wake_loop,
                                .context = server};
    bool automatic = !backend_new && config->backend == GR_BACKEND_AUTO;
    if (!backend_new)
        backend_new = config->backend == GR_BACKEND_CPU ? gr_cpu_backend_new : cuda_backend_new;
    gpureduce_status status = backend_new(&wanted, &server->backend, error);
    snprintf(server->reason, sizeof server->reason, "%s",
             automatic ? "a GPU was found" : "it was asked for");
    if (status != GPUREDUCE_OK && automatic) {
        snprintf(server->reason, sizeof server->reason, "no GPU is usable: %.200s", error->message);
        status = gr_cpu_backend_new(&wanted, &server->backend, error);
    }
    if (status != GPUREDUCE_OK)
        server->backend = NULL;
    return status;
}

/* Quotas must run out before the process's descriptors do, so that a refusal can be explained,
 * and one uid's before the daemon's. */
static void fit_descriptors(uint64_t *limit, uint64_t *per_user)
{
    enum { RESERVED = 512 };
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    uint64_t room = files.rlim_cur > 2 * RESERVED ? files.rlim_cur - RESERVED : files.rlim_cur / 2;
    if (*limit <= room)
        return;
    *limit = room;
    if (*per_user > room / 4 * 3)
        *per_user = room / 4 * 3;
}

static void set_limits(gr_server *server)
{
    uint64_t totals[GR_RESOURCE_COUNT] = {
        [GR_PINNED_BYTES] = gr_host_bytes(), [GR_DEVICE_BYTES] = server->backend->device_bytes};
    for (int scope = 0; scope < GR_SCOPE_COUNT; scope++)
        for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++) {
            gr_limit_setting given = server->config.limits[scope][resource];
            server->quotas.limits[scope][resource] =
                given.percent ? totals[resource] / 100 * given.amount : given.amount;
        }
    fit_descriptors(&server->quotas.limits[GR_DAEMON][GR_DESCRIPTORS],
                    &server->quotas.limits[GR_USER][GR_DESCRIPTORS]);
}

static gpureduce_status loop_failed(int code, gr_error *error)
{
    return gr_fail(error, GPUREDUCE_SYSTEM, "cannot start the loop: %s", uv_strerror(code));
}

static gpureduce_status start(gr_server *server, gr_backend_new_fn *backend_new, gr_error *error)
{
    server->decoder = gr_decoder_new();
    if (!server->decoder)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for a decoder");
    int code = uv_async_init(&server->loop, &server->wake, NULL);
    if (code)
        return loop_failed(code, error);
    gpureduce_status status = start_backend(server, backend_new, error);
    if (status != GPUREDUCE_OK)
        return status;
    set_limits(server);
    gr_capture_cache_init(&server->captures, server->backend, (size_t)server->config.max_captures);
    gr_scheduler_init(&server->scheduler, server->backend, gr_pending_task_ended);
    code = gr_allocator_init(&server->allocator, &server->loop, server->backend);
    if (code)
        return loop_failed(code, error);

    /* A slot for each request, for the one that a connection may always have, and for each chain.
     */
    const uint64_t *limits = server->quotas.limits[GR_DAEMON];
    return gr_slots_init(&server->slots, server->backend,
                         limits[GR_REQUESTS] + limits[GR_CONNECTIONS] + limits[GR_PREPARED], error);
}

gpureduce_status gr_server_new(const gr_config *config, gr_backend_new_fn *backend_new,
                               gr_server **server, gr_error *error)
{
    gr_server *self = calloc(1, sizeof *self);
    if (!self)
        return gr_fail(error, GPUREDUCE_NO_MEMORY, "there is no memory for the server");
    int code = uv_loop_init(&self->loop);
    if (code) {
        free(self);
        return loop_failed(code, error);
    }
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    self->epoch = (uint64_t)date.tv_sec * 1000000U + (uint64_t)date.tv_nsec / US;
    self->config = *config;
    self->now = self->counters.started_at = clock_now();
    uv_timer_init(&self->loop, &self->sleep_timer);
    gr_list_init(&self->connections);
    gr_list_init(&self->polled);
    gr_list_init(&self->closing);
    gr_list_init(&self->spare_pending);
    gr_quotas_init(&self->quotas);
    gr_names_init(&self->names);

    gpureduce_status status = start(self, backend_new, error);
    if (status == GPUREDUCE_OK)
        *server = self;
    else
        gr_server_free(self);
    return status;
}

static void end_work(gr_server *server)
{
    gr_scheduler *scheduler = &server->scheduler;
    close_all(server);
    gr_names_clear(&server->names);
    while (!gr_server_idle(server)) {
        turn(server, true);
        if (server->state == GR_FAILED) {
            gr_scheduler_fail_all(scheduler);
            uv_run(&server->loop,
                   gr_allocator_idle(&server->allocator) ? UV_RUN_NOWAIT : UV_RUN_ONCE);
        } else if (!gr_server_idle(server)) {
            sleep_until_woken(server);
        }
    }
}

void gr_server_free(gr_server *server)
{
    if (server->backend) {
        end_work(server);
        gr_closer_destroy(&server->allocator.closer);
        gr_slots_destroy(&server->slots);
        server->backend->ops->destroy(server->backend);
    }
    if (uv_is_active((uv_handle_t *)&server->wake))
        uv_close((uv_handle_t *)&server->wake, NULL);
    uv_close((uv_handle_t *)&server->sleep_timer, NULL);
    while (uv_run(&server->loop, UV_RUN_DEFAULT)) {
    }
    uv_loop_close(&server->loop);
    gr_pending_free_spares(server);
    gr_decoder_free(server->decoder);
    free(server);
}
