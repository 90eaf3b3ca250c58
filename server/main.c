/* The daemon's entry point. It connects the server to the process around it: the listening socket,
 * signals, the exit status, and the notices to systemd or to a parent process. */
#include "server/base/log.h"
#include "server/process/limits.h"
#include "server/process/listener.h"
#include "server/server.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    EXIT_DEVICE_FAILED = 3,
    ACCEPTS_PER_TURN = 16,
    ACCEPT_PAUSE_MS = 100,
    /* Even a refused connection holds a descriptor until a worker thread has closed it. Accepting
     * pauses while this many sockets wait to be closed, so that descriptors cannot run out. */
    MAX_CLOSING_SOCKETS = 32,
    MIN_TEARDOWN_SECONDS = 10,
    EXTEND_EVERY_MS = 1000,
    EXTENSION_US = 120000000,
    MAX_DESCRIPTORS = 1 << 20
};

typedef struct process {
    gr_server *server;
    gr_listener listener;
    uv_poll_t accept_poll;
    uv_timer_t pause;     /* resumes accepting */
    uv_poll_t exit_poll;  /* watches the descriptor of --exit-with-fd */
    uv_timer_t watchdog;  /* tells systemd that the loop is alive */
    uv_timer_t extension; /* asks systemd for more time while names are loaded or saved */
    uint64_t progress;    /* the worker's, at the last extension */
    uv_signal_t terminate, interrupt;
    bool stopping;
} process;

static void on_acceptable(uv_poll_t *accept_poll, int status, int events);

static void on_pause_over(uv_timer_t *pause)
{
    if (uv_poll_start(&GR_CONTAINER(pause, process, pause)->accept_poll, UV_READABLE,
                      on_acceptable) != 0)
        uv_timer_start(pause, on_pause_over, ACCEPT_PAUSE_MS, 0);
}

/* The listening socket stays readable while a connection waits, so without a pause the loop would
 * spin on a connection that it cannot accept. */
static void pause_accepting(process *self, uint64_t ms)
{
    uv_poll_stop(&self->accept_poll);
    uv_timer_start(&self->pause, on_pause_over, ms, 0);
}

static void on_acceptable(uv_poll_t *accept_poll, int status, int events)
{
    (void)status;
    (void)events;
    process *self = GR_CONTAINER(accept_poll, process, accept_poll);
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        if (self->server->store.closer.socket_count >= MAX_CLOSING_SOCKETS) {
            pause_accepting(self, 1);
            return;
        }
        int fd = accept4(self->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
            gr_log_limited("cannot accept a connection: %m");
            pause_accepting(self, ACCEPT_PAUSE_MS);
        }
        if (fd < 0)
            return;
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0)
            gr_server_adopt(self->server, fd, peer.uid, peer.pid);
        else
            close(fd);
    }
}

/* Closes a libuv handle, unless it was never initialised or is closing already. */
static void close_handle(void *handle)
{
    if (((uv_handle_t *)handle)->loop && !uv_is_closing(handle))
        uv_close(handle, NULL);
}

/* A worker that is stuck gets no more time. */
static void on_extension_due(uv_timer_t *extension)
{
    process *self = GR_CONTAINER(extension, process, extension);
    uint64_t progress = self->server->persistence.registry.worker.progress;
    if (progress != self->progress)
        sd_notifyf(0, "EXTEND_TIMEOUT_USEC=%d", EXTENSION_US);
    self->progress = progress;
}

static void keep_extending(process *self)
{
    uv_timer_start(&self->extension, on_extension_due, EXTEND_EVERY_MS, EXTEND_EVERY_MS);
}

static void stop_listening(void *context)
{
    process *self = context;
    close_handle(&self->accept_poll);
    close_handle(&self->pause);
    gr_listener_close(&self->listener);
    gr_server_drain(self->server);
}

/* The names are saved while clients are still served. Only what changes meanwhile is left to save
 * once they are not. */
static void stop(process *self, const char *why)
{
    if (self->stopping)
        return;
    self->stopping = true;
    gr_log(GR_INFO, "draining: %s", why);
    sd_notify(0, "STOPPING=1");
    close_handle(&self->exit_poll);
    keep_extending(self);
    gr_persistence_save_all(&self->server->persistence, stop_listening, self);
}

static void on_signal(uv_signal_t *handle, int number)
{
    stop(handle->data, number == SIGTERM ? "got SIGTERM" : "got SIGINT");
}

