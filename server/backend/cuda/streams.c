/* Starts tasks, launches their slices on streams, and polls for the completions. See streams.h. */
#include "server/backend/cuda/streams.h"

#include "server/backend/cuda/chain_graphs.h"
#include "server/backend/cuda/graph_templates.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SHORT_STREAMS = 8,
    LONG_STREAMS = 4,
    STREAMS = SHORT_STREAMS + LONG_STREAMS,
    /* The most long tasks that may have started. Their slices take turns on the long streams. */
    MAX_LONG_TASKS = 64,
    WORKSPACES = SHORT_STREAMS + MAX_LONG_TASKS,
    /* A slice that has run for this long may be hung. */
    MAYBE_HUNG_US = 100000,
    /* A failed or hung stream sends no wake-up, so a sleeping loop checks this often. */
    HEALTH_CHECK_MS = 20,
};

/* A task is short if its cost, in bytes moved, is at most this: about 0.3 ms on an H100. */
#define MAX_SHORT_COST (UINT64_C(1) << 30)
/* Before a slice counts as hung, it is allowed an extra microsecond for each this many bytes that
 * it moves. That is a thousandth of an H100's speed. */
enum { SLOWEST_COST_PER_US = 3000 };

/* A host function that wakes the loop adds up to 0.2 ms to a slice, and delays the stream's next
 * launch by 25 us. The loop therefore stays awake for a slice of up to this cost: about 1.4 ms on
 * an H100. It waits for a fixed time, and then for as long as the slice takes at full speed, which
 * leaves room for the random accesses that a cost understates. */
#define MAX_AWAITED_COST (UINT64_C(4) << 30)
enum { AWAITED_US = 400, FULL_SPEED_COST_PER_US = 3000000 };

/* What a task holds from its first slice to its last. The task's `state` points to it. A task that
 * replays its chain's own graph has none, because the graph has the same things built in. */
typedef struct workspace {
    gr_chain_state *state;
    gr_completion *completion;
    gr_device_block *scratch;
    bool taken, is_long;
    bool dirty; /* `state` may not be zero, because the previous task stopped early */
    gr_slicer slicer;
} workspace;

/* A CUDA stream. It runs one slice at a time, which the fields from `task` on describe. */
typedef struct task_stream {
    cudaStream_t handle;
    gr_task *task;
    const gr_completion *completion;
    uint64_t since_us, cost;      /* when the slice was launched, and how much work it is */
    bool last;                    /* the slice is its task's last */
    bool wake_queued;             /* a host function that wakes the loop follows the slice */
    gr_graph_templates templates; /* only in a short stream */
} task_stream;

struct gr_streams {
    gr_device *device;
    uint32_t busy; /* a bit for each stream that is running a slice */
    unsigned long_tasks;
    gr_scratch_queue queue;
    gr_device_pool pool;
    gr_chain_state *states;
    gr_completion *completions;
    task_stream all[STREAMS];
    workspace workspaces[WORKSPACES];
    gr_slice slice;
    gr_chain_graphs graphs;
};

static cudaError_t open_stream(gr_streams *streams, task_stream *stream, bool is_long)
{
    cudaError_t result = cudaStreamCreateWithPriority(
        &stream->handle, cudaStreamNonBlocking, is_long ? GR_PRIORITY_LONG : GR_PRIORITY_SHORT);
    if (result == cudaSuccess && !is_long)
        result = gr_graph_templates_init(&stream->templates, streams->device, stream->handle);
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
        result = gr_device_alloc_zeroed((void **)&made->states, WORKSPACES * sizeof *made->states);
    if (result == cudaSuccess)
        result = gr_device_alloc_mapped((void **)&made->completions,
                                        WORKSPACES * sizeof *made->completions);
    if (result == cudaSuccess)
        result = gr_chain_graphs_init(&made->graphs, &made->pool);
    for (size_t i = 0; i < WORKSPACES && result == cudaSuccess; i++) {
        made->workspaces[i].state = &made->states[i];
        made->workspaces[i].completion = &made->completions[i];
    }
    for (int i = 0; i < STREAMS && result == cudaSuccess; i++)
        result = open_stream(made, &made->all[i], i >= SHORT_STREAMS);
    return result;
}

