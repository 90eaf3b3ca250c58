#include "server/cuda/lanes.h"

#include "server/cuda/pool.h"
#include "server/cuda/slicer.h"

#include <stdlib.h>

enum {
    SHORT_LANES = 8,
    LONG_LANES = 4,
    LANES = SHORT_LANES + LONG_LANES,
    LONGEST_GRAPH = 16,
    LONG_RUNS = 64, /* long tasks that have begun; they take turns on the long lanes */
    RUNS = SHORT_LANES + LONG_RUNS,
    /* The cache of prepared graphs. Chains beyond it run as other tasks do. */
    CAPTURES = 512,
    CAPTURE_SCRATCH = 16 << 20,
    CAPTURES_SCRATCH = 128 << 20,
    WATCH_MS = 20,
};

/* A task is short if it takes under about 0.3 ms on an H100. */
#define SHORT_COST (UINT64_C(1) << 30)
/* A slice gets a microsecond more, before it counts as hung, for this much work: a thousandth of
 * an H100's pace. */
enum { SLOWEST_COST_PER_US = 3000 };

typedef struct receipt {
    _Alignas(128) gr_cuda_receipt line;
} receipt;

/* What a chain needs while it runs. */
typedef struct desk {
    gr_chain_state *state;
    gr_cuda_receipt *receipt;
    gr_pool_block *scratch;
    bool taken;
} desk;

typedef struct run {
    desk desk;
    bool is_long;
    bool dirty; /* its last chain stopped early, and left its state set */
    gr_slicer slicer;
} run;

struct gr_capture {
    desk desk;
    cudaGraphExec_t exec;
    bool commits;
};

typedef struct lane {
    cudaStream_t stream;
    gr_task *task;
    const gr_cuda_receipt *receipt;
    uint64_t since_us, cost;
    bool last, armed;
    struct {
        cudaGraph_t graph;
        cudaGraphExec_t exec;
        cudaGraphNode_t nodes[LONGEST_GRAPH];
    } graphs[LONGEST_GRAPH]; /* by length - 1 */
} lane;

struct gr_lanes {
    gr_device *device;
    uint32_t busy; /* a bit for each lane */
    unsigned long_runs;
    unsigned holders[2]; /* runs that have scratch memory, by whether they are long */
    uint64_t awaited;    /* the scratch memory that a task is waiting for, or 0 */
    bool returned;       /* some has been given back since that task last tried */
    uint64_t captures_scratch;
    gr_pool scratch;
    gr_chain_state *states;
    receipt *receipts;
    lane lanes[LANES];
    run runs[RUNS];
    gr_capture captures[CAPTURES];
    gr_slicer capturing;
    gr_slice slice;
};

static desk desk_at(const gr_lanes *lanes, size_t number)
{
    return (desk){.state = &lanes->states[number], .receipt = &lanes->receipts[number].line};
}

static cudaError_t open_lane(gr_lanes *lanes, lane *own, bool is_long)
{
    cudaError_t result = cudaStreamCreateWithPriority(
        &own->stream, cudaStreamNonBlocking, is_long ? GR_PRIORITY_LONG : GR_PRIORITY_SHORT);
    for (size_t i = 0; i < LONGEST_GRAPH && !is_long && result == cudaSuccess; i++) {
        lanes->slice.launches[i] = gr_cuda_settle(NULL, NULL, NULL, 0, 0); /* does nothing */
        result = gr_device_graph(lanes->device, lanes->slice.launches, i + 1, &own->graphs[i].graph,
                                 own->graphs[i].nodes, &own->graphs[i].exec);
        if (result == cudaSuccess)
            result = cudaGraphLaunch(own->graphs[i].exec, own->stream);
    }
    return result;
}

cudaError_t gr_lanes_new(gr_device *device, gr_lanes **lanes)
{
    gr_lanes *made = *lanes = calloc(1, sizeof *made);
    if (!made)
        return cudaErrorMemoryAllocation;
    made->device = device;
    cudaError_t result = gr_pool_init(&made->scratch, device);
    if (result == cudaSuccess)
        result = gr_device_zeroed((void **)&made->states, (RUNS + CAPTURES) * sizeof *made->states);
    if (result == cudaSuccess)
        result = gr_device_mapped((void **)&made->receipts, (RUNS + CAPTURES) * sizeof(receipt));
    for (size_t i = 0; i < RUNS && result == cudaSuccess; i++)
        made->runs[i].desk = desk_at(made, i);
    for (int i = 0; i < LANES && result == cudaSuccess; i++)
        result = open_lane(made, &made->lanes[i], i >= SHORT_LANES);
    return result;
}

