/* Assigns mailbox slots to tasks, launches the kernels, and polls for responses. See mailbox.h. */
#include "server/backend/cuda/mailbox.h"

#include "server/backend/cuda/mailbox_kernel.h"
#include "server/backend/cuda/mailbox_request.h"

#include <stdlib.h>

enum {
    MAILBOXES = 6,
    MAX_REQUESTS = MAILBOXES * GR_MAILBOX_SLOTS,
    /* A persistent kernel exits when it has been idle for this long, which is just more than the
     * pause between a busy client's requests. */
    IDLE_TIMEOUT_NS = 50000,
    /* It also exits at this age, however busy it is. That bounds the delay of a driver call that
     * waits for all running kernels. */
    LIFETIME_NS = 1000000,
    /* The loop spins for a response for this long, and then sleeps a millisecond at a time. */
    SPIN_US = 2000,
    /* A launch costs the loop as much time as several requests (H100). While this many batches are
     * in flight, new requests therefore wait, and so form a larger batch. A full mailbox never
     * waits, so a waiting batch is also launched once this many others have overtaken it. */
    MAX_BATCHES = 3,
};

/* The steps of a task that are in the mailboxes together, which make one slice of that task. */
typedef struct wave {
    gr_task *task;
    unsigned waiting;  /* requests that have no response yet */
    struct wave *next; /* in the list of unused waves */
} wave;

/* The host's bookkeeping for one mailbox. */
typedef struct mailbox {
    gr_mailbox *mapped;
    cudaStream_t stream;
    cudaGraphExec_t exec;
    uint32_t waiting;    /* a bit for each slot whose request has no response yet */
    uint32_t launches;   /* of the persistent kernel, which is running unless `ended` equals this */
    unsigned unlaunched; /* jobs that have been written to slots, but not yet flushed */
    uint64_t batches_before; /* the `batches` counter when the first of those was written */
    uint32_t timed;          /* a bit for each slot that has waited since `timed_since_us` */
    uint64_t timed_since_us;
    struct {
        wave *owner;
        size_t step;
    } requests[GR_MAILBOX_SLOTS];
} mailbox;

struct gr_mailboxes {
    gr_device *device;
    gr_mailbox *mapped;
    gr_mailbox_state *states;
    uint32_t all_slots; /* a bit for each slot of a mailbox that its kernel serves */
    /* Set when a task has found no room. All later tasks are then refused too, so that small ones
     * cannot keep taking the slots that a larger one needs. It is cleared when a wave ends, at
     * which point the scheduler submits the refused tasks again, the oldest first. */
    bool full;
    mailbox all[MAILBOXES];
    wave waves[MAX_REQUESTS], *unused_waves;
    uint64_t waves_begun;
    uint64_t (*verdicts)[MAX_REQUESTS]; /* in device memory, with a row for each of `waves` */
};

cudaError_t gr_mailboxes_new(gr_device *device, gr_mailboxes **mailboxes)
{
    gr_mailboxes *made = *mailboxes = calloc(1, sizeof *made);
    if (!made)
        return cudaErrorMemoryAllocation;
    made->device = device;
    _Static_assert(GR_MAILBOX_SLOTS == 32, "a mask has a bit for each slot");
    made->all_slots =
        device->config.persistent_kernel ? GR_BIT(GR_MAILBOX_POLLED_SLOTS) - 1 : UINT32_MAX;
    cudaError_t result =
        gr_device_alloc_mapped((void **)&made->mapped, MAILBOXES * sizeof(gr_mailbox));
    if (result == cudaSuccess)
        result =
            gr_device_alloc_zeroed((void **)&made->states, MAILBOXES * sizeof(gr_mailbox_state));
    if (result == cudaSuccess)
        result =
            gr_device_alloc_zeroed((void **)&made->verdicts, MAX_REQUESTS * sizeof *made->verdicts);
    for (wave *unused = made->waves; unused < made->waves + MAX_REQUESTS; unused++) {
        unused->next = made->unused_waves;
        made->unused_waves = unused;
    }
    for (int i = 0; i < MAILBOXES && result == cudaSuccess; i++) {
        mailbox *box = &made->all[i];
        box->mapped = &made->mapped[i];
        gr_cuda_launch launch =
            gr_mailbox_launch(box->mapped, &made->states[i],
                              device->config.persistent_kernel ? IDLE_TIMEOUT_NS : 0, LIFETIME_NS);
        result =
            cudaStreamCreateWithPriority(&box->stream, cudaStreamNonBlocking, GR_PRIORITY_MAILBOX);
        if (result == cudaSuccess)
            result = gr_device_build_graph(device, &launch, NULL, 1, NULL, NULL, &box->exec);
        if (result == cudaSuccess)
            result = cudaGraphUpload(box->exec, box->stream);
    }
    return result;
}

