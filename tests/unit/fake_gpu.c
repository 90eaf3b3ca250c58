/* Defines the functions of CUDA and of the kernels that the back end calls. See fake_gpu.h. */
#include "tests/unit/fake_gpu.h"

#include "proto/transport/spin.h"
#include "server/backend/cuda/chain_layout.h"
#include "server/backend/cuda/mailbox_kernel.h"
#include "server/backend/cuda/mailbox_request.h"
#include "server/backend/cuda/memory.h"
#include "server/backend/cuda/slicer.h"
#include "tests/support/random.h"
#include "tests/support/unit.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>

enum { MAX_RUNNING = 16, LAUNCH_US = 3 };

/* What a simulated launch does. It travels as the launch's arguments, and a graph is one of
 * these. */
typedef struct work {
    gr_mailbox *mailbox;
    gr_completion *completion;
    const void *scratch;
    bool is_long;
    uint64_t ends_us;
} work;

fake_gpu gpu;
static gr_random seed;
static work running[MAX_RUNNING];
static size_t running_count;
static bool
    /* The mailbox kernels are persistent. They never exit, and serve each slot separately. */
    persistent_kernel;
static char anything; /* stands for every stream, node and pool */

void fake_gpu_reset(void)
{
    gpu = (fake_gpu){.now_us = 10000000};
    seed = (gr_random){1};
    running_count = 0;
}

void fake_gpu_pass(uint64_t us)
{
    gpu.now_us += us;
    for (size_t i = running_count; i-- > 0 && !gpu.hung;) {
        if (running[i].ends_us <= gpu.now_us) {
            running[i].completion->done = 1;
            running[i] = running[--running_count];
        }
    }
}

int64_t gr_now(void)
{
    return (int64_t)gpu.now_us * 1000;
}

static uint64_t end_within(uint64_t us)
{
    return gpu.now_us + us - gr_random_below(&seed, us / 2);
}

static bool refuses(void)
{
    return gpu.refuse_in && --gpu.refuse_in == 0;
}

/* A slot's response holds the time at which it arrives, or UINT64_MAX until its batch is
 * launched. */
static cudaError_t start(work what)
{
    gpu.now_us += LAUNCH_US;
    if (what.mailbox) {
        uint64_t ends_us = end_within(FAKE_BATCH_US);
        for (int slot = 0; slot < GR_MAILBOX_SLOTS; slot++)
            if (what.mailbox->slots[slot].response[0] == UINT64_MAX)
                what.mailbox->slots[slot].response[0] = ends_us;
    } else if (what.completion) {
        if (refuses())
            return cudaErrorInvalidValue;
        assert_true(running_count < MAX_RUNNING);
        for (size_t i = 0; i < running_count && what.scratch; i++)
            assert_ptr_not_equal(running[i].scratch, what.scratch);
        what.ends_us = end_within(what.is_long ? FAKE_SLICE_US : FAKE_SHORT_US);
        running[running_count++] = what;
        unsigned short_ones = 0;
        for (size_t i = 0; i < running_count; i++)
            short_ones += !running[i].is_long;
        gpu.max_short = MAX(gpu.max_short, short_ones);
    }
    return cudaSuccess;
}

static gr_cuda_launch launch_of(work what)
{
    gr_cuda_launch launch = {0};
    memcpy(launch.arguments, &what, sizeof what);
    return launch;
}

/* ---- Jobs: x.rows is the scratch size, x.cols the slices, and `groups` the mailbox slots ---- */

gr_job fake_job(uint64_t scratch_bytes, unsigned slices)
{
    return (gr_job){.fields.x = {.rows = scratch_bytes, .cols = slices}};
}

gr_job fake_request(unsigned parts)
{
    return (gr_job){.fields.groups = parts};
}

/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter,readability-inconsistent-*) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

