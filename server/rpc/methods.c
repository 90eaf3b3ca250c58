#include "server/rpc/methods.h"

#include "proto/base/utf8.h"
#include "server/rpc/pending.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

/* One request being served. A method that succeeds has replied, or started a call that will. */
typedef struct request_context {
    gr_reply_to reply_to;
    gr_connection *connection;
    gr_server *server;
    int *fd;
    uint32_t step; /* of a chain that is refused */
    gr_request request;
    gr_error error;
    size_t frame_size;
} request_context;

static gpureduce_status answer(request_context *context, gr_reply reply)
{
    gr_connection_reply(&context->reply_to, &reply);
    return GPUREDUCE_OK;
}

static uid_t caller(const request_context *context)
{
    return context->connection->account->uid;
}

static uint32_t features_offered(const gr_server *server)
{
    const gr_backend_ops *ops = server->backend->ops;
    return GR_FEATURE_RINGS | (ops->import_fd ? GR_FEATURE_IMPORT_FD : 0) |
           (ops->import_ipc && server->config.allow_cuda_ipc ? GR_FEATURE_IMPORT_IPC : 0);
}

static gpureduce_status serve_hello(request_context *context)
{
    gr_connection *connection = context->connection;
    const gr_server *server = context->server;
    if (connection->greeted)
        return gr_fail(&context->error, GPUREDUCE_INVALID,
                       "this connection has said hello already");
    if (context->request.version != GR_PROTOCOL_VERSION)
        return gr_fail(&context->error, GPUREDUCE_UNSUPPORTED,
                       "the client speaks version %" PRIu32 ", but this daemon speaks version %d",
                       context->request.version, GR_PROTOCOL_VERSION);
    snprintf(connection->label, sizeof connection->label, "%s",
             context->request.label ? context->request.label : "");
    gr_make_printable(connection->label, strlen(connection->label));
    if (gr_charge_take(&connection->connection_charge, connection->account, GR_CONNECTIONS, 1,
                       &context->error))
        return context->error.status;
    gr_connection_greet(connection);

    gr_limit limits[GR_RESOURCE_COUNT] = {{"frame_bytes", GR_FRAME_MAX}};
    for (int resource = GR_CONNECTIONS + 1; resource < GR_RESOURCE_COUNT; resource++) {
        limits[resource] = (gr_limit){gr_resource_names[resource], UINT64_MAX};
        for (int scope = 0; scope < GR_SCOPE_COUNT; scope++)
            if (server->quotas.limits[scope][resource] < limits[resource].value)
                limits[resource].value = server->quotas.limits[scope][resource];
    }
    gr_hello hello = {.version = GR_PROTOCOL_VERSION,
                      .features = context->request.features & features_offered(server),
                      .epoch = server->epoch,
                      .software = GR_VERSION,
                      .backend = server->backend->name,
                      .reason = server->reason,
                      .device = server->backend->device,
                      .device_bytes = server->backend->device_bytes,
                      .limits = limits,
                      .limit_count = GR_RESOURCE_COUNT};
    return answer(context, (gr_reply){.hello = &hello});
}

static gpureduce_status serve_rings(request_context *context)
{
    gr_connection *connection = context->connection;
    if (connection->rings.memory)
        return gr_fail(&context->error, GPUREDUCE_INVALID, "this connection has rings already");
    if (gr_rings_map(&connection->rings, *context->fd, GR_DAEMON_SIDE, &context->error) !=
        GPUREDUCE_OK)
        return context->error.status;
    close(*context->fd);
    *context->fd = -1;
    gr_connection_resume(connection);
    return answer(context, (gr_reply){0});
}

/* ---- Buffers ---- */

static gpureduce_status new_buffer(request_context *context, gr_buffer_kind kind)
{
    gr_buffer_source source = {.kind = kind, .bytes = context->request.bytes, .fd = *context->fd};
    if (kind == GR_BUFFER_IPC)
        memcpy(source.ipc, context->request.ipc.data, sizeof source.ipc);
    gpureduce_status status = gr_pending_start_buffer(&context->reply_to, &source, &context->error);
    if (status == GPUREDUCE_OK)
        *context->fd = -1;
    return status;
}

static gpureduce_status serve_register(request_context *context)
{
    return new_buffer(context, GR_BUFFER_HOST);
}

static gpureduce_status serve_allocate(request_context *context)
{
    return new_buffer(context, GR_BUFFER_DEVICE);
}

