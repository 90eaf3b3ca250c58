/* Named arrays and tables, and copies between them and any memory of the caller.
 *
 * A put fills a device buffer that has no name yet, so it streams ordinary memory straight into it.
 * A get must be a single job, or it could see half of another client's accumulation. */
#include "client/lib/api/blocks.h"
#include "client/lib/api/buffers.h"
#include "client/lib/api/jobs.h"
#include "client/lib/api/stream.h"
#include "client/lib/link/calls.h"
#include "client/lib/link/session.h"
#include "proto/job/check.h"

enum {
    PUT_FLAGS = GPUREDUCE_OTHERS_READ | GPUREDUCE_OTHERS_WRITE | GPUREDUCE_IF_ABSENT |
                GPUREDUCE_PERSIST | GPUREDUCE_NO_PERSIST
};

static gpureduce_status check_name(const gpureduce_client *client, const char *name)
{
    REQUIRE(client);
    REQUIRE(name);
    if (strlen(name) > GR_TEXT_MAX)
        return FAIL(GPUREDUCE_INVALID, "the name has %zu bytes, but the most is %d", strlen(name),
                    GR_TEXT_MAX);
    return GPUREDUCE_OK;
}

static gpureduce_status require_state_folder(const gpureduce_client *client, const char *what)
{
    if (client->features & GR_FEATURE_PERSIST)
        return GPUREDUCE_OK;
    return FAIL(
        GPUREDUCE_UNSUPPORTED,
        "%s needs a daemon with a state folder (--state-dir), and this one (version %s) has "
        "none",
        what, client->software);
}

/* A daemon that lacks the feature may not know either flag. */
static gpureduce_status adapt_flags(const gpureduce_client *client, uint32_t *flags)
{
    if (*flags & GPUREDUCE_PERSIST)
        return require_state_folder(client, "persist");
    if (!(client->features & GR_FEATURE_PERSIST))
        *flags &= ~(uint32_t)GPUREDUCE_NO_PERSIST;
    return GPUREDUCE_OK;
}

/* The array of a keyed table has no rows, so a copy of it would succeed and be empty. */
static gpureduce_status check_source(const gpureduce_array *source)
{
    REQUIRE(source);
    if (gpureduce_buffer_flags(source->buffer) & GPUREDUCE_KEYED)
        return FAIL(GPUREDUCE_INVALID,
                    "\"%s\" is a keyed table, which cannot be copied whole; list its keys, and "
                    "look them up",
                    source->buffer->name);
    return GPUREDUCE_OK;
}

/* Returns a job that copies `source` to an array of the same shape, which has no memory yet. */
static gr_job copy_of(gpureduce_array source, uint32_t flags)
{
    gpureduce_job fields = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    fields.flags = flags;
    fields.x = source;
    fields.out = gpureduce_array_at(NULL, source.dtype, source.rows, source.cols);
    gr_job job;
    gr_job_init(&job, &fields);
    return job;
}

static gpureduce_status copy_into(gpureduce_client *client, gpureduce_array source,
                                  gpureduce_buffer *target)
{
    gr_job job = copy_of(source, 0);
    job.fields.out.buffer = target;
    TRY(gr_job_to_wire(client, &job, NULL));
    return gr_round_trip(
        client, &(gr_request){.method = GR_METHOD_JOB, .jobs = &job.fields, .job_count = 1}, -1);
}

static gpureduce_status stream_into(gpureduce_client *client, const gpureduce_array *source,
                                    gpureduce_buffer *target)
{
    gr_staged_array array = gr_staged_array_of(source);
    array.whole = target;
    TRY(gr_window_begin(client, &array));
    gpureduce_status status = gr_stream_in(client, &array);
    gr_lease_end(&array.lease);
    gr_blocks_trim(client);
    return status;
}