gpureduce_status gr_slicer_measure(const gr_job *steps, size_t count, uint64_t scratch_limit,
                                   gr_demand *demand, gr_error *error)
{
    *demand =
        (gr_demand){.cost = steps->fields.x.cols ? 1e10 : 1, .scratch_bytes = steps->fields.x.rows};
    return GPUREDUCE_OK;
}

void gr_slicer_start(gr_slicer *slicer, const gr_job *steps, size_t count, uint64_t scratch_limit,
                     void *scratch, gr_chain_state *state, gr_completion *completion)
{
    assert_true(!steps->fields.x.rows || *(uint64_t *)scratch >= steps->fields.x.rows);
    slicer->steps = steps;
    slicer->step_count = count;
    slicer->scratch = scratch;
    slicer->state = state;
    slicer->completion = completion;
    slicer->step = 0;
}

void gr_slicer_next(gr_slicer *slicer, gr_slice *slice)
{
    uint64_t slices = slicer->steps->fields.x.cols;
    slice->count = 1;
    slice->cost = gpu.slice_cost;
    slice->commits = gpu.commits;
    slice->last = ++slicer->step >= slices;
    slice->launches[0] = launch_of((work){
        .completion = slicer->completion, .scratch = slicer->scratch, .is_long = slices != 0});
}

bool gr_chain_lay_out(const gr_chain_setting *chain, gr_chain_layout *layout)
{
    layout->count = 1;
    layout->scratch_bytes =
        chain->steps->fields.x.rows * (chain->independent_steps ? chain->step_count : 1);
    assert_true(!chain->scratch || *(uint64_t *)chain->scratch >= layout->scratch_bytes);
    layout->launches[0] =
        launch_of((work){.completion = chain->completion, .scratch = chain->scratch});
    return true;
}

gr_cuda_launch gr_signal_completion(gr_chain_state *state, gr_completion *completion,
                                    gr_step_range steps, unsigned ends)
{
    return launch_of((work){.completion = completion});
}

const gr_cuda_card *gr_cuda_current_card(void)
{
    static const gr_cuda_card card = {.has_pdl = true};
    return &card;
}

cudaError_t gr_cuda_allow_shared(const gr_cuda_launch *launch)
{
    return refuses() ? cudaErrorInvalidValue : cudaSuccess;
}

cudaError_t gr_cuda_start(const gr_cuda_launch *launch, cudaStream_t stream)
{
    work what;
    memcpy(&what, launch->arguments, sizeof what);
    return start(what);
}

unsigned gr_mailbox_parts(const gr_job *job)
{
    return (unsigned)job->fields.groups;
}

/* The host writes a wave's requests in order, so the verdicts ahead are there already. */
static bool passes_gate(const gr_mailbox_gate *gate, bool bad)
{
    bool good = !gate->ahead || !gpu.skip_one_in || !gr_random_one_in(&seed, gpu.skip_one_in);
    gate->verdicts[gate->place] = gate->wave << 1 | bad;
    for (uint32_t i = 0; i < gate->ahead; i++) {
        assert_int_equal(gate->verdicts[i] >> 1, gate->wave);
        good &= !(gate->verdicts[i] & 1);
    }
    return good;
}

static void write_request(gr_mailbox_slot *slot, const gr_job *job, unsigned part, unsigned parts,
                          const gr_mailbox_gate *gate)
{
    fake_step *step = job->fields.out.data;
    bool bad = step && step->bad && part + 1 == parts;
    bool runs = !gate || passes_gate(gate, bad);
    slot->response[0] = persistent_kernel ? end_within(FAKE_BATCH_US) : UINT64_MAX;
    slot->fault.code = !runs ? GR_MAILBOX_SKIPPED : bad ? GPUREDUCE_FAULT_GATHER : 0;
    memcpy(slot->body, &job->fields.out.data, sizeof(void *));
    if (step && !step->first_sent_us)
        step->first_sent_us = gpu.now_us;
    if (step && runs)
        step->parts_run |= GR_BIT(part);
}