static void on_exit_fd(uv_poll_t *exit_poll, int status, int events)
{
    (void)events;
    process *self = GR_CONTAINER(exit_poll, process, exit_poll);
    char ignored[256];
    ssize_t size = read((int)self->server->config.exit_with_fd, ignored, sizeof ignored);
    if (status < 0 || size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        stop(self, "the descriptor of --exit-with-fd has ended");
}

static void on_watchdog(uv_timer_t *watchdog)
{
    (void)watchdog;
    sd_notify(0, "WATCHDOG=1");
}

static int watch(process *self, uv_poll_t *poll, int fd, uv_poll_cb callback)
{
    int code = uv_poll_init(&self->server->loop.uv, poll, fd);
    return code ? code : uv_poll_start(poll, UV_READABLE, callback);
}

static int catch_signal(process *self, uv_signal_t *handle, int number)
{
    int code = uv_signal_init(&self->server->loop.uv, handle);
    handle->data = self;
    return code ? code : uv_signal_start(handle, on_signal, number);
}

/* Adds the process's descriptors, timers and signals to the server's loop. */
static gpureduce_status attach(process *self, gr_error *error)
{
    int exit_fd = (int)self->server->config.exit_with_fd;
    int code = exit_fd < 0 ? 0 : watch(self, &self->exit_poll, exit_fd, on_exit_fd);
    if (code)
        return gr_fail(error, GPUREDUCE_INVALID,
                       "--exit-with-fd is %d, but it must be a pipe or a socket: %s", exit_fd,
                       uv_strerror(code));
    uv_timer_init(&self->server->loop.uv, &self->pause);
    uv_timer_init(&self->server->loop.uv, &self->watchdog);
    uv_timer_init(&self->server->loop.uv, &self->extension);
    uint64_t watchdog_us = 0;
    /* Notify three times in each of systemd's periods. libuv's timers count milliseconds. */
    if (sd_watchdog_enabled(0, &watchdog_us) > 0)
        uv_timer_start(&self->watchdog, on_watchdog, 0, watchdog_us / 3000 + 1);
    code = catch_signal(self, &self->terminate, SIGTERM);
    code = code ? code : catch_signal(self, &self->interrupt, SIGINT);
    return code ? gr_fail_loop_start(error, code) : GPUREDUCE_OK;
}

/* Clients wait to be accepted until the names are loaded, so that none finds one missing. */
static gpureduce_status load_and_listen(process *self, gr_error *error)
{
    keep_extending(self);
    gr_server_finish_round(self->server);
    if (self->stopping)
        return GPUREDUCE_OK;
    uv_timer_stop(&self->extension);
    int code = watch(self, &self->accept_poll, self->listener.fd, on_acceptable);
    return code ? gr_fail_loop_start(error, code) : GPUREDUCE_OK;
}

static void announce_memory(const gr_server *server)
{
    gr_log(GR_INFO,
           "device memory: up to %" PRIu64 " MiB for buffers (--max-device-bytes), plus %" PRIu64
           " MiB for scratch (--max-scratch-bytes), plus the back end's own",
           server->store.quotas.limits.values[GR_DAEMON][GR_DEVICE_BYTES] >> 20,
           server->backend->scratch_limit >> 20);
}

static void announce_persistence(const gr_server *server)
{
    const char *folder = server->config.state_dir;
    if (!folder)
        gr_log(GR_INFO, "no name will outlive this daemon, since it has no --state-dir");
    else
        gr_log(GR_INFO, "persistent names are saved in %s, and after a crash they %s", folder,
               server->store.fd_store.capacity ? "are still in memory" : "come back as last saved");
}

/* Tells the log, systemd and the reader of --ready-fd that the daemon is serving. */
static void announce(const process *self)
{
    const gr_server *server = self->server;
    const gr_backend *backend = server->backend;
    const char *path = self->listener.address.sun_path;
    gr_log(GR_INFO, "version %s serves %s with the %s back end (%s), because %s", GR_VERSION, path,
           backend->name, backend->device, server->backend_reason);
    announce_memory(server);
    announce_persistence(server);
    gr_warn_of_unshared_limits(&server->config, &server->store.quotas.limits);
    sd_notifyf(0, "READY=1\nSTATUS=Serving with the %s back end (%s)", backend->name,
               backend->device);
    int ready = (int)server->config.ready_fd;
    if (ready >= 0) {
        dprintf(ready, "%s\n", path);
        close(ready);
    }
}

/* Checks that a descriptor named by a flag is open. This must run before the daemon opens anything,
 * because a new descriptor could otherwise take the number of the missing one. */
static gpureduce_status check_inherited(const char *flag, int64_t fd, gr_error *error)
{
    if (fd < 0 || fcntl((int)fd, F_GETFD) >= 0)
        return GPUREDUCE_OK;
    return gr_fail(error, GPUREDUCE_INVALID, "%s is %" PRId64 ", but that descriptor is not open",
                   flag, fd);
}

static void raise_descriptor_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return;
    files.rlim_cur = files.rlim_max < MAX_DESCRIPTORS ? files.rlim_max : MAX_DESCRIPTORS;
    setrlimit(RLIMIT_NOFILE, &files);
}

