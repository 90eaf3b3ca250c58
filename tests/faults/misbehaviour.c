#include "tests/faults/misbehaviour.h"

#include "proto/transport/memfd.h"
#include "proto/transport/ring.h"
#include "proto/transport/socket.h"
#include "proto/wire/message.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* ---- Through the library ---- */

enum { ENTRIES = 1 << 16, GROUPS = 1 << 10, WIDTH = 4 };

/* The arrays of indices come first and are adjacent, so that one random offset can hit any of
 * them. */
typedef struct layout {
    int32_t offsets[GROUPS + 1], lengths[GROUPS], index[ENTRIES], gather[ENTRIES];
    float x[ENTRIES * WIDTH];
    _Alignas(int64_t) float out[ENTRIES * WIDTH];
} layout;

typedef struct shared_buffer {
    gpureduce_client *client;
    gpureduce_buffer *buffer;
    layout *data;
    int fd;
} shared_buffer;

static uint64_t below(gr_bad_client *bad, uint64_t bound)
{
    return gr_random_below(&bad->random, bound);
}

static int new_memfd(uint64_t bytes)
{
    int fd = -1;
    gr_error error;
    if (gr_memfd_new("bad-client", bytes, &fd, &error) != GPUREDUCE_OK)
        errx(1, "%s", error.message);
    return fd;
}

static void share(shared_buffer *v)
{
    gr_must(gpureduce_buffer_from_memfd(v->client, v->fd, &v->buffer), "sharing a memfd");
    v->data = gpureduce_buffer_data(v->buffer);
}

static shared_buffer shared_buffer_new(gr_bad_client *bad)
{
    shared_buffer v = {.client = gr_test_connect(bad->daemon, below(bad, 2) * GPUREDUCE_NO_RINGS),
                       .fd = new_memfd(sizeof(layout))};
    share(&v);
    return v;
}

static void write_valid_indices(gr_bad_client *bad, layout *data)
{
    int32_t salt = (int32_t)below(bad, ENTRIES);
    for (int32_t i = 0; i < ENTRIES; i++) {
        data->index[i] = (i * 31 + salt) % GROUPS;
        data->gather[i] = i ^ salt;
    }
    for (int32_t i = 0; i <= GROUPS; i++)
        data->offsets[i] = i * (ENTRIES / GROUPS);
    for (int32_t i = 0; i < GROUPS; i++)
        data->lengths[i] = ENTRIES / GROUPS;
}

/* Draws a valid job whose memory accesses depend on the indices. */
static gpureduce_job draw_job(gr_bad_client *bad, layout *data)
{
    static const gpureduce_operation operations[] = {GPUREDUCE_SCATTER, GPUREDUCE_SEGMENT,
                                                     GPUREDUCE_SOFTMAX, GPUREDUCE_SCAN,
                                                     GPUREDUCE_GATHER,  GPUREDUCE_BINCOUNT};
    gpureduce_operation operation = operations[below(bad, 6)];
    gpureduce_job job = gpureduce_job_of(operation, GPUREDUCE_SUM);
    gpureduce_array index = gpureduce_array_at(data->index, GPUREDUCE_I32, ENTRIES, 1);
    bool folds = operation == GPUREDUCE_SCATTER || operation == GPUREDUCE_SEGMENT;
    bool indexed = operation == GPUREDUCE_SCATTER || operation == GPUREDUCE_GATHER ||
                   (operation == GPUREDUCE_SOFTMAX && below(bad, 2));
    job.flags = below(bad, 2) * GPUREDUCE_DETERMINISTIC;
    job.x = gpureduce_array_at(data->x, GPUREDUCE_F32, ENTRIES, below(bad, 2) ? WIDTH : 1);
    job.op = folds && below(bad, 2) ? below(bad, GPUREDUCE_LOGSUMEXP + 1) : GPUREDUCE_SUM;
    job.per = operation == GPUREDUCE_SCAN ? GPUREDUCE_PER_COLUMN : GPUREDUCE_WHOLE;
    job.groups = operation == GPUREDUCE_SOFTMAX && indexed ? GROUPS : 0;
    if (operation == GPUREDUCE_BINCOUNT)
        job.x = index;
    else if (indexed)
        job.index = index;
    else if (below(bad, 2))
        job.offsets = gpureduce_array_at(data->offsets, GPUREDUCE_I32, GROUPS + 1, 1);
    else
        job.lengths = gpureduce_array_at(data->lengths, GPUREDUCE_I32, GROUPS, 1);
    if (folds && below(bad, 2))
        job.gather = gpureduce_array_at(data->gather, GPUREDUCE_I32, ENTRIES, 1);
    job.out.data = data->out;
    gr_must(gpureduce_job_output(&job, GROUPS, &job.out), "drawing a job");
    return job;
}