static gpureduce_status publish(gpureduce_client *client, const char *name, gpureduce_array array,
                                uint32_t flags)
{
    TRY(gr_array_to_wire(client, &array, "source"));
    gr_request request = {.method = GR_METHOD_PUBLISH,
                          .buffer = gr_array_handle(&array),
                          .name = name,
                          .dtype = array.dtype,
                          .rows = array.rows,
                          .cols = array.cols,
                          .flags = flags};
    TRY(adapt_flags(client, &request.flags));
    TRY(gr_round_trip(client, &request, -1));
    if (!client->reply.written_at)
        return GPUREDUCE_OK;
    gr_name_history *history = gr_writes_history(&client->writes, name);
    if (!history)
        return FAIL_MEMORY();
    history->written_at = client->reply.written_at;
    return GPUREDUCE_OK;
}

static gpureduce_status put(gpureduce_client *client, const char *name, gpureduce_array source,
                            uint32_t flags)
{
    if (source.dtype == GPUREDUCE_PLAN)
        return publish(client, name, source, flags);
    uint64_t bytes = gr_array_bytes(&source);
    gpureduce_array copy = gpureduce_array_at(NULL, source.dtype, source.rows, source.cols);
    TRY(adapt_flags(client, &flags));
    TRY(gr_buffer_make(client, gpureduce_memory_for_name(source.dtype, flags), bytes,
                       &copy.buffer));
    gr_array_locate(client, &source);
    gpureduce_status status = GPUREDUCE_OK;
    if (bytes && source.buffer)
        status = copy_into(client, source, copy.buffer);
    else if (bytes && source.data)
        status = stream_into(client, &source, copy.buffer);
    if (status == GPUREDUCE_OK)
        status = publish(client, name, copy, flags);
    gr_buffer_free(copy.buffer);
    return status;
}

static gpureduce_status check_put(const gpureduce_client *client, const char *name,
                                  const gpureduce_array *source, uint32_t flags)
{
    TRY(check_name(client, name));
    TRY(check_source(source));
    TRY(gr_array_check(source, "source", gr_thread_error()));
    return gr_check_flags(flags, PUT_FLAGS);
}

gpureduce_status gpureduce_put(gpureduce_client *client, const char *name,
                               const gpureduce_array *source, uint32_t flags)
{
    TRY(check_put(client, name, source, flags));
    return GR_CONNECTED(client, put(client, name, *source, flags));
}

gpureduce_status gpureduce_publish(gpureduce_client *client, const char *name,
                                   const gpureduce_array *array, uint32_t flags)
{
    TRY(check_put(client, name, array, flags));
    if (!array->buffer || array->buffer->kind != GR_BUFFER_DEVICE || array->offset)
        return FAIL(GPUREDUCE_INVALID, "the array does not start a device buffer of its own; "
                                       "gpureduce_put() names a copy of any array");
    return GR_CONNECTED(client, publish(client, name, *array, flags));
}