void gr_streams_free(gr_streams *streams)
{
    if (!streams)
        return;
    for (task_stream *stream = streams->all; stream < streams->all + STREAMS && stream->handle;
         stream++) {
        gr_graph_templates_destroy(&stream->templates);
        cudaStreamDestroy(stream->handle);
    }
    gr_chain_graphs_destroy(&streams->graphs);
    gr_device_pool_destroy(&streams->pool);
    cudaFree(streams->states);
    cudaFreeHost(streams->completions);
    free(streams);
}

gpureduce_status gr_streams_graph_new(gr_streams *streams, const gr_job *steps, size_t count,
                                      uint32_t independent_steps, gr_chain_graph **graph,
                                      gr_error *error)
{
    gr_demand demand;
    gpureduce_status status =
        gr_slicer_measure(steps, count, streams->device->backend.scratch_limit, &demand, error);
    if (status == GPUREDUCE_OK && demand.cost <= MAX_SHORT_COST)
        *graph = gr_chain_graph_new(&streams->graphs, steps, count, independent_steps);
    return status;
}

void gr_streams_graph_free(gr_streams *streams, gr_chain_graph *graph)
{
    gr_chain_graph_free(&streams->graphs, graph);
}

/* Returns false if the task has to wait for scratch memory. Otherwise the task has either `*block`,
 * which is NULL if it needs none, or an error. */
static bool take_scratch(gr_streams *streams, gr_task *task, bool is_long, gr_device_block **block)
{
    const gr_backend *backend = &streams->device->backend;
    uint64_t bytes = task->demand.scratch_bytes;
    gr_error *error = &task->error;
    if (!bytes || bytes > MIN(backend->scratch_limit, backend->device_bytes)) {
        /* The task needs nothing, or more than there can ever be, so it has no reason to wait. */
        gr_device_pool_take(&streams->pool, bytes, block, error);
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
    /* No task holds scratch memory, so only the graphs of prepared chains can make room. */
    gr_chain_graphs_evict(&streams->graphs);
    error->status = gr_device_pool_take(&streams->pool, bytes, block, error);
    return true;
}

static task_stream *idle_stream(gr_streams *streams, bool is_long)
{
    uint32_t short_mask = GR_BIT(SHORT_STREAMS) - 1;
    uint32_t idle = ~streams->busy & (is_long ? GR_BIT(STREAMS) - 1 - short_mask : short_mask);
    return idle ? &streams->all[__builtin_ctz(idle)] : NULL;
}

/* Takes back all that a task has: its place in the scratch queue, its memory and its workspace. */
static void release_task(gr_streams *streams, gr_task *task, bool stopped_early)
{
    gr_scratch_release(&streams->queue, &task->scratch);
    workspace *space = task->state;
    if (!space)
        return;
    task->state = NULL;
    streams->long_tasks -= space->is_long;
    gr_device_pool_give_back(&streams->pool, space->scratch);
    space->taken = false;
    space->dirty |= stopped_early;
}

/* Returns false if the task has to wait. Otherwise it has either a workspace or an error. */
static bool start_task(gr_streams *streams, gr_task *task)
{
    uint64_t scratch_limit = streams->device->backend.scratch_limit;
    if (!task->measured && gr_slicer_measure(task->steps, task->step_count, scratch_limit,
                                             &task->demand, &task->error))
        return true;
    task->measured = true;
    uint64_t bytes = task->demand.scratch_bytes;
    bool is_long = task->demand.cost > MAX_SHORT_COST;
    workspace *space = streams->workspaces;
    while (space < streams->workspaces + WORKSPACES && space->taken)
        space++;
    /* The last workspace for long tasks is kept for the first task in the scratch queue. Otherwise
     * that task, and all those behind it, could wait for the whole of another long task. */
    bool behind_waiter = !gr_scratch_is_next(&streams->queue, &task->scratch);
    if (space == streams->workspaces + WORKSPACES || !idle_stream(streams, is_long) ||
        (is_long && streams->long_tasks + behind_waiter >= MAX_LONG_TASKS))
        return false;

    if (!take_scratch(streams, task, is_long, &space->scratch))
        return false;
    if (task->error.status != GPUREDUCE_OK) {
        task->failed_step = task->demand.largest_scratch_step;
        return true;
    }
    space->taken = true;
    space->is_long = is_long;
    streams->long_tasks += is_long;
    if (bytes)
        gr_scratch_hold(&streams->queue, &task->scratch, space->scratch->bytes);
    gr_slicer_start(&space->slicer, task->steps, task->step_count, scratch_limit,
                    bytes ? space->scratch->data : NULL, space->state, space->completion);
    task->state = space;
    return true;
}

/* Returns false if the task has to wait. A chain's graph has its scratch memory already, but cannot
 * be evicted while it runs. It therefore takes its turn in the scratch queue, for 0 new bytes, and
 * counts as a holder until it ends. */
static bool start_replay(gr_streams *streams, gr_task *task)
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

/* Whether the slice that has just been cut starts as one graph, and so runs whole or not at all. */
static bool fits_template(const gr_streams *streams, const workspace *space)
{
    return !space->is_long && streams->slice.count <= GR_MAX_TEMPLATE_NODES;
}

static cudaError_t launch_slice(gr_streams *streams, task_stream *stream, const workspace *space)
{
    const gr_slice *slice = &streams->slice;
    if (fits_template(streams, space)) {
        streams->device->backend.counters.graph_replays++;
        return gr_graph_templates_launch(&stream->templates, &space->slicer, slice, stream->handle);
    }
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < slice->count && result == cudaSuccess; i++)
        result = gr_cuda_start(&slice->launches[i], stream->handle);
    streams->device->backend.counters.direct_launches++;
    return result;
}

