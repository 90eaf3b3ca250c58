#include "server/rpc/methods.h"

#include "proto/base/utf8.h"
#include "server/rpc/pending.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* One request being served. A method that succeeds has replied, or started a call that will. */
typedef struct exchange {
    gr_origin origin;
    gr_connection *connection;
    gr_server *server;
    int *fd;
    uint32_t step; /* of a chain that is refused */
    gr_request request;
    gr_error error;
    size_t frame_size;
} exchange;

static gpureduce_status answer(exchange *x, gr_reply reply)
{
    gr_connection_reply(&x->origin, &reply);
    return GPUREDUCE_OK;
}

static uid_t caller(const exchange *x)
{
    return x->connection->account->uid;
}

static uint32_t features_offered(const gr_server *server)
{
    const gr_backend_ops *ops = server->backend->ops;
    return GR_FEATURE_RINGS | (ops->import_fd ? GR_FEATURE_IMPORT_FD : 0) |
           (ops->import_ipc && server->config.allow_cuda_ipc ? GR_FEATURE_IMPORT_IPC : 0);
}

static gpureduce_status serve_hello(exchange *x)
{
    gr_connection *connection = x->connection;
    const gr_server *server = x->server;
    if (connection->greeted)
        return gr_fail(&x->error, GPUREDUCE_INVALID, "this connection has said hello already");
    if (x->request.version != GR_PROTOCOL_VERSION)
        return gr_fail(&x->error, GPUREDUCE_UNSUPPORTED,
                       "the client speaks version %" PRIu32 ", but this daemon speaks version %d",
                       x->request.version, GR_PROTOCOL_VERSION);
    snprintf(connection->label, sizeof connection->label, "%s",
             x->request.label ? x->request.label : "");
    gr_make_printable(connection->label, strlen(connection->label));
    if (gr_charge_take(&connection->seat, connection->account, GR_CONNECTIONS, 1, &x->error))
        return x->error.status;
    gr_connection_greet(connection);

    gr_limit limits[GR_RESOURCE_COUNT] = {{"frame_bytes", GR_FRAME_MAX}};
    for (int resource = GR_CONNECTIONS + 1; resource < GR_RESOURCE_COUNT; resource++) {
        limits[resource] = (gr_limit){gr_resource_names[resource], UINT64_MAX};
        for (int scope = 0; scope < GR_SCOPE_COUNT; scope++)
            if (server->quotas.limits[scope][resource] < limits[resource].value)
                limits[resource].value = server->quotas.limits[scope][resource];
    }
    gr_hello hello = {.version = GR_PROTOCOL_VERSION,
                      .features = x->request.features & features_offered(server),
                      .epoch = server->epoch,
                      .software = GR_VERSION,
                      .backend = server->backend->name,
                      .reason = server->reason,
                      .device = server->backend->device,
                      .device_bytes = server->backend->device_bytes,
                      .limits = limits,
                      .limit_count = GR_RESOURCE_COUNT};
    return answer(x, (gr_reply){.hello = &hello});
}

static gpureduce_status serve_rings(exchange *x)
{
    gr_connection *connection = x->connection;
    if (connection->rings.memory)
        return gr_fail(&x->error, GPUREDUCE_INVALID, "this connection has rings already");
    if (gr_rings_map(&connection->rings, *x->fd, GR_DAEMON_SIDE, &x->error) != GPUREDUCE_OK)
        return x->error.status;
    close(*x->fd);
    *x->fd = -1;
    gr_connection_resume(connection);
    return answer(x, (gr_reply){0});
}

/* ---- Buffers ---- */

static gpureduce_status new_buffer(exchange *x, gr_buffer_kind kind)
{
    gr_buffer_source source = {.kind = kind, .bytes = x->request.bytes, .fd = *x->fd};
    if (kind == GR_BUFFER_IPC)
        memcpy(source.ipc, x->request.ipc.data, sizeof source.ipc);
    gpureduce_status status = gr_call_buffer(&x->origin, &source, &x->error);
    if (status == GPUREDUCE_OK)
        *x->fd = -1;
    return status;
}

static gpureduce_status serve_register(exchange *x)
{
    return new_buffer(x, GR_BUFFER_HOST);
}

static gpureduce_status serve_allocate(exchange *x)
{
    return new_buffer(x, GR_BUFFER_DEVICE);
}

static gpureduce_status serve_import(exchange *x)
{
    const gr_backend *backend = x->server->backend;
    bool ipc = x->request.ipc.size != 0;
    if (ipc ? *x->fd >= 0 || x->request.bytes : *x->fd < 0)
        return gr_fail(&x->error, GPUREDUCE_INVALID,
                       "import takes either a descriptor with bytes, or ipc");
    if (ipc && !x->server->config.allow_cuda_ipc)
        return gr_fail(&x->error, GPUREDUCE_DENIED,
                       "legacy CUDA IPC handles need the daemon to run with --allow-cuda-ipc");
    if (ipc ? !backend->ops->import_ipc : !backend->ops->import_fd)
        return gr_fail(&x->error, GPUREDUCE_UNSUPPORTED,
                       "the %s back end cannot import CUDA memory", backend->name);
    return new_buffer(x, ipc ? GR_BUFFER_IPC : GR_BUFFER_VMM);
}