/* Starts job after job, and interferes with each until it ends. It must end with a result or with
 * bad data. */
static void interfere_with_jobs(gr_bad_client *bad,
                                void (*interfere)(gr_bad_client *, const shared_buffer *))
{
    for (shared_buffer v = shared_buffer_new(bad);; ++*bad->repeats) {
        gpureduce_ticket ticket = 0;
        write_valid_indices(bad, v.data);
        gpureduce_job job = draw_job(bad, v.data);
        gr_must(gpureduce_submit(v.client, &job, &ticket), "submitting");
        gpureduce_status status = GPUREDUCE_TIMEOUT;
        while (status == GPUREDUCE_TIMEOUT) {
            interfere(bad, &v);
            status = gpureduce_wait(v.client, ticket, 0);
        }
        if (status != GPUREDUCE_BAD_DATA)
            gr_must(status, "a job that was interfered with");
    }
}

/* Switches an index between a valid and an invalid value, so that a kernel may check the one and
 * then use the other. */
static void toggle_index(gr_bad_client *bad, const shared_buffer *v)
{
    static const int32_t values[] = {-1, INT32_MIN, INT32_MAX, ENTRIES, GROUPS, 0};
    size_t words = offsetof(layout, x) / sizeof(int32_t);
    volatile int32_t *word =
        (int32_t *)v->data + below(bad, below(bad, 2) ? words : 2 * GROUPS + 1);
    int32_t valid = *word;
    int32_t invalid = values[below(bad, sizeof values / sizeof *values)];
    for (int i = 0; i < 1000; i++)
        *word = i % 2 ? valid : invalid;
    if (below(bad, 2)) {
        *word = invalid;
        usleep(below(bad, 100));
        *word = valid;
    }
}

static void punch(gr_bad_client *bad, const shared_buffer *v)
{
    off_t start = (off_t)below(bad, sizeof(layout));
    if (fallocate(v->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, 1 << 18) != 0 &&
        errno != EOPNOTSUPP)
        err(1, "cannot punch a hole");
    if (ftruncate(v->fd, 0) == 0)
        errx(1, "a sealed memfd has shrunk");
    usleep(below(bad, 200));
}

static void rewrite_indices(gr_bad_client *bad)
{
    interfere_with_jobs(bad, toggle_index);
}

static void punch_holes(gr_bad_client *bad)
{
    interfere_with_jobs(bad, punch);
}

static void release_in_flight(gr_bad_client *bad)
{
    for (shared_buffer v = shared_buffer_new(bad);; ++*bad->repeats) {
        gpureduce_ticket ticket = 0;
        write_valid_indices(bad, v.data);
        gpureduce_job job = draw_job(bad, v.data);
        gr_must(gpureduce_submit(v.client, &job, &ticket), "submitting");
        gpureduce_buffer_free(v.buffer);
        gr_must(gpureduce_wait(v.client, ticket, GPUREDUCE_FOREVER), "a job whose buffer is freed");
        share(&v);
    }
}

