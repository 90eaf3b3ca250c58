/* Clients of the real scheduler and CUDA back end, which run on the fake GPU. Time is simulated, so
 * every run is the same. */
#ifndef GR_TESTS_UNIT_SIMULATION_H
#define GR_TESTS_UNIT_SIMULATION_H

#include "server/schedule/scheduler.h"
#include "tests/support/unit.h"
#include "tests/unit/fake_gpu.h"

enum { MS = 1000, SECOND = 1000000, NEVER = -1, MAX_CLIENTS = 160, RESERVE_MIB = 32 };

/* It has one job at a time. Several on one connection make a pipeline. */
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
extern uint64_t turn_us; /* of the daemon's loop */
extern bool may_sleep;

void open_backend(uint64_t scratch_limit);
void open_backend_with(uint64_t scratch_limit, bool persistent_kernel);

/* A teardown. Whatever went before, the back end has to end up with no more than its stock, and
 * then sleep. */
int close_backend(void **state);
#define SIMULATION(name) cmocka_unit_test_teardown(name, close_backend)

/* A client sends its first job in the next turn. */
client *add(gr_job step, int64_t pause_us);
client *add_prepared(gr_job step, int64_t pause_us);
void add_many(int count, gr_job step, int64_t pause_us);

/* Both cancel the client's job, if it has one. After stop(), it sends no more. */
void cancel(client *own);
void stop(client *own);

void turn(void);
void run_for(int64_t us);

#endif
