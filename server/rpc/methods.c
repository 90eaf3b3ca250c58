#include "server/rpc/methods.h"

#include "proto/base/utf8.h"
#include "server/base/log.h"
#include "server/rpc/create.h"
#include "server/rpc/pending.h"
#include "server/rpc/snapshots.h"
#include "server/rpc/stats.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static gpureduce_status answer(gr_request_context *context, gr_reply reply)
{
    gr_connection_reply(&context->reply_to, &reply);
    return GPUREDUCE_OK;
}

static gr_store *store_of(const gr_request_context *context)
{
    return context->peer->service->store;
}

static gr_account *account_of(const gr_request_context *context)
{
    return context->peer->connection.account;
}

static uid_t caller(const gr_request_context *context)
{
    return account_of(context)->uid;
}

/* ---- The connection ---- */

static uint32_t features_offered(const gr_service *service)
{
    const gr_backend_ops *ops = service->engine->backend->ops;
    return GR_ALL_JOB_FEATURES | GR_FEATURE_RINGS | GR_FEATURE_PROBE | GR_FEATURE_TABLES |
           (service->persistence->registry.folder.path ? GR_FEATURE_PERSIST : 0) |
           (ops->import_fd ? GR_FEATURE_IMPORT_FD : 0) |
           (ops->import_ipc && service->config.allow_cuda_ipc ? GR_FEATURE_IMPORT_IPC : 0);
}

/* A client is told the tightest of the three limits on each resource. The limit on connections is
 * of no use to a client that is connected, so its place in the list goes to the size of a frame. */
static void list_limits(const gr_quota_limits *quota, gr_limit limits[GR_RESOURCE_COUNT])
{
    limits[GR_CONNECTIONS] = (gr_limit){"frame_bytes", GR_FRAME_MAX};
    for (int resource = GR_CONNECTIONS + 1; resource < GR_RESOURCE_COUNT; resource++) {
        limits[resource] = (gr_limit){gr_resource_names[resource], UINT64_MAX};
        for (int scope = 0; scope < GR_SCOPE_COUNT; scope++)
            if (quota->values[scope][resource] < limits[resource].value)
                limits[resource].value = quota->values[scope][resource];
    }
}

static gpureduce_status serve_hello(gr_request_context *context)
{
    const gr_request *request = &context->request;
    gr_connection *connection = &context->peer->connection;
    const gr_service *service = context->peer->service;
    const gr_backend *backend = service->engine->backend;
    if (connection->greeted)
        return gr_fail(&context->error, GPUREDUCE_INVALID,
                       "this connection has said hello already");
    if (request->version != GR_PROTOCOL_VERSION)
        return gr_fail(&context->error, GPUREDUCE_UNSUPPORTED,
                       "the client speaks version %" PRIu32 ", but this daemon speaks version %d",
                       request->version, GR_PROTOCOL_VERSION);
    snprintf(connection->label, sizeof connection->label, "%s",
             request->label ? request->label : "");
    gr_make_printable(connection->label, strlen(connection->label));
    TRY(gr_connection_greet(connection, &context->error));

    context->peer->features = request->features & features_offered(service);

    gr_limit limits[GR_RESOURCE_COUNT];
    list_limits(&service->store->quotas.limits, limits);
    gr_hello hello = {.version = GR_PROTOCOL_VERSION,
                      .features = context->peer->features,
                      .epoch = service->epoch,
                      .software = GR_VERSION,
                      .backend = backend->name,
                      .reason = service->config.backend_reason,
                      .device = backend->device,
                      .device_bytes = backend->device_bytes,
                      .limits = limits,
                      .limit_count = GR_RESOURCE_COUNT};
    return answer(context, (gr_reply){.hello = &hello});
}

/* The descriptor can be closed on this thread: it has been checked to be a memfd, and the mapping
 * keeps its pages. */
