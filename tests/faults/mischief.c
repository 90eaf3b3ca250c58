#include "tests/faults/mischief.h"

#include "proto/transport/memfd.h"
#include "proto/transport/ring.h"
#include "proto/transport/socket.h"
#include "proto/wire/message.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* ---- Through the library ---- */

enum { ENTRIES = 1 << 16, GROUPS = 1 << 10, WIDTH = 4 };

/* The indices come first and together, as one target. */
typedef struct layout {
    int32_t offsets[GROUPS + 1], lengths[GROUPS], index[ENTRIES], gather[ENTRIES];
    float x[ENTRIES * WIDTH];
    _Alignas(int64_t) float out[ENTRIES * WIDTH];
} layout;

typedef struct victim {
    gpureduce_client *client;
    gpureduce_buffer *buffer;
    layout *data;
    int fd;
} victim;

static uint64_t below(gr_rascal *rascal, uint64_t bound)
{
    return gr_random_below(&rascal->random, bound);
}

static int new_memfd(uint64_t bytes)
{
    int fd = -1;
    gr_error error;
    if (gr_memfd_new("mischief", bytes, &fd, &error) != GPUREDUCE_OK)
        errx(1, "%s", error.message);
    return fd;
}

static void share(victim *v)
{
    gr_must(gpureduce_buffer_from_memfd(v->client, v->fd, &v->buffer), "sharing a memfd");
    v->data = gpureduce_buffer_data(v->buffer);
}

static victim victim_new(gr_rascal *rascal)
{
    victim v = {.client = gr_test_connect(rascal->daemon, below(rascal, 2) * GPUREDUCE_NO_RINGS),
                .fd = new_memfd(sizeof(layout))};
    share(&v);
    return v;
}

static void write_sound_indices(gr_rascal *rascal, layout *data)
{
    int32_t salt = (int32_t)below(rascal, ENTRIES);
    for (int32_t i = 0; i < ENTRIES; i++) {
        data->index[i] = (i * 31 + salt) % GROUPS;
        data->gather[i] = i ^ salt;
    }
    for (int32_t i = 0; i <= GROUPS; i++)
        data->offsets[i] = i * (ENTRIES / GROUPS);
    for (int32_t i = 0; i < GROUPS; i++)
        data->lengths[i] = ENTRIES / GROUPS;
}

/* A sound job that depends on the indices. */
static gpureduce_job draw_job(gr_rascal *rascal, layout *data)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_SCATTER, GPUREDUCE_SEGMENT,
                                                     GPUREDUCE_SOFTMAX, GPUREDUCE_SCAN,
                                                     GPUREDUCE_GATHER,  GPUREDUCE_BINCOUNT};
    gpureduce_operation operation = operations[below(rascal, 6)];
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    gpureduce_array index = gpureduce_array_at(data->index, GPUREDUCE_I32, ENTRIES, 1);
    bool folds = operation == GPUREDUCE_SCATTER || operation == GPUREDUCE_SEGMENT;
    bool indexed = operation == GPUREDUCE_SCATTER || operation == GPUREDUCE_GATHER ||
                   (operation == GPUREDUCE_SOFTMAX && below(rascal, 2));
    job.flags = below(rascal, 2) * GPUREDUCE_DETERMINISTIC;
    job.x = gpureduce_array_at(data->x, GPUREDUCE_F32, ENTRIES, below(rascal, 2) ? WIDTH : 1);
    job.op = folds && below(rascal, 2) ? below(rascal, GPUREDUCE_LOGSUMEXP + 1) : GPUREDUCE_SUM;
    job.per = operation == GPUREDUCE_SCAN ? GPUREDUCE_PER_COLUMN : GPUREDUCE_WHOLE;
    job.groups = operation == GPUREDUCE_SOFTMAX && indexed ? GROUPS : 0;
    if (operation == GPUREDUCE_BINCOUNT)
        job.x = index;
    else if (indexed)
        job.index = index;
    else if (below(rascal, 2))
        job.offsets = gpureduce_array_at(data->offsets, GPUREDUCE_I32, GROUPS + 1, 1);
    else
        job.lengths = gpureduce_array_at(data->lengths, GPUREDUCE_I32, GROUPS, 1);
    if (folds && below(rascal, 2))
        job.gather = gpureduce_array_at(data->gather, GPUREDUCE_I32, ENTRIES, 1);
    job.out.data = data->out;
    gr_must(gpureduce_job_output(&job, GROUPS, &job.out), "drawing a job");
    return job;
}