void gr_lanes_free(gr_lanes *lanes)
{
    if (!lanes)
        return;
    for (lane *own = lanes->lanes; own < lanes->lanes + LANES && own->stream; own++) {
        for (size_t i = 0; i < LONGEST_GRAPH && own->graphs[i].graph; i++) {
            if (own->graphs[i].exec)
                cudaGraphExecDestroy(own->graphs[i].exec);
            cudaGraphDestroy(own->graphs[i].graph);
        }
        cudaStreamDestroy(own->stream);
    }
    gr_pool_destroy(&lanes->scratch);
    cudaFree(lanes->states);
    cudaFreeHost(lanes->receipts);
    free(lanes);
}

/* ---- Prepared chains ---- */

gpureduce_status gr_lanes_capture(gr_lanes *lanes, const gr_step *steps, size_t count,
                                  gr_capture **capture, gr_error *error)
{
    uint64_t bytes = 0;
    uint64_t cost = 0;
    gpureduce_status status = gr_slicer_measure(steps, count, &bytes, &cost, error);
    size_t number = 0;
    while (number < CAPTURES && lanes->captures[number].desk.taken)
        number++;
    /* Captures keep their memory, so they get only a share of an operator's limit. */
    uint64_t room = lanes->device->config.scratch_limit / 4;
    if (room == 0 || room > CAPTURES_SCRATCH)
        room = CAPTURES_SCRATCH;
    if (status != GPUREDUCE_OK || number == CAPTURES || cost > SHORT_COST ||
        bytes > CAPTURE_SCRATCH || lanes->captures_scratch + bytes > room)
        return status;

    gr_capture *made = &lanes->captures[number];
    gr_error ignored; /* without a graph of its own, the chain still runs */
    *made = (gr_capture){.desk = desk_at(lanes, RUNS + number)};
    if (bytes && gr_pool_new(&lanes->scratch, bytes, &made->desk.scratch, &ignored))
        return GPUREDUCE_OK;
    made->desk.taken = true;
    lanes->captures_scratch += bytes;

    gr_slice *slice = &lanes->slice;
    gr_slicer_start(&lanes->capturing, steps, count, bytes ? made->desk.scratch->data : NULL,
                    made->desk.state, made->desk.receipt);
    gr_slicer_next(&lanes->capturing, slice);
    made->commits = slice->commits;
    if (slice->last && gr_device_graph(lanes->device, slice->launches, slice->count, NULL, NULL,
                                       &made->exec) == cudaSuccess)
        *capture = made;
    else
        gr_lanes_capture_free(lanes, made);
    return GPUREDUCE_OK;
}

void gr_lanes_capture_free(gr_lanes *lanes, gr_capture *capture)
{
    if (capture->exec)
        cudaGraphExecDestroy(capture->exec);
    if (capture->desk.scratch)
        lanes->captures_scratch -= capture->desk.scratch->bytes;
    gr_pool_free(&lanes->scratch, capture->desk.scratch);
    capture->desk.taken = false;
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
    if (!own)
        return;
    if (own->desk.scratch) {
        lanes->holders[own->is_long]--;
        lanes->returned |= own->is_long || !lanes->holders[false];
    }
    lanes->long_runs -= own->is_long;
    gr_pool_give(&lanes->scratch, own->desk.scratch);
    own->desk.taken = false;
    own->dirty |= early;
}

/* While a task waits for scratch memory, no other long one may take any, and short ones only while
 * a long one is the cause. So the holders run out, and it gets its memory or its error. */
static bool must_let_wait(const gr_lanes *lanes, uint64_t bytes, bool is_long)
{
    if (!bytes || !lanes->awaited)
        return false;
    return bytes >= lanes->awaited ? !lanes->returned : is_long || !lanes->holders[true];
}

/* False if the task has to wait. Otherwise `error` says whether it has the memory. */
static bool take_scratch(gr_lanes *lanes, uint64_t bytes, bool is_long, gr_pool_block **block,
                         gr_error *error)
{
    bool held = lanes->holders[false] || lanes->holders[true];
    if (!held)
        lanes->awaited = 0;
    if (must_let_wait(lanes, bytes, is_long))
        return false;
    if (bytes >= lanes->awaited)
        lanes->awaited = 0;
    uint64_t limit = lanes->device->config.scratch_limit;
    if (gr_pool_take(&lanes->scratch, bytes, block, error) == GPUREDUCE_OK || !held ||
        bytes > (limit ? limit : lanes->device->backend.device_bytes))
        return true;
    error->status = GPUREDUCE_OK;
    lanes->awaited = bytes;
    lanes->returned = false;
    return false;
}

