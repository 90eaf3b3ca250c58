/* Runs trials on the kernel library, in this process, directly or as a captured graph.
 *
 * Threads take turns on the GPU, so that a sticky error or a hang belongs to one known job.
 */
#include "tests/conformance/runner.h"
#include "tests/support/daemon.h"
#include "tests/support/fields.h"

#include <cuda_runtime_api.h>
#include <gpureduce/cuda.h>

#include <err.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { FENCE_BYTES = 1024, HANG_SECONDS = 5, SANITIZED_HANG_SECONDS = 120 };

const char gr_runner_usage[] =
    "  -- --tight        allocate each array by itself with no fence after it, for a sanitizer\n";

/* Device memory that only grows. */
typedef struct arena {
    unsigned char *base;
    size_t capacity;
} arena;

/* Scratch or a plan: garbage between fences of the same. */
typedef struct workspace {
    arena memory;
    unsigned char *data;
    size_t bytes;
    unsigned char garbage;
} workspace;

/* One call of the library. */
typedef struct step {
    workspace scratch;
    cudaGraphExec_t graph;
} step;

typedef struct lane {
    arena slots[GR_FIELD_COUNT], tables_slot;
    gpureduce_array tables[GPUREDUCE_MAX_TABLES];
    workspace plan;
    step planning, main;
    arena status; /* a fault, then the memory of the job that provokes one */
    gpureduce_fault earlier;
} lane;

struct gr_runner {
    cudaStream_t stream;
    gr_trial *trial; /* the one that is running */
    lane lanes[GR_MAX_LANES];
};

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static bool tight;

static void must(const gr_runner *runner, cudaError_t error, const char *call)
{
    if (error == cudaSuccess)
        return;
    if (!runner->trial)
        errx(1, "%s: %s", call, cudaGetErrorString(error));
    char said[sizeof runner->trial->complaint];
    memcpy(said, runner->trial->complaint, sizeof said);
    runner->trial->complaint[0] = '\0';
    gr_trial_complain(runner->trial, "%s in %.30s %s", cudaGetErrorName(error), call, said);
    gr_abandon_process(runner->trial);
}

#define MUST(call) must(runner, (call), #call)

static void finish(const gr_runner *runner, const char *what)
{
    time_t limit = time(NULL) + (tight ? SANITIZED_HANG_SECONDS : HANG_SECONDS);
    cudaError_t state = cudaErrorNotReady;
    while (state == cudaErrorNotReady && time(NULL) <= limit)
        state = cudaStreamQuery(runner->stream);
    if (state == cudaErrorNotReady)
        gr_trial_complain(runner->trial, "(it hangs)");
    must(runner, state, what);
}

static void copy(const gr_runner *runner, void *to, const void *from, size_t bytes)
{
    MUST(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, runner->stream));
    MUST(cudaStreamSynchronize(runner->stream));
}

/* The address stays the same while the size does, which a captured graph counts on. */
static void reserve(const gr_runner *runner, arena *memory, size_t bytes)
{
    if (tight ? bytes == memory->capacity : bytes <= memory->capacity)
        return;
    MUST(cudaFree(memory->base));
    memory->capacity = tight ? bytes : 2 * bytes + (1 << 20);
    MUST(cudaMalloc((void **)&memory->base, memory->capacity));
}

static void workspace_open(const gr_runner *runner, workspace *space, size_t bytes, size_t align)
{
    static const unsigned char garbage[] = {0xff, 0x01, 0x7f, 0x80, 0xc3};
    size_t before = FENCE_BYTES + runner->trial->seed % 3 * align;
    size_t whole = before + bytes + (tight ? 0 : FENCE_BYTES);
    reserve(runner, &space->memory, whole);
    space->data = space->memory.base + before;
    space->bytes = bytes;
    space->garbage = garbage[runner->trial->seed % GR_COUNT(garbage)];
    MUST(cudaMemsetAsync(space->memory.base, space->garbage, whole, runner->stream));
}

static void workspace_check(const gr_runner *runner, const workspace *space, const char *name)
{
    unsigned char fence[FENCE_BYTES];
    for (int side = 0; side < (tight ? 1 : 2) && space->bytes; side++) {
        copy(runner, fence, side ? space->data + space->bytes : space->data - FENCE_BYTES,
             FENCE_BYTES);
        for (size_t i = 0; i < FENCE_BYTES; i++)
            if (fence[i] != space->garbage)
                gr_trial_complain(runner->trial,
                                  "byte %zu of the fence %s the %zu bytes of %s changed", i,
                                  side ? "after" : "before", space->bytes, name);
    }
}