static gr_handle *find_handle(exchange *x, uint64_t number, bool prepared)
{
    gr_handle *handle = gr_handles_find(&x->connection->handles, number);
    if (handle && (handle->prepared != NULL) == prepared)
        return handle;
    gr_error_set(&x->error, GPUREDUCE_NOT_FOUND, "this connection has no %s %" PRIu64,
                 prepared ? "prepared chain" : "buffer", number);
    return NULL;
}

/* A handle that counts as one of `resource`. */
static gr_handle *add_handle(exchange *x, gr_resource resource)
{
    gr_connection *connection = x->connection;
    gr_handle *handle = gr_handles_add(&connection->handles, &x->error);
    if (!handle || !gr_charge_take(&handle->charge, connection->account, resource, 1, &x->error))
        return handle;
    gr_handles_remove(&connection->handles, handle);
    return NULL;
}

static gpureduce_status end_handle(exchange *x, gr_handle *handle)
{
    if (!handle)
        return x->error.status;
    gr_handles_remove(&x->connection->handles, handle);
    return answer(x, (gr_reply){0});
}

static gpureduce_status serve_release(exchange *x)
{
    return end_handle(x, find_handle(x, x->request.buffer, false));
}

/* ---- Jobs ---- */

static gpureduce_status serve_job(exchange *x)
{
    const gpureduce_job *job = x->request.jobs;
    gr_job_memo *memo = &x->connection->last_job;
    if (job != &memo->job) {
        if (gr_chain_check(job, &x->error) != GPUREDUCE_OK)
            return x->error.status;
        gr_request_remember(memo, x->server->request_frame, x->frame_size, job);
    }
    return gr_call_job(&x->origin, job, &x->error);
}

static gpureduce_status serve_plan(exchange *x)
{
    return gr_call_plan(&x->origin, &x->request, &x->error);
}

static gpureduce_status serve_prepare(exchange *x)
{
    gr_view view = gr_view_of(x->connection);
    gr_handle *handle = add_handle(x, GR_PREPARED);
    if (!handle)
        return x->error.status;
    handle->prepared = gr_prepared_new(&x->server->captures, &view, x->request.jobs,
                                       x->request.job_count, &x->step, &x->error);
    if (!handle->prepared) {
        gr_handles_remove(view.handles, handle);
        return x->error.status;
    }
    gr_prepared_touch(handle->prepared, x->server->now);
    return answer(x, (gr_reply){.prepared = handle->number});
}

static gpureduce_status serve_run(exchange *x)
{
    gr_view view = gr_view_of(x->connection);
    gr_handle *handle = find_handle(x, x->request.prepared, true);
    if (!handle || gr_prepared_refresh(&handle->prepared, &view, &x->step, &x->error))
        return x->error.status;
    return gr_call_run(&x->origin, handle->prepared, &x->error);
}

static gpureduce_status serve_unprepare(exchange *x)
{
    return end_handle(x, find_handle(x, x->request.prepared, true));
}

static gpureduce_status serve_cancel(exchange *x)
{
    gr_calls_cancel(x->connection, x->request.target);
    return answer(x, (gr_reply){0});
}

/* ---- Names ---- */

static gpureduce_status serve_publish(exchange *x)
{
    gr_handle *handle = find_handle(x, x->request.buffer, false);
    if (!handle)
        return x->error.status;
    if (handle->name)
        return gr_fail(&x->error, GPUREDUCE_INVALID,
                       "buffer %" PRIu64 " came from open, so it has a name already",
                       handle->number);
    if (gr_names_publish(&x->server->names, x->connection->account, &x->request, handle->buffer,
                         &x->error) != GPUREDUCE_OK)
        return x->error.status;
    return answer(x, (gr_reply){0});
}

static gpureduce_status serve_open(exchange *x)
{
    gr_name *name = NULL;
    if (gr_names_open(&x->server->names, caller(x), x->request.name, &name, &x->error))
        return x->error.status;
    gr_handle *handle = add_handle(x, GR_BUFFERS);
    if (!handle) {
        gr_name_unref(name);
        return x->error.status;
    }
    handle->name = name;
    handle->opened = name->shape;
    return answer(x, (gr_reply){.buffer = handle->number,
                                .bytes = name->bytes,
                                .dtype = name->shape.dtype,
                                .rows = name->shape.rows,
                                .cols = name->shape.cols});
}

static gpureduce_status serve_remove(exchange *x)
{
    if (gr_names_remove(&x->server->names, caller(x), x->request.name, &x->error) != GPUREDUCE_OK)
        return x->error.status;
    return answer(x, (gr_reply){0});
}

