/* The whole daemon but its listener, in process, with a script that plays three clients of two
 * uids and decides when each slice of work ends.
 *
 * Every reply must decode. A client that is still connected at the end must have had one reply for
 * each request, unless it scribbled on its rings. Then every quota must be back at zero.
 */
#include "proto/transport/memfd.h"
#include "proto/transport/ring.h"
#include "proto/transport/socket.h"
#include "server/base/log.h"
#include "server/server.h"
#include "tests/fuzz/requests.h"
#include "tests/fuzz/stepper.h"
#include "tests/fuzz/target.h"
#include "tests/support/fields.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A record is an action, a client, a size of two bytes, and that many bytes. */
typedef enum action {
    SEND,
    SEND_WITH_BUFFER,
    SEND_WITH_RINGS,
    SEND_ON_RING,
    WRITE_BUFFER, /* two bytes of offset, then the data */
    WRITE_RINGS,
    HANG_UP,
    TURN,           /* a slice for each byte, and a turn after each */
    RUN_UNTIL_IDLE, /* until all work is done */
    DRAIN,
    ACTIONS
} action;

enum { CLIENTS = 3, HEADER_BYTES = 4 };

typedef struct client {
    int socket, rings_fd;
    gr_rings rings;
    long unanswered;
    uint64_t serial; /* the daemon's number for it */
    bool uncounted;  /* its rings may be corrupt, so its replies are not counted */
} client;

typedef struct world {
    gr_server *server;
    gr_decoder *decoder;
    int buffer_fd;
    client clients[CLIENTS];
} world;

static void hang_up(client *self)
{
    if (self->socket >= 0) {
        close(self->socket);
        close(self->rings_fd);
    }
    gr_rings_unmap(&self->rings);
    *self = (client){.socket = -1};
}

