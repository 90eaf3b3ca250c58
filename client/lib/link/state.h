/* The state of a client, which all the files of the library share.
 *
 * Two counters tell whether a buffer is still usable. `session` counts connections. The daemon's
 * handles last only as long as their connection, so a buffer from an earlier session gets a new
 * handle on first use, where that is possible. `fork_count` counts forks. A buffer made before a
 * fork belongs to the parent, and the child cannot use it in a job unless it is a named array. */
#ifndef GR_CLIENT_LIB_LINK_STATE_H
#define GR_CLIENT_LIB_LINK_STATE_H

#include "client/lib/link/errors.h"
#include "client/lib/link/leases.h"
#include "client/lib/link/link.h"
#include "client/lib/link/writes.h"
#include "proto/transport/spin.h"
#include "proto/wire/message.h"

#include <gpureduce/client.h>

#include <sys/queue.h>

/* The kind of a buffer decides how its handle is renewed after a reconnection. */
typedef enum gr_buffer_kind {
    GR_BUFFER_HOST,     /* Its memfd is registered again. */
    GR_BUFFER_IMPORTED, /* Its descriptor is imported again. */
    GR_BUFFER_NAMED,    /* Its name is opened again; after a restart, only a persistent one. */
    GR_BUFFER_DEVICE    /* It cannot be renewed: the daemon frees it with the connection. */
} gr_buffer_kind;

struct gpureduce_buffer {
    gpureduce_client *client;
    LIST_ENTRY(gpureduce_buffer) siblings;
    gr_buffer_kind kind;
    /* The caller holds one reference until `freed` is set, and each use in a prepared job holds
     * one. */
    unsigned references;
    bool freed;
    bool keeps_mapping; /* The caller will unmap `data`. */
    int fd;             /* This is -1 if the buffer has no descriptor. */
    char *data;
    uint64_t bytes;
    uint64_t rows, cols; /* The shape that a named array had when the caller opened it. */
    gpureduce_dtype dtype;
    uint32_t flags;           /* GPUREDUCE_TABLE, GPUREDUCE_KEYED and GPUREDUCE_PERSIST */
    gr_name_history *history; /* This is NULL unless it is a persistent name. */
    uint64_t max_rows;
    uint64_t handle, session, epoch, fork_count;
    char name[];
};

/* Describes where a call's result goes when its ticket is waited for, and how a failure is
 * reported. */
typedef struct gr_delivery {
    void *destination; /* This is for an inline result, and is otherwise NULL. */
    uint64_t bytes;
    gr_staging *staging; /* The job's arrays in ordinary memory, or NULL. The call owns it. */
    gr_lease piece;      /* The part of a window that a piece of a stream is using. */
    bool unrepeatable;   /* Running the request twice would differ from running it once. */
    bool chain;          /* The request has several jobs, so an error must say which one failed. */
} gr_delivery;

typedef enum gr_call_state {
    GR_CALL_FREE,     /* It is unused, and in the client's `free_calls`. */
    GR_CALL_UNSENT,   /* It is being sent, or is queued in the client's `cleanups`. */
    GR_CALL_SENT,     /* It has been sent, and has no reply yet. */
    GR_CALL_ANSWERED, /* It has its reply, and is in the client's `answered`. */
    GR_CALL_ANNOUNCED /* It has its reply, and gpureduce_next() has returned its ticket. */
} gr_call_state;

/* Tracks one request from its creation until the caller takes its result. */
typedef struct gr_pending_call {
    TAILQ_ENTRY(gr_pending_call) queue;
    uint32_t id;     /* The index in the client's `calls`, and the request's id on the wire. */
    uint32_t serial; /* Incremented on each reuse, so that an old ticket does not match. */
    gr_call_state state;
    gr_method method;
    bool abandoned;  /* Nobody will take the result, so the reply is discarded. */
    uint64_t target; /* The handle or request id that a cleanup request refers to. */
    int64_t created_at;
    gr_delivery delivery;
    gpureduce_fault fault;
    gr_error error;
    char data[GPUREDUCE_MAX_INLINE];
} gr_pending_call;

TAILQ_HEAD(gr_call_queue, gr_pending_call);

/* The descriptor for event loops, which is an epoll set of the socket and an eventfd. */
typedef struct gr_events {
    int epoll, signal; /* Both are -1 until gpureduce_fd() is first called. */
    bool signalled;
} gr_events;

struct gpureduce_client {
    LIST_ENTRY(gpureduce_client) siblings;
    uint32_t flags;
    int64_t timeout_ms;
    struct sockaddr_un address;
    char label[64];

    gr_link link;
    gr_poller poller;
    gr_error disconnect_cause; /* Why the link was last closed. */
    int64_t alive_at; /* The latest time at which the daemon is known to have been running. */
    gr_contention contention;
    gr_events events;
    uint64_t session, fork_count;
    bool forked; /* The process has forked, and the parent's calls have not been dropped yet. */

    uint32_t features; /* Those that both this library and the daemon have. */
    uint64_t epoch, device_bytes, pinned_limit;
    char software[32], backend[32], reason[GR_MESSAGE_MAX], device[128];

    int64_t entered_at, deadline; /* These describe the public function in progress. */
    gr_pending_call **calls;
    uint32_t call_count, call_capacity;
    uint32_t unanswered, unanswered_cleanups;
    struct gr_call_queue free_calls, cleanups, answered;
    gpureduce_ticket last_ticket;
    gr_writes writes;

    LIST_HEAD(, gpureduce_buffer) buffers;
    void *host_tree; /* The host buffers, in a tsearch() tree that is ordered by address. */
    LIST_HEAD(, gpureduce_prepared) prepared;
    LIST_HEAD(, gr_block) blocks;
    uint64_t block_bytes;
    bool stages_jobs; /* gpureduce_allow_staging() has been called. */

    gr_decoder *decoder;
    gr_reply reply; /* The last reply received. */
    size_t received_size;
    char received[GR_FRAME_MAX], outgoing[GR_FRAME_MAX];
};

#endif