static gpureduce_status serve_rings(gr_request_context *context)
{
    gr_received *frame = context->frame;
    TRY(gr_connection_attach_rings(&context->peer->connection, frame->fd, &context->error));
    close(frame->fd);
    frame->fd = -1;
    return answer(context, (gr_reply){0});
}

/* ---- Handles ---- */

static gr_handle *handle_not_found(gr_request_context *context, const char *what, uint64_t number)
{
    gr_error_set(&context->error, GPUREDUCE_NOT_FOUND, "this connection has no %s %" PRIu64, what,
                 number);
    return NULL;
}

/* To a client, a handle to a name is a buffer too. */
static gr_handle *find_buffer(gr_request_context *context)
{
    uint64_t number = context->request.buffer;
    gr_handle *handle = gr_handles_find(&context->peer->handles, number);
    if (handle && (handle->kind == GR_HANDLE_BUFFER || handle->kind == GR_HANDLE_NAME))
        return handle;
    return handle_not_found(context, "buffer", number);
}

static gr_handle *find_prepared(gr_request_context *context)
{
    uint64_t number = context->request.prepared;
    gr_handle *handle = gr_handles_find(&context->peer->handles, number);
    if (handle && handle->kind == GR_HANDLE_PREPARED)
        return handle;
    return handle_not_found(context, "prepared chain", number);
}

/* `handle` is NULL if looking it up has failed. */
static gpureduce_status remove_handle(gr_request_context *context, gr_handle *handle)
{
    if (!handle)
        return context->error.status;
    gr_handles_remove(&context->peer->handles, handle);
    return answer(context, (gr_reply){0});
}

/* ---- Buffers ---- */

static gpureduce_status new_buffer(gr_request_context *context, gr_buffer_kind kind)
{
    gr_buffer_spec spec = {.kind = kind,
                           .bytes = context->request.bytes,
                           .lasting = context->request.flags & GPUREDUCE_PERSIST,
                           .fd = context->frame->fd};
    if (kind == GR_BUFFER_IPC)
        memcpy(spec.ipc, context->request.ipc.data, sizeof spec.ipc);
    gpureduce_status status = gr_create_buffer(&context->reply_to, &spec, &context->error);
    if (status == GPUREDUCE_OK)
        context->frame->fd = -1;
    return status;
}

static gpureduce_status serve_register(gr_request_context *context)
{
    return new_buffer(context, GR_BUFFER_HOST);
}

static gpureduce_status serve_probe(gr_request_context *context)
{
    TRY(gr_allocator_probe(&store_of(context)->allocator, account_of(context),
                           context->request.bytes, &context->error));
    return answer(context, (gr_reply){0});
}

static gpureduce_status serve_allocate(gr_request_context *context)
{
    if (context->request.flags & GPUREDUCE_PERSIST)
        TRY(gr_registry_require_folder(gr_peer_registry(context->peer), &context->error));
    return new_buffer(context, GR_BUFFER_DEVICE);
}

static gpureduce_status serve_import(gr_request_context *context)
{
    const gr_backend *backend = context->peer->service->engine->backend;
    bool ipc = context->request.ipc.size != 0;
    if (ipc ? context->frame->fd >= 0 || context->request.bytes : context->frame->fd < 0)
        return gr_fail(&context->error, GPUREDUCE_INVALID,
                       "import takes either a descriptor with bytes, or ipc");
    if (ipc && !context->peer->service->config.allow_cuda_ipc)
        return gr_fail(&context->error, GPUREDUCE_DENIED,
                       "legacy CUDA IPC handles need the daemon to run with --allow-cuda-ipc");
    if (ipc ? !backend->ops->import_ipc : !backend->ops->import_fd)
        return gr_fail(&context->error, GPUREDUCE_UNSUPPORTED,
                       "the %s back end cannot import CUDA memory", backend->name);
    return new_buffer(context, ipc ? GR_BUFFER_IPC : GR_BUFFER_VMM);
}

static gpureduce_status serve_release(gr_request_context *context)
{
    return remove_handle(context, find_buffer(context));
}

/* ---- Jobs ---- */