/* 96 bytes for each entry and 24 for each of its keys, an accumulator for each result, and 16 MiB.
 */
static uint64_t groupby_scratch_bound(const gpureduce_job *job)
{
    uint64_t results = 0;
    for (unsigned number = 0; number < GPUREDUCE_MAX_OUTPUTS; number++)
        results += gr_array_elements(&job->outputs[number].array);
    return (96 + 24 * job->key_count) * gr_job_entries(job) + 32 * results + (16 << 20);
}

/* 24 bytes for each index, one accumulator for each result, and 16 MiB. A write has 64 bytes for
 * each index, and its results are the rows of x. */
static uint64_t scratch_bound(const gpureduce_job *job)
{
    if (gr_job_is(job, GR_CHANGES_ROWS))
        return 64 * job->index.rows + 16 * gr_array_elements(&job->x) + (16 << 20);
    if (job->operation == GPUREDUCE_GROUPBY)
        return groupby_scratch_bound(job);
    uint64_t indices = 0;
    uint64_t results = gr_array_elements(&job->out);
    uint64_t accumulator = job->op == GPUREDUCE_VAR || job->op == GPUREDUCE_STD ? 24 : 16;
    if (job->flags & GPUREDUCE_SKIP_NAN)
        accumulator += 8;
    if (job->operation == GPUREDUCE_HISTOGRAM || job->operation == GPUREDUCE_BINCOUNT ||
        job->operation == GPUREDUCE_OFFSETS || job->operation == GPUREDUCE_TOPK ||
        job->operation == GPUREDUCE_HISTOGRAMDD || (job->flags & GPUREDUCE_ELEMENTWISE))
        indices = gr_array_elements(&job->x);
    else if (job->operation == GPUREDUCE_MAKE_PLAN)
        indices = job->index.rows;
    else if (job->index.dtype || job->offsets.dtype || job->lengths.dtype)
        indices = gr_job_entries(job);
    indices += job->offsets.rows + gr_array_elements(&job->lengths);
    if (job->operation == GPUREDUCE_MAKE_PLAN)
        results = job->out.cols;
    if (job->operation == GPUREDUCE_ROUTE)
        results = job->groups;
    if (job->operation == GPUREDUCE_SOFTMAX)
        results += gr_job_groups(job) * job->x.cols;
    return 24 * indices + accumulator * results + (16 << 20);
}

static bool accepted(const gr_runner *runner, gpureduce_status status)
{
    if (status != GPUREDUCE_OK)
        gr_trial_complain(runner->trial, "refused as %s: %s", gr_word(&gr_status_words, status),
                          gpureduce_cuda_last_error());
    return status == GPUREDUCE_OK;
}

static bool open_scratch(const gr_runner *runner, workspace *scratch, const gpureduce_job *job)
{
    gpureduce_job nowhere = *job;
    uint64_t bytes = 0;
    GR_EACH_FIELD (field, gr_fields_present(job))
        gr_field_array(&nowhere, field)->data = NULL;
    if (!accepted(runner, gpureduce_cuda_scratch_size(&nowhere, &bytes)))
        return false;
    if (bytes > scratch_bound(job))
        gr_trial_complain(runner->trial, "%s asks for %" PRIu64 " bytes of scratch, over %" PRIu64,
                          gr_operation(job->operation)->name, bytes, scratch_bound(job));
    workspace_open(runner, scratch, bytes, 16);
    return true;
}

static gpureduce_status enqueue(const gr_runner *runner, const lane *own, const workspace *scratch,
                                const gpureduce_job *job)
{
    return gpureduce_cuda_run(job, scratch->bytes ? scratch->data : NULL, scratch->bytes,
                              (gpureduce_fault *)own->status.base, runner->stream);
}

static void forget_graph(const gr_runner *runner, step *call)
{
    if (call->graph)
        MUST(cudaGraphExecDestroy(call->graph));
    call->graph = NULL;
}

/* Capture fails if the library allocates or synchronises. */
static bool capture(const gr_runner *runner, const lane *own, step *call, const gpureduce_job *job)
{
    cudaGraph_t graph = NULL;
    MUST(cudaStreamBeginCapture(runner->stream, cudaStreamCaptureModeThreadLocal));
    bool queued = accepted(runner, enqueue(runner, own, &call->scratch, job));
    MUST(cudaStreamEndCapture(runner->stream, &graph));
    if (queued)
        MUST(cudaGraphInstantiateWithFlags(&call->graph, graph, 0));
    MUST(cudaGraphDestroy(graph));
    return queued;
}