static void begin_slice(gr_streams *streams, task_stream *stream, gr_task *task,
                        gr_completion *completion)
{
    *completion = (gr_completion){0};
    stream->task = task;
    stream->completion = completion;
    stream->since_us = gr_device_now_us();
    stream->wake_queued = false;
    streams->busy |= GR_BIT(stream - streams->all);
}

static void end_slice(gr_streams *streams, task_stream *stream, bool finished)
{
    streams->busy &= ~GR_BIT(stream - streams->all);
    gr_task *task = stream->task;
    if (finished)
        release_task(streams, task, !stream->last);
    gr_device_end_slice(streams->device, task, finished);
}

/* Handles a launch that the driver refused. An error that the stream goes on reporting has
 * destroyed the CUDA context, and fails the back end. So does one that may have left an accumulator
 * or a table half changed, which must never be served. Any other fails only this task, once its
 * earlier launches have ended and so no longer use its memory. */
static void launch_failed(gr_streams *streams, task_stream *stream, cudaError_t result)
{
    gr_device_check(result, "launching the job", &stream->task->error);
    cudaError_t sticky = cudaStreamSynchronize(stream->handle);
    const workspace *space = stream->task->state;
    bool half_changed = stream->task->committed && space && !fits_template(streams, space);
    if (sticky != cudaSuccess || half_changed) {
        gr_device_fail(streams->device, sticky != cudaSuccess ? sticky : result);
        return;
    }
    stream->last = false;
    end_slice(streams, stream, true);
}

static cudaError_t replay(gr_streams *streams, task_stream *stream, gr_task *task)
{
    begin_slice(streams, stream, task, task->graph->completion);
    stream->cost = MAX_SHORT_COST;
    stream->last = true;
    task->committed = task->graph->commits;
    streams->device->backend.counters.graph_replays++;
    return cudaGraphLaunch(task->graph->exec, stream->handle);
}

