/* Requests and replies, as structs and as msgpack frames. docs/protocol.md is the manual.
 *
 * Nothing here does I/O or allocates. Zero is every field's default, and each method takes only the
 * fields listed beside it. What a decoded struct points at lies in the decoder or in the frame, and
 * lasts until either is used again. */
#ifndef GR_PROTO_WIRE_MESSAGE_H
#define GR_PROTO_WIRE_MESSAGE_H

#include "proto/job/job.h"
#include "proto/transport/frame.h"
#include "proto/wire/features.h"

enum {
    GR_PROTOCOL_VERSION = 1,
    GR_TEXT_MAX = 255, /* bytes of any text in a request */
    GR_PAGE_MAX = 32,  /* names, counters or limits in one reply */
    GR_LABELS_MAX = 4, /* labels of one counter */
    GR_IPC_HANDLE_BYTES = 64
};

/* Beside each: the fields of gr_request that it takes -> the fields of gr_reply that it gives. */
typedef enum gr_method {
    GR_METHOD_JOB,       /* jobs[0] -> data, written_at */
    GR_METHOD_RUN,       /* prepared -> data, written_at */
    GR_METHOD_HELLO,     /* version, features, label -> hello */
    GR_METHOD_RINGS,     /* a descriptor -> */
    GR_METHOD_REGISTER,  /* a descriptor -> buffer, bytes */
    GR_METHOD_ALLOCATE,  /* bytes, flags (GPUREDUCE_PERSIST) -> buffer, bytes */
    GR_METHOD_IMPORT,    /* a descriptor and bytes, or ipc -> buffer, bytes */
    GR_METHOD_RELEASE,   /* buffer -> */
    GR_METHOD_PLAN,      /* index, groups, flags (GPUREDUCE_SKIP_INVALID) -> buffer, bytes */
    GR_METHOD_PREPARE,   /* jobs -> prepared */
    GR_METHOD_UNPREPARE, /* prepared -> */
    GR_METHOD_CANCEL,    /* target -> */
    GR_METHOD_PUBLISH, /* buffer, name, dtype, rows, cols, gpureduce_put()'s flags -> written_at */
    GR_METHOD_OPEN,    /* name -> buffer, bytes, dtype, rows, cols, max_rows, flags, lost */
    GR_METHOD_REMOVE,  /* name, flags (GPUREDUCE_ALL_USERS) -> */
    GR_METHOD_LIST,    /* cursor, flags (GPUREDUCE_ALL_USERS) -> entries, cursor */
    GR_METHOD_STATS,   /* cursor -> stats, cursor */
    GR_METHOD_PROBE,   /* bytes -> */
    /* name, dtype, rows, cols, max_rows, flags (as for publish, and GPUREDUCE_KEYED) -> as open,
     * and written_at */
    GR_METHOD_CREATE_TABLE,
    GR_METHOD_SAVE,    /* name, or none for all of the caller's -> */
    GR_METHOD_RESTORE, /* name -> */
    GR_METHOD_COUNT
} gr_method;

extern const gr_words gr_method_words;

/* On the wire an array's `buffer` is the daemon's handle, or 0 for none, and its `data` is NULL. */
static inline uint64_t gr_array_handle(const gpureduce_array *array)
{
    return (uintptr_t)array->buffer;
}

static inline void gr_array_set_handle(gpureduce_array *array, uint64_t handle)
{
    array->buffer = (gpureduce_buffer *)(uintptr_t)handle;
}

typedef struct gr_bytes {
    const void *data; /* not aligned */
    size_t size;
} gr_bytes;

typedef struct gr_request {
    uint32_t id;
    gr_method method;
    gpureduce_job *jobs; /* not yet checked by gr_job_check(); the daemon may change them */
    size_t job_count;    /* 1 to GPUREDUCE_MAX_CHAIN */
    uint64_t prepared;
    uint64_t buffer;
    uint64_t bytes;
    uint64_t groups;
    uint64_t rows;
    uint64_t cols;
    uint64_t max_rows;
    uint64_t cursor; /* 0 for the first page */
    gpureduce_dtype dtype;
    uint32_t flags;
    uint32_t target; /* the id of the request to cancel */
    uint32_t version;
    uint32_t features;
    const char *label; /* NULL if absent; any bytes but NUL */
    const char *name;  /* any bytes but NUL */
    gr_bytes ipc;      /* empty, or GR_IPC_HANDLE_BYTES */
    gpureduce_array index;
} gr_request;

