#include "server/cuda/lanes.h"

#include "server/cuda/pool.h"
#include "server/cuda/slicer.h"

#include <stdlib.h>
#include <sys/param.h>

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
    RECORD_AGAIN_US = 1000000,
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

/* One that has given its scratch memory up to a task has no graph until it is recorded again. */
struct gr_capture {
    desk desk;
    uint64_t scratch_bytes;
    cudaGraphExec_t exec;
    uint64_t erased_us;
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
    unsigned holders[2]; /* tasks that are using scratch memory, by whether they are long */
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

static void erase(gr_lanes *lanes, gr_capture *capture)
{
    if (capture->exec)
        cudaGraphExecDestroy(capture->exec);
    if (capture->desk.scratch)
        lanes->captures_scratch -= capture->scratch_bytes;
    gr_pool_free(&lanes->scratch, capture->desk.scratch);
    capture->exec = NULL;
    capture->desk.scratch = NULL;
    capture->erased_us = gr_device_now_us();
}

/* Gives the capture its memory and its graph, if there is room. Captures keep their memory between
 * runs, so they get only a share of the limit. */
static void record(gr_lanes *lanes, gr_capture *capture, const gr_step *steps, size_t count)
{
    desk *own = &capture->desk;
    uint64_t bytes = capture->scratch_bytes;
    uint64_t room = MIN(lanes->device->backend.scratch_limit / 4, CAPTURES_SCRATCH);
    gr_error ignored; /* without a graph of its own, the chain still runs */
    if (lanes->captures_scratch + bytes > room ||
        (bytes && gr_pool_new(&lanes->scratch, bytes, &own->scratch, &ignored))) {
        erase(lanes, capture);
        return;
    }
    lanes->captures_scratch += bytes;

    gr_slice *slice = &lanes->slice;
    gr_slicer_start(&lanes->capturing, steps, count, bytes ? own->scratch->data : NULL, own->state,
                    own->receipt);
    gr_slicer_next(&lanes->capturing, slice);
    capture->commits = slice->commits;
    if (!slice->last || gr_device_graph(lanes->device, slice->launches, slice->count, NULL, NULL,
                                        &capture->exec) != cudaSuccess)
        erase(lanes, capture);
}

/* Frees the scratch memory of every capture. None of those may be running. */
static void evict_captures(gr_lanes *lanes)
{
    for (gr_capture *capture = lanes->captures; capture < lanes->captures + CAPTURES; capture++)
        if (capture->desk.scratch)
            erase(lanes, capture);
}

gpureduce_status gr_lanes_capture(gr_lanes *lanes, const gr_step *steps, size_t count,
                                  gr_capture **capture, gr_error *error)
{
    gr_demand demand;
    gpureduce_status status = gr_slicer_measure(steps, count, &demand, error);
    size_t number = 0;
    while (number < CAPTURES && lanes->captures[number].desk.taken)
        number++;
    if (status != GPUREDUCE_OK || number == CAPTURES || demand.cost > SHORT_COST ||
        demand.scratch_bytes > CAPTURE_SCRATCH)
        return status;

    gr_capture *made = &lanes->captures[number];
    *made =
        (gr_capture){.desk = desk_at(lanes, RUNS + number), .scratch_bytes = demand.scratch_bytes};
    record(lanes, made, steps, count);
    if (made->exec) {
        made->desk.taken = true;
        *capture = made;
    }
    return GPUREDUCE_OK;
}

void gr_lanes_capture_free(gr_lanes *lanes, gr_capture *capture)
{
    erase(lanes, capture);
    capture->desk.taken = false;
}

/* ---- Turns at the scratch memory ---- */

static bool is_held(const gr_lanes *lanes)
{
    return lanes->holders[false] || lanes->holders[true];
}

/* While a task waits for scratch memory, no other long one may use any, and short ones only while
 * a long one is the cause. So the holders run out, and it gets its memory or its error. */
static bool may_hold(gr_lanes *lanes, uint64_t bytes, bool is_long)
{
    if (!is_held(lanes))
        lanes->awaited = 0;
    if (!bytes || !lanes->awaited)
        return true;
    return bytes >= lanes->awaited ? lanes->returned : !is_long && lanes->holders[true];
}

static void let_go(gr_lanes *lanes, bool is_long)
{
    lanes->holders[is_long]--;
    lanes->returned |= is_long || !lanes->holders[false];
}

/* False if the task has to wait. Otherwise `error` says whether it has the memory. */
static bool take_scratch(gr_lanes *lanes, uint64_t bytes, bool is_long, gr_pool_block **block,
                         gr_error *error)
{
    if (!may_hold(lanes, bytes, is_long))
        return false;
    if (bytes >= lanes->awaited)
        lanes->awaited = 0;
    const gr_backend *backend = &lanes->device->backend;
    if (gr_pool_take(&lanes->scratch, bytes, block, error) == GPUREDUCE_OK ||
        bytes > MIN(backend->scratch_limit, backend->device_bytes))
        return true;
    if (is_held(lanes)) {
        error->status = GPUREDUCE_OK;
        lanes->awaited = bytes;
        lanes->returned = false;
        return false;
    }
    if (lanes->captures_scratch) {
        evict_captures(lanes);
        error->status = gr_pool_take(&lanes->scratch, bytes, block, error);
    }
    return true;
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
    if (own->desk.scratch)
        let_go(lanes, own->is_long);
    lanes->long_runs -= own->is_long;
    gr_pool_give(&lanes->scratch, own->desk.scratch);
    own->desk.taken = false;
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
    while (own < lanes->runs + RUNS && own->desk.taken)
        own++;
    if (own == lanes->runs + RUNS || !free_lane(lanes, is_long) ||
        (is_long && lanes->long_runs == LONG_RUNS))
        return false;

    if (!take_scratch(lanes, bytes, is_long, &own->desk.scratch, &task->error))
        return false;
    if (task->error.status != GPUREDUCE_OK) {
        task->failed_step = task->demand.hungriest_step;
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
    occupy(lanes, own, task, task->capture->desk.receipt);
    own->cost = SHORT_COST;
    own->last = true;
    task->committed = task->capture->commits;
    lanes->holders[false] += task->capture->scratch_bytes != 0;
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

/* Whether the task's capture can run it. An evicted one is recorded again once it has waited for a
 * while, so that it does not trade its memory with a large task on every run. */
static bool has_graph(gr_lanes *lanes, const gr_task *task)
{
    gr_capture *capture = task->capture;
    if (capture && !capture->exec && !lanes->awaited &&
        gr_device_now_us() - capture->erased_us > RECORD_AGAIN_US)
        record(lanes, capture, task->steps, task->step_count);
    return capture && capture->exec;
}

bool gr_lanes_submit(gr_lanes *lanes, gr_task *task)
{
    if (!task->state && has_graph(lanes, task)) {
        if (!may_hold(lanes, task->capture->scratch_bytes, false))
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