/* Behaves well, with exercises from `first` on, until it is killed in the middle of one. */
static void work_until_killed(gr_bad_client *bad, gr_exercise first)
{
    gpureduce_options options = {.size = sizeof options, .socket = bad->daemon->socket};
    gr_workload work;
    gr_must(gr_workload_open(&work, &options, gr_random_next(&bad->random)), "connecting");
    for (;; ++*bad->repeats)
        gr_must(gr_workload_run(&work, first + below(bad, GR_EXERCISES - first)), "an exercise");
}

static void die_at_work(gr_bad_client *bad)
{
    work_until_killed(bad, 0);
}

static void die_writing_table(gr_bad_client *bad)
{
    work_until_killed(bad, GR_LIVE_TABLE);
}

/* A table is sound if it finds every key that it lists, and lists none twice. */
static void check_table(const shared_buffer *v, const gpureduce_array *table)
{
    int64_t *count = (int64_t *)v->data->out;
    int64_t *keys = count + 1;
    gpureduce_job list = gpureduce_job_of(GPUREDUCE_KEYS, GPUREDUCE_SUM);
    list.x = *table;
    list.count = gpureduce_array_at(count, GPUREDUCE_I64, 1, 1);
    list.out = gpureduce_array_at(keys, GPUREDUCE_I64, ENTRIES, 1);
    gr_must(gpureduce_call(v->client, &list), "listing keys");
    gpureduce_job clear = gpureduce_job_of(GPUREDUCE_DELETE, GPUREDUCE_SUM);
    clear.index = gpureduce_array_at(keys, GPUREDUCE_I64, (uint64_t)*count, 1);
    clear.out = *table;
    gr_must(gpureduce_call(v->client, &clear), "deleting the keys that a table lists");
    gr_must(gpureduce_call(v->client, &list), "listing keys");
    if (*count)
        errx(1, "a table has %" PRId64 " keys after all that it listed were deleted", *count);
}

/* Changes keys while they are being inserted, looked up or deleted. */
static void rewrite_keys(gr_bad_client *bad)
{
    enum { KEYS = 1 << 12 };
    static const gpureduce_operation operations[] = {GPUREDUCE_SET, GPUREDUCE_DELETE, GPUREDUCE_ADD,
                                                     GPUREDUCE_LOOKUP};
    shared_buffer v = shared_buffer_new(bad);
    gpureduce_array rows = gpureduce_array_at(v.data->x, GPUREDUCE_F32, KEYS, WIDTH);
    gpureduce_table_options options = {
        .size = sizeof options, .flags = GPUREDUCE_KEYED, .dtype = GPUREDUCE_F16, .width = WIDTH};
    char name[32];
    gpureduce_array table;
    snprintf(name, sizeof name, "keys-%d", (int)getpid());
    gr_must(gpureduce_table_new(v.client, name, &options, &table), "making a table");
    for (;; ++*bad->repeats) {
        for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
            gpureduce_job job = gpureduce_job_of(operations[i], GPUREDUCE_SUM);
            bool looks_up = job.operation == GPUREDUCE_LOOKUP;
            job.flags = GPUREDUCE_SKIP_INVALID;
            job.index = gpureduce_array_at(v.data->index, GPUREDUCE_I32, KEYS, 1);
            job.tables = looks_up ? &table : NULL;
            job.table_count = looks_up;
            job.out = looks_up ? rows : table;
            if (!looks_up && job.operation != GPUREDUCE_DELETE)
                job.x = rows;
            gpureduce_ticket ticket = 0;
            gpureduce_status status = gpureduce_submit(v.client, &job, &ticket);
            for (status = status ? status : GPUREDUCE_TIMEOUT; status == GPUREDUCE_TIMEOUT;
                 status = gpureduce_wait(v.client, ticket, 0))
                ((volatile int32_t *)v.data->index)[below(bad, KEYS)] = (int32_t)below(bad, KEYS);
            gr_must(status, "a job whose keys were rewritten");
        }
        check_table(&v, &table);
    }
}

/* ---- On the bare protocol ---- */