/* A job that came from the repeat cache was checked when it was put there. */
static gpureduce_status serve_job(gr_request_context *context)
{
    const gpureduce_job *fields = context->request.jobs;
    gr_repeat_cache *last = &context->peer->last_job;
    if (fields == &last->job.fields)
        return gr_pending_repeat_job(&context->reply_to, &context->error);
    gr_pending_forget_bindings(context->peer);
    gr_repeat_cache_set_job(last, fields);
    TRY(gr_bind_check_job(&last->job, &context->error));
    gr_repeat_cache_set_frame(last, context->frame->bytes, context->frame->size);
    return gr_pending_start_job(&context->reply_to, &context->error);
}

static gpureduce_status serve_plan(gr_request_context *context)
{
    return gr_create_plan(&context->reply_to, &context->request, &context->error);
}

static void release_prepared(void *prepared)
{
    gr_prepared_unref(prepared);
}

static gpureduce_status serve_prepare(gr_request_context *context)
{
    gr_service *service = context->peer->service;
    gr_bind_context bind_context = gr_peer_bind_context(context->peer);
    gr_handle *handle = gr_peer_add_handle(context->peer, GR_PREPARED, &context->error);
    if (!handle)
        return context->error.status;
    gr_prepared *prepared =
        gr_prepared_new(&service->engine->graphs, &bind_context, context->request.jobs,
                        context->request.job_count, &context->step, &context->error);
    if (!prepared) {
        gr_handles_remove(&context->peer->handles, handle);
        return context->error.status;
    }
    gr_handle_set(handle, GR_HANDLE_PREPARED, prepared, release_prepared);
    gr_graph_entry_touch(&prepared->graph_entry, service->loop->now);
    return answer(context, (gr_reply){.prepared = handle->number});
}

static gpureduce_status serve_run(gr_request_context *context)
{
    gr_bind_context bind_context = gr_peer_bind_context(context->peer);
    gr_handle *handle = find_prepared(context);
    if (!handle)
        return context->error.status;
    gr_prepared *prepared = handle->object;
    TRY(gr_prepared_refresh(&prepared, &bind_context, &context->step, &context->error));
    handle->object = prepared;
    return gr_pending_start_run(&context->reply_to, prepared, &context->error);
}

static gpureduce_status serve_unprepare(gr_request_context *context)
{
    return remove_handle(context, find_prepared(context));
}

static gpureduce_status serve_cancel(gr_request_context *context)
{
    gr_pending_cancel(context->peer, context->request.target);
    return answer(context, (gr_reply){0});
}

/* ---- Names ---- */

static gpureduce_status serve_publish(gr_request_context *context)
{
    gr_handle *handle = find_buffer(context);
    if (!handle)
        return context->error.status;
    if (handle->kind == GR_HANDLE_NAME)
        return gr_fail(&context->error, GPUREDUCE_INVALID,
                       "buffer %" PRIu64 " came from open, so it has a name already",
                       handle->number);
    return gr_create_name(&context->reply_to, &context->request, handle->object, &context->error);
}

static gpureduce_status serve_open(gr_request_context *context)
{
    gr_reply reply;
    TRY(gr_peer_open(context->peer, context->request.name, &reply, &context->error));
    return answer(context, reply);
}

static gpureduce_status serve_create_table(gr_request_context *context)
{
    if (!(context->peer->features & GR_FEATURE_TABLES))
        return gr_fail(&context->error, GPUREDUCE_UNSUPPORTED,
                       "create_table needs the feature \"tables\", which this connection's hello "
                       "did not list");
    return gr_create_table(&context->reply_to, &context->request, &context->error);
}

static bool wants_all_users(const gr_request_context *context)
{
    return context->request.flags & GPUREDUCE_ALL_USERS;
}

static gpureduce_status check_all_users(gr_request_context *context)
{
    if (!wants_all_users(context) || gr_is_administrator(caller(context)))
        return GPUREDUCE_OK;
    return gr_fail(
        &context->error, GPUREDUCE_DENIED,
        "only root and the daemon's own user may reach the names of all users, and this is uid %u",
        (unsigned)caller(context));
}