static gpureduce_status open_name(gpureduce_client *client, gr_request *request,
                                  gpureduce_array *array)
{
    const gr_reply *reply = &client->reply;
    gpureduce_buffer *buffer = NULL;
    TRY(gr_buffer_request(client, request, &buffer));
    *array = gpureduce_array_in(buffer, 0, reply->dtype, reply->rows, reply->cols);
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_open(gpureduce_client *client, const char *name, gpureduce_array *array)
{
    REQUIRE(array);
    *array = (gpureduce_array){0};
    TRY(check_name(client, name));
    gr_request request = {.method = GR_METHOD_OPEN, .name = name};
    return GR_CONNECTED(client, open_name(client, &request, array));
}

static gpureduce_status create_table(gpureduce_client *client, const char *name,
                                     const gpureduce_table_options *options, gpureduce_array *table)
{
    TRY(gr_require_tables(client, "a table"));
    gr_request request = {.method = GR_METHOD_CREATE_TABLE,
                          .name = name,
                          .dtype = options->dtype,
                          .rows = options->rows,
                          .cols = options->width,
                          .max_rows = options->max_rows,
                          .flags = options->flags};
    TRY(adapt_flags(client, &request.flags));
    return open_name(client, &request, table);
}

gpureduce_status gpureduce_table_new(gpureduce_client *client, const char *name,
                                     const gpureduce_table_options *options, gpureduce_array *table)
{
    enum { FIRST_SIZE = offsetof(gpureduce_table_options, max_rows) + sizeof(uint64_t) };
    gpureduce_table_options ours;
    REQUIRE(table);
    *table = (gpureduce_array){0};
    TRY(check_name(client, name));
    TRY(gr_struct_import(&ours, sizeof ours, options, FIRST_SIZE, "options", gr_thread_error()));
    TRY(gr_check_flags(ours.flags, PUT_FLAGS | GPUREDUCE_KEYED));
    gpureduce_array shape = gpureduce_array_at(NULL, ours.dtype, ours.rows, ours.width);
    TRY(gr_array_check(&shape, "the table", gr_thread_error()));
    return GR_CONNECTED(client, create_table(client, name, &ours, table));
}

static gpureduce_status check_and_get(gpureduce_client *client, const gpureduce_array *source,
                                      void *destination, uint32_t flags, double fill)
{
    REQUIRE(client);
    TRY(check_source(source));
    TRY(gr_check_flags(flags, GPUREDUCE_RESET));
    gr_job job = copy_of(*source, flags);
    job.fields.out.data = destination;
    job.fields.fill = fill;
    TRY(gr_job_check(&job.fields, gr_thread_error()));
    if (gr_array_bytes(source))
        REQUIRE(destination);
    return GR_CONNECTED(client, gr_job_run(client, &job, true, NULL));
}

gpureduce_status gpureduce_get(gpureduce_client *client, const gpureduce_array *source,
                               void *destination, uint32_t flags)
{
    return check_and_get(client, source, destination, flags, 0);
}

gpureduce_status gpureduce_get_and_fill(gpureduce_client *client, const gpureduce_array *source,
                                        void *destination, double fill)
{
    return check_and_get(client, source, destination, GPUREDUCE_RESET, fill);
}

static gpureduce_status ask_of_snapshot(gpureduce_client *client, gr_method method,
                                        const char *name)
{
    TRY(require_state_folder(client, gr_word(&gr_method_words, (int)method)));
    return gr_round_trip(client, &(gr_request){.method = method, .name = name}, -1);
}

gpureduce_status gpureduce_save(gpureduce_client *client, const char *name)
{
    TRY(check_name(client, name ? name : ""));
    return GR_CONNECTED(client, ask_of_snapshot(client, GR_METHOD_SAVE, name));
}

/* The caller gives up its later writes, so it need never be told that they are lost. */
static gpureduce_status restore(gpureduce_client *client, const char *name)
{
    gr_name_history *history = gr_writes_history(&client->writes, name);
    if (!history)
        return FAIL_MEMORY();
    TRY(ask_of_snapshot(client, GR_METHOD_RESTORE, name));
    history->written_at = 0;
    return GPUREDUCE_OK;
}

gpureduce_status gpureduce_restore(gpureduce_client *client, const char *name)
{
    TRY(check_name(client, name));
    return GR_CONNECTED(client, restore(client, name));
}

gpureduce_status gpureduce_remove_with(gpureduce_client *client, const char *name, uint32_t flags)
{
    TRY(check_name(client, name));
    TRY(gr_check_flags(flags, GPUREDUCE_ALL_USERS));
    gr_request request = {.method = GR_METHOD_REMOVE, .name = name, .flags = flags};
    return GR_CONNECTED(client, gr_round_trip(client, &request, -1));
}

gpureduce_status gpureduce_remove(gpureduce_client *client, const char *name)
{
    return gpureduce_remove_with(client, name, 0);
}
