/* The mock back end, and the peers that talk to the server above it. See mock.h. */
#include "tests/server/mock.h"

#include "proto/transport/memfd.h"
#include "proto/transport/socket.h"
#include "server/base/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)

mock_backend mock;
gr_server *server;
static gr_decoder *decoder;

static void require(bool holds, const char *condition, int line)
{
    if (holds)
        return;
    fprintf(stderr, "mock.c:%d: this does not hold: %s\n", line, condition);
    abort();
}

static void destroy(gr_backend *backend)
{
    (void)backend;
}

static gpureduce_status pin(gr_backend *backend, void *piece, size_t bytes, gr_error *error)
{
    (void)backend, (void)error;
    REQUIRE(bytes <= GR_PIN_PIECE);
    while (mock.pins_held)
        usleep(100);
    mock.pins[mock.pin_count++ % MOCK_MAX_PINS] = piece;
    mock.allocations++;
    return GPUREDUCE_OK;
}

static void unpin(gr_backend *backend, void *piece)
{
    (void)backend, (void)piece;
    mock.allocations--;
}

static gpureduce_status allocate(gr_backend *backend, gr_device_kind kind, uint64_t bytes,
                                 gr_device_memory *memory, gr_error *error)
{
    (void)backend, (void)error;
    *memory = (gr_device_memory){malloc(bytes + 1), bytes, kind};
    mock.allocations++;
    return GPUREDUCE_OK;
}

static void release(gr_backend *backend, const gr_device_memory *memory)
{
    (void)backend;
    free(memory->address);
    mock.allocations--;
}

static gpureduce_status graph_new(gr_backend *backend, const gr_job *steps, size_t count,
                                  uint32_t independent_steps, gr_chain_graph **made,
                                  gr_error *error)
{
    (void)backend, (void)steps, (void)count, (void)independent_steps, (void)error;
    *made = malloc(1);
    mock.graphs++;
    return GPUREDUCE_OK;
}

static void graph_free(gr_backend *backend, gr_chain_graph *made)
{
    (void)backend;
    for (size_t i = 0; i < mock.in_flight_count; i++)
        REQUIRE(mock.in_flight[i]->graph != made);
    free(made);
    mock.graphs--;
}

static void end_slice(gr_task *task, bool finished)
{
    task->finished = finished;
    task->state = finished ? NULL : &mock;
    mock.ended[mock.ended_count++ % MOCK_MAX_TASKS] = task;
}

static bool submit(gr_backend *backend, gr_task *task)
{
    (void)backend;
    if (mock.in_flight_count >= mock.room)
        return false;
    if (mock.instant)
        end_slice(task, true);
    else
        mock.in_flight[mock.in_flight_count++] = task;
    return true;
}

static void flush(gr_backend *backend)
{
    (void)backend;
    mock.flushes++;
}

static gr_task *poll_ended(gr_backend *backend)
{
    (void)backend;
    return mock.polled_count < mock.ended_count ? mock.ended[mock.polled_count++ % MOCK_MAX_TASKS]
                                                : NULL;
}

static void abandon(gr_backend *backend, gr_task *task)
{
    (void)backend;
    REQUIRE(task->state && !task->committed);
    task->state = NULL;
    mock.abandoned++;
}

static int prepare_to_sleep(gr_backend *backend)
{
    (void)backend;
    return -1;
}

static gpureduce_status mock_new(const gr_backend_config *config, gr_backend **backend,
                                 gr_error *error)
{
    static const gr_backend_ops ops = {.destroy = destroy,
                                       .pin = pin,
                                       .unpin = unpin,
                                       .allocate = allocate,
                                       .release = release,
                                       .graph_new = graph_new,
                                       .graph_free = graph_free,
                                       .submit = submit,
                                       .flush = flush,
                                       .poll = poll_ended,
                                       .abandon = abandon,
                                       .prepare_to_sleep = prepare_to_sleep};
    (void)config, (void)error;
    mock = (mock_backend){
        .base = {.ops = &ops, .name = "mock", .device_bytes = 1 << 30, .exportable_granule = 4096},
        .room = MOCK_MAX_TASKS};
    *backend = &mock.base;
    return GPUREDUCE_OK;
}

void mock_start(const char *const *settings)
{
    gr_config config;
    gr_error error;
    gr_log_set_level(GR_SILENT);
    gr_config_defaults(&config);
    for (; settings && *settings; settings += 2)
        REQUIRE(gr_config_set(&config, settings[0], settings[1], &error) == GPUREDUCE_OK);
    REQUIRE(gr_server_new(&config, mock_new, &server, &error) == GPUREDUCE_OK);
    decoder = gr_decoder_new();
    REQUIRE(decoder != NULL);
    mock.pin_count = 0;
}