static gpureduce_status serve_import(request_context *context)
{
    const gr_backend *backend = context->server->backend;
    bool ipc = context->request.ipc.size != 0;
    if (ipc ? *context->fd >= 0 || context->request.bytes : *context->fd < 0)
        return gr_fail(&context->error, GPUREDUCE_INVALID,
                       "import takes either a descriptor with bytes, or ipc");
    if (ipc && !context->server->config.allow_cuda_ipc)
        return gr_fail(&context->error, GPUREDUCE_DENIED,
                       "legacy CUDA IPC handles need the daemon to run with --allow-cuda-ipc");
    if (ipc ? !backend->ops->import_ipc : !backend->ops->import_fd)
        return gr_fail(&context->error, GPUREDUCE_UNSUPPORTED,
                       "the %s back end cannot import CUDA memory", backend->name);
    return new_buffer(context, ipc ? GR_BUFFER_IPC : GR_BUFFER_VMM);
}

static gr_handle *find_handle(request_context *context, uint64_t number, bool prepared)
{
    gr_handle *handle = gr_handles_find(&context->connection->handles, number);
    if (handle && (handle->prepared != NULL) == prepared)
        return handle;
    gr_error_set(&context->error, GPUREDUCE_NOT_FOUND, "this connection has no %s %" PRIu64,
                 prepared ? "prepared chain" : "buffer", number);
    return NULL;
}

/* A handle that counts as one of `resource`. */
static gr_handle *add_handle(request_context *context, gr_resource resource)
{
    gr_connection *connection = context->connection;
    gr_handle *handle = gr_handles_add(&connection->handles, &context->error);
    if (!handle ||
        !gr_charge_take(&handle->charge, connection->account, resource, 1, &context->error))
        return handle;
    gr_handles_remove(&connection->handles, handle);
    return NULL;
}

static gpureduce_status end_handle(request_context *context, gr_handle *handle)
{
    if (!handle)
        return context->error.status;
    gr_handles_remove(&context->connection->handles, handle);
    return answer(context, (gr_reply){0});
}

static gpureduce_status serve_release(request_context *context)
{
    return end_handle(context, find_handle(context, context->request.buffer, false));
}

/* ---- Jobs ---- */

static gpureduce_status serve_job(request_context *context)
{
    const gpureduce_job *job = context->request.jobs;
    gr_job_memo *memo = &context->connection->last_job;
    if (job != &memo->job) {
        if (gr_chain_check(job, &context->error) != GPUREDUCE_OK)
            return context->error.status;
        gr_request_remember(memo, context->server->request_frame, context->frame_size, job);
    }
    return gr_pending_start_job(&context->reply_to, job, &context->error);
}

static gpureduce_status serve_plan(request_context *context)
{
    return gr_pending_start_plan(&context->reply_to, &context->request, &context->error);
}

static gpureduce_status serve_prepare(request_context *context)
{
    gr_view view = gr_view_of(context->connection);
    gr_handle *handle = add_handle(context, GR_PREPARED);
    if (!handle)
        return context->error.status;
    handle->prepared = gr_prepared_new(&context->server->captures, &view, context->request.jobs,
                                       context->request.job_count, &context->step, &context->error);
    if (!handle->prepared) {
        gr_handles_remove(view.handles, handle);
        return context->error.status;
    }
    gr_prepared_touch(handle->prepared, context->server->now);
    return answer(context, (gr_reply){.prepared = handle->number});
}

static gpureduce_status serve_run(request_context *context)
{
    gr_view view = gr_view_of(context->connection);
    gr_handle *handle = find_handle(context, context->request.prepared, true);
    if (!handle || gr_prepared_refresh(&handle->prepared, &view, &context->step, &context->error))
        return context->error.status;
    return gr_pending_start_run(&context->reply_to, handle->prepared, &context->error);
}

static gpureduce_status serve_unprepare(request_context *context)
{
    return end_handle(context, find_handle(context, context->request.prepared, true));
}

static gpureduce_status serve_cancel(request_context *context)
{
    gr_pending_cancel(context->connection, context->request.target);
    return answer(context, (gr_reply){0});
}

/* ---- Names ---- */

static gpureduce_status serve_publish(request_context *context)
{
    gr_handle *handle = find_handle(context, context->request.buffer, false);
    if (!handle)
        return context->error.status;
    if (handle->name)
        return gr_fail(&context->error, GPUREDUCE_INVALID,
                       "buffer %" PRIu64 " came from open, so it has a name already",
                       handle->number);
    if (gr_names_publish(&context->server->names, context->connection->account, &context->request,
                         handle->buffer, &context->error) != GPUREDUCE_OK)
        return context->error.status;
    return answer(context, (gr_reply){0});
}

