/* A server that runs in the test's own process. Its mock back end computes nothing, and ends a
 * slice only when it is told to. Tests thus choose the order of events, and see exactly what is in
 * flight. */
#ifndef GR_TESTS_SERVER_MOCK_H
#define GR_TESTS_SERVER_MOCK_H

#include "proto/transport/ring.h"
#include "server/server.h"

#include <stdatomic.h>

enum { MOCK_MAX_TASKS = 1024, MOCK_MAX_PINS = 64 };

typedef struct mock_backend {
    gr_backend base;
    size_t room;                        /* how many tasks it takes at once */
    bool instant;                       /* every task ends at once */
    gr_task *in_flight[MOCK_MAX_TASKS]; /* oldest first */
    size_t in_flight_count;
    gr_task *ended[MOCK_MAX_TASKS];
    size_t ended_count, polled_count;
    size_t flushes, abandoned, graphs;
    atomic_int allocations; /* allocations and pinned pieces that are not yet released */
    atomic_bool pins_held;  /* pin() waits while this is set */
    char *pins[MOCK_MAX_PINS];
    size_t pin_count;
} mock_backend;

extern mock_backend mock;
extern gr_server *server;

/* Starts the server. `settings` is NULL, or a list of names and values in turn that ends with NULL.
 */
void mock_start(const char *const *settings);

/* Turns the server until its worker threads are idle and it has read what was sent. */
void mock_run_until_idle(void);

/* Ends the slice of the task at this place in `in_flight`, and lets the server react. */
void mock_end_slice(size_t place, bool finished);

typedef struct peer {
    int fd;
    uint32_t last_id;
    gr_rings rings;
} peer;

/* Connects and says hello. With `rings`, requests that have no descriptor are sent over rings. */
void peer_open(peer *self, bool rings);
void peer_open_as(peer *self, bool rings, uid_t uid);
void peer_close(peer *self);

/* Closes those of the peers that are still open, frees the server, and requires that it has
 * released everything. */
void mock_stop(peer *peers, size_t count);

/* Returns the request's id, or 0 if the channel is full. */
uint32_t peer_send(peer *self, gr_request request, int fd);

/* Returns false if no reply is waiting. The pointers in `reply` are valid until the next call. */
bool peer_receive(peer *self, gr_reply *reply);

/* Sends a request that needs no task, and requires success. */
gr_reply peer_call(peer *self, gr_request request, int fd);

/* Returns a vector of i64 in a new device buffer. */
gpureduce_array peer_array(peer *self, uint64_t rows);

#endif