void mock_stop(peer *peers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (peers[i].fd >= 0)
            peer_close(&peers[i]);
    mock.instant = true;
    mock.room = MOCK_MAX_TASKS;
    while (mock.in_flight_count && server->state != GR_FAILED)
        end_slice(mock.in_flight[--mock.in_flight_count], true);
    mock.in_flight_count = 0;
    gr_server_free(server);
    gr_decoder_free(decoder);
    REQUIRE(mock.allocations == 0 && mock.graphs == 0);
}

void mock_run_until_idle(void)
{
    /* Each turn reads at least one frame from each client. */
    enum { TURNS = 40 };
    for (int quiet = 0; quiet < TURNS; quiet++) {
        gr_server_turn(server);
        if (!gr_store_idle(&server->store) && !mock.pins_held && server->state != GR_FAILED) {
            usleep(50);
            quiet = 0;
        }
    }
}

void mock_end_slice(size_t place, bool finished)
{
    REQUIRE(place < mock.in_flight_count);
    end_slice(mock.in_flight[place], finished);
    mock.in_flight_count--;
    for (; place < mock.in_flight_count; place++)
        mock.in_flight[place] = mock.in_flight[place + 1];
    mock_run_until_idle();
}

uint32_t peer_send(peer *self, gr_request request, int fd)
{
    char frame[GR_FRAME_MAX];
    request.id = self->last_id + 1;
    size_t size = gr_request_encode(&request, frame, sizeof frame);
    bool by_ring = self->rings.memory && fd < 0;
    if (by_ring ? !gr_rings_write(&self->rings, frame, size)
                : gr_packet_send(self->fd, frame, size, fd) != 0)
        return 0;
    if (by_ring && gr_rings_should_wake(&self->rings))
        gr_wake_send(self->fd);
    return ++self->last_id;
}

bool peer_receive(peer *self, gr_reply *reply)
{
    static char frame[GR_FRAME_MAX];
    gr_error error;
    int fd = -1;
    ssize_t size = self->rings.memory ? gr_rings_read(&self->rings, frame) : 0;
    if (size > 0 && gr_rings_should_wake(&self->rings))
        gr_wake_send(self->fd);
    if (size <= 0)
        size = gr_packet_receive(self->fd, frame, sizeof frame, &fd);
    if (size <= 0)
        return false;
    REQUIRE(gr_reply_decode(decoder, frame, (size_t)size, reply, &error) == GPUREDUCE_OK);
    return true;
}

gr_reply peer_call(peer *self, gr_request request, int fd)
{
    gr_reply reply;
    uint32_t id = peer_send(self, request, fd);
    mock_run_until_idle();
    REQUIRE(peer_receive(self, &reply) && reply.id == id && reply.status == GPUREDUCE_OK);
    return reply;
}

void peer_open(peer *self, bool rings)
{
    peer_open_as(self, rings, 1000);
}

void peer_open_as(peer *self, bool rings, uid_t uid)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    *self = (peer){.fd = ends[0]};
    gr_server_adopt(server, ends[1], uid, 1);
    peer_call(self,
              (gr_request){.method = GR_METHOD_HELLO,
                           .version = GR_PROTOCOL_VERSION,
                           .features = GR_ALL_FEATURES},
              -1);
    if (!rings)
        return;
    gr_error error;
    int fd = -1;
    REQUIRE(gr_memfd_new("rings", GR_RINGS_BYTES, &fd, &error) == GPUREDUCE_OK);
    peer_call(self, (gr_request){.method = GR_METHOD_RINGS}, fd);
    REQUIRE(gr_rings_map(&self->rings, fd, GR_CLIENT_SIDE, &error) == GPUREDUCE_OK);
    close(fd);
}

void peer_close(peer *self)
{
    close(self->fd);
    self->fd = -1;
    gr_rings_unmap(&self->rings);
    mock_run_until_idle();
}

gpureduce_array peer_array(peer *self, uint64_t rows)
{
    gr_reply reply =
        peer_call(self, (gr_request){.method = GR_METHOD_ALLOCATE, .bytes = 8 * rows}, -1);
    gpureduce_array array = {.dtype = GPUREDUCE_I64, .rows = rows, .cols = 1};
    gr_array_set_handle(&array, reply.buffer);
    return array;
}