void gr_mailbox_write_requests(gr_mailbox_slot *slots, uint32_t chosen, const gr_job *job,
                               const gr_mailbox_gate *gate)
{
    gr_mailbox_gate own = gate ? *gate : (gr_mailbox_gate){0};
    unsigned parts = gr_mailbox_parts(job);
    assert_int_equal(__builtin_popcount(chosen), parts);
    for (unsigned part = 0; chosen; part++, own.place++, chosen &= chosen - 1)
        write_request(&slots[__builtin_ctz(chosen)], job, part, parts, gate ? &own : NULL);
}

bool gr_mailbox_read_response(const gr_mailbox_slot *slot, gpureduce_fault *fault)
{
    if (slot->response[0] > gpu.now_us)
        return false;
    fake_step *step = NULL;
    memcpy(&step, slot->body, sizeof(void *));
    if (step)
        step->answered_us = gpu.now_us;
    fault->code = MAX(fault->code, slot->fault.code);
    return true;
}

gr_cuda_launch gr_mailbox_launch(gr_mailbox *mailbox, gr_mailbox_state *state,
                                 uint32_t idle_timeout_ns, uint32_t lifetime_ns)
{
    persistent_kernel = idle_timeout_ns != 0;
    return launch_of((work){.mailbox = mailbox});
}

/* ---- The runtime ---- */

static cudaError_t note_slack(void)
{
    int slack_ns = prctl(PR_GET_TIMERSLACK);
    gpu.max_slack_ns = MAX(gpu.max_slack_ns, slack_ns);
    return cudaSuccess;
}

static void *new_memory(size_t bytes)
{
    void *memory = aligned_alloc(128, roundup(bytes, 128));
    if (!memory)
        abort();
    return memory;
}

static cudaError_t rewrite(void *graph, const struct cudaKernelNodeParams *node)
{
    memcpy(graph, node->kernelParams[1], sizeof(work));
    return cudaSuccess;
}

#define CALL(name, parameters, ...)                                                                \
    cudaError_t name parameters                                                                    \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return cudaSuccess;                                                                        \
    }

/* clang-format off */
CALL(cudaGetDeviceCount, (int *count), *count = 1; note_slack())
CALL(cudaDriverGetVersion, (int *version), *version = CUDART_VERSION)
CALL(cudaGetDeviceProperties, (struct cudaDeviceProp *properties, int device),
     *properties = (struct cudaDeviceProp){.totalGlobalMem = 80000 * MIB, .memoryPoolsSupported = 1,
                                           .canUseHostPointerForRegisteredMem = 1})
CALL(cudaSetDevice, (int device), gpu.context_slack_ns = prctl(PR_GET_TIMERSLACK))
CALL(cudaDeviceSynchronize, (void), note_slack())
CALL(cudaGetLastError, (void), )

CALL(cudaMalloc, (void **memory, size_t bytes), *memory = new_memory(bytes); note_slack())
CALL(cudaHostAlloc, (void **memory, size_t bytes, unsigned flags), *memory = new_memory(bytes))
CALL(cudaFree, (void *memory), free(memory))
CALL(cudaFreeHost, (void *memory), free(memory))
CALL(cudaMemset, (void *memory, int value, size_t bytes), )
CALL(cudaMemsetAsync, (void *memory, int value, size_t bytes, cudaStream_t stream), )

CALL(cudaStreamCreateWithFlags, (cudaStream_t *stream, unsigned flags), *stream = (void *)&anything)
CALL(cudaStreamCreateWithPriority, (cudaStream_t *stream, unsigned flags, int priority),
     *stream = (void *)&anything)
CALL(cudaStreamSynchronize, (cudaStream_t stream), )
CALL(cudaStreamDestroy, (cudaStream_t stream), )
CALL(cudaLaunchHostFunc, (cudaStream_t stream, cudaHostFn_t call, void *context), )

CALL(cudaGraphCreate, (cudaGraph_t *graph, unsigned flags), *graph = new_memory(sizeof(work)))
CALL(cudaGraphAddKernelNode, (cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after,
                              size_t count, const struct cudaKernelNodeParams *kernel),
     *node = (void *)&anything; rewrite(graph, kernel))