static void on_teardown_overdue(int number)
{
    /* gr_log() is not safe in a signal handler. */
    static const char line[] = "gpureduced: leaving, since freeing its memory took too long\n";
    (void)number;
    (void)!write(STDERR_FILENO, line, sizeof line - 1);
    _exit(EXIT_FAILURE);
}

static void tear_down(process *self, const gr_config *config)
{
    void *handles[] = {&self->accept_poll, &self->exit_poll, &self->pause,    &self->watchdog,
                       &self->extension,   &self->terminate, &self->interrupt};
    for (size_t i = 0; i < sizeof handles / sizeof *handles; i++)
        close_handle(handles[i]);
    gr_listener_close(&self->listener);
    /* The signal handlers are gone, and a late signal must not kill a daemon that is exiting
     * cleanly. The alarm ends the process if freeing the server hangs. Freeing waits for the
     * device, so it may take as long as a slice may. */
    signal(SIGTERM, SIG_IGN);
    signal(SIGINT, SIG_IGN);
    signal(SIGALRM, on_teardown_overdue);
    unsigned hang_seconds = (unsigned)(config->hang_ms / 1000);
    alarm(hang_seconds > MIN_TEARDOWN_SECONDS ? hang_seconds : MIN_TEARDOWN_SECONDS);
    if (self->server)
        gr_server_free(self->server);
}

/* If work may still be on the device, the process leaves by _exit(). The driver's exit handler
 * would otherwise wait for that work, which may never end. */
static void exit_if_unfinished(process *self, int status)
{
    const gr_server *server = self->server;
    if (server->state == GR_DRAINED)
        return;
    gr_listener_close(&self->listener);
    if (server->state == GR_OVERDUE) {
        gr_log(GR_WARNING, "leaving with work unfinished, since --drain-ms has passed");
        _exit(status);
    }
    gr_log(GR_ERROR, "leaving to be restarted: %s", server->engine.failure.message);
    sd_notifyf(0, "STATUS=The device failed: %s", server->engine.failure.message);
    _exit(EXIT_DEVICE_FAILED);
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

/* Returns the exit status. */
static int run(process *self)
{
    if (!self->stopping && self->server->state == GR_SERVING)
        announce(self);
    gr_server_run(self->server);
    bool saved = gr_server_save_last_changes(self->server);
    if (!saved)
        gr_log(GR_ERROR, "leaving with names that could not be saved");
    int status = saved ? EXIT_SUCCESS : EXIT_FAILURE;
    exit_if_unfinished(self, status);
    return status;
}

static int serve(const gr_config *config)
{
    process self = {.listener.fd = -1};
    gr_error error;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Each of the four work queues needs a thread, since one of them waits for another. */
    setenv("UV_THREADPOOL_SIZE", "4", 1);
    raise_descriptor_limit();
    gpureduce_status status = gr_listener_open(&self.listener, config, &error);
    if (status == GPUREDUCE_OK)
        status = gr_server_new(config, cuda_backend_new, &self.server, &error);
    if (status == GPUREDUCE_OK)
        status = attach(&self, &error);
    if (status == GPUREDUCE_OK)
        status = load_and_listen(&self, &error);
    if (status != GPUREDUCE_OK)
        gr_log(GR_ERROR, "%s", error.message);
    int exit_status = status == GPUREDUCE_OK ? run(&self) : EXIT_FAILURE;
    tear_down(&self, config);
    return exit_status;
}

int main(int argc, char **argv)
{
    gr_config config;
    gr_error error;
    if (gr_config_load(&config, argv + (argc > 0), environ, &error) != GPUREDUCE_OK ||
        check_inherited("--ready-fd", config.ready_fd, &error) != GPUREDUCE_OK ||
        check_inherited("--exit-with-fd", config.exit_with_fd, &error) != GPUREDUCE_OK) {
        gr_log(GR_ERROR, "%s", error.message);
        return EXIT_USAGE;
    }
    if (config.help)
        gr_config_print_help(stdout);
    else if (config.version)
        puts("gpureduced " GR_VERSION);
    if (config.help || config.version)
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    gr_log_set_level(config.quiet ? GR_ERROR : GR_INFO);
    return serve(&config);
}
