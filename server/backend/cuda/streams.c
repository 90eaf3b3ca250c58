#include "server/backend/cuda/streams.h"

#include "server/backend/cuda/chain_graphs.h"
#include "server/backend/cuda/graph_templates.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SHORT_STREAMS = 8,
    LONG_STREAMS = 4,
    STREAMS = SHORT_STREAMS + LONG_STREAMS,
    LONG_RUNS = 64, /* long tasks that have begun; they take turns on the long lanes */
    RUNS = SHORT_STREAMS + LONG_RUNS,
    /* A slice that has run for so long may be hung. */
    SUSPECT_US = 100000,
    WATCH_MS = 20,
};

/* A task is short if it takes under about 0.3 ms on an H100. */
#define SHORT_COST (UINT64_C(1) << 30)
/* A slice gets a microsecond more, before it counts as hung, for this much work: a thousandth of
 * an H100's pace. */
enum { SLOWEST_COST_PER_US = 3000 };

/* What a chain needs while it runs. */
typedef struct run {
    gr_chain_state *state;
    gr_completion *completion;
    gr_device_block *scratch;
    bool taken, is_long;
    bool dirty; /* its last chain stopped early, and left its state set */
    gr_slicer slicer;
} run;

typedef struct stream {
    cudaStream_t handle;
    gr_task *task;
    const gr_completion *completion;
    uint64_t since_us, cost;
    bool last, armed;
    gr_graph_templates templates; /* of a short lane */
} stream;

struct gr_streams {
    gr_device *device;
    uint32_t busy; /* a bit for each lane */
    unsigned long_runs;
    gr_scratch_queue queue;
    gr_device_pool pool;
    gr_chain_state *states;
    gr_completion *completions;
    stream all[STREAMS];
    run runs[RUNS];
    gr_slice slice;
    gr_chain_graphs graphs;
};

static cudaError_t open_stream(gr_streams *streams, stream *own, bool is_long)
{
    cudaError_t result = cudaStreamCreateWithPriority(
        &own->handle, cudaStreamNonBlocking, is_long ? GR_PRIORITY_LONG : GR_PRIORITY_SHORT);
    if (result == cudaSuccess && !is_long)
        result = gr_graph_templates_init(&own->templates, streams->device, own->handle);
    return result;
}

cudaError_t gr_streams_new(gr_device *device, gr_streams **streams)
{
    gr_streams *made = *streams = calloc(1, sizeof *made);
    if (!made)
        return cudaErrorMemoryAllocation;
    made->device = device;
    gr_scratch_queue_init(&made->queue);
    cudaError_t result = gr_device_pool_init(&made->pool, device);
    if (result == cudaSuccess)
        result = gr_device_zeroed((void **)&made->states, RUNS * sizeof *made->states);
    if (result == cudaSuccess)
        result = gr_device_mapped((void **)&made->completions, RUNS * sizeof *made->completions);
    if (result == cudaSuccess)
        result = gr_chain_graphs_init(&made->graphs, &made->pool);
    for (size_t i = 0; i < RUNS && result == cudaSuccess; i++) {
        made->runs[i].state = &made->states[i];
        made->runs[i].completion = &made->completions[i];
    }
    for (int i = 0; i < STREAMS && result == cudaSuccess; i++)
        result = open_stream(made, &made->all[i], i >= SHORT_STREAMS);
    return result;
}

void gr_streams_free(gr_streams *streams)
{
    if (!streams)
        return;
    for (stream *own = streams->all; own < streams->all + STREAMS && own->handle; own++) {
        gr_graph_templates_destroy(&own->templates);
        cudaStreamDestroy(own->handle);
    }
    gr_chain_graphs_destroy(&streams->graphs);
    gr_device_pool_destroy(&streams->pool);
    cudaFree(streams->states);
    cudaFreeHost(streams->completions);
    free(streams);
}

gpureduce_status gr_streams_graph_new(gr_streams *streams, const gr_step *steps, size_t count,
                                      gr_chain_graph **graph, gr_error *error)
{
    gr_demand demand;
    gpureduce_status status =
        gr_slicer_measure(steps, count, streams->device->backend.scratch_limit, &demand, error);
    if (status == GPUREDUCE_OK && demand.cost <= SHORT_COST)
        *graph = gr_chain_graph_new(&streams->graphs, steps, count, demand.scratch_bytes);
    return status;
}

void gr_streams_graph_free(gr_streams *streams, gr_chain_graph *graph)
{
    gr_chain_graph_free(&streams->graphs, graph);
}