/* Starts a job and meddles until it ends, with a result or with bad data. */
static void meddle(gr_rascal *rascal, void (*interfere)(gr_rascal *, const victim *))
{
    for (victim v = victim_new(rascal);; ++*rascal->deeds) {
        gpureduce_ticket ticket = 0;
        write_sound_indices(rascal, v.data);
        gpureduce_job job = draw_job(rascal, v.data);
        gr_must(gpureduce_submit(v.client, &job, &ticket), "submitting");
        gpureduce_status status = GPUREDUCE_TIMEOUT;
        while (status == GPUREDUCE_TIMEOUT) {
            interfere(rascal, &v);
            status = gpureduce_wait(v.client, ticket, 0);
        }
        if (status != GPUREDUCE_BAD_DATA)
            gr_must(status, "a job that was meddled with");
    }
}

/* Values flicker, so that a check may see a good one and the use after it a bad one. */
static void flicker(gr_rascal *rascal, const victim *v)
{
    static const int32_t values[] = {-1, INT32_MIN, INT32_MAX, ENTRIES, GROUPS, 0};
    size_t words = offsetof(layout, x) / sizeof(int32_t);
    volatile int32_t *word =
        (int32_t *)v->data + below(rascal, below(rascal, 2) ? words : 2 * GROUPS + 1);
    int32_t good = *word;
    int32_t bad = values[below(rascal, sizeof values / sizeof *values)];
    for (int i = 0; i < 1000; i++)
        *word = i % 2 ? good : bad;
    if (below(rascal, 2)) {
        *word = bad;
        usleep(below(rascal, 100));
        *word = good;
    }
}

static void punch(gr_rascal *rascal, const victim *v)
{
    off_t start = (off_t)below(rascal, sizeof(layout));
    if (fallocate(v->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, 1 << 18) != 0 &&
        errno != EOPNOTSUPP)
        err(1, "cannot punch a hole");
    if (ftruncate(v->fd, 0) == 0)
        errx(1, "a sealed memfd has shrunk");
    usleep(below(rascal, 200));
}

static void rewrite_indices(gr_rascal *rascal)
{
    meddle(rascal, flicker);
}

static void punch_holes(gr_rascal *rascal)
{
    meddle(rascal, punch);
}

static void release_in_flight(gr_rascal *rascal)
{
    for (victim v = victim_new(rascal);; ++*rascal->deeds) {
        gpureduce_ticket ticket = 0;
        write_sound_indices(rascal, v.data);
        gpureduce_job job = draw_job(rascal, v.data);
        gr_must(gpureduce_submit(v.client, &job, &ticket), "submitting");
        gpureduce_buffer_free(v.buffer);
        gr_must(gpureduce_wait(v.client, ticket, GPUREDUCE_FOREVER), "a job whose buffer is freed");
        share(&v);
    }
}

/* Its only fault is to be killed. */
static void die_at_work(gr_rascal *rascal)
{
    gpureduce_options options = {.size = sizeof options, .socket = rascal->daemon->socket};
    gr_workload work;
    gr_must(gr_workload_open(&work, &options, gr_random_next(&rascal->random)), "connecting");
    for (;; ++*rascal->deeds)
        gr_must(gr_workload_run(&work, below(rascal, GR_EXERCISES)), "an exercise");
}

/* ---- On the bare protocol ---- */