/* A replay finds the scratch memory as the run before left it. */
static bool launch(const gr_runner *runner, const lane *own, step *call, const gpureduce_job *job)
{
    if (!call->graph && !open_scratch(runner, &call->scratch, job))
        return false;
    if (!runner->trial->captured)
        return accepted(runner, enqueue(runner, own, &call->scratch, job));
    if (!call->graph && !capture(runner, own, call, job))
        return false;
    MUST(cudaGraphLaunch(call->graph, runner->stream));
    return true;
}

/* Returns whether the job ran and no fault is on record. */
static bool run_step(const gr_runner *runner, const lane *own, step *call, const gpureduce_job *job)
{
    gr_trial *trial = runner->trial;
    bool launched = launch(runner, own, call, job);
    finish(runner, gr_operation(job->operation)->name);
    if (!launched)
        return false;
    workspace_check(runner, &call->scratch, "scratch");
    copy(runner, &trial->fault, own->status.base, sizeof trial->fault);
    trial->status = gpureduce_cuda_check(&trial->fault);
    return trial->status == GPUREDUCE_OK;
}

/* Looks up a row that does not exist. */
static void provoke_fault(const gr_runner *runner, lane *own)
{
    const int64_t words[] = {0, 12345};
    int64_t *memory = (int64_t *)(own->status.base + GR_SLOT_ALIGNMENT);
    gpureduce_job job = gpureduce_job_of(GPUREDUCE_GATHER, GPUREDUCE_SUM);
    job.x = gpureduce_array_at(memory, GPUREDUCE_I64, 1, 1);
    job.index = gpureduce_array_at(memory, GPUREDUCE_I64, 2, 1);
    job.out = gpureduce_array_at(memory + 2, GPUREDUCE_I64, 2, 1);
    copy(runner, memory, words, sizeof words);
    run_step(runner, own, &own->planning, &job);
    if (runner->trial->fault.code != GPUREDUCE_FAULT_LOOKUP)
        gr_trial_complain(runner->trial, "a gather with a bad index, run first, raised no fault");
    own->earlier = runner->trial->fault;
}

/* A replay may meet the fault of its own first run, and any other job one that we provoke. */
static void set_up_fault(const gr_runner *runner, lane *own)
{
    gr_trial *trial = runner->trial;
    reserve(runner, &own->status, (size_t)2 * GR_SLOT_ALIGNMENT);
    if (!(trial->after_fault && own->main.graph)) {
        MUST(cudaMemsetAsync(own->status.base, 0, sizeof own->earlier, runner->stream));
        own->earlier = (gpureduce_fault){0};
    }
    if (trial->after_fault && !trial->captured)
        provoke_fault(runner, own);
    trial->fault_hidden = own->earlier.code != 0;
}

static void check_earlier_fault(gr_trial *trial, const gpureduce_fault *earlier)
{
    const gpureduce_fault *now = &trial->fault;
    if (earlier->code && (now->code != earlier->code || now->position != earlier->position ||
                          now->value != earlier->value || now->bound != earlier->bound))
        gr_trial_complain(trial,
                          "fault %" PRIu32 " at %" PRIu64 " was not cleared, but became %" PRIu32
                          " at %" PRIu64,
                          earlier->code, earlier->position, now->code, now->position);
}

static size_t slot_bytes(const gr_trial *trial, unsigned field)
{
    const gpureduce_array *array = gr_field_array(&trial->job, field);
    return (tight ? array->offset + gr_array_bytes(array) : trial->slots[field].end) -
           trial->slots[field].begin;
}

static size_t tables_bytes(const gr_trial *trial)
{
    const gpureduce_array *last = &trial->tables[trial->job.table_count - 1];
    return (tight ? last->offset + gr_array_bytes(last) : trial->tables_slot.end) -
           trial->tables_slot.begin;
}

static const gpureduce_array *upload_tables(const gr_runner *runner, lane *own)
{
    const gr_trial *trial = runner->trial;
    size_t begin = trial->tables_slot.begin;
    reserve(runner, &own->tables_slot, tables_bytes(trial));
    copy(runner, own->tables_slot.base, trial->before + begin, tables_bytes(trial));
    for (size_t i = 0; i < trial->job.table_count; i++) {
        own->tables[i] = trial->tables[i];
        own->tables[i].data = own->tables_slot.base;
        own->tables[i].offset -= begin;
    }
    return own->tables;
}

