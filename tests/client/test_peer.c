/* Tests the library against a scripted mock daemon, for behaviour that the real daemon cannot be
 * made to show on demand. */
#include "proto/transport/socket.h"
#include "proto/wire/message.h"
#include "tests/client/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef enum action {
    END,
    ANSWER,       /* Expect a request for `method`, and answer it with `reply`. */
    SEND_UNASKED, /* Send `reply` without waiting for a request. */
    TRUNCATE,     /* Answer the next request with a truncated frame. */
    HANG_UP       /* Close the connection, and accept the next one. */
} action;

typedef struct step {
    action action;
    gr_method method;
    gr_reply reply;
} step;

static const gr_hello plain = {.version = GR_PROTOCOL_VERSION, .epoch = 1};
#define HELLO(with)                                                                                \
    {                                                                                              \
        ANSWER, GR_METHOD_HELLO,                                                                   \
        {                                                                                          \
            .hello = &(with)                                                                       \
        }                                                                                          \
    }
#define GIVE(method, handle)                                                                       \
    {                                                                                              \
        ANSWER, GR_METHOD_##method,                                                                \
        {                                                                                          \
            .buffer = (handle), .bytes = 8, .dtype = GPUREDUCE_I64                                 \
        }                                                                                          \
    }
#define RESULT(text)                                                                               \
    {                                                                                              \
        ANSWER, GR_METHOD_JOB,                                                                     \
        {                                                                                          \
            .data = { BYTES(text) }                                                                \
        }                                                                                          \
    }
#define REFUSE(how, method, code, text)                                                            \
    {                                                                                              \
        how, GR_METHOD_##method,                                                                   \
        {                                                                                          \
            .status = GPUREDUCE_##code, .message = (text)                                          \
        }                                                                                          \
    }

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int listener;
static pthread_t mock_daemon;
static int64_t total;

static bool take_request(int socket, gr_decoder *decoder, gr_request *request)
{
    static char frame[GR_FRAME_MAX];
    gr_error error;
    int fd = -1;
    poll(&(struct pollfd){socket, POLLIN, 0}, 1, 60000);
    ssize_t size = gr_packet_receive(socket, frame, sizeof frame, &fd);
    if (fd >= 0)
        close(fd);
    return size > 0 &&
           gr_request_decode(decoder, frame, (size_t)size, request, &error) == GPUREDUCE_OK;
}

/* Plays the daemon's side of a script. Returns the first step that the client did not follow, or
 * NULL. */
static void *play_script(void *script)
{
    char frame[512];
    gr_decoder *decoder = gr_decoder_new();
    int socket = accept(listener, NULL, NULL);
    step *at = script;
    for (; at->action != END; at++) {
        gr_request request = {.method = at->method};
        if (at->action == HANG_UP) {
            close(socket);
            socket = accept(listener, NULL, NULL);
            continue;
        }
        if (at->action != SEND_UNASKED &&
            (!take_request(socket, decoder, &request) || request.method != at->method))
            break;
        at->reply.id = request.id;
        size_t size = gr_reply_encode(at->method, &at->reply, frame, sizeof frame);
        gr_packet_send(socket, frame, at->action == TRUNCATE ? size - 1 : size, -1);
    }
    close(socket);
    gr_decoder_free(decoder);
    return at->action == END ? NULL : at;
}

static gpureduce_status begin_within(step *script, int64_t timeout_ms)
{
    gpureduce_options options = {
        .size = sizeof options, .socket = address.sun_path, .timeout_ms = timeout_ms};
    total = 0;
    assert_int_equal(pthread_create(&mock_daemon, NULL, play_script, script), 0);
    return gpureduce_connect(&options, &client);
}

static gpureduce_status begin(step *script)
{
    return begin_within(script, GPUREDUCE_FOREVER);
}

static void end(void)
{
    void *missed = NULL;
    gpureduce_close(client);
    pthread_join(mock_daemon, &missed);
    assert_null(missed);
    /* The client has made no connection beyond those of the script. */
    assert_int_equal(poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0), 0);
}

static gpureduce_status call_on(gpureduce_buffer *buffer)
{
    gpureduce_job job =
        sum_of(gpureduce_array_in(buffer, 0, GPUREDUCE_I64, buffer != NULL, 1), &total);
    return gpureduce_call(client, &job);
}

TEST(a_daemons_reason_for_hanging_up_is_passed_on)
{
    step script[] = {REFUSE(SEND_UNASKED, HELLO, LIMIT, "too many"), {END}};
    EXPECT(begin(script), GPUREDUCE_LIMIT, "too many");
    end();
}

TEST(a_link_lost_while_it_is_set_up_is_tried_again)
{
    static const gr_hello offer = {.version = GR_PROTOCOL_VERSION, .features = GR_FEATURE_RINGS};
    step script[] = {{.action = HANG_UP}, {.action = HANG_UP}, HELLO(offer), {.action = HANG_UP},
                     HELLO(plain),        RESULT("12345678"),  {END}};
    OK(begin(script));
    OK(call_on(NULL));
    assert_memory_equal(&total, "12345678", 8);
    end();
}

TEST(the_fourth_lost_link_is_an_error)
{
    step script[] = {{.action = HANG_UP}, {.action = HANG_UP}, {.action = HANG_UP}, {END}};
    EXPECT(begin(script), GPUREDUCE_DISCONNECTED, "was lost while it was being set up");
    end();
}

TEST(no_attempt_is_made_past_the_timeout)
{
    step script[] = {{END}};
    gpureduce_status status = begin_within(script, 10);
    /* On a busy host, the time may be up before the mock has hung up. */
    assert_true(status == GPUREDUCE_DISCONNECTED || status == GPUREDUCE_TIMEOUT);
    end();
}