void gr_mailboxes_free(gr_mailboxes *mailboxes)
{
    if (!mailboxes)
        return;
    for (mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES && box->stream; box++) {
        cudaStreamSynchronize(box->stream);
        if (box->exec)
            cudaGraphExecDestroy(box->exec);
        cudaStreamDestroy(box->stream);
    }
    cudaFree(mailboxes->verdicts);
    cudaFree(mailboxes->states);
    cudaFreeHost(mailboxes->mapped);
    free(mailboxes);
}

bool gr_mailboxes_take(const gr_mailboxes *mailboxes, const gr_job *steps, size_t count)
{
    const gr_backend_config *config = &mailboxes->device->config;
    for (size_t step = 0; step < count; step++)
        if (!gr_mailbox_parts(&steps[step]))
            return false;
    return config->batching || config->persistent_kernel;
}

/* Returns a mailbox with `parts` free slots, or NULL. Persistent kernels fill the first mailboxes,
 * so that few of them have to run. Otherwise a task joins the batch that is gathering, and a new
 * batch prefers an empty mailbox, where it does not wait behind an earlier launch. */
static mailbox *choose_mailbox(gr_mailboxes *mailboxes, unsigned parts)
{
    mailbox *fallback = NULL;
    for (mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES; box++) {
        if ((unsigned)__builtin_popcount(~box->waiting & mailboxes->all_slots) < parts)
            continue;
        if (mailboxes->device->config.persistent_kernel || box->unlaunched)
            return box;
        if (!fallback || (fallback->waiting && !box->waiting))
            fallback = box;
    }
    return fallback;
}

/* Adds the task's next step to the wave. Returns false if no mailbox has room for it. */
static bool add_step(gr_mailboxes *mailboxes, wave *owner, gr_task *task, bool gated)
{
    const gr_job *job = &task->steps[task->next_step];
    unsigned parts = gr_mailbox_parts(job);
    mailbox *box = choose_mailbox(mailboxes, parts);
    if (!box)
        return false;
    gr_mailbox_gate gate = {.verdicts = mailboxes->verdicts[owner - mailboxes->waves],
                            .wave = mailboxes->waves_begun,
                            .place = owner->waiting,
                            .ahead = owner->waiting};
    uint32_t chosen = 0;
    for (unsigned part = 0; part < parts; part++) {
        int slot = __builtin_ctz(~(box->waiting | chosen));
        chosen |= GR_BIT(slot);
        box->requests[slot].owner = owner;
        box->requests[slot].step = task->next_step;
    }
    gr_mailbox_write_requests(box->mapped->slots, chosen, job, gated ? &gate : NULL);
    box->waiting |= chosen;
    owner->waiting += parts;
    task->next_step++;
    if (!box->unlaunched++)
        box->batches_before = mailboxes->device->backend.counters.batches;
    return true;
}

bool gr_mailboxes_submit(gr_mailboxes *mailboxes, gr_task *task)
{
    wave *owner = mailboxes->unused_waves; /* there is one for each free slot at least */
    bool gated = task->independent_steps & GR_BIT(task->next_step + 1);
    mailboxes->waves_begun++;
    if (mailboxes->full || !owner || !add_step(mailboxes, owner, task, gated)) {
        mailboxes->full = true;
        return false;
    }
    owner->task = task;
    mailboxes->unused_waves = owner->next;
    /* The steps that find no room are left for the next slice. */
    while (task->independent_steps & GR_BIT(task->next_step))
        if (!add_step(mailboxes, owner, task, true))
            break;
    return true;
}

static void launch(gr_mailboxes *mailboxes, mailbox *box)
{
    cudaError_t result = cudaGraphLaunch(box->exec, box->stream);
    if (result != cudaSuccess)
        gr_device_fail(mailboxes->device, result);
    mailboxes->device->backend.counters.graph_replays++;
}

/* Launches the persistent kernel if the previous one has exited. A kernel may exit just as a
 * request is written, so this is called on every poll until the response comes. */
