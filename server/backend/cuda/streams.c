#include "server/backend/cuda/streams.h"

#include "server/backend/cuda/chain_graphs.h"
#include "server/backend/cuda/graph_templates.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SHORT_LANES = 8,
    LONG_LANES = 4,
    LANES = SHORT_LANES + LONG_LANES,
    LONG_RUNS = 64, /* long tasks that have begun; they take turns on the long lanes */
    RUNS = SHORT_LANES + LONG_RUNS,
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
    gr_pool_block *scratch;
    bool taken, is_long;
    bool dirty; /* its last chain stopped early, and left its state set */
    gr_slicer slicer;
} run;

typedef struct lane {
    cudaStream_t stream;
    gr_task *task;
    const gr_completion *completion;
    uint64_t since_us, cost;
    bool last, armed;
    gr_stencils stencils; /* of a short lane */
} lane;

struct gr_lanes {
    gr_device *device;
    uint32_t busy; /* a bit for each lane */
    unsigned long_runs;
    unsigned short_holders, long_holders; /* tasks that are using scratch memory */
    gr_list line;  /* of tasks that wait for it, which are `reserved`; the oldest first */
    uint64_t held; /* by runs */
    uint64_t refused, held_then; /* the least that was not to be had since some came back, or 0 */
    gr_pool scratch;
    gr_chain_state *states;
    gr_completion *completions;
    lane lanes[LANES];
    run runs[RUNS];
    gr_slice slice;
    gr_capture_set captures;
};

static cudaError_t open_lane(gr_lanes *lanes, lane *own, bool is_long)
{
    cudaError_t result = cudaStreamCreateWithPriority(
        &own->stream, cudaStreamNonBlocking, is_long ? GR_PRIORITY_LONG : GR_PRIORITY_SHORT);
    if (result == cudaSuccess && !is_long)
        result = gr_stencils_init(&own->stencils, lanes->device, own->stream);
    return result;
}

cudaError_t gr_lanes_new(gr_device *device, gr_lanes **lanes)
{
    gr_lanes *made = *lanes = calloc(1, sizeof *made);
    if (!made)
        return cudaErrorMemoryAllocation;
    made->device = device;
    gr_list_init(&made->line);
    cudaError_t result = gr_pool_init(&made->scratch, device);
    if (result == cudaSuccess)
        result = gr_device_zeroed((void **)&made->states, RUNS * sizeof *made->states);
    if (result == cudaSuccess)
        result = gr_device_mapped((void **)&made->completions, RUNS * sizeof *made->completions);
    if (result == cudaSuccess)
        result = gr_capture_set_init(&made->captures, &made->scratch);
    for (size_t i = 0; i < RUNS && result == cudaSuccess; i++) {
        made->runs[i].state = &made->states[i];
        made->runs[i].completion = &made->completions[i];
    }
    for (int i = 0; i < LANES && result == cudaSuccess; i++)
        result = open_lane(made, &made->lanes[i], i >= SHORT_LANES);
    return result;
}

void gr_lanes_free(gr_lanes *lanes)
{
    if (!lanes)
        return;
    for (lane *own = lanes->lanes; own < lanes->lanes + LANES && own->stream; own++) {
        gr_stencils_destroy(&own->stencils);
        cudaStreamDestroy(own->stream);
    }
    gr_capture_set_destroy(&lanes->captures);
    gr_pool_destroy(&lanes->scratch);
    cudaFree(lanes->states);
    cudaFreeHost(lanes->completions);
    free(lanes);
}

gpureduce_status gr_lanes_capture(gr_lanes *lanes, const gr_step *steps, size_t count,
                                  gr_capture **capture, gr_error *error)
{
    gr_demand demand;
    gpureduce_status status = gr_slicer_measure(steps, count, &demand, error);
    if (status == GPUREDUCE_OK && demand.cost <= SHORT_COST)
        *capture = gr_capture_new(&lanes->captures, steps, count, demand.scratch_bytes);
    return status;
}

void gr_lanes_capture_free(gr_lanes *lanes, gr_capture *capture)
{
    gr_capture_free(&lanes->captures, capture);
}

/* ---- Turns at the scratch memory ---- */

static bool is_next(const gr_lanes *lanes, const gr_task *task)
{
    return gr_list_empty(&lanes->line) || lanes->line.next == &task->place;
}

/* Tasks get scratch memory in the order that they were refused it, except that short ones may pass
 * while a long one holds some. So the holders run out, and the next gets its memory or fails. */
static bool may_hold(const gr_lanes *lanes, const gr_task *task, bool is_long)
{
    return is_next(lanes, task) || (!is_long && lanes->long_holders);
}

static unsigned *holders(gr_lanes *lanes, bool is_long)
{
    return is_long ? &lanes->long_holders : &lanes->short_holders;
}

static void let_go(gr_lanes *lanes, bool is_long)
{
    --*holders(lanes, is_long);
    if (is_long || !lanes->short_holders || lanes->held < lanes->held_then)
        lanes->refused = 0;
}