static gpureduce_status serve_list(exchange *x)
{
    gpureduce_entry entries[GR_PAGE_MAX];
    gr_reply reply = {.entries = entries, .cursor = x->request.cursor};
    reply.entry_count = gr_names_list(&x->server->names, caller(x), &reply.cursor, entries);
    return answer(x, reply);
}

static gpureduce_status serve_stats(exchange *x)
{
    gr_stats_page page;
    gr_stats_fill(&page, x->server, x->connection->account, x->request.cursor);
    return answer(x,
                  (gr_reply){.stats = page.stats, .stat_count = page.count, .cursor = page.next});
}

/* ---- Dispatch ---- */

typedef enum descriptor_use { TAKES_NONE, NEEDS_ONE, MAY_TAKE_ONE } descriptor_use;

static const struct {
    gpureduce_status (*serve)(exchange *x);
    descriptor_use descriptor;
} methods[GR_METHOD_COUNT] = {
    [GR_METHOD_JOB] = {serve_job, TAKES_NONE},
    [GR_METHOD_RUN] = {serve_run, TAKES_NONE},
    [GR_METHOD_HELLO] = {serve_hello, TAKES_NONE},
    [GR_METHOD_RINGS] = {serve_rings, NEEDS_ONE},
    [GR_METHOD_REGISTER] = {serve_register, NEEDS_ONE},
    [GR_METHOD_ALLOCATE] = {serve_allocate, TAKES_NONE},
    [GR_METHOD_IMPORT] = {serve_import, MAY_TAKE_ONE},
    [GR_METHOD_RELEASE] = {serve_release, TAKES_NONE},
    [GR_METHOD_PLAN] = {serve_plan, TAKES_NONE},
    [GR_METHOD_PREPARE] = {serve_prepare, TAKES_NONE},
    [GR_METHOD_UNPREPARE] = {serve_unprepare, TAKES_NONE},
    [GR_METHOD_CANCEL] = {serve_cancel, TAKES_NONE},
    [GR_METHOD_PUBLISH] = {serve_publish, TAKES_NONE},
    [GR_METHOD_OPEN] = {serve_open, TAKES_NONE},
    [GR_METHOD_REMOVE] = {serve_remove, TAKES_NONE},
    [GR_METHOD_LIST] = {serve_list, TAKES_NONE},
    [GR_METHOD_STATS] = {serve_stats, TAKES_NONE},
};

static gpureduce_status dispatch(exchange *x)
{
    gr_method method = x->request.method;
    descriptor_use use = methods[method].descriptor;
    x->origin.method = method;
    if (!x->connection->greeted && method != GR_METHOD_HELLO)
        return gr_fail(&x->error, GPUREDUCE_PROTOCOL, "the first request is %s, not hello",
                       gr_word(&gr_method_words, (int)method));
    if (*x->fd >= 0 ? use == TAKES_NONE : use == NEEDS_ONE)
        return gr_fail(
            &x->error, GPUREDUCE_INVALID, "%s %s", gr_word(&gr_method_words, (int)method),
            use == NEEDS_ONE ? "needs a descriptor in its packet" : "takes no descriptor");
    return methods[method].serve(x);
}

void gr_methods_refuse(gr_connection *connection, size_t size, const gr_error *error)
{
    gr_server *server = connection->server;
    gr_request request;
    gr_error ignored;
    if (gr_request_decode(server->decoder, server->request_frame, size, &request, &ignored) !=
        GPUREDUCE_PROTOCOL)
        gr_connection_refuse(&(gr_origin){connection, request.id, GR_METHOD_JOB, GR_SOCKET}, error,
                             0, NULL);
}

bool gr_methods_serve(gr_connection *connection, gr_channel channel, size_t size, int *fd)
{
    gr_server *server = connection->server;
    exchange x; /* large, and so filled in only as far as it is used */
    x.connection = connection;
    x.server = server;
    x.fd = fd;
    x.step = 0;
    x.frame_size = size;
    gpureduce_status status = GPUREDUCE_OK;
    if (!gr_request_recall(&connection->last_job, server->request_frame, size, &x.request))
        status =
            gr_request_decode(server->decoder, server->request_frame, size, &x.request, &x.error);
    if (status == GPUREDUCE_PROTOCOL) {
        gr_connection_drop(connection, x.error.message);
        return false;
    }
    x.origin = (gr_origin){connection, x.request.id, GR_METHOD_JOB, channel};
    if (status == GPUREDUCE_OK && dispatch(&x) == GPUREDUCE_OK)
        return x.origin.method == GR_METHOD_JOB || x.origin.method == GR_METHOD_RUN;
    gr_connection_refuse(&x.origin, &x.error, x.step, NULL);
    /* Only a hello may be tried again, say with an older version, and only if there is room. */
    bool rude = !connection->greeted && x.request.method != GR_METHOD_HELLO;
    if (rude || x.error.status == GPUREDUCE_PROTOCOL)
        gr_connection_drop(connection, x.error.message);
    else if (x.error.status == GPUREDUCE_LIMIT && !connection->greeted)
        gr_connection_drop(connection, NULL);
    return false;
}