static void keep_kernel_running(gr_mailboxes *mailboxes, mailbox *box)
{
    if (__atomic_load_n(&box->mapped->ended, __ATOMIC_RELAXED) != box->launches)
        return;
    box->launches++;
    mailboxes->device->backend.counters.resident_launches++;
    launch(mailboxes, box);
}

static bool may_launch_batch(const gr_mailboxes *mailboxes, const mailbox *next)
{
    if (next->waiting == mailboxes->all_slots ||
        mailboxes->device->backend.counters.batches - next->batches_before >= MAX_BATCHES)
        return true;
    int in_flight = 0;
    for (const mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES; box++)
        in_flight += box->waiting && !box->unlaunched;
    return in_flight < MAX_BATCHES;
}

void gr_mailboxes_flush(gr_mailboxes *mailboxes)
{
    gr_backend_counters *counters = &mailboxes->device->backend.counters;
    for (mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES; box++) {
        if (!box->unlaunched)
            continue;
        if (mailboxes->device->config.persistent_kernel) {
            counters->resident_jobs += box->unlaunched;
            keep_kernel_running(mailboxes, box);
        } else if (!may_launch_batch(mailboxes, box)) {
            continue;
        } else {
            counters->batches++;
            counters->batched_jobs += box->unlaunched;
            launch(mailboxes, box);
        }
        box->unlaunched = 0;
    }
}

/* The task's fault is that of the wave's earliest step to have one. If that step was only skipped,
 * no step has failed, and the task goes on from there. Later steps that did run may run again,
 * since no job in a mailbox writes what it reads. A wave's first step is never skipped. */
static void end_wave(gr_mailboxes *mailboxes, wave *ended)
{
    gr_task *task = ended->task;
    if (task->fault.code == GR_MAILBOX_SKIPPED) {
        task->next_step = task->failed_step;
        task->failed_step = 0;
        task->fault = (gpureduce_fault){0};
    }
    ended->next = mailboxes->unused_waves;
    mailboxes->unused_waves = ended;
    mailboxes->full = false;
    gr_device_end_slice(mailboxes->device, task,
                        task->fault.code || task->next_step == task->step_count);
}

static void collect(gr_mailboxes *mailboxes, mailbox *box, int slot)
{
    wave *owner = box->requests[slot].owner;
    size_t step = box->requests[slot].step;
    gr_task *task = owner->task;
    gpureduce_fault fault = step == task->failed_step ? task->fault : (gpureduce_fault){0};
    if (!gr_mailbox_read_response(&box->mapped->slots[slot], &fault))
        return;
    if (fault.code && (!task->fault.code || step <= task->failed_step)) {
        task->fault = fault;
        task->failed_step = step;
    }
    box->waiting &= ~GR_BIT(slot);
    box->timed &= ~GR_BIT(slot);
    if (--owner->waiting == 0)
        end_wave(mailboxes, owner);
}

void gr_mailboxes_poll(gr_mailboxes *mailboxes)
{
    gr_mailboxes_flush(mailboxes); /* a batch that had to wait may be able to start now */
    for (mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES; box++) {
        for (uint32_t left = box->waiting; left; left &= left - 1)
            __builtin_prefetch(box->mapped->slots[__builtin_ctz(left)].response);
        for (uint32_t left = box->waiting; left; left &= left - 1)
            collect(mailboxes, box, __builtin_ctz(left));
        if (box->waiting && mailboxes->device->config.persistent_kernel)
            keep_kernel_running(mailboxes, box);
    }
}

/* Submitting a request does not read the clock, to keep that path short. A request's age therefore
 * counts from the first health check that sees it. */
void gr_mailboxes_check_health(gr_mailboxes *mailboxes)
{
    for (mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES; box++) {
        if (box->timed) {
            gr_device_check_stream(mailboxes->device, box->stream, box->timed_since_us, 0);
        } else if (box->waiting) {
            box->timed = box->waiting;
            box->timed_since_us = gr_device_now_us();
        }
    }
}

/* A response takes microseconds unless another process has the GPU, so the loop does not sleep at
 * first. The kernel cannot wake it, so after that it sleeps only briefly. */
int gr_mailboxes_prepare_to_sleep(gr_mailboxes *mailboxes)
{
    int due_ms = -1;
    for (const mailbox *box = mailboxes->all; box < mailboxes->all + MAILBOXES && due_ms != 0;
         box++)
        if (box->waiting)
            due_ms = box->timed && gr_device_now_us() - box->timed_since_us > SPIN_US ? 1 : 0;
    return due_ms;
}