static void join_line(gr_lanes *lanes, gr_task *task)
{
    if (!task->reserved)
        gr_list_append(&lanes->line, &task->place);
    task->reserved = true;
}

static void leave_line(gr_task *task)
{
    if (task->reserved)
        gr_list_remove(&task->place);
    task->reserved = false;
}

/* False if the task has to wait. Otherwise its error says whether it has the memory. */
static bool take_scratch(gr_lanes *lanes, gr_task *task, bool is_long, gr_pool_block **block)
{
    const gr_backend *backend = &lanes->device->backend;
    uint64_t bytes = task->demand.scratch_bytes;
    gr_error *error = &task->error;
    if (!bytes || bytes > MIN(backend->scratch_limit, backend->device_bytes)) {
        gr_pool_take(&lanes->scratch, bytes, block, error); /* waiting would change nothing */
        return true;
    }
    if (may_hold(lanes, task, is_long) && (!lanes->refused || bytes < lanes->refused)) {
        if (gr_pool_take(&lanes->scratch, bytes, block, error) == GPUREDUCE_OK)
            return true;
        if (!lanes->short_holders && !lanes->long_holders) {
            gr_capture_set_evict(&lanes->captures);
            error->status = gr_pool_take(&lanes->scratch, bytes, block, error);
            return true;
        }
        error->status = GPUREDUCE_OK;
        lanes->refused = bytes;
        lanes->held_then = lanes->held;
    }
    join_line(lanes, task);
    return false;
}

/* ---- Tasks ---- */

static lane *free_lane(gr_lanes *lanes, bool is_long)
{
    uint32_t short_ones = GR_BIT(SHORT_LANES) - 1;
    uint32_t idle = ~lanes->busy & (is_long ? GR_BIT(LANES) - 1 - short_ones : short_ones);
    return idle ? &lanes->lanes[__builtin_ctz(idle)] : NULL;
}

static void end_run(gr_lanes *lanes, run *own, bool early)
{
    if (own->scratch) {
        lanes->held -= own->scratch->bytes;
        let_go(lanes, own->is_long);
    }
    lanes->long_runs -= own->is_long;
    gr_pool_give(&lanes->scratch, own->scratch);
    own->taken = false;
    own->dirty |= early;
}

/* False if the task has to wait. Otherwise it has a run, or an error. */
static bool begin_run(gr_lanes *lanes, gr_task *task)
{
    if (!task->measured &&
        gr_slicer_measure(task->steps, task->step_count, &task->demand, &task->error))
        return true;
    task->measured = true;
    uint64_t bytes = task->demand.scratch_bytes;
    bool is_long = task->demand.cost > SHORT_COST;
    run *own = lanes->runs;
    while (own < lanes->runs + RUNS && own->taken)
        own++;
    bool behind_waiter = !is_next(lanes, task); /* for which the last run is kept */
    if (own == lanes->runs + RUNS || !free_lane(lanes, is_long) ||
        (is_long && lanes->long_runs + behind_waiter >= LONG_RUNS))
        return false;

    if (!take_scratch(lanes, task, is_long, &own->scratch))
        return false;
    leave_line(task);
    if (task->error.status != GPUREDUCE_OK) {
        task->failed_step = task->demand.hungriest_step;
        return true;
    }
    own->taken = true;
    own->is_long = is_long;
    lanes->long_runs += is_long;
    *holders(lanes, is_long) += bytes != 0;
    lanes->held += bytes ? own->scratch->bytes : 0;
    gr_slicer_start(&own->slicer, task->steps, task->step_count, bytes ? own->scratch->data : NULL,
                    own->state, own->completion);
    task->state = own;
    return true;
}

/* False if the task has to wait. Its capture's memory counts as held only while it runs. */
static bool begin_replay(gr_lanes *lanes, gr_task *task)
{
    if (!free_lane(lanes, false))
        return false;
    if (task->capture->scratch_bytes && !may_hold(lanes, task, false)) {
        join_line(lanes, task);
        return false;
    }
    leave_line(task);
    return true;
}

static cudaError_t launch_slice(gr_lanes *lanes, lane *own, const run *running)
{
    const gr_slice *slice = &lanes->slice;
    if (!running->is_long && slice->count <= GR_LONGEST_STENCIL) {
        lanes->device->backend.counters.graph_replays++;
        return gr_stencils_launch(&own->stencils, &running->slicer, slice, own->stream);
    }
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; i < slice->count && result == cudaSuccess; i++)
        result = gr_cuda_start(&slice->launches[i], own->stream);
    lanes->device->backend.counters.direct_launches++;
    return result;
}

static void occupy(gr_lanes *lanes, lane *own, gr_task *task, gr_completion *completion)
{
    *completion = (gr_completion){0};
    own->task = task;
    own->completion = completion;
    own->since_us = gr_device_now_us();
    own->armed = false;
    lanes->busy |= GR_BIT(own - lanes->lanes);
}