/* False if the task has to wait. Otherwise it has a run, or has ended with an error. */
static bool begin_run(gr_lanes *lanes, gr_task *task)
{
    uint64_t bytes = 0;
    uint64_t cost = 0;
    if (gr_slicer_measure(task->steps, task->step_count, &bytes, &cost, &task->error)) {
        gr_device_end(lanes->device, task, true);
        return true;
    }
    bool is_long = cost > SHORT_COST;
    run *own = lanes->runs;
    while (own < lanes->runs + RUNS && own->desk.taken)
        own++;
    if (own == lanes->runs + RUNS || !free_lane(lanes, is_long) ||
        (is_long && lanes->long_runs == LONG_RUNS))
        return false;

    if (!take_scratch(lanes, bytes, is_long, &own->desk.scratch, &task->error))
        return false;
    if (task->error.status != GPUREDUCE_OK) {
        gr_device_end(lanes->device, task, true);
        return true;
    }
    own->desk.taken = true;
    own->is_long = is_long;
    lanes->long_runs += is_long;
    lanes->holders[is_long] += bytes != 0;
    gr_slicer_start(&own->slicer, task->steps, task->step_count,
                    bytes ? own->desk.scratch->data : NULL, own->desk.state, own->desk.receipt);
    task->state = own;
    return true;
}

static cudaError_t launch_slice(gr_lanes *lanes, lane *own, const gr_slice *slice, bool is_long)
{
    cudaError_t result = cudaSuccess;
    if (is_long || slice->count > LONGEST_GRAPH) {
        for (size_t i = 0; i < slice->count && result == cudaSuccess; i++)
            result = gr_cuda_start(&slice->launches[i], own->stream);
        lanes->device->backend.counters.direct_launches++;
        return result;
    }
    cudaGraphExec_t exec = own->graphs[slice->count - 1].exec;
    const cudaGraphNode_t *nodes = own->graphs[slice->count - 1].nodes;
    for (size_t i = 0; i < slice->count && result == cudaSuccess; i++)
        result = gr_device_rewrite(exec, nodes[i], &slice->launches[i]);
    lanes->device->backend.counters.graph_replays++;
    return result == cudaSuccess ? cudaGraphLaunch(exec, own->stream) : result;
}

static void occupy(gr_lanes *lanes, lane *own, gr_task *task, gr_cuda_receipt *line)
{
    *line = (gr_cuda_receipt){0};
    own->task = task;
    own->receipt = line;
    own->since_us = gr_device_now_us();
    own->armed = false;
    lanes->busy |= GR_BIT(own - lanes->lanes);
}

static void vacate(gr_lanes *lanes, lane *own, bool finished)
{
    lanes->busy &= ~GR_BIT(own - lanes->lanes);
    if (finished)
        end_run(lanes, own->task->state, !own->last);
    gr_device_end(lanes->device, own->task, finished);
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
    occupy(lanes, own, task, task->capture->desk.receipt);
    own->cost = SHORT_COST;
    own->last = true;
    task->committed = task->capture->commits;
    lanes->device->backend.counters.graph_replays++;
    return cudaGraphLaunch(task->capture->exec, own->stream);
}

static cudaError_t run_slice(gr_lanes *lanes, lane *own, gr_task *task)
{
    run *running = task->state;
    occupy(lanes, own, task, running->desk.receipt);
    if (running->dirty) {
        cudaError_t result =
            cudaMemsetAsync(running->desk.state, 0, sizeof(gr_chain_state), own->stream);
        if (result != cudaSuccess)
            return result;
        running->dirty = false;
    }
    gr_slicer_next(&running->slicer, &lanes->slice);
    own->cost = lanes->slice.cost;
    own->last = lanes->slice.last;
    task->committed |= lanes->slice.commits;
    return launch_slice(lanes, own, &lanes->slice, running->is_long);
}

bool gr_lanes_submit(gr_lanes *lanes, gr_task *task)
{
    if (!task->capture && !task->state) {
        if (!free_lane(lanes, false) && !free_lane(lanes, true))
            return false;
        if (!begin_run(lanes, task))
            return false;
        if (!task->state)
            return true;
    }
    lane *own = free_lane(lanes, !task->capture && ((run *)task->state)->is_long);
    if (!own)
        return false;
    cudaError_t result = task->capture ? replay(lanes, own, task) : run_slice(lanes, own, task);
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
        if (!__atomic_load_n(&own->receipt->done, __ATOMIC_ACQUIRE))
            continue;
        own->task->fault = own->receipt->fault;
        own->task->failed_step = own->receipt->failed_step;
        vacate(lanes, own, own->last || own->task->fault.code);
    }
}

void gr_lanes_abandon(gr_lanes *lanes, gr_task *task)
{
    end_run(lanes, task->state, true);
    task->state = NULL;
}

void gr_lanes_watch(gr_lanes *lanes)
{
    lane *own = NULL;
    EACH_BUSY_LANE (own, lanes)
        gr_device_watch(lanes->device, own->stream, own->since_us, own->cost / SLOWEST_COST_PER_US);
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