static cudaError_t run_slice(gr_streams *streams, task_stream *stream, gr_task *task)
{
    workspace *space = task->state;
    begin_slice(streams, stream, task, space->completion);
    if (space->dirty) {
        cudaError_t result =
            cudaMemsetAsync(space->state, 0, sizeof(gr_chain_state), stream->handle);
        if (result != cudaSuccess)
            return result;
        space->dirty = false;
    }
    gr_slicer_next(&space->slicer, &streams->slice);
    stream->cost = streams->slice.cost;
    stream->last = streams->slice.last;
    task->committed |= streams->slice.commits;
    return launch_slice(streams, stream, space);
}

bool gr_streams_submit(gr_streams *streams, gr_task *task)
{
    gr_chain_graph *graph = task->state ? NULL : task->graph;
    if (graph && !graph->exec && !gr_scratch_has_waiters(&streams->queue))
        gr_chain_graph_restore(&streams->graphs, graph, task->steps, task->step_count);
    if (graph && graph->exec) {
        if (!start_replay(streams, task))
            return false;
    } else if (!task->state) {
        if (!start_task(streams, task))
            return false;
        if (task->error.status != GPUREDUCE_OK) {
            release_task(streams, task, true);
            gr_device_end_slice(streams->device, task, true);
            return true;
        }
    }
    const workspace *space = task->state;
    task_stream *stream = idle_stream(streams, space && space->is_long);
    if (!stream)
        return false;
    cudaError_t result = space ? run_slice(streams, stream, task) : replay(streams, stream, task);
    if (result != cudaSuccess)
        launch_failed(streams, stream, result);
    return true;
}

#define EACH_BUSY_STREAM(stream, streams)                                                          \
    for (uint32_t left = (streams)->busy;                                                          \
         left && ((stream) = &(streams)->all[__builtin_ctz(left)]); left &= left - 1)

void gr_streams_poll(gr_streams *streams)
{
    task_stream *stream = NULL;
    EACH_BUSY_STREAM (stream, streams) {
        if (!__atomic_load_n(&stream->completion->done, __ATOMIC_ACQUIRE))
            continue;
        stream->task->fault = stream->completion->fault;
        stream->task->failed_step = stream->completion->failed_step;
        end_slice(streams, stream, stream->last || stream->task->fault.code);
    }
}

void gr_streams_abandon(gr_streams *streams, gr_task *task)
{
    release_task(streams, task, true);
}

void gr_streams_check_health(gr_streams *streams)
{
    task_stream *stream = NULL;
    bool maybe_hung = false;
    EACH_BUSY_STREAM (stream, streams) {
        gr_device_check_stream(streams->device, stream->handle, stream->since_us,
                               stream->cost / SLOWEST_COST_PER_US);
        maybe_hung |= gr_device_now_us() - stream->since_us > MAYBE_HUNG_US;
    }
    /* Trimming may wait for the running slices. Behind a hung one it would block the loop, which
     * has to report the hang. */
    if (!maybe_hung)
        gr_device_pool_trim(&streams->pool);
}

static bool ends_soon(const task_stream *stream)
{
    uint64_t awaited_us = AWAITED_US + stream->cost / FULL_SPEED_COST_PER_US;
    return stream->cost <= MAX_AWAITED_COST && gr_device_now_us() - stream->since_us < awaited_us;
}

int gr_streams_prepare_to_sleep(gr_streams *streams)
{
    const gr_backend_config *config = &streams->device->config;
    int due_ms = streams->busy ? HEALTH_CHECK_MS : gr_device_pool_prepare_to_sleep(&streams->pool);
    task_stream *stream = NULL;
    EACH_BUSY_STREAM (stream, streams) {
        if (ends_soon(stream))
            due_ms = 0;
        else if (!stream->wake_queued)
            stream->wake_queued =
                cudaLaunchHostFunc(stream->handle, config->wake, config->context) == cudaSuccess;
    }
    return due_ms;
}