typedef struct gr_limit {
    const char *name;
    uint64_t value;
} gr_limit;

typedef struct gr_hello {
    uint32_t version;
    uint32_t features;
    uint64_t epoch;
    const char *software; /* the daemon's version */
    const char *backend;
    const char *reason;
    const char *device;
    uint64_t device_bytes;
    const gr_limit *limits;
    size_t limit_count;
} gr_hello;

typedef struct gr_stat {
    const char *name;
    const char *labels[2 * GR_LABELS_MAX + 1]; /* name, value, name, value, ..., NULL */
    double value;
} gr_stat;

/* The writes to a name between these two times were lost: it came back from a snapshot, or if
 * `after` is 0, it was made anew. Times are the daemon's, in microseconds since 1970. */
typedef struct gr_lost_writes {
    uint64_t after, before;
} gr_lost_writes;

typedef struct gr_reply {
    uint32_t id;
    gpureduce_status status;

    /* Unless the status is GPUREDUCE_OK: */
    const char *message;
    uint32_t step;         /* of a chain, from 0 */
    gpureduce_fault fault; /* with GPUREDUCE_BAD_DATA */

    /* Otherwise: */
    gr_bytes data; /* an inline result */
    uint64_t prepared;
    uint64_t buffer;
    uint64_t bytes;
    uint64_t rows;
    uint64_t cols;
    uint64_t max_rows;
    gpureduce_dtype dtype;
    uint32_t flags;      /* GPUREDUCE_TABLE, GPUREDUCE_KEYED and GPUREDUCE_PERSIST */
    uint64_t written_at; /* when the request changed a persistent name, or 0 */
    gr_lost_writes lost;
    uint64_t cursor; /* the daemon's choice, to ask for the next page with; 0 after the last */
    const gr_hello *hello;
    const gpureduce_entry *entries;
    size_t entry_count;
    const gr_stat *stats;
    size_t stat_count;
} gr_reply;

/* Working memory for one frame at a time; about 100 KiB, so one for each thread is enough. */
typedef struct gr_decoder gr_decoder;

/* NULL if memory ran out. */
gr_decoder *gr_decoder_new(void);
void gr_decoder_free(gr_decoder *decoder);

/* GPUREDUCE_PROTOCOL means that this is no request at all, and the connection should end. After any
 * other failure `request->id` is set, as is `request->method` if it is known, and the error is that
 * request's answer. */
gpureduce_status gr_request_decode(gr_decoder *decoder, const void *frame, size_t size,
                                   gr_request *request, gr_error *error);

/* A peer's last `job` frame. Workers mostly repeat one job on fresh data, and comparing a frame
 * takes a tenth of the time of decoding and checking it. All zero at first. */
typedef struct gr_repeat_cache {
    size_t size;    /* of `call`, or 0 if no frame matches */
    char call[248]; /* the frame after its id */
    gr_job job;
} gr_repeat_cache;

/* Whether the frame is the cache's but for its id. If so, `request` is that of the frame, and its
 * job is the cache's own, which must stay as it is. */
bool gr_repeat_cache_match(gr_repeat_cache *cache, const void *frame, size_t size,
                           gr_request *request);

/* Gives the cache another job, which no frame matches yet. */
void gr_repeat_cache_set_job(gr_repeat_cache *cache, const gpureduce_job *fields);

/* Keeps the frame that decoded to that job, if it is short enough and the job points at nothing. */
void gr_repeat_cache_set_frame(gr_repeat_cache *cache, const void *frame, size_t size);

/* Fails only with GPUREDUCE_PROTOCOL. Fields that a newer daemon adds are passed over. */
gpureduce_status gr_reply_decode(gr_decoder *decoder, const void *frame, size_t size,
                                 gr_reply *reply, gr_error *error);

/* These give the frame's size, or 0 if it needs more than `capacity` or has too many values. */
size_t gr_request_encode(const gr_request *request, void *frame, size_t capacity);
size_t gr_reply_encode(gr_method method, const gr_reply *reply, void *frame, size_t capacity);

#endif