static bool take_scratch(gr_streams *streams, gr_task *task, bool is_long, gr_device_block **block)
{
    const gr_backend *backend = &streams->device->backend;
    uint64_t bytes = task->demand.scratch_bytes;
    gr_error *error = &task->error;
    if (!bytes || bytes > MIN(backend->scratch_limit, backend->device_bytes)) {
        gr_device_pool_take(&streams->pool, bytes, block, error); /* waiting would change nothing */
        return true;
    }
    if (!gr_scratch_may_allocate(&streams->queue, &task->scratch, bytes, is_long))
        return false;
    if (gr_device_pool_take(&streams->pool, bytes, block, error) == GPUREDUCE_OK)
        return true;
    if (gr_scratch_wait_for_room(&streams->queue, &task->scratch, bytes)) {
        error->status = GPUREDUCE_OK;
        return false;
    }
    gr_chain_graphs_evict(&streams->graphs);
    error->status = gr_device_pool_take(&streams->pool, bytes, block, error);
    return true;
}

static stream *idle_stream(gr_streams *streams, bool is_long)
{
    uint32_t short_ones = GR_BIT(SHORT_STREAMS) - 1;
    uint32_t idle = ~streams->busy & (is_long ? GR_BIT(STREAMS) - 1 - short_ones : short_ones);
    return idle ? &streams->all[__builtin_ctz(idle)] : NULL;
}

static void release_task(gr_streams *streams, gr_task *task, bool early)
{
    gr_scratch_release(&streams->queue, &task->scratch);
    run *own = task->state;
    if (!own)
        return;
    task->state = NULL;
    streams->long_runs -= own->is_long;
    gr_device_pool_give_back(&streams->pool, own->scratch);
    own->taken = false;
    own->dirty |= early;
}

/* False if the task has to wait. Otherwise it has a run, or an error. */
static bool begin_run(gr_streams *streams, gr_task *task)
{
    uint64_t scratch_limit = streams->device->backend.scratch_limit;
    if (!task->measured && gr_slicer_measure(task->steps, task->step_count, scratch_limit,
                                             &task->demand, &task->error))
        return true;
    task->measured = true;
    uint64_t bytes = task->demand.scratch_bytes;
    bool is_long = task->demand.cost > SHORT_COST;
    run *own = streams->runs;
    while (own < streams->runs + RUNS && own->taken)
        own++;
    bool behind_waiter =
        !gr_scratch_is_next(&streams->queue, &task->scratch); /* for which the last run is kept */
    if (own == streams->runs + RUNS || !idle_stream(streams, is_long) ||
        (is_long && streams->long_runs + behind_waiter >= LONG_RUNS))
        return false;

    if (!take_scratch(streams, task, is_long, &own->scratch))
        return false;
    if (task->error.status != GPUREDUCE_OK) {
        task->failed_step = task->demand.largest_scratch_step;
        return true;
    }
    own->taken = true;
    own->is_long = is_long;
    streams->long_runs += is_long;
    if (bytes)
        gr_scratch_hold(&streams->queue, &task->scratch, own->scratch->bytes);
    gr_slicer_start(&own->slicer, task->steps, task->step_count, scratch_limit,
                    bytes ? own->scratch->data : NULL, own->state, own->completion);
    task->state = own;
    return true;
}

/* False if the task has to wait. Its capture's memory counts as held only while it runs. */
static bool begin_replay(gr_streams *streams, gr_task *task)
{
    if (!idle_stream(streams, false))
        return false;
    if (!task->graph->scratch_bytes)
        return true;
    if (!gr_scratch_may_allocate(&streams->queue, &task->scratch, 0, false))
        return false;
    gr_scratch_hold(&streams->queue, &task->scratch, 0);
    return true;
}

static cudaError_t launch_slice(gr_streams *streams, stream *own, const run *running)
{
    const gr_slice *slice = &streams->slice;
    if (!running->is_long && slice->count <= GR_MAX_TEMPLATE_NODES) {
        streams->device->backend.counters.graph_replays++;
        return gr_graph_templates_launch(&own->templates, &running->slicer, slice, own->handle);
    }
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < slice->count && result == cudaSuccess; i++)
        result = gr_cuda_start(&slice->launches[i], own->handle);
    streams->device->backend.counters.direct_launches++;
    return result;
}

static void occupy(gr_streams *streams, stream *own, gr_task *task, gr_completion *completion)
{
    *completion = (gr_completion){0};
    own->task = task;
    own->completion = completion;
    own->since_us = gr_device_now_us();
    own->armed = false;
    streams->busy |= GR_BIT(own - streams->all);
}

static void vacate(gr_streams *streams, stream *own, bool finished)
{
    streams->busy &= ~GR_BIT(own - streams->all);
    gr_task *task = own->task;
    if (finished)
        release_task(streams, task, !own->last);
    gr_device_end(streams->device, task, finished);
}