static void vacate(gr_lanes *lanes, lane *own, bool finished)
{
    lanes->busy &= ~GR_BIT(own - lanes->lanes);
    gr_task *task = own->task;
    if (task->state && finished)
        end_run(lanes, task->state, !own->last);
    else if (!task->state && task->capture->scratch_bytes)
        let_go(lanes, false);
    gr_device_end(lanes->device, task, finished);
}

/* Only an error that the stream goes on reporting has ended the context. Otherwise the task fails
 * alone, once the launches before the refused one have let go of its memory. */
static void launch_failed(gr_lanes *lanes, lane *own, cudaError_t result)
{
    gr_device_check(result, "launching the job", &own->task->error);
    cudaError_t lasting = cudaStreamSynchronize(own->stream);
    if (lasting != cudaSuccess) {
        gr_device_fail(lanes->device, lasting);
        return;
    }
    own->last = false;
    vacate(lanes, own, true);
}

static cudaError_t replay(gr_lanes *lanes, lane *own, gr_task *task)
{
    occupy(lanes, own, task, task->capture->completion);
    own->cost = SHORT_COST;
    own->last = true;
    task->committed = task->capture->commits;
    lanes->short_holders += task->capture->scratch_bytes != 0;
    lanes->device->backend.counters.graph_replays++;
    return cudaGraphLaunch(task->capture->exec, own->stream);
}

static cudaError_t run_slice(gr_lanes *lanes, lane *own, gr_task *task)
{
    run *running = task->state;
    occupy(lanes, own, task, running->completion);
    if (running->dirty) {
        cudaError_t result =
            cudaMemsetAsync(running->state, 0, sizeof(gr_chain_state), own->stream);
        if (result != cudaSuccess)
            return result;
        running->dirty = false;
    }
    gr_slicer_next(&running->slicer, &lanes->slice);
    own->cost = lanes->slice.cost;
    own->last = lanes->slice.last;
    task->committed |= lanes->slice.commits;
    return launch_slice(lanes, own, running);
}

bool gr_lanes_submit(gr_lanes *lanes, gr_task *task)
{
    gr_capture *capture = task->state ? NULL : task->capture;
    if (capture && !capture->exec && gr_list_empty(&lanes->line))
        gr_capture_restore(&lanes->captures, capture, task->steps, task->step_count);
    if (capture && capture->exec) {
        if (!begin_replay(lanes, task))
            return false;
    } else if (!task->state) {
        if (!begin_run(lanes, task))
            return false;
        if (task->error.status != GPUREDUCE_OK) {
            gr_device_end(lanes->device, task, true);
            return true;
        }
    }
    const run *running = task->state;
    lane *own = free_lane(lanes, running && running->is_long);
    if (!own)
        return false;
    cudaError_t result = running ? run_slice(lanes, own, task) : replay(lanes, own, task);
    if (result != cudaSuccess)
        launch_failed(lanes, own, result);
    return true;
}

#define EACH_BUSY_LANE(own, lanes)                                                                 \
    for (uint32_t left = (lanes)->busy; left && ((own) = &(lanes)->lanes[__builtin_ctz(left)]);    \
         left &= left - 1)

void gr_lanes_poll(gr_lanes *lanes)
{
    lane *own = NULL;
    EACH_BUSY_LANE (own, lanes) {
        if (!__atomic_load_n(&own->completion->done, __ATOMIC_ACQUIRE))
            continue;
        own->task->fault = own->completion->fault;
        own->task->failed_step = own->completion->failed_step;
        vacate(lanes, own, own->last || own->task->fault.code);
    }
}

void gr_lanes_abandon(gr_lanes *lanes, gr_task *task)
{
    leave_line(task);
    if (task->state)
        end_run(lanes, task->state, true);
    task->state = NULL;
}

void gr_lanes_watch(gr_lanes *lanes)
{
    lane *own = NULL;
    bool suspect = false;
    EACH_BUSY_LANE (own, lanes) {
        gr_device_watch(lanes->device, own->stream, own->since_us, own->cost / SLOWEST_COST_PER_US);
        suspect |= gr_device_now_us() - own->since_us > SUSPECT_US;
    }
    /* Trimming may wait for the running slices, and the loop must stay free to report a hang. */
    if (!suspect)
        gr_pool_tend(&lanes->scratch);
}

int gr_lanes_rest(gr_lanes *lanes)
{
    const gr_backend_config *config = &lanes->device->config;
    int due_ms = lanes->busy ? WATCH_MS : gr_pool_rest(&lanes->scratch);
    lane *own = NULL;
    EACH_BUSY_LANE (own, lanes) {
        /* A host function delays the lane's next launch by 25 us, and a short slice ends sooner
         * than that wakes the loop. */
        bool is_short = own < lanes->lanes + SHORT_LANES;
        if (is_short && gr_device_now_us() - own->since_us < 400)
            due_ms = 0;
        else if (!own->armed)
            own->armed =
                cudaLaunchHostFunc(own->stream, config->wake, config->context) == cudaSuccess;
    }
    return due_ms;
}
