/* Drives the scheduler as the daemon's loop does, on behalf of simulated clients. See
 * simulation.h. */
#include "tests/unit/simulation.h"

#include <sys/param.h>

gr_backend *backend;
client clients[MAX_CLIENTS];
size_t client_count;
uint64_t turn_us;
bool may_sleep;
static gr_scheduler scheduler;

static bool answer(gr_queued_task *queued)
{
    client *own = GR_CONTAINER(queued, client, queued);
    gpureduce_status status = queued->task.error.status;
    if (own->may_fail && (status == GPUREDUCE_SYSTEM || status == GPUREDUCE_BAD_DATA)) {
        own->failures++;
    } else if (!queued->cancelled) {
        assert_int_equal(status, GPUREDUCE_OK);
        own->answers++;
    }
    own->waiting = false;
    own->due_us = own->pause_us == NEVER ? UINT64_MAX : gpu.now_us + (uint64_t)own->pause_us;
    return false;
}

static void wake(void *context)
{
    (void)context;
}

void open_backend_with(uint64_t scratch_limit, bool persistent_kernel)
{
    gr_backend_config config = {.batching = true,
                                .persistent_kernel = persistent_kernel,
                                .scratch_limit = scratch_limit,
                                .wake = wake};
    gr_error error;
    fake_gpu_reset();
    assert_int_equal(gr_cuda_backend_new(&config, &backend, &error), GPUREDUCE_OK);
    gr_scheduler_init(&scheduler, backend);
    client_count = 0;
    turn_us = 20;
    may_sleep = true;
}

void open_backend(uint64_t scratch_limit)
{
    open_backend_with(scratch_limit, false);
}

client *add(gr_job step, int64_t pause_us)
{
    assert_true(client_count < MAX_CLIENTS);
    client *own = &clients[client_count++];
    *own = (client){.step = step, .pause_us = pause_us};
    own->chain = (gr_chain){.steps = &own->step, .step_count = 1};
    gr_connection_queue_init(&own->queue, answer);
    own->connection = &own->queue;
    return own;
}

void add_many(int count, gr_job step, int64_t pause_us)
{
    while (count--)
        add(step, pause_us);
}

client *add_prepared(gr_job step, int64_t pause_us)
{
    client *own = add(step, pause_us);
    gr_error error;
    assert_int_equal(backend->ops->graph_new(backend, &own->step, 1, 0, &own->chain.graph, &error),
                     GPUREDUCE_OK);
    assert_non_null(own->chain.graph);
    return own;
}

void turn(void)
{
    fake_gpu_pass(turn_us);
    gr_scheduler_collect(&scheduler);
    for (client *own = clients; own < clients + client_count; own++) {
        if (own->waiting) {
            own->worst_us = MAX(own->worst_us, gpu.now_us - own->sent_us);
        } else if (own->due_us <= gpu.now_us) {
            own->waiting = true;
            own->sent_us = gpu.now_us;
            gr_scheduler_add(&scheduler, own->connection, &own->queued, &own->chain, false);
        }
    }
    gr_scheduler_dispatch(&scheduler);
    if (may_sleep && gr_list_empty(&scheduler.running))
        backend->ops->prepare_to_sleep(backend);
}

void run_for(int64_t us)
{
    for (uint64_t end_us = gpu.now_us + (uint64_t)us; gpu.now_us < end_us;)
        turn();
}

void cancel(client *own)
{
    if (own->waiting)
        gr_scheduler_cancel(&scheduler, &own->queued);
}

void stop(client *own)
{
    own->pause_us = NEVER;
    own->due_us = UINT64_MAX;
    cancel(own);
}

int close_backend(void **state)
{
    (void)state;
    gpu.hung = false;
    may_sleep = true;
    turn_us = MS;
    for (size_t i = 0; i < client_count; i++)
        stop(&clients[i]);
    run_for(100L * MS);
    for (size_t i = 0; i < client_count; i++) {
        assert_false(clients[i].waiting);
        backend->ops->graph_free(backend, clients[i].chain.graph);
    }
    for (int due_ms, naps = 0; (due_ms = backend->ops->prepare_to_sleep(backend)) >= 0; naps++) {
        assert_in_range(naps, 0, MAX_CLIENTS);
        fake_gpu_pass((uint64_t)due_ms * MS);
    }
    assert_in_range(gpu.mapped_bytes, 0, RESERVE_MIB * MIB);
    backend->ops->destroy(backend);
    assert_int_equal(gpu.mapped_bytes, 0);
    return 0;
}