static int connect_raw(const gr_bad_client *bad)
{
    struct sockaddr_un address;
    gr_error error;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (fd < 0 || gr_socket_address(bad->daemon->socket, &address, &error) != GPUREDUCE_OK ||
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

/* Returns a connection whose first handle is the memfd. */
static int connect_and_share(const gr_bad_client *bad, int memfd)
{
    int socket = connect_raw(bad);
    ask(socket,
        (gr_request){.method = GR_METHOD_HELLO,
                     .version = GR_PROTOCOL_VERSION,
                     .features = GR_FEATURE_RINGS},
        -1);
    ask(socket, (gr_request){.method = GR_METHOD_REGISTER}, memfd);
    return socket;
}

enum { RAW_BYTES = 1 << 16 };

static size_t encode_sum(gr_bad_client *bad, char *frame)
{
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_REDUCE, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(NULL, GPUREDUCE_F32, below(bad, RAW_BYTES / 4), 1);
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

static void rewrite_rings(gr_bad_client *bad)
{
    char frame[GR_FRAME_MAX];
    for (int memfd = new_memfd(RAW_BYTES);; ++*bad->repeats) {
        gr_rings rings;
        gr_error error;
        int socket = connect_and_share(bad, memfd);
        int fd = new_memfd(GR_RINGS_BYTES);
        ask(socket, (gr_request){.method = GR_METHOD_RINGS}, fd);
        if (gr_rings_map(&rings, fd, GR_CLIENT_SIDE, &error) != GPUREDUCE_OK)
            errx(1, "%s", error.message);
        for (int i = 0; i < 200 && !is_dropped(socket, i % 16 == 0); i++) {
            volatile uint8_t *bytes = rings.memory;
            gr_rings_write(&rings, frame, encode_sum(bad, frame));
            gr_wake_send(socket);
            for (int j = 0; j < 8; j++)
                bytes[below(bad, GR_RINGS_BYTES)] = (uint8_t)below(bad, 256);
            gr_rings_read(&rings, frame);
        }
        gr_rings_unmap(&rings);
        close(fd);
        close(socket);
    }
}

/* Sends jobs and never reads a reply. */
static void flood(gr_bad_client *bad)
{
    char frame[GR_FRAME_MAX];
    for (int memfd = new_memfd(RAW_BYTES);; ++*bad->repeats) {
        int socket = connect_and_share(bad, memfd);
        for (int sent = 0; sent < 2000; sent++)
            if (gr_packet_send(socket, frame, encode_sum(bad, frame), -1) != 0 &&
                !is_writable(socket))
                break;
        close(socket);
    }
}

static void send_garbage(gr_bad_client *bad)
{
    char frame[GR_FRAME_MAX + 1] = {0};
    for (int memfd = new_memfd(RAW_BYTES);; ++*bad->repeats) {
        int socket = below(bad, 2) ? connect_raw(bad) : connect_and_share(bad, memfd);
        for (int i = 0; i < 20 && !is_dropped(socket, 1); i++) {
            size_t size = encode_sum(bad, frame);
            frame[below(bad, size)] = (char)below(bad, 256);
            size = below(bad, 4) ? size : below(bad, sizeof frame + 1);
            gr_packet_send(socket, frame, size, below(bad, 4) ? -1 : memfd);
        }
        close(socket);
    }
}

static void say_nothing(gr_bad_client *bad)
{
    for (;; ++*bad->repeats) {
        int socket = connect_raw(bad);
        is_dropped(socket, (int)below(bad, 50));
        close(socket);
    }
}

const gr_misbehaviour gr_misbehaviours[GR_MISBEHAVIOURS] = {
    {"die at work", die_at_work},
    {"rewrite indices", rewrite_indices},
    {"die writing a table", die_writing_table},
    {"rewrite keys", rewrite_keys},
    {"rewrite rings", rewrite_rings},
    {"punch holes", punch_holes},
    {"release in flight", release_in_flight},
    {"flood", flood},
    {"send garbage", send_garbage},
    {"say nothing", say_nothing}};