static void connect_client(world *w, client *self)
{
    int ends[2];
    gr_error error;
    GR_EXPECT(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    GR_EXPECT(gr_memfd_new("rings", GR_RINGS_BYTES, &self->rings_fd, &error) == GPUREDUCE_OK);
    GR_EXPECT(gr_rings_map(&self->rings, self->rings_fd, GR_CLIENT_SIDE, &error) == GPUREDUCE_OK);
    self->socket = ends[0];
    gr_server_adopt(w->server, ends[1], self == w->clients ? 1001 : 1000, 1);
    self->serial = w->server->service.counters.accepted;
}

static void take_reply(world *w, client *self, const void *frame, size_t size)
{
    gr_reply reply;
    gr_error error;
    gpureduce_status status = gr_reply_decode(w->decoder, frame, size, &reply, &error);
    self->unanswered--;
    GR_EXPECT(self->uncounted || status == GPUREDUCE_OK);
}

/* Returns true if any reply came. */
static bool read_replies(world *w, client *self)
{
    static char frame[GR_FRAME_MAX];
    long before = self->unanswered;
    int fd = -1;
    ssize_t size = 0;
    while (self->socket >= 0 && !self->uncounted && (size = gr_rings_read(&self->rings, frame)) > 0)
        take_reply(w, self, frame, (size_t)size);
    while (self->socket >= 0 &&
           (size = gr_packet_receive(self->socket, frame, sizeof frame, &fd)) > 0)
        if (!gr_is_wake(frame, (size_t)size))
            take_reply(w, self, frame, (size_t)size);
    bool heard = self->unanswered != before;
    if (size != -EAGAIN)
        hang_up(self);
    else if (gr_rings_should_wake(&self->rings))
        gr_wake_send(self->socket);
    return heard;
}

/* Returns true if the daemon has yet to read something that was sent. A draining daemon stops
 * reading, but keeps a connection until its replies are taken, which an uncounted client may never
 * do. */
static bool is_unread(const world *w, const client *self)
{
    int bytes = 0;
    if (self->socket < 0 || (self->uncounted && w->server->state != GR_SERVING))
        return false;
    return ioctl(self->socket, TIOCOUTQ, &bytes) == 0 && bytes > 0;
}

static void run_until_idle(world *w)
{
    /* A wake-up packet takes one turn, and the ring that it announces another. */
    for (int quiet = 0; quiet < 3;) {
        gr_stepper_step(w->server->backend, 0);
        gr_server_turn(w->server);
        bool busy = !gr_server_idle(w->server);
        if (!gr_store_idle(&w->server->store))
            poll(&(struct pollfd){uv_backend_fd(&w->server->loop.uv), POLLIN, 0}, 1, 1);
        else if (!busy)
            for (client *self = w->clients; self < w->clients + CLIENTS; self++)
                busy |= read_replies(w, self) || is_unread(w, self);
        quiet = busy ? 0 : quiet + 1;
    }
}

static void send_packet(client *self, gr_input frame, int fd)
{
    if (gr_packet_send(self->socket, frame.data, frame.size, fd) == 0)
        self->unanswered += fd >= 0 || !gr_is_wake(frame.data, frame.size);
}

/* Requests on rings that the daemon has not taken get no reply. */
static bool daemon_has_rings(const world *w, const client *self)
{
    GR_LIST_EACH (at, &w->server->service.connections.all) {
        const gr_connection *connection = GR_CONTAINER(at, gr_connection, link);
        if (connection->serial == self->serial)
            return connection->rings.memory != NULL;
    }
    return false;
}

static void send_on_ring(const world *w, client *self, gr_input frame)
{
    if (!daemon_has_rings(w, self)) {
        send_packet(self, frame, -1);
        return;
    }
    if (frame.size > 0 && frame.size <= GR_FRAME_MAX)
        self->unanswered += gr_rings_write(&self->rings, frame.data, frame.size);
    if (gr_rings_should_wake(&self->rings))
        gr_wake_send(self->socket);
}

static void write_into(int fd, size_t bytes, gr_input record)
{
    size_t offset = gr_input_number(&record, 2) % bytes;
    gr_input data = gr_input_take(&record, bytes - offset);
    GR_EXPECT(pwrite(fd, data.data, data.size, (off_t)offset) == (ssize_t)data.size);
}

static void act(world *w, action what, client *self, gr_input record)
{
    switch (what) {
    case SEND:
        send_packet(self, record, -1);
        break;
    case SEND_WITH_BUFFER:
        send_packet(self, record, w->buffer_fd);
        break;
    case SEND_WITH_RINGS:
        /* If the rings are registered as a buffer, a job may overwrite them. */
        self->uncounted |= !memmem(record.data, record.size, "rings", strlen("rings")) ||
                           memmem(record.data, record.size, "register", strlen("register"));
        send_packet(self, record, self->rings_fd);
        break;
    case SEND_ON_RING:
        send_on_ring(w, self, record);
        break;
    case WRITE_BUFFER:
        write_into(w->buffer_fd, GR_FUZZ_BUFFER, record);
        break;
    case WRITE_RINGS:
        self->uncounted = true;
        write_into(self->rings_fd, GR_RINGS_BYTES, record);
        gr_wake_send(self->socket);
        break;
    case HANG_UP:
        hang_up(self);
        break;
    case TURN:
        do {
            gr_stepper_step(w->server->backend, gr_input_number(&record, 1));
            gr_server_turn(w->server);
        } while (record.size > 0);
        break;
    case RUN_UNTIL_IDLE:
        run_until_idle(w);
        break;
    default:
        gr_server_drain(w->server);
    }
}

static void world_open(world *w)
{
    static const char *const settings[][2] = {
        {"max-connections", "4"},        {"max-requests", "16"},
        {"max-requests-per-user", "12"}, {"max-requests-per-connection", "8"},
        {"max-prepared-jobs", "4"},      {"max-plans-per-user", "2"},
        {"max-buffers-per-user", "12"},  {"max-pinned-bytes", "192K"},
        {"max-captures", "1"},           {"max-descriptors-per-connection", "4"},
        {"drain-ms", "3600000"},         {"hello-ms", "3600000"}};
    gr_config config;
    gr_error error;
    gr_log_set_level(GR_SILENT);
    gr_config_defaults(&config);
    for (size_t i = 0; i < GR_COUNT(settings); i++)
        GR_EXPECT(gr_config_set(&config, settings[i][0], settings[i][1], &error) == GPUREDUCE_OK);
    *w = (world){.decoder = gr_decoder_new()};
    GR_EXPECT(gr_server_new(&config, gr_stepper_new, &w->server, &error) == GPUREDUCE_OK);
    GR_EXPECT(gr_memfd_new("buffer", GR_FUZZ_BUFFER, &w->buffer_fd, &error) == GPUREDUCE_OK);
    for (int i = 0; i < CLIENTS; i++)
        w->clients[i].socket = -1;
}

static void world_close(world *w)
{
    run_until_idle(w);
    for (client *self = w->clients; self < w->clients + CLIENTS; self++) {
        GR_EXPECT(self->uncounted || self->unanswered == 0);
        hang_up(self);
    }
    while (!gr_list_empty(&w->server->service.connections.all))
        run_until_idle(w);
    gr_names_clear(&w->server->store.names);
    run_until_idle(w);
    for (int resource = 0; resource < GR_RESOURCE_COUNT; resource++)
        GR_EXPECT(w->server->store.quotas.daemon.used[resource] == 0);
    gr_server_free(w->server);
    gr_decoder_free(w->decoder);
    close(w->buffer_fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    world w;
    world_open(&w);
    for (gr_input input = {data, size}; input.size > 0;) {
        action what = (action)(gr_input_number(&input, 1) % ACTIONS);
        client *self = &w.clients[gr_input_number(&input, 1) % CLIENTS];
        gr_input record = gr_input_take(&input, gr_input_number(&input, 2));
        if (self->socket < 0 && w.server->state == GR_SERVING)
            connect_client(&w, self);
        if (self->socket >= 0)
            act(&w, what, self, record);
    }
    world_close(&w);
    return 0;
}

/* ---- Drawing scripts ---- */

typedef struct script {
    gr_random *random;
    uint8_t *data;
    size_t size, capacity;
    uint8_t client;
    bool plain; /* requests are about the second handle, and the name that it is given */
} script;

static void put_record(script *s, action what, const void *bytes, size_t size)
{
    uint8_t header[HEADER_BYTES] = {what, s->client, (uint8_t)size, (uint8_t)(size >> 8)};
    if (s->capacity - s->size < HEADER_BYTES + size)
        return;
    memcpy(s->data + s->size, header, HEADER_BYTES);
    memcpy(s->data + s->size + HEADER_BYTES, bytes, size);
    s->size += HEADER_BYTES + size;
}

/* Writes into the buffer, unless the data is too long to be worth a script's room. */
static void put_write(script *s, uint64_t offset, const void *data, size_t bytes)
{
    uint8_t record[512] = {(uint8_t)offset, (uint8_t)(offset >> 8)};
    if (bytes > sizeof record - 2)
        return;
    memcpy(record + 2, data, bytes);
    put_record(s, WRITE_BUFFER, record, 2 + bytes);
}

/* Writes valid indices, keys and edges into the buffer, without which the job would fail at its
 * first check. */
static void put_indices(script *s, const gr_trial *trial)
{
    const gpureduce_job *job = &trial->job;
    GR_EACH_FIELD (field, gr_fields_present(job) & ~gr_fields_written(job) & ~GR_BIT(GR_WEIGHTS)) {
        const gpureduce_array *array = gr_field_array(job, field);
        if (gr_dtype_is_integer(array->dtype) || job->operation == GPUREDUCE_HISTOGRAMDD)
            put_write(s, array->offset, trial->before + array->offset, gr_array_bytes(array));
    }
}

static void put_bags(script *s)
{
    gr_fuzz_bags bags = gr_draw_bags(s->random);
    put_write(s, GR_FUZZ_BAGS_OFFSET, &bags, sizeof bags);
}

static void put_request(script *s, gr_method method)
{
    uint8_t frame[GR_FRAME_MAX];
    gr_drawn drawn;
    gr_draw_request(s->random, method, &drawn);
    if (s->plain && method == GR_METHOD_CREATE_TABLE) {
        drawn.request.name = "b";
    } else if (s->plain) {
        drawn.request.name = "a";
        drawn.request.buffer = 2;
        drawn.request.dtype = GPUREDUCE_I32;
        drawn.request.cols = 1;
    }
    put_indices(s, &drawn.trial);
    if (drawn.request.job_count)
        put_bags(s);
    gr_trial_release(&drawn.trial);
    action what = gr_random_one_in(s->random, 2) ? SEND : SEND_ON_RING;
    if (method == GR_METHOD_REGISTER || method == GR_METHOD_IMPORT || method == GR_METHOD_RINGS)
        what = method == GR_METHOD_RINGS ? SEND_WITH_RINGS : SEND_WITH_BUFFER;
    put_record(s, what, frame, gr_request_encode(&drawn.request, frame, sizeof frame));
}

static void put_opening(script *s)
{
    static const gr_method methods[] = {
        GR_METHOD_HELLO,   GR_METHOD_RINGS, GR_METHOD_REGISTER,    GR_METHOD_ALLOCATE,
        GR_METHOD_PUBLISH, GR_METHOD_OPEN,  GR_METHOD_CREATE_TABLE};
    size_t left_out = gr_random_one_in(s->random, 2) ? gr_random_below(s->random, 4) : 0;
    s->plain = true;
    for (size_t i = 0; i < GR_COUNT(methods) - left_out; i++) {
        put_request(s, methods[i]);
        put_record(s, RUN_UNTIL_IDLE, "", 0);
    }
    s->plain = false;
}

/* Asks for enough long replies to fill a ring, if none is read. */
static void put_burst(script *s)
{
    for (int i = 0; i < 50; i++)
        put_request(s, GR_METHOD_STATS);
    put_record(s, TURN, "12345678", 8);
}

size_t gr_fuzz_draw(gr_random *random, uint8_t *data, size_t capacity)
{
    static const gr_method common[] = {GR_METHOD_JOB,     GR_METHOD_JOB,  GR_METHOD_RUN,
                                       GR_METHOD_PREPARE, GR_METHOD_PLAN, GR_METHOD_CANCEL,
                                       GR_METHOD_PUBLISH, GR_METHOD_OPEN};
    static const action others[] = {TURN,           TURN,           TURN,        TURN,
                                    RUN_UNTIL_IDLE, RUN_UNTIL_IDLE, WRITE_BUFFER};
    script s = {.random = random, .data = data, .capacity = capacity};
    bool opened[CLIENTS] = {false};
    for (int64_t left = gr_random_between(random, 5, 80); left > 0; left--) {
        uint64_t noise = gr_random_next(random);
        if (gr_random_one_in(random, 6))
            s.client = (uint8_t)gr_random_below(random, CLIENTS);
        if (!opened[s.client])
            put_opening(&s);
        opened[s.client] = !gr_random_one_in(random, 40);
        if (!opened[s.client])
            put_record(&s, HANG_UP, "", 0);
        else if (gr_random_one_in(random, 60))
            put_record(&s, noise % 4 ? WRITE_RINGS : DRAIN, &noise, sizeof noise);
        else if (gr_random_one_in(random, 200))
            put_burst(&s);
        else if (gr_random_one_in(random, 3))
            put_record(&s, GR_PICK(random, others), &noise, noise % sizeof noise);
        else
            put_request(&s, noise % 3 ? GR_PICK(random, common) : noise / 3 % GR_METHOD_COUNT);
    }
    return s.size;
}