static int dial(const gr_rascal *rascal)
{
    struct sockaddr_un address;
    gr_error error;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (fd < 0 || gr_socket_address(rascal->daemon->socket, &address, &error) != GPUREDUCE_OK ||
        connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        err(1, "cannot connect");
    return fd;
}

static void ask(int socket, gr_request request, int fd)
{
    char frame[GR_FRAME_MAX];
    size_t size = gr_request_encode(&request, frame, sizeof frame);
    if (gr_packet_send(socket, frame, size, fd) != 0 || recv(socket, frame, sizeof frame, 0) <= 0)
        errx(1, "the daemon did not answer %s", gr_word(&gr_method_words, request.method));
}

/* A connection whose first handle is the memfd. */
static int dial_and_share(const gr_rascal *rascal, int memfd)
{
    int socket = dial(rascal);
    ask(socket,
        (gr_request){.method = GR_METHOD_HELLO,
                     .version = GR_PROTOCOL_VERSION,
                     .features = GR_FEATURE_RINGS},
        -1);
    ask(socket, (gr_request){.method = GR_METHOD_REGISTER}, memfd);
    return socket;
}

enum { RAW_BYTES = 1 << 16 };

static size_t encode_sum(gr_rascal *rascal, char *frame)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, below(rascal, RAW_BYTES / 4), 1);
    job.out = gpureduce_array_at(NULL, GPUREDUCE_F32, 1, 1);
    gr_array_set_handle(&job.x, 1);
    gr_request request = {.method = GR_METHOD_JOB, .jobs = &job, .job_count = 1};
    return gr_request_encode(&request, frame, GR_FRAME_MAX);
}

static bool is_dropped(int socket, int timeout_ms)
{
    return poll(&(struct pollfd){.fd = socket}, 1, timeout_ms) > 0;
}

static bool is_writable(int socket)
{
    struct pollfd watch = {.fd = socket, .events = POLLOUT};
    return poll(&watch, 1, 50) > 0 && watch.revents == POLLOUT;
}

static void rewrite_rings(gr_rascal *rascal)
{
    char frame[GR_FRAME_MAX];
    for (int memfd = new_memfd(RAW_BYTES);; ++*rascal->deeds) {
        gr_rings rings;
        gr_error error;
        int socket = dial_and_share(rascal, memfd);
        int fd = new_memfd(GR_RINGS_BYTES);
        ask(socket, (gr_request){.method = GR_METHOD_RINGS}, fd);
        if (gr_rings_map(&rings, fd, GR_CLIENT_SIDE, &error) != GPUREDUCE_OK)
            errx(1, "%s", error.message);
        for (int i = 0; i < 200 && !is_dropped(socket, i % 16 == 0); i++) {
            volatile uint8_t *bytes = rings.memory;
            gr_rings_write(&rings, frame, encode_sum(rascal, frame));
            gr_wake_send(socket);
            for (int j = 0; j < 8; j++)
                bytes[below(rascal, GR_RINGS_BYTES)] = (uint8_t)below(rascal, 256);
            gr_rings_read(&rings, frame);
        }
        gr_rings_unmap(&rings);
        close(fd);
        close(socket);
    }
}

/* Never reads a reply. */
static void flood(gr_rascal *rascal)
{
    char frame[GR_FRAME_MAX];
    for (int memfd = new_memfd(RAW_BYTES);; ++*rascal->deeds) {
        int socket = dial_and_share(rascal, memfd);
        for (int sent = 0; sent < 2000; sent++)
            if (gr_packet_send(socket, frame, encode_sum(rascal, frame), -1) != 0 &&
                !is_writable(socket))
                break;
        close(socket);
    }
}

static void babble(gr_rascal *rascal)
{
    char frame[GR_FRAME_MAX + 1] = {0};
    for (int memfd = new_memfd(RAW_BYTES);; ++*rascal->deeds) {
        int socket = below(rascal, 2) ? dial(rascal) : dial_and_share(rascal, memfd);
        for (int i = 0; i < 20 && !is_dropped(socket, 1); i++) {
            size_t size = encode_sum(rascal, frame);
            frame[below(rascal, size)] = (char)below(rascal, 256);
            size = below(rascal, 4) ? size : below(rascal, sizeof frame + 1);
            gr_packet_send(socket, frame, size, below(rascal, 4) ? -1 : memfd);
        }
        close(socket);
    }
}

static void say_nothing(gr_rascal *rascal)
{
    for (;; ++*rascal->deeds) {
        int socket = dial(rascal);
        is_dropped(socket, (int)below(rascal, 50));
        close(socket);
    }
}

const gr_mischief gr_mischiefs[GR_MISCHIEFS] = {{"die at work", die_at_work},
                                                {"rewrite indices", rewrite_indices},
                                                {"rewrite rings", rewrite_rings},
                                                {"punch holes", punch_holes},
                                                {"release in flight", release_in_flight},
                                                {"flood", flood},
                                                {"babble", babble},
                                                {"say nothing", say_nothing}};