static gpureduce_job upload(const gr_runner *runner, lane *own)
{
    const gr_trial *trial = runner->trial;
    gpureduce_job job = trial->job;
    GR_EACH_FIELD (field, gr_fields_present(&job)) {
        gpureduce_array *array = gr_field_array(&job, field);
        size_t begin = trial->slots[field].begin;
        reserve(runner, &own->slots[field], slot_bytes(trial, field));
        copy(runner, own->slots[field].base, trial->before + begin, slot_bytes(trial, field));
        array->data = own->slots[field].base;
        array->offset -= begin;
    }
    if (job.table_count)
        job.tables = upload_tables(runner, own);
    return job;
}

static void download(const gr_runner *runner, const lane *own)
{
    gr_trial *trial = runner->trial;
    if (tight)
        memcpy(trial->after, trial->before, trial->bytes);
    GR_EACH_FIELD (field, gr_fields_present(&trial->job))
        copy(runner, trial->after + trial->slots[field].begin, own->slots[field].base,
             slot_bytes(trial, field));
    if (trial->job.table_count)
        copy(runner, trial->after + trial->tables_slot.begin, own->tables_slot.base,
             tables_bytes(trial));
}

static bool make_plan(const gr_runner *runner, lane *own, gpureduce_job *job)
{
    gpureduce_array plan = gr_trial_plan(runner->trial);
    workspace_open(runner, &own->plan, gpureduce_cuda_plan_size(plan.rows, plan.cols), 8);
    plan.data = own->plan.data;
    gpureduce_job maker = gr_trial_use_plan(runner->trial, job, plan);
    bool made = run_step(runner, own, &own->planning, &maker);
    workspace_check(runner, &own->plan, "the plan");
    return made;
}

static void run_trial(gr_runner *runner, gr_trial *trial)
{
    lane *own = &runner->lanes[trial->lane];
    runner->trial = trial;
    trial->device_fields = gr_fields_present(&trial->job);
    trial->inline_out = false;
    if (trial->round == 0) {
        forget_graph(runner, &own->planning);
        forget_graph(runner, &own->main);
    }
    gpureduce_job job = upload(runner, own);
    set_up_fault(runner, own);
    if (!trial->planned || make_plan(runner, own, &job))
        run_step(runner, own, &own->main, &job);
    check_earlier_fault(trial, &own->earlier);
    own->earlier = trial->fault;
    download(runner, own);
    runner->trial = NULL;
}

void gr_runner_run(gr_runner *runner, gr_trial *const *trials, size_t count)
{
    pthread_mutex_lock(&turn);
    for (size_t i = 0; i < count; i++)
        run_trial(runner, trials[i]);
    pthread_mutex_unlock(&turn);
}

gr_runner *gr_runner_new(void)
{
    gr_runner *runner = gr_must_allocate(1, sizeof *runner);
    pthread_mutex_lock(&turn);
    MUST(cudaStreamCreateWithFlags(&runner->stream, cudaStreamNonBlocking));
    pthread_mutex_unlock(&turn);
    return runner;
}

void gr_runner_free(gr_runner *runner)
{
    pthread_mutex_lock(&turn);
    for (lane *own = runner->lanes; own < runner->lanes + GR_MAX_LANES; own++) {
        forget_graph(runner, &own->planning);
        forget_graph(runner, &own->main);
        for (unsigned field = 0; field < GR_FIELD_COUNT; field++)
            MUST(cudaFree(own->slots[field].base));
        MUST(cudaFree(own->tables_slot.base));
        MUST(cudaFree(own->plan.memory.base));
        MUST(cudaFree(own->planning.scratch.memory.base));
        MUST(cudaFree(own->main.scratch.memory.base));
        MUST(cudaFree(own->status.base));
    }
    MUST(cudaStreamDestroy(runner->stream));
    pthread_mutex_unlock(&turn);
    free(runner);
}

void gr_runners_start(char **arguments)
{
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "--tight") != 0)
            errx(2, "%s means nothing here:\n%s", *arguments, gr_runner_usage);
        tight = true;
    }
    gr_test_require_gpu();
}

bool gr_runners_stop(void)
{
    return true;
}