#if CUDART_VERSION < 13000
#define cudaGraphAddDependencies cudaGraphAddDependencies_v2
#endif
CALL(cudaGraphAddDependencies, (cudaGraph_t graph, const cudaGraphNode_t *from,
                                const cudaGraphNode_t *to, const cudaGraphEdgeData *edges,
                                size_t count), )
CALL(cudaGraphInstantiate, (cudaGraphExec_t *exec, cudaGraph_t graph, unsigned long long flags),
     *exec = memcpy(new_memory(sizeof(work)), graph, sizeof(work)))
CALL(cudaGraphExecKernelNodeSetParams, (cudaGraphExec_t exec, cudaGraphNode_t node,
                                        const struct cudaKernelNodeParams *kernel),
     gpu.rewrites++; rewrite(exec, kernel))
CALL(cudaGraphUpload, (cudaGraphExec_t exec, cudaStream_t stream), )
CALL(cudaGraphDestroy, (cudaGraph_t graph), free(graph))
CALL(cudaGraphExecDestroy, (cudaGraphExec_t exec), free(exec))

CALL(cudaMemPoolCreate, (cudaMemPool_t *pool, const struct cudaMemPoolProps *properties),
     *pool = (void *)&anything)
CALL(cudaMemPoolSetAttribute, (cudaMemPool_t pool, enum cudaMemPoolAttr name, void *value), )
CALL(cudaMemPoolTrimTo, (cudaMemPool_t pool, size_t bytes),
     gpu.mapped_bytes = gpu.used_bytes; gpu.trims++)
CALL(cudaMemPoolDestroy, (cudaMemPool_t pool), )
/* clang-format on */

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t stream)
{
    return start(*(work *)exec);
}

/* A simulated block stores nothing but its own size. */
cudaError_t cudaMallocFromPoolAsync(void **memory, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream)
{
    *memory = new_memory(sizeof(uint64_t));
    *(uint64_t *)*memory = bytes;
    gpu.used_bytes += bytes;
    gpu.mapped_bytes = MAX(gpu.mapped_bytes, gpu.used_bytes);
    return cudaSuccess;
}

cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream)
{
    gpu.used_bytes -= *(uint64_t *)memory;
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
    return cudaErrorNotReady;
}

const char *cudaGetErrorString(cudaError_t error)
{
    return "a simulated error";
}

/* ---- Buffers, which no simulated job has ---- */

#define UNUSED(type, name, parameters)                                                             \
    type name parameters                                                                           \
    {                                                                                              \
        abort();                                                                                   \
    }

/* clang-format off */
UNUSED(gpureduce_status, gr_cuda_pin, (gr_backend *backend, void *piece, size_t bytes, gr_error *error))
UNUSED(void, gr_cuda_unpin, (gr_backend *backend, void *piece))
UNUSED(gpureduce_status, gr_cuda_allocate,
       (gr_backend *backend, gr_device_kind kind, uint64_t bytes, gr_device_memory *memory,
        gr_error *error))
UNUSED(gpureduce_status, gr_cuda_allocate_exported,
       (gr_backend *backend, uint64_t bytes, gr_device_memory *memory, int *fd, gr_error *error))
UNUSED(gpureduce_status, gr_cuda_clear,
       (gr_backend *backend, void *address, uint64_t bytes, gr_error *error))
UNUSED(gpureduce_status, gr_cuda_import_fd,
       (gr_backend *backend, int fd, uint64_t bytes, gr_device_memory *memory, gr_error *error))
UNUSED(gpureduce_status, gr_cuda_import_ipc,
       (gr_backend *backend, const void *handle, gr_device_memory *memory, gr_error *error))
UNUSED(void, gr_cuda_release, (gr_backend *backend, const gr_device_memory *memory))
/* clang-format on */
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter,readability-inconsistent-*) */