static gpureduce_status serve_open(request_context *context)
{
    gr_name *name = NULL;
    if (gr_names_open(&context->server->names, caller(context), context->request.name, &name,
                      &context->error))
        return context->error.status;
    gr_handle *handle = add_handle(context, GR_BUFFERS);
    if (!handle) {
        gr_name_unref(name);
        return context->error.status;
    }
    handle->name = name;
    handle->opened = name->shape;
    return answer(context, (gr_reply){.buffer = handle->number,
                                      .bytes = name->bytes,
                                      .dtype = name->shape.dtype,
                                      .rows = name->shape.rows,
                                      .cols = name->shape.cols});
}

static gpureduce_status serve_remove(request_context *context)
{
    if (gr_names_remove(&context->server->names, caller(context), context->request.name,
                        &context->error) != GPUREDUCE_OK)
        return context->error.status;
    return answer(context, (gr_reply){0});
}

static gpureduce_status serve_list(request_context *context)
{
    gpureduce_entry entries[GR_PAGE_MAX];
    gr_reply reply = {.entries = entries, .cursor = context->request.cursor};
    reply.entry_count =
        gr_names_list(&context->server->names, caller(context), &reply.cursor, entries);
    return answer(context, reply);
}

static gpureduce_status serve_stats(request_context *context)
{
    gr_stats_page page;
    gr_stats_fill(&page, context->server, context->connection->account, context->request.cursor);
    return answer(context,
                  (gr_reply){.stats = page.stats, .stat_count = page.count, .cursor = page.next});
}

/* ---- Dispatch ---- */

typedef enum descriptor_use { TAKES_NONE, NEEDS_ONE, MAY_TAKE_ONE } descriptor_use;

static const struct {
    gpureduce_status (*serve)(request_context *context);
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

static gpureduce_status dispatch(request_context *context)
{
    gr_method method = context->request.method;
    descriptor_use use = methods[method].descriptor;
    context->reply_to.method = method;
    if (!context->connection->greeted && method != GR_METHOD_HELLO)
        return gr_fail(&context->error, GPUREDUCE_PROTOCOL, "the first request is %s, not hello",
                       gr_word(&gr_method_words, (int)method));
    if (*context->fd >= 0 ? use == TAKES_NONE : use == NEEDS_ONE)
        return gr_fail(
            &context->error, GPUREDUCE_INVALID, "%s %s", gr_word(&gr_method_words, (int)method),
            use == NEEDS_ONE ? "needs a descriptor in its packet" : "takes no descriptor");
    return methods[method].serve(context);
}

void gr_methods_refuse(gr_connection *connection, size_t size, const gr_error *error)
{
    gr_server *server = connection->server;
    gr_request request;
    gr_error ignored;
    if (gr_request_decode(server->decoder, server->request_frame, size, &request, &ignored) !=
        GPUREDUCE_PROTOCOL)
        gr_connection_refuse(&(gr_reply_to){connection, request.id, GR_METHOD_JOB, GR_SOCKET},
                             error, 0, NULL);
}

bool gr_methods_serve(gr_connection *connection, gr_channel channel, size_t size, int *fd)
{
    gr_server *server = connection->server;
    request_context context; /* large, and so filled in only as far as it is used */
    context.connection = connection;
    context.server = server;
    context.fd = fd;
    context.step = 0;
    context.frame_size = size;
    gpureduce_status status = GPUREDUCE_OK;
    if (!gr_request_recall(&connection->last_job, server->request_frame, size, &context.request))
        status = gr_request_decode(server->decoder, server->request_frame, size, &context.request,
                                   &context.error);
    if (status == GPUREDUCE_PROTOCOL) {
        gr_connection_drop(connection, context.error.message);
        return false;
    }
    context.reply_to = (gr_reply_to){connection, context.request.id, GR_METHOD_JOB, channel};
    if (status == GPUREDUCE_OK && dispatch(&context) == GPUREDUCE_OK)
        return context.reply_to.method == GR_METHOD_JOB || context.reply_to.method == GR_METHOD_RUN;
    gr_connection_refuse(&context.reply_to, &context.error, context.step, NULL);
    /* Only a hello may be tried again, say with an older version, and only if there is room. */
    bool skipped_hello = !connection->greeted && context.request.method != GR_METHOD_HELLO;
    if (skipped_hello || context.error.status == GPUREDUCE_PROTOCOL)
        gr_connection_drop(connection, context.error.message);
    else if (context.error.status == GPUREDUCE_LIMIT && !connection->greeted)
        gr_connection_drop(connection, NULL);
    return false;
}