TEST(another_version_is_refused)
{
    static const gr_hello newer = {.version = GR_PROTOCOL_VERSION + 1};
    step script[] = {HELLO(newer), {END}};
    EXPECT(begin(script), GPUREDUCE_UNSUPPORTED, "protocol version 2");
    end();
}

TEST(refused_rings_leave_the_socket_working)
{
    static const gr_hello offer = {.version = GR_PROTOCOL_VERSION, .features = GR_FEATURE_RINGS};
    step script[] = {HELLO(offer), REFUSE(ANSWER, RINGS, LIMIT, "no"), RESULT("12345678"), {END}};
    OK(begin(script));
    OK(call_on(NULL));
    assert_memory_equal(&total, "12345678", 8);
    end();
}

TEST(a_job_that_needs_a_missing_feature_is_not_sent)
{
    step script[] = {HELLO(plain), RESULT(""), {END}};
    gpureduce_ticket ticket = 0;
    gpureduce_prepared *prepared = NULL;
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_COPY, GPUREDUCE_SUM);
    job.x = job.out = gpureduce_array_at(NULL, GPUREDUCE_I64, 0, 1);
    job.flags = GPUREDUCE_RESET;
    job.fill = 7;
    OK(begin(script));
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_UNSUPPORTED, "reset_fill");
    EXPECT(gpureduce_submit(client, &job, &ticket), GPUREDUCE_UNSUPPORTED, "reset_fill");
    EXPECT(gpureduce_prepare(client, &job, 1, &prepared), GPUREDUCE_UNSUPPORTED, "reset_fill");
    EXPECT(gpureduce_get_and_fill(client, &job.x, NULL, 7), GPUREDUCE_UNSUPPORTED, "reset_fill");
    job.fill = 0;
    OK(gpureduce_call(client, &job));
    end();
}

TEST(a_result_of_the_wrong_size_is_not_written)
{
    step script[] = {HELLO(plain), RESULT("123456789"), {END}};
    OK(begin(script));
    EXPECT(call_on(NULL), GPUREDUCE_PROTOCOL, "9 bytes");
    assert_int_equal(total, 0);
    end();
}

TEST(a_lost_connection_is_told_from_a_restart)
{
    static const gr_hello restarted = {.version = GR_PROTOCOL_VERSION, .epoch = 2};
    step script[] = {HELLO(plain),
                     GIVE(ALLOCATE, 1),
                     GIVE(OPEN, 2),
                     GIVE(IMPORT, 3),
                     {TRUNCATE, GR_METHOD_JOB, {0}},
                     {.action = HANG_UP},
                     HELLO(plain),
                     GIVE(OPEN, 1),
                     RESULT("12345678"),
                     {TRUNCATE, GR_METHOD_JOB, {0}},
                     {.action = HANG_UP},
                     HELLO(restarted),
                     GIVE(IMPORT, 1),
                     RESULT("12345678"),
                     {END}};
    gpureduce_buffer *device = NULL;
    gpureduce_buffer *imported = NULL;
    gpureduce_array named;
    OK(begin(script));
    OK(gpureduce_buffer_new(client, GPUREDUCE_DEVICE, 8, &device));
    OK(gpureduce_open(client, "name", &named));
    OK(gpureduce_buffer_from_cuda_fd(client, listener, 8, &imported));
    EXPECT(call_on(NULL), GPUREDUCE_PROTOCOL, "not one msgpack value");
    EXPECT(call_on(device), GPUREDUCE_STALE, "when the connection was lost");
    OK(call_on(named.buffer));
    EXPECT(call_on(NULL), GPUREDUCE_PROTOCOL, "");
    EXPECT(call_on(named.buffer), GPUREDUCE_RESTARTED, "restarted");
    /* Imported memory belongs to the caller, so it survives a restart of the daemon. */
    OK(call_on(imported));
    end();
}

TEST(a_device_fault_leaves_an_accumulate_in_doubt)
{
    step script[] = {
        HELLO(plain), GIVE(REGISTER, 1), REFUSE(ANSWER, JOB, DEVICE_FAULT, "hung"), {END}};
    OK(begin(script));
    gpureduce_job job = add_into(gpureduce_array_at(NULL, GPUREDUCE_I64, 0, 1), new_series(0, 1));
    EXPECT(gpureduce_call(client, &job), GPUREDUCE_DEVICE_FAULT, "hung; it is unknown");
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_daemons_reason_for_hanging_up_is_passed_on),
        cmocka_unit_test(a_link_lost_while_it_is_set_up_is_tried_again),
        cmocka_unit_test(the_fourth_lost_link_is_an_error),
        cmocka_unit_test(no_attempt_is_made_past_the_timeout),
        cmocka_unit_test(another_version_is_refused),
        cmocka_unit_test(refused_rings_leave_the_socket_working),
        cmocka_unit_test(a_job_that_needs_a_missing_feature_is_not_sent),
        cmocka_unit_test(a_result_of_the_wrong_size_is_not_written),
        cmocka_unit_test(a_lost_connection_is_told_from_a_restart),
        cmocka_unit_test(a_device_fault_leaves_an_accumulate_in_doubt),
    };
    char folder[] = "/tmp/gpureduce-test-XXXXXX";
    if (!mkdtemp(folder))
        return 1;
    snprintf(address.sun_path, sizeof address.sun_path, "%s/peer.sock", folder);
    listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, 1) != 0)
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unlink(address.sun_path);
    rmdir(folder);
    return failures;
}