/* Only an error that the stream goes on reporting has ended the context. Otherwise the task fails
 * alone, once the launches before the refused one have let go of its memory. */
static void launch_failed(gr_streams *streams, stream *own, cudaError_t result)
{
    gr_device_check(result, "launching the job", &own->task->error);
    cudaError_t lasting = cudaStreamSynchronize(own->handle);
    if (lasting != cudaSuccess) {
        gr_device_fail(streams->device, lasting);
        return;
    }
    own->last = false;
    vacate(streams, own, true);
}

static cudaError_t replay(gr_streams *streams, stream *own, gr_task *task)
{
    occupy(streams, own, task, task->graph->completion);
    own->cost = SHORT_COST;
    own->last = true;
    task->committed = task->graph->commits;
    streams->device->backend.counters.graph_replays++;
    return cudaGraphLaunch(task->graph->exec, own->handle);
}

static cudaError_t run_slice(gr_streams *streams, stream *own, gr_task *task)
{
    run *running = task->state;
    occupy(streams, own, task, running->completion);
    if (running->dirty) {
        cudaError_t result =
            cudaMemsetAsync(running->state, 0, sizeof(gr_chain_state), own->handle);
        if (result != cudaSuccess)
            return result;
        running->dirty = false;
    }
    gr_slicer_next(&running->slicer, &streams->slice);
    own->cost = streams->slice.cost;
    own->last = streams->slice.last;
    task->committed |= streams->slice.commits;
    return launch_slice(streams, own, running);
}

bool gr_streams_submit(gr_streams *streams, gr_task *task)
{
    gr_chain_graph *graph = task->state ? NULL : task->graph;
    if (graph && !graph->exec && !gr_scratch_has_waiters(&streams->queue))
        gr_chain_graph_restore(&streams->graphs, graph, task->steps, task->step_count);
    if (graph && graph->exec) {
        if (!begin_replay(streams, task))
            return false;
    } else if (!task->state) {
        if (!begin_run(streams, task))
            return false;
        if (task->error.status != GPUREDUCE_OK) {
            release_task(streams, task, true);
            gr_device_end(streams->device, task, true);
            return true;
        }
    }
    const run *running = task->state;
    stream *own = idle_stream(streams, running && running->is_long);
    if (!own)
        return false;
    cudaError_t result = running ? run_slice(streams, own, task) : replay(streams, own, task);
    if (result != cudaSuccess)
        launch_failed(streams, own, result);
    return true;
}

#define EACH_BUSY_STREAM(own, streams)                                                             \
    for (uint32_t left = (streams)->busy; left && ((own) = &(streams)->all[__builtin_ctz(left)]);  \
         left &= left - 1)

void gr_streams_poll(gr_streams *streams)
{
    stream *own = NULL;
    EACH_BUSY_STREAM (own, streams) {
        if (!__atomic_load_n(&own->completion->done, __ATOMIC_ACQUIRE))
            continue;
        own->task->fault = own->completion->fault;
        own->task->failed_step = own->completion->failed_step;
        vacate(streams, own, own->last || own->task->fault.code);
    }
}

void gr_streams_abandon(gr_streams *streams, gr_task *task)
{
    release_task(streams, task, true);
}

void gr_streams_check_health(gr_streams *streams)
{
    stream *own = NULL;
    bool suspect = false;
    EACH_BUSY_STREAM (own, streams) {
        gr_device_check_stream(streams->device, own->handle, own->since_us,
                               own->cost / SLOWEST_COST_PER_US);
        suspect |= gr_device_now_us() - own->since_us > SUSPECT_US;
    }
    /* Trimming may wait for the running slices, and the loop must stay free to report a hang. */
    if (!suspect)
        gr_device_pool_trim(&streams->pool);
}

int gr_streams_prepare_to_sleep(gr_streams *streams)
{
    const gr_backend_config *config = &streams->device->config;
    int due_ms = streams->busy ? WATCH_MS : gr_device_pool_prepare_to_sleep(&streams->pool);
    stream *own = NULL;
    EACH_BUSY_STREAM (own, streams) {
        /* A host function delays the lane's next launch by 25 us, and a short slice ends sooner
         * than that wakes the loop. */
        bool is_short = own < streams->all + SHORT_STREAMS;
        if (is_short && gr_device_now_us() - own->since_us < 400)
            due_ms = 0;
        else if (!own->armed)
            own->armed =
                cudaLaunchHostFunc(own->handle, config->wake, config->context) == cudaSuccess;
    }
    return due_ms;
}
