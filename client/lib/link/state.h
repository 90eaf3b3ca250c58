/* What a client holds, and the two numbers that say whether a handle still means something.
 *
 * `session` counts connections: the daemon's handles end with theirs, and are renewed on first use
 * where that is possible. `lineage` counts forks: memory made before one is the parent's.
 */
#ifndef GR_CLIENT_LIB_LINK_STATE_H
#define GR_CLIENT_LIB_LINK_STATE_H

#include "client/lib/link/errors.h"
#include "client/lib/link/link.h"
#include "proto/transport/spin.h"
#include "proto/wire/message.h"

#include <sys/queue.h>

typedef enum gr_buffer_kind {
    GR_BUFFER_HOST,     /* renewed from `fd` */
    GR_BUFFER_IMPORTED, /* renewed from `fd` */
    GR_BUFFER_NAMED,    /* renewed from `name`, within an epoch */
    GR_BUFFER_DEVICE    /* ends with its session */
} gr_buffer_kind;

struct gpureduce_buffer {
    gpureduce_client *client;
    LIST_ENTRY(gpureduce_buffer) siblings;
    gr_buffer_kind kind;
    unsigned references; /* the caller's, until `freed`, and one for each use in a prepared job */
    bool freed;
    int fd; /* or -1 */
    char *data;
    uint64_t bytes;
    uint64_t rows, cols; /* of a named array, as the caller was told */
    gpureduce_dtype dtype;
    uint64_t handle, session, epoch, fork_count;
    char name[];
};

/* Where a result goes when its ticket is waited for. */
typedef struct gr_delivery {
    void *destination;
    uint64_t bytes;
    gpureduce_buffer *staging; /* holds the result, and is freed with the ticket; NULL: inline */
    bool unrepeatable;         /* running the request twice would differ from running it once */
    bool chain;                /* it has several jobs, so an error says which one failed */
} gr_delivery;

typedef enum gr_call_state {
    GR_CALL_FREE,     /* in `free_calls` */
    GR_CALL_UNSENT,   /* being sent, or in `errands` */
    GR_CALL_SENT,     /* and not answered */
    GR_CALL_ANSWERED, /* in `answered` */
    GR_CALL_ANNOUNCED /* answered, and given out by gpureduce_next() */
} gr_call_state;

/* A request, from its making until its result is taken. */
typedef struct gr_pending_call {
    TAILQ_ENTRY(gr_pending_call) queue;
    uint32_t id;     /* its place in `calls`, and its id on the wire */
    uint32_t serial; /* rises with each use, so that an old ticket finds nothing */
    gr_call_state state;
    gr_method method;
    bool abandoned;  /* nobody will take the result */
    uint64_t target; /* of an errand */
    int64_t created_at;
    gr_delivery delivery;
    gpureduce_fault fault;
    gr_error error;
    char data[GPUREDUCE_MAX_INLINE];
} gr_pending_call;

TAILQ_HEAD(gr_call_queue, gr_pending_call);

/* The descriptor for event loops: an epoll set of the socket and an eventfd. */
typedef struct gr_events {
    int epoll, signal; /* -1 until asked for */
    bool signalled;
} gr_events;

struct gpureduce_client {
    LIST_ENTRY(gpureduce_client) siblings;
    uint32_t flags;
    int64_t timeout_ms;
    struct sockaddr_un address;
    char label[64];

    gr_link link;
    gr_error disconnect_cause; /* why the link last closed */
    int64_t alive_at;          /* the daemon is known to have lived at this time */
    gr_contention contention;
    gr_events events;
    uint64_t session, fork_count;
    bool forked; /* and the parent's requests are yet to be dropped */

    uint64_t epoch, device_bytes;
    char software[32], backend[32], reason[GR_MESSAGE_MAX], device[128];

    int64_t entered_at, deadline; /* of the public call in progress */
    gr_pending_call **calls;
    uint32_t call_count, call_capacity;
    uint32_t unanswered, unanswered_cleanups;
    struct gr_call_queue free_calls, cleanups, answered;
    gpureduce_ticket last_ticket;

    LIST_HEAD(, gpureduce_buffer) buffers;
    void *host_tree; /* host buffers by address, for tfind() */
    LIST_HEAD(, gpureduce_prepared) prepared;

    gr_decoder *decoder;
    gr_reply reply; /* the last one received */
    size_t received_size;
    char received[GR_FRAME_MAX], outgoing[GR_FRAME_MAX];
};

#endif