static gpureduce_status serve_remove(gr_request_context *context)
{
    TRY(check_all_users(context));
    gr_names *names = &store_of(context)->names;
    gr_name *name = NULL;
    TRY(gr_names_find_to_change(names, caller(context), wants_all_users(context),
                                context->request.name, &name, &context->error));
    if (name->uid != caller(context))
        gr_log(GR_INFO, "uid %u removes the array %s", (unsigned)caller(context), name->text);
    if (name->persistent)
        return gr_snapshots_remove(&context->reply_to, name->persistent, &context->error);
    gr_names_remove(names, name);
    return answer(context, (gr_reply){0});
}

static gpureduce_status serve_save(gr_request_context *context)
{
    return gr_snapshots_start(&context->reply_to, GR_PERSIST_SAVE, context->request.name,
                              &context->error);
}

static gpureduce_status serve_restore(gr_request_context *context)
{
    return gr_snapshots_start(&context->reply_to, GR_PERSIST_RESTORE, context->request.name,
                              &context->error);
}

static gpureduce_status serve_list(gr_request_context *context)
{
    TRY(check_all_users(context));
    const gr_name *names[GR_PAGE_MAX];
    gpureduce_entry entries[GR_PAGE_MAX];
    gr_reply reply = {.entries = entries, .cursor = context->request.cursor};
    uint32_t tables = context->peer->features & GR_FEATURE_TABLES ? GPUREDUCE_TABLE : 0;
    reply.entry_count = gr_names_list(&store_of(context)->names, caller(context),
                                      context->request.flags | tables, &reply.cursor, names);
    for (size_t i = 0; i < reply.entry_count; i++) {
        entries[i] = gr_name_describe(names[i], caller(context));
        if (names[i]->persistent && (context->peer->features & GR_FEATURE_PERSIST))
            gr_persistent_describe(names[i]->persistent, &entries[i]);
    }
    return answer(context, reply);
}

/* ---- Statistics ---- */

static gpureduce_status serve_stats(gr_request_context *context)
{
    gr_stats_page page;
    gr_stats_fill(&page, context->peer->service, account_of(context), context->request.cursor);
    return answer(context,
                  (gr_reply){.stats = page.stats, .stat_count = page.count, .cursor = page.next});
}

/* ---- The table of methods ---- */

/* Whether a request comes with a descriptor in its packet. */
typedef enum descriptor_use { TAKES_NONE, NEEDS_ONE, MAY_TAKE_ONE } descriptor_use;

static const struct {
    gpureduce_status (*serve)(gr_request_context *context);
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
    [GR_METHOD_PROBE] = {serve_probe, TAKES_NONE},
    [GR_METHOD_CREATE_TABLE] = {serve_create_table, TAKES_NONE},
    [GR_METHOD_SAVE] = {serve_save, TAKES_NONE},
    [GR_METHOD_RESTORE] = {serve_restore, TAKES_NONE},
};

gpureduce_status gr_methods_serve(gr_request_context *context)
{
    gr_method method = context->request.method;
    descriptor_use use = methods[method].descriptor;
    if (!context->peer->connection.greeted && method != GR_METHOD_HELLO)
        return gr_fail(&context->error, GPUREDUCE_PROTOCOL, "the first request is %s, not hello",
                       gr_word(&gr_method_words, (int)method));
    if (context->frame->fd >= 0 ? use == TAKES_NONE : use == NEEDS_ONE)
        return gr_fail(
            &context->error, GPUREDUCE_INVALID, "%s %s", gr_word(&gr_method_words, (int)method),
            use == NEEDS_ONE ? "needs a descriptor in its packet" : "takes no descriptor");
    if (method != GR_METHOD_JOB && context->request.name)
        TRY(gr_registry_identify(gr_peer_registry(context->peer), caller(context),
                                 context->request.name, &context->error));
    return methods[method].serve(context);
}
