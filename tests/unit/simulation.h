/* Simulated clients of the real scheduler and CUDA back end, which run on the fake GPU. Time is
 * simulated too, so every run is the same. */
#ifndef GR_TESTS_UNIT_SIMULATION_H
#define GR_TESTS_UNIT_SIMULATION_H

#include "server/schedule/scheduler.h"
#include "tests/support/unit.h"
#include "tests/unit/fake_gpu.h"

enum { MS = 1000, SECOND = 1000000, NEVER = -1, MAX_CLIENTS = 160, RESERVE_MIB = 32 };

/* A client has one job at a time. Several clients that share a connection form a pipeline. */
typedef struct client {
    gr_queued_task queued;
    gr_connection_queue queue, *connection; /* its own queue, or one that it shares */
    gr_chain chain;
    gr_job step;
    int64_t pause_us; /* between an answer and its next job, or NEVER */
    uint64_t due_us, sent_us, worst_us;
    unsigned answers, failures;
    bool waiting, may_fail;
} client;

extern gr_backend *backend;
extern client clients[MAX_CLIENTS];
extern size_t client_count;
extern uint64_t turn_us; /* how long one turn of the daemon's loop takes */
extern bool may_sleep;

void open_backend(uint64_t scratch_limit);
void open_backend_with(uint64_t scratch_limit, bool persistent_kernel);

/* The teardown of every test. It checks that the back end, whatever happened before, releases all
 * scratch memory but its reserve and then lets the loop sleep indefinitely. */
int close_backend(void **state);
#define SIMULATION(name) cmocka_unit_test_teardown(name, close_backend)

/* These add clients, which send their first jobs in the next turn. */
client *add(gr_job step, int64_t pause_us);
client *add_prepared(gr_job step, int64_t pause_us);
void add_many(int count, gr_job step, int64_t pause_us);

/* Both cancel the client's job, if it has one. After stop(), the client sends no more. */
void cancel(client *own);
void stop(client *own);

/* Runs one turn of the daemon's loop: collect, read the clients' jobs, and dispatch. */
void turn(void);
void run_for(int64_t us);

#endif
